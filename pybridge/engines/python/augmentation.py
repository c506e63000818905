"""Data augmentation against perfect prediction (White, Daniel and Royston 2010)."""

from typing import Any

import numpy as np
from numba import uint64

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.target import Target


def augmented(
    target: Target, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The donors' design, classes and weights, and then the code of each class.

    They include two pseudo-observations of low weight for each predictor and class. Those are at
    the means, but for half a standard deviation either way in that predictor. Where only one value
    is missing mice adds none, and so keeps the levels in their own order.
    """
    wanted = target.x.shape[1] - len(target.donors) != 1 and len(rows) > 1
    classes = target.classes if wanted else np.unique(target.values).astype(int)
    ranks = np.zeros(target.levels)
    ranks[classes] = np.arange(len(classes))
    added = len(classes) * wanted
    return *_augmented(target.x, rows, target.donors, target.values, ranks, added), classes


@compiled
def _augmented(
    design: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    values: np.ndarray,
    ranks: np.ndarray,
    levels: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    real, added = len(donors), 2 * levels * (len(rows) - 1)
    x = np.empty((len(rows), real + added))
    y, weights = np.empty(real + added), np.empty(real + added)
    for k in range(real):
        y[k], weights[k] = ranks[int(values[k])], 1.0
    for k in range(added):
        y[real + k], weights[real + k] = k // 2 % levels, len(rows) / added
    for i in range(len(rows)):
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
    return x, y, weights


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
