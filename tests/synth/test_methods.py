"""What each method recovers, in simulations with a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp

import pybridge
from pybridge import MethodError, Trial

WITHOUT_GAPS = ("cc_all_stage", "cc_by_stage")


def test_dropout_is_corrected_for_and_given_back(people, drop_out, as_trial, method):
    truth = people(4000)
    real = drop_out(truth.copy())
    assert real["second"].mean() - truth["second"].mean() > 1.5
    model = pybridge.fit(as_trial(real), method, seed=1, baseline="chain", m=5)
    complete, observed = (model.sample(40_000, seed=2, complete=c) for c in (True, False))

    assert complete.notna().all(axis=None)
    pd.testing.assert_frame_equal(observed, complete.mask(observed.isna()), check_dtype=False)
    error = complete["second"].mean() - truth["second"].mean()
    assert error > 1.2 if method == "cc_all_stage" else abs(error) < 0.5
    means = complete.groupby("arm", observed=True)["second"].mean()
    if method != "cc_all_stage":
        assert means["drug"] - means["placebo"] == pytest.approx(0.8 * 4 + 2, abs=0.8)
    assert abs(complete["age"].corr(complete["arm"] == "drug")) < 0.02

    if method in WITHOUT_GAPS:
        assert observed.notna().all(axis=None)
        return
    np.testing.assert_allclose(observed.isna().mean(), real.isna().mean(), atol=0.02)
    assert not (observed["first"].isna() & observed["second"].notna()).any()
    assert observed["second"].isna().equals(observed["event"].isna())
    pull = [table["first"].corr(table["second"].isna()) for table in (observed, real)]
    assert pull[0] == pytest.approx(pull[1], abs=0.04)


def test_a_return_after_a_gap_is_kept_or_refused(people, as_trial, method):
    table = people()
    table.loc[::4, "first"] = np.nan
    if method == "ipw_monotone":
        with pytest.raises(MethodError, match=r"100 people .*'second'.* Use ipw_indicator"):
            pybridge.fit(as_trial(table), method)
        return
    synthetic = pybridge.generate(as_trial(table), method, rows=5000, seed=1, baseline="chain")
    assert synthetic["second"].notna().all()
    expected = 0 if method in WITHOUT_GAPS else 0.25
    assert synthetic["first"].isna().mean() == pytest.approx(expected, abs=0.03)


def test_without_a_complete_row_only_the_complete_case_methods_refuse(people, as_trial):
    table = people()
    table.loc[::2, "first"] = np.nan
    table.loc[1::2, "second"] = np.nan
    for method in WITHOUT_GAPS:
        with pytest.raises(MethodError, match="calibrated or mi"):
            pybridge.fit(as_trial(table), method, baseline="chain")
    synthetic = pybridge.generate(as_trial(table), rows=2000, seed=1)
    assert (synthetic["first"].isna() == synthetic["second"].isna()).mean() < 0.02


def test_calibrated_halves_the_papers_error(masked):
    truth, trial = pybridge.data("actg175-complete").to_frame(), masked("1B")

    def error(method):
        synthetic = pybridge.generate(
            trial, method, rows=40_000, seed=1, complete=True, baseline="chain"
        )
        return np.mean(
            [ks_2samp(synthetic[c], truth[c], method="asymp")[0] for c in ("cd420", "cd496")]
        )

    assert error("calibrated") < 0.5 * error("mi")


def test_calibrated_keeps_each_arms_rate_and_a_near_fixed_relation():
    trial = pybridge.data("actg175-complete")
    real, synthetic = trial.to_frame(), pybridge.generate(trial, rows=200_000, seed=1)
    rates = [table.groupby("arms").cens.mean().astype(float) for table in (real, synthetic)]
    np.testing.assert_allclose(*rates, atol=0.008)
    naive, long = synthetic.strat == 1, synthetic.strat == 3
    assert (naive & (synthetic.preanti > 28) | long & (synthetic.preanti < 300)).mean() < 0.01
    assert (synthetic.preanti == 0).mean() == pytest.approx((real.preanti == 0).mean(), abs=0.01)


@pytest.mark.parametrize("named", [True, False])
def test_a_weak_interaction_is_kept_where_the_spec_names_it(people, as_trial, named):
    table = people(300)
    table["first"] -= table.groupby(["sex", "arm"])["first"].transform("mean")
    table["first"] = (table["first"] + 3 * (table.arm == "drug") * (table.sex == "F")).round(1)
    trial = as_trial(
        table, baseline=["sex"], visits=["first"], outcome=None, interactions=["sex"] * named
    )
    synthetic = pybridge.fit(trial, seed=1).sample(100_000, seed=1)
    effects = (
        synthetic.groupby(["sex", "arm"], observed=True)["first"]
        .mean()
        .unstack()
        .eval("drug - placebo")
    )
    assert effects["F"] - effects["M"] == pytest.approx(3 * named, abs=0.5)


@pytest.mark.parametrize("wrong", ["stage", "observation"])
def test_aipw_is_right_when_either_model_is_wrong(wrong):
    """Both models see x alone. The wrong one would also need x², which the other does without."""
    rng, n = np.random.default_rng(1), 20_000
    x = rng.uniform(-2, 2, n)
    y = x + 1.5 * x**2 * (wrong == "stage") + rng.normal(0, 1, n)
    seen = rng.random(n) < expit(1.4 * x if wrong == "stage" else x + 1.2 * x**2 - 1.5)
    table = pd.DataFrame({"x": x, "arm": rng.integers(2, size=n), "y": np.where(seen, y, np.nan)})
    trial = Trial(table.round(2), arm="arm", baseline=["x"], outcome="y")

    def error(method):
        synthetic = pybridge.generate(trial, method, rows=100_000, seed=1, complete=True, m=5)
        return abs(synthetic.y.mean() - y.mean())

    assert abs(table.y.mean() - y.mean()) > 0.2
    assert error("aipw") < 0.08
    if wrong == "stage":
        assert error("cc_by_stage") > 0.4


def test_in_a_cohort_the_arm_depends_on_baseline(people, as_trial, method):
    table = people(1500)
    older = np.random.default_rng(1).random(1500) < expit((table.age - 60) / 6)
    table["arm"] = np.where(older, "drug", "placebo")
    trial = as_trial(table, randomized=False)
    synthetic = pybridge.generate(trial, method, rows=10_000, seed=1, baseline="chain")
    links = [t["age"].corr(t["arm"] == "drug") for t in (table, synthetic)]
    assert links[1] == pytest.approx(links[0], abs=0.04)


def test_arms_follow_the_observed_shares_or_the_stated_allocation(people, as_trial):
    table = people().sort_values("arm").iloc[120:]
    stated = as_trial(table, allocation={"drug": 3, "placebo": 1})
    for trial, share in [(as_trial(table), (table.arm == "drug").mean()), (stated, 0.75)]:
        synthetic = pybridge.generate(trial, rows=20_000, seed=1, replica=False)
        assert (synthetic.arm == "drug").mean() == pytest.approx(share, abs=0.012)


def test_a_level_without_follow_up_has_no_effect_and_is_listed(people, as_trial):
    table = people()
    table.loc[:4, ["sex", "first", "second", "event"]] = ["X", np.nan, np.nan, np.nan]
    model = pybridge.fit(as_trial(table), "cc_by_stage", baseline="chain")
    synthetic = model.sample(5000, seed=1)
    assert synthetic.loc[synthetic.sex == "X", "first"].between(20, 90).sum() > 30
    assert any("'sex'" in note.message and note.column == "first" for note in model.notes)


def test_calibrated_gaps_follow_an_outcome_that_everyone_has(people, as_trial):
    table = people(2000)
    table["second"] = table["second"].mask(
        np.random.default_rng(1).random(2000) < 0.1 + 0.5 * table.event
    )
    synthetic = pybridge.generate(as_trial(table), rows=20_000, seed=1)
    shares = synthetic["second"].isna().groupby(synthetic.event).mean()
    np.testing.assert_allclose(shares, [0.1, 0.6], atol=0.04)
    assert synthetic["second"].mean() == pytest.approx(table["second"].mean(), abs=0.25)
