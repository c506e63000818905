"""Negative binomial, proportional-odds and stratified Cox regression, against R's own."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, estimate_effects
from pybridge.engines import get_engine
from pybridge.engines.python.proportional_odds import ordinal_derivatives
from pybridge.engines.r.session import find_home

OPTIMIZER = 1e-4  # polr's Hessian is numerical
CASES = {
    "negative_binomial": ("count", {"visits": ["years"]}, {"exposure": "years"}),
    "poisson": ("even", {}, {"estimator": "negative_binomial"}),
    "proportional_odds": ("grade", {}, {"estimator": "proportional_odds"}),
    "cox": ("time", {}, {"stratify": "site"}),
}


@pytest.fixture(scope="module")
def answers(families, tmp_path_factory):
    table, out = (tmp_path_factory.mktemp("r") / name for name in ("table.csv", "answers.csv"))
    families.to_csv(table, index=False)
    script = Path(__file__).with_name("plan_reference.R")
    subprocess.run([find_home() / "bin" / "Rscript", script, table, out], check=True)
    return pd.read_csv(out, index_col="name")


@pytest.mark.r
@pytest.mark.parametrize("name", CASES)
def test_estimates_equal_r(family_trial, answers, name, engine):
    outcome, keys, options = CASES[name]
    row = estimate_effects(family_trial(outcome, **keys), engine=engine, **options).to_frame()
    found = [np.log(row.estimate[0]), row.standard_error[0]]
    np.testing.assert_allclose(found, answers.loc[name], rtol=OPTIMIZER)


@pytest.mark.r
def test_many_small_clusters_give_the_robust_cox_variance_of_r(family_trial, answers):
    row = estimate_effects(family_trial("time", cluster="home"), stratify="site").to_frame()
    assert 1 < row.standard_error[0] / answers.error["cox_by_home"] < 1.02  # CR2 against CR0


@pytest.mark.r
@pytest.mark.parametrize("levels", [2, 4])
def test_the_engines_agree_with_weights_and_an_aliased_column(families, levels):
    x = np.column_stack([np.ones(400), families.x, 2 * families.x, families.arm])
    weights, counts = np.linspace(0.5, 2, 400), families["count"].to_numpy(float)
    grades, offset = (
        families.grade.to_numpy().clip(max=levels - 1),
        np.log(families.years.to_numpy()),
    )
    for fit in (
        lambda engine: engine.negative_binomial(x, counts, offset, weights),
        lambda engine: engine.proportional_odds(x[:, 1:], grades, weights),
    ):
        ours, theirs = (fit(get_engine(name)) for name in ("python", "r"))
        for part in ("coefficients", "covariance", "nuisance", "deviance", "residual_df"):
            np.testing.assert_allclose(
                getattr(ours, part), getattr(theirs, part), rtol=OPTIMIZER, atol=1e-6, err_msg=part
            )


def test_ordinal_scores_are_how_far_a_weight_moves_the_fit(families):
    x, y, weights = families[["x", "arm"]].to_numpy(), families.grade.to_numpy(), np.ones(400)
    fit = get_engine("python").proportional_odds(x, y, weights)
    at = ordinal_derivatives(x, y, weights, np.append(fit.coefficients, fit.nuisance))
    weights[5] += 1e-3
    moved = get_engine("python").proportional_odds(x, y, weights).coefficients - fit.coefficients
    np.testing.assert_allclose(
        np.linalg.solve(at.information, at.scores[5])[:2], moved / 1e-3, 1e-3
    )
    np.testing.assert_allclose(at.slopes[:, None] * x, at.scores[:, :2], atol=1e-12)


@pytest.mark.parametrize("cluster", [None, "home"])
@pytest.mark.parametrize("name", [*CASES, "risk_ratio"])
def test_each_works_under_every_method(families, family_trial, name, cluster):
    outcome, keys, options = CASES.get(name, ("event", {}, {"estimator": name}))
    frame, rng = families.copy(), np.random.default_rng(1)
    for column in ("site", "x" if outcome == "time" else outcome):
        frame[column] = frame[column].mask(rng.random(400) < 0.1)
    whole = estimate_effects(family_trial(outcome, cluster=cluster, **keys), **options).to_frame()
    methods = ["complete_cases", "indicator", "ipw", "mi", "mi_indicator", "mi_norm", "mi_cart"]
    trial = family_trial(outcome, frame, cluster=cluster, **keys)
    found = estimate_effects(
        trial, missing=methods, m=3, iterations=1, seed=1, **options
    ).to_frame()
    assert list(found.missing) == methods
    error = whole.standard_error[0]
    assert (np.abs(np.log(found.estimate / whole.estimate[0])) < 1.5 * error).all()
    assert (found.standard_error / error).between(0.6, 1.7).all()


def test_nobody_counts_without_time_at_risk(families, family_trial):
    idle = families.assign(years=families.years.mask(families["count"] == 0, 0))
    trial = family_trial("count", idle, baseline=["x", "years"])
    found = estimate_effects(trial, exposure="years")
    assert found.to_frame().people[0] == (families["count"] > 0).sum()
    assert "per unit of 'years'" in found.estimand and "adjusted for 'x'," in found.estimand


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("y", {"estimator": "negative_binomial"}, "needs counts"),
        ("count", {"exposure": "x"}, "time at risk"),
        ("count", {"exposure": "yrs"}, "yrs"),
        ("count", {"estimator": "linear", "exposure": "years"}, "goes with the negative_binomial"),
        ("y", {"stratify": "site"}, "goes with the cox"),
        ("time", {"stratify": "x"}, "has no strata"),
    ],
)
def test_what_does_not_fit_is_refused(family_trial, outcome, options, message):
    with pytest.raises(InputError, match=message):
        estimate_effects(family_trial(outcome, visits=["years"]), **options)
