import numpy as np
import pandas as pd
import pytest

from pybridge import MethodError, Trial
from pybridge.engines import get_engine
from pybridge.metrics.similarity.trajectories import correlation_error, jensen_shannon
from pybridge.study.sources.progression import simulate
from pybridge.synth.ode.coding import learn_coding
from pybridge.synth.ode.screening import screen_predictors
from pybridge.synth.plan import TrainingData
from pybridge.synth.settings import Settings
from pybridge.trial.regressor import trial_regressor


def test_the_simulated_trial_has_its_stated_truth():
    patients = simulate(40_000, 0.4, 1)
    means = [patients.true_fvc(arm, [500]).mean() for arm in (0, 1)]
    assert means == pytest.approx([41.9, 55.4], abs=0.3)
    assert 1 - (patients.table.day == 500).sum() / 40_000 == pytest.approx(0.39, abs=0.01)


def test_a_long_table_is_coded_by_column_and_time(trial):
    coding, notes = learn_coding(trial)
    channels = {channel.name: channel for channel in coding.static + coding.repeated}
    assert {name for name, c in channels.items() if c.shift is not None} == {"duration", "marker"}
    assert coding.times[:3] == (0, 30, 60) and channels["item"].steps == tuple(range(10))
    people, j = coding.tensors(trial), trial.schema.index("marker@90")
    seen = people.repeated_seen[:, 3, 1] == 1
    assert (seen == ~trial.missing[:, j]).all() and not notes
    assert np.allclose(
        channels["marker"].to_original_scale(people.repeated[seen, 3, 1]), trial.values[seen, j]
    )


def test_a_wide_table_joins_only_what_is_plainly_one_series():
    names = ["age", "w0", "w4", "w8", "cd40", "cd420", "cd820"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 7)), columns=names)
    spec = {"arm": "arm", "baseline": ["age", "w0", "cd40"]}
    table["arm"] = [0, 1] * 15
    coding, notes = learn_coding(Trial(table, visits=[["w4", "cd420", "cd820"], "w8"], **spec))
    steps = {channel.name: channel.steps for channel in coding.repeated}
    assert steps == {"w0…w8": (0, 1, 2), "cd40…cd420": (0, 1), "cd820": (1,)}
    assert "no `visit_times`" in notes[0].message
    coding, _ = learn_coding(Trial(table, visits=["w4", "w8"], visit_times=[0, 8], **spec))
    assert [(c.name, c.steps) for c in coding.repeated] == [("w4…w8", (0, 1))]
    with pytest.raises(MethodError, match="repeated measurements"):
        learn_coding(Trial(table, **spec))


@pytest.mark.parametrize(
    ("baseline", "visits", "series"),
    [
        ("bdi.pre", "bdi.2m bdi.3m", {"bdi.pre…bdi.3m"}),
        ("BL.PD BL.CAL", "V3.PD+V3.CAL V5.PD+V5.CAL", {"BL.PD…V5.PD", "BL.CAL…V5.CAL"}),
        ("cd40 cd80", "cd420+cd820 cd496", {"cd40…cd496", "cd80…cd820"}),
        ("il6_w0", "il6_w4+il8_w4 il6_w8+il8_w8", {"il6_w0…il6_w8", "il8_w4…il8_w8"}),
        ("age", "V3.IL6+V3.IL8 V5.IL6+V5.IL8", {"V3.IL6…V5.IL6", "V3.IL8…V5.IL8"}),
        ("w1 w2", "w4 w12", {"w4…w12"}),
        ("base", "weight y2", {"weight", "y2"}),
    ],
)
def test_series_as_people_name_them(baseline, visits, series):
    baseline, visits = baseline.split(), [visit.split("+") for visit in visits.split()]
    names = baseline + [name for visit in visits for name in visit]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)
    trial = Trial(table.assign(arm=[0, 1] * 15), arm="arm", baseline=baseline, visits=visits)
    assert {channel.name for channel in learn_coding(trial)[0].repeated} == series


def test_a_very_wide_trial_keeps_what_tells_of_its_outcome():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 120))).add_prefix("x")
    table = table.assign(arm=[0, 1] * 100, y=table.x77 - table.x5 + rng.normal(0, 0.1, 200))
    table.iloc[:10, 50:100] = np.nan
    names = [*table][:120]
    trial = Trial(table, arm="arm", baseline=names[:60], visits=[names[60:]], outcome="y")
    source = TrainingData(trial, trial_regressor(trial.schema, get_engine("python")), Settings())
    narrow = screen_predictors(source, {trial.schema.index("y")})[0].trial
    kept = {*np.compress(~narrow.absent.all(axis=0), trial.schema.names)}
    assert kept > {"x77", "x5", "arm", "y"} and len(kept) <= 42


def test_the_measures_on_two_real_samples(trial):
    other = simulate(600, 0.4, 2).trial()
    assert correlation_error(trial, trial) == jensen_shannon(trial, trial) == 0
    assert correlation_error(trial, other) == pytest.approx(0.18, abs=0.05)
    assert jensen_shannon(trial, other) == pytest.approx(0.037, abs=0.015)
