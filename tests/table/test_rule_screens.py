"""The screens of the search for rules, against their definitions."""

import numpy as np
import pytest

from pybridge.table.rule_search.cuts import _ranks, _runs
from pybridge.table.rule_search.orders import _crossings_by_chance
from pybridge.table.rule_search.significance import upper_ends


def tied_and_incomplete(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(10, 150), 6
    cells = rng.normal(rng.normal(0, 2, 6), size=shape).round(rng.integers(2))
    return np.where(rng.random(shape) < rng.choice([0, 0.3], 6), np.nan, cells), rng


@pytest.mark.parametrize("seed", range(10))
def test_no_pair_would_cross_more_often_than_its_bound(seed):
    cells, _ = tied_and_incomplete(seed)
    for (j, k), bound in np.ndenumerate(_crossings_by_chance(cells)):
        both = cells[:, [j, k]][~np.isnan(cells[:, j] + cells[:, k])]
        assert (both[:, :1] > both[:, 1]).sum() <= bound * len(both) + 1e-6


@pytest.mark.parametrize("seed", range(10))
def test_runs_are_those_of_a_stable_sort_of_the_observed_cells(seed):
    cells, rng = tied_and_incomplete(seed)
    y = rng.integers(12, size=len(cells)) / 2
    for column, runs in zip(cells.T, _runs(_ranks(cells), y), strict=True):
        ordered = y[column.argsort(kind="stable")][: np.isfinite(column).sum()]
        assert runs == np.count_nonzero(np.diff(ordered))


@pytest.mark.parametrize("rows", [60, 3000])
def test_an_upper_end_leaves_out_a_slip_among_those_outside(rows):
    inside = np.linspace([0, 0], [1, 1], rows)
    inside[0] = 1.9, np.nan
    outside = np.r_[np.linspace([1.1, 1.1], [2, 2], 100), [[np.nan, np.nan]]]
    assert upper_ends(inside, outside).tolist() == [1, 1]
