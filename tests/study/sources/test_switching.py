import numpy as np
import pytest

from pybridge.study.sources.switching import SwitchingCohort, missingness_intercept


@pytest.mark.parametrize(
    "cohort",
    [SwitchingCohort(5000), SwitchingCohort(5000, 1.0), SwitchingCohort(50_000, None, (0.05, 0.3))],
)
def test_forcing_the_two_regimes_gives_the_stated_truth(cohort):
    always, never = (cohort.draw(1, forced).values[:, -1] for forced in (1, 0))
    assert np.mean(always - never) == pytest.approx(cohort.truth, abs=5e-4)


@pytest.mark.parametrize(("lost", "rate"), [(("x", "y"), 0.25), (("dropout",), 0.1)])
def test_gaps_come_at_their_rate(lost, rate):
    cohort = SwitchingCohort(20_000)
    gaps = dict.fromkeys(lost, missingness_intercept(lost, rate))
    frame = cohort.ampute(cohort.draw(7), gaps, 8).to_frame()
    whole = frame.dropna(subset=["x", "y"]).visit.value_counts() / cohort.people
    assert 1 - whole[[5] if "dropout" in lost else [1, 2, 3, 4, 5]].mean() == pytest.approx(
        rate, abs=0.007
    )
    assert frame.a[frame.visit < 5].notna().all()
