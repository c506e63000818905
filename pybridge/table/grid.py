"""The precision of synthetic numbers: the grid that nearly all real values keep to."""

import numpy as np

from pybridge.table.column import Column
from pybridge.table.precision import digit_units

_MIN_DISTINCT = 12  # different values that must keep to a grid before it is taken for one
_MAX_OFF_GRID = 0.05  # the share of values that may lie off it; two always may
_STEPS = (500, 250, 200, 100, 50, 25, 20, 10, 5, 2)


def unit(column: Column) -> float:
    """The least difference between two released values."""
    return column.step * 10.0**-column.decimals


def on_grid(cells: np.ndarray, column: Column) -> np.ndarray:
    """The nearest values that the column's precision and detection limits allow."""
    rounded = cells
    if column.step > 1 or column.digits:
        units = digit_units(cells, unit(column), column.digits)
        rounded = np.round(cells / units) * units
    rounded = np.round(rounded, column.decimals) + 0.0
    if column.limits:
        rounded = column.censor(np.where(column.censored(cells), cells, rounded))
    return rounded


def with_heaping(cells: np.ndarray, column: Column) -> np.ndarray:
    """Unrounded draws, of which the column's `heaped` share become whole numbers other than 0.

    The digits that rounding will discard choose them, so a draw on the grid, as at a spike, stays.
    """
    if not column.heaped:
        return cells
    discarded, whole = cells / unit(column) % 1, np.round(cells)
    allowed = (whole != 0) & (np.clip(whole, column.minimum, column.maximum) == whole)
    chosen = (discarded > 1e-6) & (discarded < column.heaped) & ~column.censored(cells)
    return np.where(chosen & allowed, whole, cells)


def common_grid(cells: np.ndarray, column: Column) -> tuple[int, int]:
    """The decimals and the step, in units of the last decimal, of nearly all the cells.

    The two extremes on each side have no say. The commonest value must lie on the grid, but counts
    only once in its favour, as many zeros tell nothing of precision.
    """
    values, counts = np.unique(np.sort(cells)[2:-2], return_counts=True)
    if len(values) < 2 or column.notation or np.abs(values).max() > 2**52:
        return column.decimals, 1
    evidence = counts.sum() - counts.max() + 1
    informative = evidence >= _MIN_DISTINCT
    exceptions = max(2, _MAX_OFF_GRID * evidence) if informative else 0

    def off(width: float) -> np.ndarray:
        return np.abs(values / width - np.round(values / width)) > 1e-6

    decimals = next(
        (
            decimals
            for decimals in range(column.decimals)
            if 10.0**-decimals <= np.ptp(values)
            and counts[off(10.0**-decimals)].sum() <= exceptions
        ),
        column.decimals,
    )
    width = 10.0**-decimals
    if not informative or np.abs(values).max() / width > 2**52:
        return decimals, 1
    exact = int(np.gcd.reduce(np.round(values[~off(width)] / width).astype(np.int64)))
    # Among few values, most are even by chance, so a step allows fewer strays than decimals do.
    usual = (s for s in _STEPS if counts[off(s * width)].sum() <= _MAX_OFF_GRID * evidence)
    return decimals, max(exact, next(usual, 1))
