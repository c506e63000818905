"""Responder rules and standardized risks."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, MethodError, estimate_effects

NUMBERS = ["estimate", "standard_error", "people"]
MEASURES = {
    "risk_difference": "risk_difference",
    "risk_ratio": "log_risk_ratio",
    "marginal_odds_ratio": "log_odds_ratio",
}


def long_trial(people=40, visits=(0, 4, 8), **keys):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame([(i, v) for i in range(people) for v in visits], columns=["id", "week"])
    frame["arm"], frame["fev"] = frame.id % 2, rng.normal(10, 2, len(frame)).round(2)
    noise = [f"z{k}" for k in range(9)]
    frame[noise] = rng.normal(size=(people, 9)).round(3)[frame.id]
    frame["DTYPE"] = np.where((frame.week == 8) & (frame.id < 9), "LOCF", "")
    keys = {"filter": {"DTYPE": ""}, "long": {"visit": "week"}, "baseline": [*noise, "fev"]} | keys
    return pybridge.Trial(frame, id="id", arm="arm", visits=["fev"], outcome="fev", **keys)


@pytest.mark.parametrize("estimator", MEASURES)
def test_the_reference_file(reference, estimator):
    rows = pd.read_csv(reference / "longitudinal" / "longitudinal_reference.csv")
    rows = rows[rows.method == "standardised_logistic"]
    trial = pybridge.Trial(
        pd.read_csv(reference.parent / "trials" / "antidepressant.csv"),
        id="PATIENT",
        arm="THERAPY",
        control="PLACEBO",
        baseline=["BASVAL"],
        visits=["CHANGE"],
        outcome="CHANGE",
        long={"visit": "VISIT"},
    )
    found = estimate_effects(
        trial, estimator=estimator, responder="CHANGE <= -BASVAL/2", missing="non_responder"
    )
    effect, risks = found.to_frame().iloc[0], found.risks().set_index("arm")
    value = effect.estimate if estimator == "risk_difference" else np.log(effect.estimate)
    ours = [*risks.loc[["PLACEBO", "DRUG"], ["risk", "standard_error"]].to_numpy()]
    theirs = rows[rows.quantity.isin(["risk", MEASURES[estimator]])]
    np.testing.assert_allclose(
        [*ours, (value, effect.standard_error)], theirs[["estimate", "se"]], atol=4e-7
    )


def test_without_covariates_the_risks_are_the_arms_shares(families, family_trial):
    groups = families.groupby("arm").event
    p, variances = groups.mean(), groups.var() / groups.size()
    expected = {
        "risk_difference": (p[1] - p[0], variances.sum() ** 0.5),
        "risk_ratio": (p[1] / p[0], (variances / p**2).sum() ** 0.5),
    }
    for estimator, numbers in expected.items():
        found = estimate_effects(family_trial("event"), estimator=estimator, adjust=False)
        assert tuple(found.to_frame().loc[0, NUMBERS[:2]]) == pytest.approx(numbers)


def test_a_cohort_gets_the_delta_method_which_agrees_in_a_trial(family_trial):
    trial, cohort = (
        estimate_effects(family_trial("event", randomized=given), estimator="risk_ratio").to_frame()
        for given in (True, False)
    )
    assert cohort.standard_error[0] == pytest.approx(trial.standard_error[0], rel=0.03)


def test_an_arm_without_events_has_a_difference_and_no_ratio(families, family_trial):
    trial = family_trial("event", families.assign(event=families.event * (1 - families.arm)))
    found = estimate_effects(trial, estimator="risk_difference", adjust=False).to_frame()
    assert found.estimate[0] == pytest.approx(-families.event[families.arm == 0].mean())
    with pytest.raises(MethodError, match="same outcome"):
        estimate_effects(trial, estimator="risk_ratio", adjust=False)


@pytest.mark.parametrize("method", ["complete_cases", "ipw", "non_responder"])
def test_a_rule_equals_its_column(people, trial_of, method):
    column = (people.y > people.x).astype(float).mask(people.y.isna())
    if method == "non_responder":
        column = column.fillna(0)
    ruled = estimate_effects(trial_of("linear", baseline=["x"]), responder="y > x", missing=method)
    stated = trial_of("logistic", people.assign(event=column), baseline=["x"])
    expected = estimate_effects(stated, missing=method.replace("non_responder", "mi")).to_frame()
    pd.testing.assert_frame_equal(ruled.to_frame()[NUMBERS], expected[NUMBERS])
    assert ("failure" in ruled.estimand) != ("been observed" in ruled.estimand)


def test_the_rule_is_applied_to_each_imputed_score(people, trial_of):
    def two_tables(frame, rng):
        return [frame.fillna({"y": value}) for value in (-9, 9)]

    options = {"estimator": "risk_difference", "adjust": False, "missing": two_tables}
    found = estimate_effects(trial_of("linear"), responder="y > 0", **options).to_frame()
    shares = (people.y > 0).mask(people.y.isna(), 0.5).astype(float).groupby(people.arm).mean()
    assert found.estimate[0] == pytest.approx(shares[1] - shares[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"responder": "y - x"}, "true or false"),
        ({"responder": "x > 0"}, "must read the outcome"),
        ({"responder": "yy > 0"}, "no column 'yy'"),
        ({"responder": "y / (x - x) > 0"}, "division by 0"),
        ({"missing": "non_responder"}, "needs a binary outcome"),
    ],
)
def test_a_bad_rule_is_refused(trial_of, options, message):
    with pytest.raises((InputError, MethodError), match=message):
        estimate_effects(trial_of("linear"), m=2, **options)


def test_a_repeated_column_is_its_last_visit_or_that_of_the_outcome():
    def table(**options):
        return estimate_effects(long_trial(), missing="complete_cases", **options).to_frame()

    assert table(outcome="fev").equals(table(outcome="fev@8"))
    assert table(responder="fev > fev@0").equals(table(responder="fev@8 > fev@0"))
    assert table(responder="fev > 10", outcome="fev@4").equals(table(responder="fev@4 > 10"))


def test_a_thin_trial_keeps_the_baseline_of_its_outcome():
    assert "adjusted for 'fev@0'," in estimate_effects(long_trial(), m=2).estimand


def test_carried_forward_rows_are_not_called_observed():
    found = estimate_effects(long_trial(filter={"DTYPE": ["", "LOCF"]}))
    assert "LOCF" in found.estimand and "been observed" not in found.estimand
    assert "been observed" in estimate_effects(long_trial(), m=2).estimand
