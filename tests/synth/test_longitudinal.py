"""The MMRM, jump to reference and a planned estimator, in a model and in what is made from it."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import MethodError
from pybridge.synth.replica.estimates import MatchedEstimator

SPEC = {"arm": "arm", "control": 0, "baseline": ["y0"], "visits": ["y1", "y2"], "outcome": "y3"}


@pytest.fixture(scope="module")
def whole():
    rng, arm = np.random.default_rng(1), np.arange(300) % 2
    y = np.cumsum(rng.normal(size=(4, 300)) + np.outer([0, 0.3, 0.3, 0.3], arm), axis=0)
    return pd.DataFrame({f"y{k}": y[k].round(2) for k in range(4)}).assign(arm=arm)


@pytest.fixture(scope="module")
def real(whole):
    rng, table = np.random.default_rng(2), whole.copy()
    for k in (1, 2):
        later = [f"y{i}" for i in range(k + 1, 4)]
        table.loc[whole[f"y{k}"] + 2 * rng.normal(size=300) < -2, later] = np.nan
    return table


@pytest.fixture(scope="module")
def model(real):
    return pybridge.fit(pybridge.Trial(real, SPEC), seed=1, m=3)


def effect(table, spec, **options):
    found = pybridge.estimate_effects(pybridge.Trial(table, spec), **options)
    return next(iter(found._results.by_method.values())).estimates[0]


def test_the_truth_after_a_jump_is_the_effect_times_the_share_completing(model):
    changes = {"effect": 1.0, "dropout": 0.3, "jump_to_reference": True}
    table = model.what_if(**changes).sample(40_000, seed=1)
    completing = table.y3[table.arm == 1].notna().mean()
    result = pybridge.power(
        model, 100, missing="j2r", what_if=changes, replicates=2, seed=1, jobs=1
    )
    assert completing < 0.85
    assert result.to_frame().truth[0] == pytest.approx(completing, abs=0.03)


def test_a_jump_moves_only_the_active_arms_hidden_values(model):
    jumping = model.what_if(jump_to_reference=True)
    observed = model.sample(2000, seed=1)
    pd.testing.assert_frame_equal(jumping.sample(2000, seed=1), observed)
    before, after = (one.sample(2000, seed=1, complete=True) for one in (model, jumping))
    moved = (after - before)[["y2", "y3"]]
    hidden = observed[["y2", "y3"]].isna() & (observed[["arm"]] == 1).to_numpy()
    assert (moved[~hidden].fillna(0) == 0).all(axis=None)
    assert (moved[hidden].mean() < -0.3).all()


def test_a_jump_needs_dropout(whole):
    with pytest.raises(MethodError, match="State a dropout"):
        pybridge.fit(pybridge.Trial(whole, SPEC), seed=1).what_if(jump_to_reference=True)


def test_a_replica_has_the_mmrms_effect(real, model):
    wanted = effect(real, SPEC, estimator="mmrm")
    for seed in range(3):
        found = effect(model.sample(seed=seed, replica=True), SPEC, estimator="mmrm")
        assert abs(found.estimate - wanted.estimate) < 0.1 * wanted.standard_error


def test_the_mmrms_influence_is_that_of_leaving_somebody_out(real):
    trial, by = pybridge.Trial(real, SPEC), MatchedEstimator("mmrm", "mar", "y3", ("y0",))
    tables = [trial.values, *(np.delete(trial.values, k, axis=0) for k in range(12))]
    full, *without = (by.effects(trial.schema, table)[0, 0] for table in tables)
    found = by.influence(trial.schema, trial.values)[0, :12] / len(trial)
    np.testing.assert_allclose(found, full - np.array(without), atol=0.003)


def test_evaluate_compares_the_mmrm_and_an_estimands_imputation(real, model):
    spec, table = SPEC | {"estimand": {"impute": "j2r"}}, model.sample(seed=1)
    answers = pybridge.evaluate(pybridge.Trial(real, spec), table)._assessment.answers
    pairs = {pair.analysis: pair for pair in answers}
    for title, missing in (("MMRM, adjusted", "mar"), ("jump to reference, adjusted", "j2r")):
        for found, source in ((pairs[title].real, real), (pairs[title].synthetic, table)):
            wanted = effect(source, spec, estimator="mmrm", missing=missing)
            assert found.estimate == pytest.approx(wanted.estimate, abs=0.01)


def test_the_specs_estimator_is_the_default_everywhere(whole):
    rng = np.random.default_rng(3)
    days = rng.integers(20, 400, 300)
    rate = days / 60 * np.exp(0.3 * whole.y0 - 0.4 * whole.arm) * rng.gamma(2, 0.5, 300)
    table = whole[["arm", "y0"]].assign(days=days, attacks=rng.poisson(rate))
    spec = SPEC | {"visits": ["days"], "outcome": "attacks"}
    options = {"estimator": "negative_binomial", "exposure": "days"}
    wanted, planned = effect(table, spec, **options), spec | {"analysis": options}
    assert effect(table, planned).estimate == wanted.estimate
    assert not effect(table, planned, outcome="days").measure.ratio
    model = pybridge.fit(trial := pybridge.Trial(table, planned), seed=1)
    replica = model.replica(seed=1)
    (matched,) = (
        replica.to_frame().query("statistic.str.contains('negative')", engine="python").real
    )
    assert abs(effect(replica.table, planned).estimate - matched) < 0.1 * wanted.standard_error
    answers = pybridge.evaluate(trial, replica.table)._assessment.answers
    (pair,) = (pair for pair in answers if pair.analysis == "negative binomial, adjusted")
    assert pair.real.estimate == pytest.approx(wanted.estimate, abs=0.01)
    assert pair.synthetic.estimate == pytest.approx(matched, abs=0.015)
    result = pybridge.power(model, 100, missing="no_gaps", replicates=2, seed=1, jobs=1)
    assert result.measure == "rate ratio"
