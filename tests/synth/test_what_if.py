"""What-if settings, measured on large samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import pybridge
from pybridge import InputError, MethodError

ROWS = 200_000


@pytest.fixture
def fitted(people, drop_out, as_trial):
    def fitted(method="calibrated", **keys):
        return pybridge.fit(
            as_trial(drop_out(people(800)), **keys), method, seed=1, baseline="chain", m=3
        )

    return fitted


def contrast(table, column, scale=float):
    means = table.groupby("arm", observed=True)[column].mean()
    return scale(means["drug"]) - scale(means["placebo"])


def test_no_effect_makes_values_the_same_in_either_arm(fitted, method):
    model = fitted(method)

    def everyone_on(arm, model):
        return (
            model.what_if(allocation={"drug": 0, "placebo": 0, arm: 1})
            .sample(500, seed=1, complete=True)
            .drop(columns="arm")
        )

    assert not everyone_on("drug", model).equals(everyone_on("placebo", model))
    null = model.what_if(effect=0)
    pd.testing.assert_frame_equal(everyone_on("drug", null), everyone_on("placebo", null))


@pytest.mark.parametrize("method", ["calibrated", "mi"])
def test_the_marginal_effect_is_the_one_asked_for(fitted, method):
    odds = fitted(method).what_if(effect=0.5).sample(ROWS, seed=1, complete=True)
    assert contrast(odds, "event", logit) == pytest.approx(0.5, abs=0.04)
    model = fitted(method, visits=["first"], outcome="second").what_if(effect={"drug": -2})
    assert contrast(model.sample(ROWS, seed=1, complete=True), "second") == pytest.approx(
        -2, abs=0.15
    )


def test_an_effect_out_of_reach_is_refused(fitted):
    with pytest.raises(MethodError, match="out of this model's reach"):
        fitted(visits=["first"], outcome="second").what_if(effect=500)


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_dropout_is_scaled_at_every_visit(fitted, share):
    model = fitted()
    before, after = (
        m.sample(50_000, seed=1).isna().mean() for m in (model, model.what_if(dropout=share))
    )
    np.testing.assert_allclose(after, before * share / before["event"], atol=0.015)


def test_dropout_can_be_added_to_a_complete_trial(people, as_trial):
    gaps = (
        pybridge.fit(as_trial(people()), seed=1).what_if(dropout=0.3).sample(50_000, seed=1).isna()
    )
    np.testing.assert_allclose(
        gaps.mean()[["first", "second", "event"]], [0.1, 0.2, 0.3], atol=0.02
    )
    assert not (gaps["first"] & ~gaps["event"]).any()


def test_delta_moves_only_the_hidden_values_of_the_chosen_arm(fitted):
    model = fitted()
    shifted = model.what_if(delta={"second": -3, "event": 1}, delta_arms=["drug"])
    observed = model.sample(20_000, seed=1)
    pd.testing.assert_frame_equal(shifted.sample(20_000, seed=1), observed)
    before, after = (m.sample(20_000, seed=1, complete=True) for m in (model, shifted))
    moved = observed["second"].isna() & (observed.arm == "drug")
    pd.testing.assert_frame_equal(before[~moved], after[~moved])
    assert (after["second"] - before["second"])[moved].mean() == pytest.approx(-3, abs=0.01)
    assert logit(after.event[moved].mean()) - logit(before.event[moved].mean()) == pytest.approx(
        1, abs=0.2
    )


def test_blocks_balance_every_stratum_all_along(fitted, tmp_path):
    fitted().what_if(allocation={"placebo": 1, "drug": 2}, block=6, strata=["sex"]).save(
        tmp_path / "m.json"
    )
    synthetic = pybridge.load_model(tmp_path / "m.json").sample(1000, seed=1)
    for _, stratum in synthetic.groupby("sex", observed=True):
        blocks = (stratum.arm == "drug").to_numpy(int)[: len(stratum) // 6 * 6].reshape(-1, 6)
        assert (blocks.sum(axis=1) == 4).all()
        assert len(np.unique(blocks, axis=0)) > 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"allocation": {"drg": 1}}, "Did you mean 'drug'"),
        ({"allocation": {"drug": -1, "placebo": 1}}, "0 or more"),
        ({"allocation": {"drug": 2}}, "two arms or more"),
        ({"block": 5}, "multiple of 2"),
        ({"strata": ["age"]}, "no baseline category 'age'"),
        ({"effect": {"placebo": 1}}, "no active arm"),
        ({"effect": float("nan")}, "effect"),
        ({"dropout": 20}, "dropout"),
    ],
)
def test_a_wrong_setting_is_named(fitted, changes, message):
    with pytest.raises(InputError, match=message):
        fitted().what_if(**changes)


def test_an_unknown_setting_is_named(fitted):
    with pytest.raises(TypeError, match="efect"):
        fitted().what_if(efect=1)


def test_blocks_keep_an_unequal_allocation_that_was_only_observed(people, as_trial):
    table = people(300).assign(arm=np.resize(["placebo", "drug", "drug"], 300)).iloc[:-1]
    synthetic = pybridge.fit(as_trial(table), seed=1).what_if(block=6).sample(600, seed=1)
    assert (synthetic.arm == "drug").sum() == 400


def test_an_sd_keeps_the_effect_and_is_for_numbers_only(fitted):
    model = fitted(visits=["first"], outcome="second")
    before, after = (m.sample(ROWS, seed=1, complete=True) for m in (model, model.what_if(sd=15)))
    assert after.groupby("arm", observed=True).second.std().mean() == pytest.approx(15, rel=0.02)
    assert contrast(after, "second") == pytest.approx(contrast(before, "second"), abs=0.15)
    with pytest.raises(MethodError, match="continuous outcome"):
        fitted().what_if(sd=1)


def test_a_larger_sd_leaves_a_positive_outcome_positive(people, as_trial):
    table = people().assign(second=lambda t: np.exp(t.second / 10).round(1))
    model = pybridge.fit(as_trial(table, visits=["first"], outcome="second"), seed=1)
    wider = model.what_if(sd=1.3 * table.second.std()).sample(20_000, seed=1, complete=True)
    assert wider.second.min() >= 0
    assert wider.second.std() > 1.2 * table.second.std()
