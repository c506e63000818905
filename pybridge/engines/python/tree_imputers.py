"""mice's imputers by trees (Doove, van Buuren and Dusseldorp 2014). They agree in distribution."""

import numpy as np

from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target
from pybridge.engines.python.trees import Forest, Growth, draw_donors

_LEAF, _COMPLEXITY = 5, 1e-4
_TREES = 10


def cart(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """A donor from the same leaf of one tree."""
    grove, rng = _start(target, rows, stream)
    growth = Growth(len(grove.x), 3 * _LEAF, _LEAF, _COMPLEXITY)
    leaves = grove.leaves(growth, np.ones(len(target.donors)), rng)
    picks, _ = draw_donors(leaves, target.donors, target.gaps, rng.random(len(target.gaps)))
    return target.values[picks]


def rf(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """A donor from the same leaves of a random forest, all taken together."""
    grove, rng = _start(target, rows, stream)
    chosen, pooled = np.zeros((2, len(target.gaps)), dtype=int)
    for leaves, _ in grove.forest(_TREES, rng):
        picks, sizes = draw_donors(leaves, target.donors, target.gaps, rng.random(len(chosen)))
        pooled += sizes
        chosen = np.where(rng.random(len(chosen)) * pooled < sizes, picks, chosen)
    return target.values[chosen]


def _start(target: Target, rows: np.ndarray, stream: Stream) -> tuple[Forest, np.random.Generator]:
    rng = np.random.default_rng((stream.uniform(2) * 2**32).astype(np.uint64))
    return Forest(target.x[rows[1:]], target.donors, target.values, target.levels), rng
