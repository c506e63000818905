"""Digit preference: the share of a number's values that were recorded as whole, for release."""

from collections.abc import Callable

import numpy as np

from pybridge.base.matrices import correlations
from pybridge.privacy.microaggregation import microaggregate
from pybridge.table.column import Column
from pybridge.table.grid import unit

_FEWEST = 12  # different values
_LEAST_IQR = 4  # of a residual SD of 3, from which rounding adds under 1% to a variance
_STEP = 0.05  # to which the share is rounded


def heaped_share(cells: np.ndarray, column: Column, others: Callable[[], np.ndarray]) -> float:
    """The share beyond chance, or 0 if that is not clear or rounding would change an analysis.

    The floor, the ceiling and the values that a margin keeps as point masses have no say. `others`
    gives the table's other numbers, as columns.
    """
    chance = unit(column)
    if chance >= 1 or column.digits:
        return 0.0
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    values, people = values[1:-1], counts[1:-1] * 1.0
    if len(values) < _FEWEST:
        return 0.0
    whole = values % 1 == 0
    overall = people @ whole / people.sum()
    if overall - chance < 4 * np.sqrt(chance / people.sum()) + _STEP:
        return 0.0
    for limit in 10.0 ** np.arange(1, 4):  # small values may keep the decimals that large ones lose
        small = people * (np.abs(values) < limit)
        expected = overall * small.sum()
        if small @ whole < expected - 3 * np.sqrt(expected * (1 - overall)):
            return 0.0
    margin = microaggregate(values, people, people, people, step=chance)
    smoothed = people * ~np.isin(values, margin.means[margin.point])
    if not smoothed.any():
        return 0.0
    quartiles = np.quantile(values, [0.25, 0.75], weights=smoothed, method="inverted_cdf")
    explained = np.nan_to_num(correlations(cells[None], others().T) ** 2).max(initial=0)
    if np.ptp(quartiles) * np.sqrt(1 - explained) < _LEAST_IQR:
        return 0.0
    share = (smoothed @ whole / smoothed.sum() - chance) / (1 - chance)
    return float(np.clip(_STEP * round(share / _STEP), 0, 1 - _STEP).round(2))
