"""Digit preference: the share of a number's values that were recorded as whole, for release."""

import numpy as np

from pybridge.privacy.microaggregation import microaggregate
from pybridge.table.column import Column
from pybridge.table.grid import unit

_FEWEST = 12  # different values
_LEAST_IQR = 4  # of an SD of 3, from which rounding to whole numbers adds under 1% to a variance
_STEP = 0.05  # to which the share is rounded


def heaped_share(cells: np.ndarray, column: Column) -> float:
    """The share beyond chance, or 0 if that is not clear.

    The floor, the ceiling and the values that a margin keeps as point masses have no say.
    """
    chance = unit(column)
    if chance >= 1 or column.digits:
        return 0.0
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    values, people = values[1:-1], counts[1:-1] * 1.0
    if len(values) < _FEWEST:
        return 0.0
    whole = values % 1 == 0
    if people @ whole / people.sum() - chance < 4 * np.sqrt(chance / people.sum()) + _STEP:
        return 0.0
    margin = microaggregate(values, people, people, people, step=chance)
    smoothed = people * ~np.isin(values, margin.means[margin.point])
    if not smoothed.any():
        return 0.0
    quartiles = np.quantile(values, [0.25, 0.75], weights=smoothed, method="inverted_cdf")
    share = (smoothed @ whole / smoothed.sum() - chance) / (1 - chance)
    released = float(np.clip(_STEP * round(share / _STEP), 0, 1 - _STEP).round(2))
    return released if np.ptp(quartiles) >= _LEAST_IQR else 0.0
