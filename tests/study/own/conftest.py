import numpy as np
import pandas as pd
import pytest

import pybridge


def make_table(rng, n=60):
    x, arm = rng.normal(size=n), np.arange(n) % 2
    y = 0.5 * arm + x + rng.normal(size=n)
    return pd.DataFrame({"arm": arm, "x": np.where(rng.random(n) < 0.3, np.nan, x), "y": y})


@pytest.fixture
def simulate():
    """A few replicates in this process, on tables in which x has missing values."""

    def run(methods, source=make_table, **options):
        options = {"truth": 0.5, "replicates": 3, "seed": 1, "jobs": 1} | options
        return pybridge.simulate(source, methods, **options)

    return run


@pytest.fixture
def values():
    """One metric, with a column per method."""

    def wide(study, metric="estimate"):
        assert study.results.failures().cause.tolist() == []
        rows = study.rows().query("metric == @metric")
        return rows.pivot(index=["scenario", "replicate"], columns="method", values="value")

    return wide
