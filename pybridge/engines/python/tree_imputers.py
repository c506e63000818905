"""Imputation by CART and random forests (Doove, van Buuren and Dusseldorp 2014).

These are mice's cart and rf, with which they agree in distribution.
"""

from typing import NamedTuple

import numpy as np

from pybridge.engines.python.target import Target
from pybridge.engines.python.trees import Forest, Growth, draw_donors
from pybridge.engines.python.variates import generator

_LEAF, _COMPLEXITY = 5, 1e-4
_TREES = 10


class LeafDraw(NamedTuple):
    """A donor from the same leaves as the person. The trees are grown for each draw."""

    rows: np.ndarray
    x: np.ndarray  # the donors' predictors
    values: np.ndarray
    levels: int
    trees: int  # of a random forest; 0 for one pruned tree

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ImputationModel`."""
        rng, donors = generator(stream), np.arange(len(self.values))
        recipients = len(donors) + np.arange(len(people))
        everyone = np.hstack([self.x, x[np.ix_(self.rows, people)]])
        forest = Forest(everyone, donors, self.values, self.levels)
        if not self.trees:
            growth = Growth(len(forest.x), 3 * _LEAF, _LEAF, _COMPLEXITY)
            leaves = forest.leaves(growth, np.ones(len(donors)), rng)
            return self.values[draw_donors(leaves, donors, recipients, rng.random(len(people)))[0]]
        chosen, pooled = np.zeros((2, len(people)), dtype=int)
        for leaves, _ in forest.forest(self.trees, rng):
            picks, sizes = draw_donors(leaves, donors, recipients, rng.random(len(people)))
            pooled += sizes
            chosen = np.where(rng.random(len(people)) * pooled < sizes, picks, chosen)
        return self.values[chosen]


def cart(target: Target, rows: np.ndarray, stream: np.ndarray) -> LeafDraw:
    """A donor from the same leaf of one tree."""
    x = target.x[np.ix_(rows[1:], target.donors)]
    return LeafDraw(rows[1:], x, target.values, target.levels, 0)


def rf(target: Target, rows: np.ndarray, stream: np.ndarray) -> LeafDraw:
    """A donor from the same leaves of a random forest, all taken together."""
    return cart(target, rows, stream)._replace(trees=_TREES)
