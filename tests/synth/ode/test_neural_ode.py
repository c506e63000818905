import json

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, MethodError, Trial
from pybridge.metrics.disclosure.copies import distance_to_closest_record
from pybridge.metrics.profile import Profile
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.privacy.tails import ranges
from pybridge.study.design import Replicate
from pybridge.study.kinds import read_study
from pybridge.study.kinds.trajectories import PreparedTrajectories
from pybridge.study.sources.progression import simulate
from pybridge.synth.ode.fitting import trained_network
from pybridge.trial.align import align


def last_effect(model):
    table = model.sample(8000, seed=1, complete=True).query("day == 500")
    return table.groupby("arm").fvc.mean().diff().iloc[-1]


def test_the_study_finds_the_known_effect_and_likeness(trial, model):
    class Fitted:
        def fit(self, method, seed):
            return model

    scores = PreparedTrajectories(trial, Fitted(), 0.4).run("neural_ode", Replicate(1, 1)).scores
    found = {(score.comparison, score.metric): score.value for score in scores}
    for comparison in ("complete", "full", "baseline"):
        assert found[comparison, "effect"] == pytest.approx(13.5, abs=3)
    assert found["full", "rmse"] < 7 < found["baseline", "rmse"] < 13
    for comparison in ("full", "baseline"):
        assert found[comparison, "interval_coverage"] == pytest.approx(0.95, abs=0.04)
    for comparison in ("observed", "masked", "posterior"):
        assert found[comparison, "correlation_error"] < 0.25
        assert found[comparison, "jensen_shannon"] < 0.07


def test_the_bundled_study_reads():
    cases = {case.name: case for case in read_study("trajectories")[1]}
    assert cases["no-effect"].analyst.slowing == 0
    assert cases["pbcseq-death"].source.trial.absent.any()
    assert cases["pbcseq"].source.trial.missing[:, 2:].mean() == pytest.approx(0.32, abs=0.02)


def test_draws_keep_to_what_is_released_and_have_the_real_gaps(trial, model):
    released, drawn = apply_disclosure_control(trial).values, model.draw(3000, 1)
    values = drawn.complete.values
    for j, variable in enumerate(model.schema.variables):
        cells = released[~np.isnan(released[:, j]), j]
        ends = (cells.min(), cells.max()) if variable.discrete else ranges(cells, variable).observed
        assert ends[0] <= values[:, j].min() and values[:, j].max() <= ends[1]
        assert (values[:, j] == values[:, j].round(variable.decimals)).all()
    shares = [table.missing.mean(axis=0) for table in (trial, drawn.observed)]
    assert np.abs(shares[0] - shares[1]).max() < 0.04


def test_draws_are_no_nearer_to_the_trial_than_to_other_people(trial, model):
    real = Profile(trial)
    others = model.draw(1000, 1).observed, simulate(600, 0.4, 2).trial()
    readings = distance_to_closest_record(
        real, *(Profile(align(trial, t)[1], real) for t in others), 1
    )[0]
    assert next(r.value for r in readings if r.metric == "holdout_share") < 0.56


def test_a_saved_model_gives_the_same_sample(model, saved):
    assert pybridge.load_model(saved).sample(50, seed=3).equals(model.sample(50, seed=3))


def test_a_model_with_a_weight_missing_is_refused(saved, tmp_path):
    content = json.loads(saved.read_text())
    content["follow_up"]["stages"][0]["learned"]["weights"]["field"].pop()
    (tmp_path / "m.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"damaged.*'field'"):
        pybridge.load_model(tmp_path / "m.json")
    del content["follow_up"]["stages"][0]["learned"]["weights"]["field"]
    (tmp_path / "m.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        pybridge.load_model(tmp_path / "m.json")


def test_a_small_trial_is_not_trained_until_it_is_known_by_heart(awkward):
    assert trained_network(awkward[1].fitted).options.epochs < 1000


def test_no_effect_can_be_asked_for(model):
    assert last_effect(model) > 10
    assert last_effect(model.what_if(effect=0)) == pytest.approx(0, abs=1.3)


def test_the_seed_fixes_the_weights(trial, model):
    fits = [pybridge.fit(trial, "neural_ode", seed=s, network={"epochs": 1}) for s in (5, 5, 6)]
    first, again, other = (trained_network(fit.fitted).weights["field"] for fit in fits)
    assert (first == again).all() and (first != other).any()


def test_a_loss_that_is_not_finite_stops_training(trial, model):
    with pytest.raises(MethodError, match="step 10 of 1406, as the loss is no longer finite"):
        pybridge.fit(trial, "neural_ode", seed=1, network={"learning_rate": 1e30})


@pytest.fixture(scope="module")
def awkward():
    """Wide, three arms by choice, nothing static, death, and columns that the network leaves."""
    rng, n = np.random.default_rng(0), 150
    level = rng.normal(10, 2, n)
    arm = np.digitize(rng.normal(level), [9, 11])
    table = pd.DataFrame({f"y{k}": rng.normal(level + k * arm, 0.5).round(1) for k in range(3)})
    table = table.assign(
        arm=np.array([*"abc"])[arm],
        change=(table.y2 - table.y0).round(1),
        dose=np.where(arm == 2, rng.integers(10, 90, n), np.nan),
        mood=rng.choice(["low", "high"], n),
        days=rng.exponential(30, n).round() + 1,
        died=rng.integers(2, size=n),
    )
    table.loc[table.days < 10, ["y1", "dose", "mood"]] = np.nan
    table.loc[table.days < 20, ["y2", "change"]] = np.nan
    table.loc[:9, ["y0", "change"]] = np.nan
    trial = Trial(
        table,
        arm="arm",
        control="b",
        randomized=False,
        baseline=["y0"],
        visits=[["y1", "dose", "mood"], ["y2", "change"]],
        visit_times=[10, 20],
        outcome={"time": "days", "event": "died", "terminal": True},
        columns={"dose": {"arms": ["c"]}},
    )
    network = {"epochs": 1000, "width": 8, "encoders": [["mood"]], "loss": "published"}
    return table, pybridge.fit(trial, "neural_ode", seed=2, m=2, network=network)


def test_an_awkward_trial(awkward, tmp_path):
    table, model = awkward
    model.save(tmp_path / "m.json")
    made = pybridge.load_model(tmp_path / "m.json").sample(2000, seed=1, complete=True)
    assert (made.y2.isna() == (made.days < 20)).all() and (
        made.mood.isna() == (made.days < 10)
    ).all()
    assert (made.dose.notna() == ((made.arm == "c") & (made.days >= 10))).all()
    assert np.nanmax(np.abs(made.change - (made.y2 - made.y0))) < 1e-9
    means = [t.groupby("arm", observed=True)[["y0", "y2"]].mean().to_numpy() for t in (table, made)]
    assert np.abs(means[0] - means[1]).max() < 1
