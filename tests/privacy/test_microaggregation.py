import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge.privacy.microaggregation import microaggregate, microaggregate_residuals

samples = st.lists(st.integers(-50, 50), min_size=7, max_size=80).map(lambda v: np.array(v, float))


@given(samples)
def test_microaggregated_cells_rise_and_keep_common_values(cells):
    values, counts = np.unique(cells, return_counts=True)
    lower, upper, _, mass, *_ = microaggregate(values, *[1.0 * counts] * 3)
    assert mass.sum() == len(cells)
    assert (np.diff(np.column_stack([lower, upper]).ravel()) >= 0).all()
    assert (mass >= 3).all()
    points = dict(zip(lower[lower == upper], mass[lower == upper], strict=True))
    assert all(points[x] >= count for x, count in zip(values, counts, strict=True) if count >= 8)


@given(samples)
def test_microaggregated_residuals_keep_their_mean_and_lose_their_extremes(cells):
    cells.sort()
    (pool,) = microaggregate_residuals(cells[None])
    assert pool.mean() == pytest.approx(cells.mean(), abs=1e-9)
    assert pool[-1] <= cells[-3:].mean() + 1e-9
