"""Estimators and missing-data methods, against closed forms and known truths."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

import pybridge
from pybridge import InputError, MethodError, Trial, estimate_effects
from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.imputations import imputation_model_inputs
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.engines import get_engine
from pybridge.engines.python.cox import score_residuals
from pybridge.imputation.rubins_rules import pool
from pybridge.missingness.imputation_inputs import nelson_aalen

QUICK = {"m": 3, "iterations": 2, "seed": 1}
PYTHON = get_engine("python")


def test_unadjusted_complete_cases_are_the_t_test(people, trial_of):
    row = estimate_effects(trial_of("linear"), missing="complete_cases", adjust=False).to_frame()
    test = stats.ttest_ind(*(people.y[people.arm == k].dropna() for k in (1, 0)))
    assert (row.lower[0], row.upper[0]) == pytest.approx(tuple(test.confidence_interval()))
    assert row.p[0] == pytest.approx(test.pvalue)


def test_indicator_is_zero_fill_and_a_flag(people, trial_of):
    rows = people[people.y.notna()]
    covariates = rows[["arm", "x", "z", "flag"]]
    x = np.column_stack([covariates.fillna(0), covariates[["z", "flag"]].isna(), rows.x * 0 + 1])
    found = estimate_effects(trial_of("linear"), missing="indicator").to_frame()
    assert found.estimate[0] == pytest.approx(np.linalg.lstsq(x, rows.y)[0][0])


def test_risk_difference_has_each_arms_own_variance(people, trial_of):
    settings = {"missing": "complete_cases", "estimator": "linear", "adjust": False}
    found = estimate_effects(trial_of("logistic"), **settings)
    arms = people.groupby("arm").event.agg(["mean", "var", "count"])
    assert found.measure == "risk difference"
    assert found.to_frame().estimate[0] == pytest.approx(arms["mean"].diff()[1])
    jackknife = (arms["var"] / (arms["count"] - 1)).sum()
    assert found.to_frame().standard_error[0] == pytest.approx(np.sqrt(jackknife))


def test_score_residuals_give_the_robust_cox_variance(people):
    x, weights = people[["x", "arm"]].to_numpy(), np.linspace(0.5, 3, len(people))
    outcome = people.time.to_numpy(), people.status.to_numpy(float)
    fit = PYTHON.cox(x, *outcome, weights)
    influence = score_residuals(x, *outcome, weights, fit.coefficients)[0] @ fit.covariance
    robust = PYTHON.cox(x, *outcome, weights, robust=True).covariance
    np.testing.assert_allclose(influence.T @ influence, robust, rtol=1e-8)
    weights[5] += 1e-3  # and each row's is how far its weight moves the fit
    moved = (PYTHON.cox(x, *outcome, weights).coefficients - fit.coefficients) / 1e-3
    np.testing.assert_allclose(influence[5] / weights[5], moved, rtol=0.1)


def test_nelson_aalen_by_hand():
    hazard = nelson_aalen(np.array([3.0, 1, 3, 2, 5]), np.array([1.0, 1, 1, 0, 0]))
    np.testing.assert_allclose(hazard, 1 / 5 + (1 / 3 + 1 / 2) * np.array([1, 0, 1, 0, 1]))


@given(
    st.lists(st.floats(-5, 5), min_size=2, max_size=9),
    st.floats(0.01, 9),
    st.sampled_from([3.0, 200.0, np.inf]),
)
def test_pooling_never_adds_certainty(estimates, variance, df):
    found = pool(np.array(estimates)[:, None], np.full((len(estimates), 1), variance), df)
    assert found.variance[0] >= variance * (1 - 1e-12)
    assert 0 < found.df[0] <= df and 0 <= found.missing_information[0] <= 1


def dropout(rng, n):
    """No effect. Those with a low visit leave, and more so in arm 1."""
    x, arm = rng.normal(size=n), np.arange(n) % 2
    visit = 0.6 * x + 0.8 * rng.normal(size=n)
    y = 0.8 * visit + 0.6 * rng.normal(size=n)
    first = rng.random(n) < expit(2.2 + 0.5 * x)
    last = first & (rng.random(n) < expit(1.8 + visit - 1.5 * arm))
    return np.column_stack([x, arm, np.where(first, visit, np.nan), np.where(last, y, np.nan)])


def test_weights_and_imputation_cover_where_complete_cases_do_not():
    rng, replicates = np.random.default_rng(1), 400
    frame = pd.DataFrame(dropout(rng, 99), columns=["x", "arm", "visit", "y"])
    schema = Trial(frame, arm="arm", baseline=["x"], visits=["visit"], outcome="y").schema
    rejected = dict.fromkeys(["complete_cases", "ipw", "mi_norm"], 0)
    for seed in range(replicates):
        trial = Trial.from_values(schema, dropout(rng, 400))
        for name in rejected:
            options = AnalysisOptions(missing=name, adjust=False, m=5, iterations=3)
            rejected[name] += analyse(trial, options, PYTHON, seed).estimates[0].p < 0.05
    low, high = stats.binom.interval(0.99, replicates, 0.05)
    assert low <= rejected["ipw"] <= high and low <= rejected["mi_norm"] <= high
    assert rejected["complete_cases"] > 2 * high


def test_weights_use_the_outcome_for_a_covariates_gaps():
    rng, n = np.random.default_rng(2), 6000
    x = rng.normal(size=n)
    arm = (rng.random(n) < expit(x)) * 1
    y = x + arm + rng.normal(size=n)
    frame = pd.DataFrame({"x": np.where(rng.random(n) < expit(1.5 - 0.7 * y), x, np.nan)})
    trial = Trial(frame.assign(arm=arm, y=y), arm="arm", baseline=["x"], outcome="y")
    seeing, blind = (
        estimate_effects(trial, missing="ipw", use_outcome=use).to_frame().iloc[0]
        for use in (True, False)
    )
    assert seeing.lower < 1 < seeing.upper and blind.upper < 1


@pytest.mark.parametrize("estimator", ["linear", "logistic", "cox"])
def test_every_method_combines_with_every_estimator(trial_of, estimator):
    table = estimate_effects(
        trial_of(estimator), missing=list(MISSING_DATA_METHODS), **QUICK
    ).to_frame()
    truth = -0.6 if estimator == "linear" else np.exp(-0.6)
    assert list(table.missing) == list(MISSING_DATA_METHODS)
    assert ((table.lower < truth) & (truth < table.upper)).mean() >= 0.75
    assert (table.people[table.missing.str.startswith("mi")] == 300).all()


def test_without_auxiliaries_other_columns_change_nothing(people, trial_of):
    settings = {"missing": ["ipw", "mi"], "adjust": ["z"], **QUICK}
    hidden = estimate_effects(trial_of("cox"), auxiliary=False, **settings).to_frame()
    absent = estimate_effects(trial_of("cox", baseline=["z"]), **settings).to_frame()
    pd.testing.assert_frame_equal(hidden, absent)
    assert not hidden.equals(estimate_effects(trial_of("cox"), **settings).to_frame())


def test_of_many_auxiliaries_imputers_keep_the_useful(people, trial_of):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 90))).add_prefix("n")
    trial = trial_of("linear", people.join(noise), baseline=[*noise, "z"])
    seen = imputation_model_inputs(AnalysisContext(trial, AnalysisOptions(adjust=False), PYTHON, 1))
    kept = np.array(trial.schema.names)[seen.values.any(axis=0)]
    assert len(kept) == 22 and {"z", "arm", "y"} < set(kept)


def test_values_after_death_are_not_imputed(people):
    frame = people.assign(y=people.y.mask(people.time < 5))
    outcome = {"time": "time", "event": "status", "terminal": True}
    trial = Trial(frame, arm="arm", baseline=["x"], visits=["y"], visit_times=[5], outcome=outcome)
    found = estimate_effects(trial, outcome="y", missing=["mi", "ipw"], **QUICK)
    assert list(found.to_frame().people) == [(frame.time >= 5).sum(), frame.y.count()]
    assert "for whom the outcome exists" in found.estimand


def test_without_gaps_all_methods_agree(trial_of):
    found = estimate_effects(trial_of("cox", baseline=["x"]), missing=list(MISSING_DATA_METHODS))
    assert found.to_frame().upper.nunique() == 1 and "no gaps" in str(found.notes)


def test_a_small_trial_keeps_one_covariate_by_default(people, trial_of):
    found = estimate_effects(trial_of("logistic", people[:40]), **QUICK)
    assert "adjusted for 'z', had" in found.estimand and "too small" in str(found.notes)
    assert "unadjusted" in estimate_effects(trial_of("logistic", people[:20]), **QUICK).estimand
    cohort = trial_of("logistic", people[:40], randomized=False)
    assert "adjusted for 'x'" in estimate_effects(cohort, **QUICK).estimand


def test_an_arm_without_events_loses_only_its_own_estimate(people, trial_of):
    frame = people.assign(arm=people.arm.mask(people.index < 20, 2))
    frame["status"] *= frame.arm != 2
    found = estimate_effects(trial_of("cox", frame), missing="indicator")
    assert list(found.to_frame().estimate.notna()) == [True, False]
    assert "arm '2' has no events" in str(found.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(event=d.event * d.arm), "arm '0' has no events"),
        (lambda d: d.assign(event=(d.x > 0) * 1), "separate"),
        (lambda d: d.assign(x=d.arm * 3.0), "determine the arm"),
        (lambda d: d.assign(z=d.z.where(d.flag.isna())), "Nobody has every value"),
        (lambda d: d.assign(z=d.z.where((d.arm == 0) | d.flag.isna())), "arm '1' has no people"),
    ],
)
def test_hopeless_data_name_the_cause(people, trial_of, change, message):
    with pytest.raises(MethodError, match=message):
        estimate_effects(
            trial_of("logistic", change(people)), missing="complete_cases", adjust=True
        )


def test_outcome_shift_moves_the_effect_by_the_shares_missing(people, trial_of):
    found = estimate_effects(trial_of("linear"), adjust=False, tipping="y", deltas=[2, 4], **QUICK)
    grid, shares = found.tipping(), people.y.isna().groupby(people.arm).mean()
    expected = (
        found.to_frame().estimate[0] + shares[1] * grid.delta - shares[0] * grid.delta_control
    )
    np.testing.assert_allclose(grid.estimate, expected)
    along = grid[(grid.delta_control == 0) & (grid.p > 0.05)]
    assert found.tipping_points().above[0] == along.delta.min()


def test_the_words_place_a_tipping_point_within_its_step(trial_of):
    def shifted(deltas):
        return estimate_effects(trial_of("linear"), tipping="y", deltas=deltas, **QUICK)

    near = float(re.search(r"between δ = 0 and 3,\s+near ([\d.]+)\.", str(shifted([3])))[1])
    grid = shifted([near - 0.2, near + 0.2]).tipping().query("delta_control == 0")
    assert (grid.p < 0.05).tolist() == [True, True, False]


def test_a_step_that_reverses_the_effect_is_a_tipping_point(trial_of):
    found = estimate_effects(trial_of("linear"), tipping="y", deltas=[500], **QUICK)
    assert (found.tipping().p < 0.05)[found.tipping().delta_control == 0].all()
    assert found.tipping_points().above[0] == 500 and "between δ = 0 and 500" in str(found)


@pytest.mark.parametrize("labels", [(0, 1), ("well", "ill")])
def test_extreme_shifts_of_a_binary_outcome_are_the_worst_case(people, trial_of, labels):
    frame = people.assign(event=people.event.map(dict(enumerate(labels))))
    trial = trial_of("logistic", frame, columns={"event": {"levels": list(labels)}})
    found = estimate_effects(trial, adjust=False, tipping="event", deltas=[-40, 40], **QUICK)
    counts = pd.crosstab(people.arm, people.event.fillna(people.arm)).to_numpy()
    worst = found.tipping().set_index(["delta_control", "delta"]).estimate[-40, 40]
    assert worst == pytest.approx(counts[0, 0] * counts[1, 1] / (counts[0, 1] * counts[1, 0]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"missing": "ipws"}, "Did you mean 'ipw'"),
        ({"estimator": "logistic"}, "Use cox"),
        ({"adjust": ["time"]}, "no baseline column 'time'"),
        ({"outcome": "x"}, "no outcome 'x'"),
        ({"m": 1}, ">= 2"),
        ({"tipping": "x"}, "These have: 'z', 'flag'"),
        ({"tipping": "time"}, "time to an event"),
        ({"deltas": [1]}, "need a column"),
        ({"tipping": "z", "deltas": [np.inf]}, "finite"),
    ],
)
def test_bad_settings_name_the_remedy(trial_of, settings, message):
    with pytest.raises(InputError, match=message):
        estimate_effects(trial_of("cox"), **settings)


def test_a_bare_table_is_refused(people):
    with pytest.raises(InputError, match="must be a Trial, not a DataFrame"):
        estimate_effects(people)


@pytest.mark.parametrize("column", ["cd420", "cens"])
def test_command(run, masked, tmp_path, column):
    data, page = tmp_path / "trial.csv", tmp_path / "effects.html"
    run("data", "actg175-complete", "--out", data)
    pybridge.write_table(masked("4A").to_frame(), data)
    options = f"--missing complete-cases,mi --m 3 --iterations 2 --tipping {column} --deltas -1:1:1"
    done = run("estimate", data, *options.split(), "--seed", 1, "--json", "--out", page)
    assert done.code == 0, done.err
    content = json.loads(done.out)
    assert [row["missing"] for row in content["table"]] == ["complete_cases"] * 3 + ["mi"] * 3
    assert len(content["tipping"]) == (27 if column == "cens" else 9)
    assert "odds ratio" in content["estimand"] and page.read_text().count("<svg") == 2
    assert run("estimate", data, "--tipping", column, "--deltas", "1:0:1").code == 2


def test_a_note_says_when_stated_iterations_bring_back_matching(trial_of):
    def noted(**options):
        found = estimate_effects(trial_of("linear"), m=3, seed=1, **options)
        return {note.column for note in found.notes if "mice's pmm" in note.message}

    assert noted(iterations=2) == {"y"}
    assert noted() == noted(imputers="pmm") == set()
