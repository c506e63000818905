import numpy as np
import pandas as pd
import pytest

from pybridge import MethodError, Trial
from pybridge.metrics.trajectories import correlation_error, jensen_shannon
from pybridge.study.progression import simulate
from pybridge.synth.ode.coding import learn_coding


def test_the_solver_against_a_closed_form():
    pytest.importorskip("diffrax")
    import jax

    from pybridge.synth.ode.solver import solve

    grid, times = np.array([0, 0.1, 0.3, 0.6, 1]), np.array([0, 0.05, 0.3, 0.45, 0.9, 1])
    turn = np.array([[0, 1], [-1, 0]], np.float32)
    found = jax.jit(lambda start: solve(lambda y: y @ turn, start, grid, times))(np.eye(2)[0])
    assert np.abs(found - np.column_stack([np.cos(times), np.sin(times)])).max() < 5e-4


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
        channels["marker"].natural(people.repeated[seen, 3, 1]), trial.values[seen, j]
    )


def test_a_wide_table_joins_only_what_is_plainly_one_series():
    names = ["age", "w0", "w4", "w8", "cd40", "cd420", "cd820"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 7)), columns=names)
    spec = {"arm": "arm", "baseline": ["age", "w0", "cd40"]}
    table["arm"] = [0, 1] * 15
    coding, notes = learn_coding(Trial(table, visits=[["w4", "cd420", "cd820"], "w8"], **spec))
    steps = {channel.name: channel.steps for channel in coding.repeated}
    assert steps == {"w0…w8": (0, 1, 2), "cd420": (1,), "cd820": (1,)}
    assert "no `visit_times`" in notes[0].message
    coding, _ = learn_coding(Trial(table, visits=["w4", "w8"], visit_times=[0, 8], **spec))
    assert [(c.name, c.steps) for c in coding.repeated] == [("w4…w8", (0, 1))]
    with pytest.raises(MethodError, match="repeated measurements"):
        learn_coding(Trial(table, **spec))


def test_the_measures_on_two_real_samples(trial):
    other = simulate(600, 0.4, 2).trial()
    assert correlation_error(trial, trial) == jensen_shannon(trial, trial) == 0
    assert correlation_error(trial, other) == pytest.approx(0.18, abs=0.05)
    assert jensen_shannon(trial, other) == pytest.approx(0.037, abs=0.015)
