"""Data augmentation against perfect prediction (White, Daniel and Royston 2010)."""

from typing import Any

import numpy as np
from numba import uint64

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.logistic import padded_table
from pybridge.engines.python.target import Target

_KEPT = 2**16  # cells at most, as each binary column keeps a table of its own


def augmented(
    target: Target, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The donors' design, classes and weights, and then the code of each class.

    They include two pseudo-observations of low weight for each predictor and class. Those are at
    the means, but for half a standard deviation either way in that predictor. Where only one value
    is missing mice adds none, and so keeps the levels in their own order.
    """
    y, weights, classes, levels = _responses(target, len(rows))
    x = np.empty((len(rows), len(y)))
    _fill_design(target.x, rows, 0, target.donors, levels, x)
    return x, y, weights, classes


def augmented_table(target: Target, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same as a `padded_table`, and the code of each class.

    A small table is kept for the next visit, which then fills only the rows that are imputed.
    """
    if kept := target.kept.get(rows.tobytes()):
        (table, classes, levels), first = kept, target.fixed
    else:
        y, weights, classes, levels = _responses(target, len(rows))
        table, first = padded_table(len(rows), y, weights), 0
        target.kept = {rows.tobytes(): (table, classes, levels)} if table.size <= _KEPT else {}
    _fill_design(target.x, rows, first, target.donors, levels, table)
    return table, classes


def _responses(target: Target, predictors: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Classes and weights, the code of each class, and how many classes get pseudo-observations."""
    real = len(target.donors)
    wanted = target.x.shape[1] - real != 1 and predictors > 1
    classes = target.classes if wanted else np.unique(target.values).astype(int)
    ranks, levels = np.zeros(target.levels), len(classes) * wanted
    ranks[classes] = np.arange(len(classes))
    added = 2 * levels * (predictors - 1)
    y, weights = np.empty(real + added), np.ones(real + added)
    y[:real] = ranks[target.values.astype(int)]
    if added:
        y[real:], weights[real:] = np.arange(added) // 2 % levels, predictors / added
    return y, weights, classes, levels


@compiled
def _fill_design(
    design: np.ndarray, rows: np.ndarray, first: int, donors: np.ndarray, levels: int, x: np.ndarray
) -> None:
    """Fill those rows of `x` that come from the design's rows from `first` on."""
    real, added = len(donors), 2 * levels * (len(rows) - 1)
    for i in range(len(rows)):
        if rows[i] < first:
            continue
        source, row = design[rows[i]], x[i]
        for k in range(real):
            row[k] = source[uint64(donors[k])]
        mean, high, low = _centre_and_steps(source)
        if np.isnan(mean):
            known, count = np.empty(len(source)), 0
            for value in source:
                known[count], count = value, count + (value == value)
            mean, high, low = _centre_and_steps(known[:count])
        for k in range(added):
            row[real + k] = mean
        for k in range(levels if i else 0):
            at = real + 2 * ((i - 1) * levels + k)
            row[at], row[at + 1] = high, low


@summing
def _centre_and_steps(values: np.ndarray) -> tuple[float, float, float]:
    """The mean, and half a standard deviation above and below it, within the values' range."""
    first, total, squares = values[0], 0.0, 0.0
    least = most = _ordered(np.float64(first).view(np.int64))
    for k in range(len(values)):
        total += values[k] - first
        squares += (values[k] - first) * (values[k] - first)
        key = _ordered(np.float64(values[k]).view(np.int64))
        least, most = min(least, key), max(most, key)
    mean = first + total / len(values)
    step = np.sqrt((squares - total * total / len(values)) / (len(values) - 1)) / 2
    low, high = (
        np.int64(_ordered(least)).view(np.float64),
        np.int64(_ordered(most)).view(np.float64),
    )
    return mean, min(mean + step, high), max(mean - step, low)


@compiled
def _ordered(bits: Any) -> Any:
    """A float's bits as an integer of the same order, or back. Only integers' minima vectorize."""
    return bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)
