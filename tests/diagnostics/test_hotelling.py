import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pybridge.diagnostics.hotelling import hotelling_t2, whitened


@given(st.integers(0, 1000), st.integers(1, 5))
def test_hotelling_equals_its_definition_in_any_units_and_with_repeated_columns(seed, k):
    rng = np.random.default_rng(seed)
    x, gap = rng.normal(size=(40, k)), np.arange(40) < 15
    pooled = (14 * np.cov(x[gap].T) + 24 * np.cov(x[~gap].T)) / 38
    d = x[gap].mean(axis=0) - x[~gap].mean(axis=0)
    t2 = 15 * 25 / 40 * d @ np.linalg.solve(np.atleast_2d(pooled), d)
    found = hotelling_t2(whitened(np.column_stack([x * 1e6, x.sum(axis=1), np.ones(40)])), gap)
    assert found[:4] == pytest.approx(
        (t2, k, 39 - k, stats.f.sf(t2 * (39 - k) / k / 38, k, 39 - k))
    )
