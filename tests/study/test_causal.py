import numpy as np
import pytest

import pybridge
from pybridge import InputError
from pybridge.study.kinds import read_study
from pybridge.study.sources.switching import SwitchingCohort, missingness_intercept

# Choi et al.'s Table 1 under MNAR: the means of weighting, and of matching.
CHOI = {
    "crude": (1.298, 1.298),
    "full_data": (0.006, 0.044),
    "complete_cases": (0.012, 0.025),
    "indicator": (0.149, 0.231),
    "mi": (0.029, 0.069),
    "mi-outcome": (0.215, 0.248),
    "mi_indicator": (0.011, 0.052),
    "mi_indicator-outcome": (0.160, 0.211),
}
GRID = '[[grid]]\ngaps=["both+dropout"]\nrates=[{}]\npeople=[{}]\nmethods={}\n'


@pytest.fixture
def report(tmp_path):
    def report(text=None, name=None, **options):
        (tmp_path / "study.toml").write_text(f"seed = 1\n{text}")
        pybridge.run_study(name or tmp_path, tmp_path / "out", jobs=1, **options)
        return pybridge.report_study(tmp_path / "out")

    return report


def test_a_column_of_chois_table(report):
    found = report(name="propensity", only="MNAR-50-effect0", replicates=60).to_frame()
    means = found[found.metric == "estimate"].set_index(["method", "comparison"])
    for method, published in CHOI.items():
        own = means.loc[method].loc[["weighting", "matching"]]
        assert (abs(own["mean"] - list(published)) < 3 * own.mc_error).all()
    assert found[found.metric == "missing_rate"]["mean"].item() == pytest.approx(0.5, abs=0.01)


def test_the_bundled_designs():
    assert [len(read_study(name)[1]) for name in ("propensity", "msm")] == [42, 37]
    cases = read_study("propensity/lalonde")[1]
    truths = {name: arms["1"] for name, arms in cases[0].analyst.truth.items()}
    assert len(cases) == 21 and cases[-1].missingness.gaps["re75"].observed == {"re75": -1}
    assert truths == pytest.approx({"weighting": 224.68, "weighted_regression": 712.74}, abs=0.01)
    for name in ("propensity/network", "propensity/lalonde-network"):
        assert "mtnn" in read_study(name)[1][0].methods


def test_failures_of_tiny_propensity_cohorts_are_counted(report):
    text = (
        'kind="propensity"\npeople=30\nrates=[0.7]\nmechanisms=["MCAR"]\nmethods=["complete_cases"]'
    )
    found = report(text, replicates=30)
    summary = found.to_frame().query("comparison == 'matching'").set_index("metric")
    lost = summary.failed.iloc[0] + round(summary["mean"].failure * summary.n.failure)
    assert summary.failed.iloc[0] > 0 and summary.n.bias == 30 - lost
    assert "% missing" in found.page().html()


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


def test_weights_remove_the_confounding_and_imputation_is_more_precise(report):
    grid = GRID.format(0.25, 1500, ["unweighted", "ipw", "mi_norm"])
    found = report(f'kind="msm"\nm=3\niterations=3\n{grid}', replicates=20)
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
        ('kind="propensity"\nmethods=["mi"]\nincomplete=["x3"]', "no baseline column 'x3'"),
        ('kind="propensity"\nmethods=["ipw"]', "no method for matching 'ipw'"),
        ('kind="msm"\n' + GRID.format(25, 100, ["ipw"]), "rates"),
        ('kind="msm"\n' + GRID.format(0.1, 100, ["indicator"]), "no method 'indicator'"),
    ],
)
def test_a_wrong_file_is_refused(report, text, message):
    with pytest.raises(InputError, match=message):
        report(text)
