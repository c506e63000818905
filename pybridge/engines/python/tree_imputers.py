"""Imputation by CART and random forests (Doove, van Buuren and Dusseldorp 2014).

These are mice's cart and rf, with which they agree in distribution.
"""

from collections.abc import Iterator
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
        """See `ColumnModel`."""
        rng, (donors, recipients) = generator(stream), self._places(people)
        chosen, pooled = np.zeros((2, len(people)), dtype=int)
        for leaves in self._leaves(x, people, rng):
            picks, sizes = draw_donors(leaves, donors, recipients, rng.random(len(people)))
            pooled += sizes
            chosen = np.where(rng.random(len(people)) * pooled < sizes, picks, chosen)
        return self.values[chosen]

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`. The trees are the same at every call."""
        within, between = np.modf(u * 2**20)
        grown = self._leaves(x, people, np.random.default_rng(0))
        found = np.array([draw_donors(leaves, *self._places(people), within) for leaves in grown])
        pooled = found[:, 1].cumsum(axis=0)
        trees = (pooled <= between / 2**20 * pooled[-1]).sum(axis=0)
        return self.values[found[trees, 0, np.arange(len(people))]]

    def _places(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self.values)), len(self.values) + np.arange(len(people))

    def _leaves(
        self, x: np.ndarray, people: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Per tree, the leaves of the donors and then of these people."""
        everyone = np.hstack([self.x, x[np.ix_(self.rows, people)]])
        forest = Forest(everyone, self._places(people)[0], self.values, self.levels)
        if self.trees:
            yield from (leaves for leaves, _ in forest.forest(self.trees, rng))
        else:
            growth = Growth(len(forest.x), 3 * _LEAF, _LEAF, _COMPLEXITY)
            yield forest.leaves(growth, np.ones(len(self.values)), rng)


def cart(target: Target, rows: np.ndarray, stream: np.ndarray) -> LeafDraw:
    """A donor from the same leaf of one tree."""
    x = target.x[np.ix_(rows[1:], target.donors)]
    return LeafDraw(rows[1:], x, target.values, target.levels, 0)


def rf(target: Target, rows: np.ndarray, stream: np.ndarray) -> LeafDraw:
    """A donor from the same leaves of a random forest, all taken together."""
    return cart(target, rows, stream)._replace(trees=_TREES)
