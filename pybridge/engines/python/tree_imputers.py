"""Imputation by CART and random forests (Doove, van Buuren and Dusseldorp 2014).

These are mice's cart and rf, with which they agree in distribution.
"""

import numpy as np

from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target
from pybridge.engines.python.trees import Forest, Growth, draw_donors

_LEAF, _COMPLEXITY = 5, 1e-4
_TREES = 10


def cart(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """A donor from the same leaf of one tree."""
    forest, rng = _start(target, rows, stream)
    growth = Growth(len(forest.x), 3 * _LEAF, _LEAF, _COMPLEXITY)
    leaves = forest.leaves(growth, np.ones(len(target.donors)), rng)
    picks, _ = draw_donors(
        leaves, target.donors, target.recipients, rng.random(len(target.recipients))
    )
    return target.values[picks]


def rf(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """A donor from the same leaves of a random forest, all taken together."""
    forest, rng = _start(target, rows, stream)
    chosen, pooled = np.zeros((2, len(target.recipients)), dtype=int)
    for leaves, _ in forest.forest(_TREES, rng):
        picks, sizes = draw_donors(
            leaves, target.donors, target.recipients, rng.random(len(chosen))
        )
        pooled += sizes
        chosen = np.where(rng.random(len(chosen)) * pooled < sizes, picks, chosen)
    return target.values[chosen]


def _start(target: Target, rows: np.ndarray, stream: Stream) -> tuple[Forest, np.random.Generator]:
    return Forest(
        target.x[rows[1:]], target.donors, target.values, target.levels
    ), stream.generator()
