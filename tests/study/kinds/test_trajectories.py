"""A trajectory study's figures."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.seeds import derive
from pybridge.study.kinds.trajectories import PreparedTrajectories
from pybridge.study.replicates import replicate_seed
from pybridge.study.sources.progression import simulate


def test_the_report_draws_the_real_trials_means_beside_each_methods(report):
    study = 'kind="trajectories"\nmethods=["cc_by_stage"]\nsettings={baseline="chain"}\n'
    found = report(study + "scenarios.a.simulate.people = 200", replicates=1)
    real = simulate(200, 0.4, derive(replicate_seed(1, 1), "source")).trial()
    treated = real.values[real.values[:, real.schema.arm] == 1][:, real.schema.of_column("fvc")]
    drawn = found.results.plot_data("a")["cc_by_stage"]["real"]["means"]["fvc"]["arms"]
    assert [*drawn.values()][1][0] == pytest.approx(np.nanmean(treated, axis=0), rel=0.01)
    assert found.page().html().count("first replicate.</figcaption>") == 3


def test_a_posterior_draw_has_the_columns_that_the_network_leaves_to_other_stages():
    rng, people = np.random.default_rng(0), 120
    table = pd.DataFrame({"id": np.arange(3 * people) // 3, "week": np.tile([0, 4, 8], people)})
    table["a"], table["b"] = rng.integers(0, 50, (2, len(table)))
    table = table.assign(arm=table.id % 2, total=table.a + table.b)
    table["more"] = table.a + rng.geometric(0.2, len(table)) - 1
    names = ["a", "b", "total", "more"]
    trial = pybridge.Trial(
        table, id="id", arm="arm", baseline=names, visits=names, long={"time": "week"}
    )
    model = pybridge.fit(trial, "neural_ode", network={"epochs": 3}, seed=1)
    drawn = PreparedTrajectories(trial, None, None)._posterior(model, 1).to_frame()
    assert drawn[names].notna().all(axis=None)
    assert (drawn.total == drawn.a + drawn.b).all()
    assert (drawn.more >= drawn.a).all()
