"""Post-processing of imputed values: bounds, precision, detection limits, order and relations.

Only imputed cells move, each by the least that makes it a value its column could hold.
"""

import numpy as np

from pybridge.table.column import Column
from pybridge.table.precision import to_precision
from pybridge.table.rules import fill_derived, linear_form
from pybridge.table.table import Table

_ROUNDING = 1e-9  # of the last recorded decimal


def recordable(column: Column, cells: np.ndarray) -> np.ndarray:
    """Numbers within the column's bounds, at its precision, and censored at its limits."""
    return _within(column, cells, *_bounds(column))


def put_in_order(table: Table, values: np.ndarray) -> None:
    """Move imputed values, in place, so that no column is less than the one it comes `after`."""
    imputed = table.missing
    pairs = [(table.index(c.after), j) for j, c in enumerate(table.columns) if c.after]
    latest: dict[int, np.ndarray] = {}  # per start, the most that its successors allow
    for start, end in reversed(pairs):
        allowed = np.fmin(latest.get(end, np.inf), _bounds(table.columns[end])[1])
        allowed = np.where(imputed[:, end], allowed, values[:, end])
        latest[start] = np.fmin(latest.get(start, np.inf), allowed)
    for start, most in latest.items():
        late = imputed[:, start] & (values[:, start] > most)
        values[late, start] = most[late]
    for start, end in pairs:
        early = imputed[:, end] & (values[:, end] < values[:, start])
        values[early, end] = values[early, start]


def compute_related(table: Table, values: np.ndarray) -> None:
    """Passive imputation, in place, of the columns that follow from others, within their bounds.

    Where one would pass a bound, its imputed parents move, the latest first, so that the relation
    still holds. Only where they cannot does the bound win over the relation.
    """
    bounded = [
        j
        for j, v in enumerate(table.columns)
        if v.derived and not v.discrete and np.isfinite(_bounds(v)).any()
    ]
    for j in bounded:
        _move_parents(table, j, values)
    fill_derived(table.columns, values)
    for j in bounded:
        rows = table.missing[:, j]
        values[rows, j] = np.clip(values[rows, j], *_bounds(table.columns[j]))
    values[table.absent] = np.nan


def _move_parents(table: Table, j: int, values: np.ndarray) -> None:
    imputed = table.missing
    if (linear := linear_form(table.columns, j)) is None:
        return
    intercept, parents, slopes = linear[0], list(linear[1]), np.array(list(linear[1].values()))
    for k, slope in sorted(zip(parents, slopes, strict=True), reverse=True):
        rows = np.flatnonzero(imputed[:, j] & imputed[:, k])
        rest = intercept + values[np.ix_(rows, parents)] @ slopes - slope * values[rows, k]
        low, high = ((end - rest) / slope for end in _bounds(table.columns[j]))
        low, high = (low, high) if slope > 0 else (high, low)
        out = (values[rows, k] < low) | (values[rows, k] > high)
        parent, rows = table.columns[k], rows[out]
        values[rows, k] = recordable(parent, _within(parent, values[rows, k], low[out], high[out]))


def _within(
    column: Column, cells: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Clip and round, inwards where an end falls between two recorded values."""
    step = 10.0**-column.decimals
    near = to_precision(np.clip(cells, low, high), column.decimals)
    near += step * (near < low - _ROUNDING * step) - step * (near > high + _ROUNDING * step)
    return column.censor(to_precision(near, column.decimals))


def _bounds(column: Column) -> tuple[float, float]:
    low, high = column.minimum, column.maximum
    return -np.inf if low is None else low, np.inf if high is None else high
