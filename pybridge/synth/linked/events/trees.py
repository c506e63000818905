"""Classification trees (Breiman et al. 1984) that release no cell of under three people.

Written by hand, as scikit-learn's count rows and not people, and cannot be stored as JSON.
These split weighted rows by one level of a label; those of `measures` split at a threshold.
"""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.linked.events.numbers import row_weights
from pybridge.trial.linked.derive.cells import people_in

Features = Mapping[str, np.ndarray]  # whole numbers from 0, one per row
LINKED = "(linked)"  # a feature whose name ends so is split by first, however few rows have it
_DEPTH, _TRIED = 60, 4
_EXPECTED = 8  # people by chance, from which a combination that nobody has is taken for impossible


class CategoryTree(Document):
    """A leaf with the classes' `shares`, or a split by whether a `feature` has a `level`."""

    shares: tuple[float, ...] = ()
    feature: str = ""
    level: int = 0
    branches: tuple["CategoryTree", ...] = ()  # for no, and for yes

    @classmethod
    def fit(
        cls, y: np.ndarray, size: int, features: Features, person: np.ndarray, weights: np.ndarray
    ) -> "CategoryTree":
        """Grow it while a split passes a G test at a level that allows for all that were tried."""
        names, x = list(features), np.column_stack(list(features.values())).astype(np.int64)
        firsts = np.cumsum(np.r_[0, x.max(axis=0, initial=0) + 1])
        cells = (x + firsts[:-1]) * size + y[:, None]
        owner = np.repeat(np.arange(len(names)), np.diff(firsts))
        linked = np.array([name.endswith(LINKED) for name in names])[owner]

        def released(rows: np.ndarray) -> np.ndarray:
            common = people_in(y[rows], person[rows], size) >= MIN_CELL_SIZE
            return np.bincount(y[rows], weights[rows], size) * common

        def grow(rows: np.ndarray, counts: np.ndarray, depth: int) -> "CategoryTree":
            if (classes := np.count_nonzero(counts)) > 1 and depth < _DEPTH:
                each = np.repeat(weights[rows] * (counts[y[rows]] > 0), len(names))
                yes = np.bincount(cells[rows].ravel(), each, firsts[-1] * size).reshape(-1, size)
                gains = _entropy(counts) - _entropy(yes) - _entropy(counts - yes)
                # A bound on the chi-square quantile (Laurent and Massart 2000).
                tried = np.log(len(names) * np.bincount(owner, gains > 1e-9).clip(2) / 2)[owner]
                bar = (classes - 1) / 2 + np.sqrt((classes - 1) * tried) + tried
                gains = (gains - bar + 1e6 * linked * (gains > 2)).round(9)
                for k in np.argsort(-gains, kind="stable")[: min(_TRIED, np.sum(gains > 0))]:
                    j = owner[k]
                    side = x[rows, j] == k - firsts[j]
                    parts = [(part, released(part)) for part in (rows[~side], rows[side])]
                    left, right = (kept > 0 for _, kept in parts)
                    if left.any() and right.any() and (left | right)[counts > 0].all():
                        branches = tuple(grow(*part, depth + 1) for part in parts)
                        return cls((), names[j], int(k - firsts[j]), branches)
            return cls(tuple((counts / max(counts.sum(), 1e-300)).round(4).tolist()))

        return grow(rows := np.arange(len(y)), released(rows), 0)

    def probabilities(self, features: Features, rows: np.ndarray, size: int) -> np.ndarray:
        """Those of each class, for the rows at these positions."""
        found, waiting = np.empty((len(rows), size)), [(self, np.arange(len(rows)))]
        while waiting:
            node, places = waiting.pop()
            if not node.branches:
                found[places] = node.shares
            elif len(places):
                side = features[node.feature][rows[places]] == node.level
                waiting += zip(node.branches, (places[~side], places[side]), strict=True)
        return found

    def reads(self, feature: str) -> bool:
        """Whether any split is by this feature."""
        return self.feature == feature or any(branch.reads(feature) for branch in self.branches)


class Choice(Document):
    """A tree with structural zeros, raked so that each arm has each class as often as it had."""

    tree: CategoryTree
    raking: np.ndarray  # (arms, classes)
    never: tuple[tuple[str, int, int], ...] = ()  # a feature, its level, and a class

    @classmethod
    def fit(
        cls,
        y: np.ndarray,
        size: int,
        features: Features,
        person: np.ndarray,
        allowed: np.ndarray | None = None,
    ) -> Self:
        """Fit it to the rows whose class is not -1. One of the features is the "arm"."""
        arms, known = features["arm"].max(initial=0) + 1, y >= 0
        known[known] = people_in(y[known], person[known], size)[y[known]] >= MIN_CELL_SIZE
        features = {name: codes[known] for name, codes in features.items()}
        y, person, arm = y[known], person[known], features["arm"]
        weights, raking = row_weights(person), np.ones((arms, size))
        tree = CategoryTree.fit(y, size, features, person, weights)
        model = cls(tree, raking, tuple(_structural_zeros(y, size, features, person)))
        shares = model.probabilities(features) * (1 if allowed is None else allowed[known])
        members = (arm == np.arange(arms)[:, None]) * weights
        real = np.bincount(arm * size + y, weights, arms * size).reshape(arms, size)
        own = people_in(arm * size + y, person, arms * size).reshape(arms, size) >= MIN_CELL_SIZE
        for _ in range(6):
            expected = members @ _normalized(shares * raking[arm]) + 1e-9
            raking *= np.where(own, real / expected, real.sum(axis=0) / expected.sum(axis=0))
        return replace(model, raking=np.where(real.any(axis=0), raking.clip(0.05, 20), 0).round(2))

    def probabilities(self, features: Features, rows: np.ndarray | None = None) -> np.ndarray:
        """Those of each class, for all rows or those at some positions.

        No class that real rows had has exactly 0, so that one is left if a rule forbids the others.
        """
        rows = np.arange(len(features["arm"])) if rows is None else rows
        raking = self.raking.take(features["arm"][rows], axis=0, mode="clip")
        shares = self.tree.probabilities(features, rows, raking.shape[1]) + 1e-9
        for feature, level, k in self.never:
            shares[features[feature][rows] == level, k] *= 1e-12
        return _normalized(
            shares * raking + 1e-200 * (np.arange(raking.shape[1]) + 1 == shares.shape[1])
        )

    def reads(self, feature: str) -> bool:
        """Whether the probabilities depend on this feature."""
        return self.tree.reads(feature) or any(name == feature for name, *_ in self.never)


def _structural_zeros(
    y: np.ndarray, size: int, features: Features, person: np.ndarray
) -> Iterator[tuple[str, int, int]]:
    shares = np.bincount(y, minlength=size) / max(len(y), 1)
    for name, codes in features.items():
        levels = codes.max(initial=0) + 1
        counts = np.bincount(codes * size + y, minlength=levels * size).reshape(levels, size)
        expected = np.outer(people_in(codes, person, levels), shares)
        for level, k in np.argwhere((counts == 0) & (expected > _EXPECTED)).tolist():
            yield name, level, k


def choose(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One column of each row, with probabilities in proportion to the weights."""
    through = weights.cumsum(axis=1)
    passed = through < (1 - rng.random(len(weights)))[:, None] * through[:, -1:]
    return passed.sum(axis=1)


def _normalized(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-300)


def _entropy(counts: np.ndarray) -> np.ndarray:
    """Minus the multinomial log likelihood of counts."""
    counts = counts.clip(1e-300)
    return -(counts * np.log(counts / counts.sum(axis=-1, keepdims=True))).sum(axis=-1)
