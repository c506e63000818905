import numpy as np
import pytest

from pybridge import InputError
from pybridge.study.sources.switching import SequentialMissingness, SwitchingCohort

GRID = '[[grid]]\ngaps=["both+dropout"]\nrates=[{}]\npeople=[{}]\nmethods={}\n'


def test_weights_remove_the_confounding_and_imputation_is_more_precise(report):
    grid = GRID.format(0.25, 1500, ["unweighted", "ipw", "mi_norm"])
    found = report(f'kind="msm"\nm=3\niterations=3\n{grid}', replicates=20)
    spread = list(found.performance().empirical_se)
    assert list(found.summary()["Empirical SE"]) == pytest.approx(spread, rel=0.2)
    summary = found.to_frame().set_index(["metric", "method"])
    bias, rmse = summary.loc["bias"], summary.loc["rmse"]["mean"]
    assert (abs(bias["mean"]) < 3 * bias.mc_error).tolist() == [False, True, True]
    assert rmse["ipw"] > 1.3 * rmse["mi_norm"]
    assert "Density" in found.page().html()


def test_a_singular_design_is_a_counted_failure(report):
    found = report('kind="msm"\n' + GRID.format(0.25, 40, ["ipw"]), replicates=12)
    failures = found.results.failures()
    assert 0 < failures.replicates.sum() < 12
    assert failures.cause.str.contains("no estimate at visit|overlap").all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind="msm"\n' + GRID.format(25, 100, ["ipw"]), "rates"),
        ('kind="msm"\n' + GRID.format(0.1, 100, ["indicator"]), "no method 'indicator'"),
    ],
)
def test_a_wrong_file_is_refused(report, text, message):
    with pytest.raises(InputError, match=message):
        report(text)


def test_gaps_that_follow_the_outcome_itself_have_their_rate_and_shift_its_mean():
    cohort = SwitchingCohort(20_000)
    complete = cohort.draw(1)
    shifts = []
    for mnar in (0.0, -1.5):
        schema, values = (
            complete.schema,
            SequentialMissingness(cohort, (("y",),), 0.25, mnar)(complete, 1).values,
        )
        ys = schema.of_column("y")
        assert np.isnan(values[:, ys[1:]]).mean() == pytest.approx(0.25, abs=0.01)
        earlier = np.delete(complete.values, ys[-1], axis=1)
        x, y = np.column_stack([np.ones(len(earlier)), earlier]), complete.values[:, ys[-1]]
        residuals = y - x @ np.linalg.lstsq(x, y)[0]
        shifts.append(residuals[np.isnan(values[:, ys[-1]])].mean() / residuals.std())
    assert abs(shifts[0]) < 0.04
    assert shifts[1] < -0.5
