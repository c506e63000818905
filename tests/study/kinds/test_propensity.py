import pytest

from pybridge import InputError
from pybridge.analysis import imputation_model
from pybridge.study.kinds import read_study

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
    ("text", "message"),
    [
        ('kind="propensity"\nmethods=["mi"]\nincomplete=["x3"]', "no baseline column 'x3'"),
        ('kind="propensity"\nmethods=["ipw"]', "no method for matching 'ipw'"),
    ],
)
def test_a_wrong_file_is_refused(report, text, message):
    with pytest.raises(InputError, match=message):
        report(text)


def test_methods_and_estimators_share_their_imputations(report, monkeypatch):
    calls, impute = [], imputation_model.impute_trial
    monkeypatch.setattr(
        imputation_model, "impute_trial", lambda *a, **k: calls.append(1) or impute(*a, **k)
    )
    report(name="propensity", only="MAR-50-effect0", replicates=1)
    assert len(calls) == 2  # with the outcome and without, for four methods and three estimators
