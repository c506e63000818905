"""A trajectory study's figures."""

import numpy as np
import pytest

from pybridge.base.seeds import derive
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
