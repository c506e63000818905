"""Classification trees (CART; Breiman et al. 1984) from which a class is drawn.

Who has a visit or a test follows rules, such as "only at the last visit". A tree finds those and
keeps their zeros, which a logistic regression would not. Each leaf holds several people.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_SUMMARY_SIZE
from pybridge.base.documents import Document
from pybridge.trial.linked.derive.cells import people_in

_DEVIANCE = 12.0  # that a split must explain, as it is the best of some hundreds
_MAX_NODES = 60
_SCREENED = 6  # features that a tree of many rows may use, beside its fixed ones
_TRIES = 3  # features whose best split may rest on too few people


class ThresholdSplit(Document, array_like=True):
    """The rows of a node whose feature is above the threshold go to a new node."""

    node: int
    feature: int
    threshold: float


class Tree(Document):
    """Split k makes node k + 1. Each node has the shares of the classes."""

    classes: tuple[int, ...]
    splits: tuple[ThresholdSplit, ...] = ()
    shares: tuple[tuple[float, ...], ...] = ((1.0,),)

    def draw(self, features: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """A class for each row of these columns."""
        return self.classify(features, rng.random(len(features[0])))

    def classify(self, features: Sequence[np.ndarray], uniforms: np.ndarray) -> np.ndarray:
        """The class that each row's uniform number picks."""
        through = np.cumsum(self.chances(features), axis=1)
        return np.take(self.classes, (uniforms[:, None] * through[:, -1:] >= through).sum(axis=1))

    def chances(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's probability of each class."""
        node = np.zeros(len(features[0]), int)
        for k, split in enumerate(self.splits):
            node[(node == split.node) & (features[split.feature] > split.threshold)] = k + 1
        return np.array(self.shares)[node]


def grow(x: np.ndarray, y: np.ndarray, person: np.ndarray, names: Sequence[int] = ()) -> Tree:
    """The tree of classes y on the columns of x, which are these features, or else all.

    A class that too few people have is left out.
    """
    classes = np.flatnonzero(people_in(y, person) >= MIN_CELL_SIZE)
    if len(classes) < 2:
        return Tree((int(classes[0]) if len(classes) else 0,))
    member = y[:, None] == classes
    nodes, splits, k = [np.flatnonzero(member.any(axis=1))], list[ThresholdSplit](), 0
    while k < len(nodes) < _MAX_NODES:
        rows = nodes[k]
        if (best := _best_split(x[rows], member[rows], person[rows])) is None:
            k += 1
            continue
        above = x[rows, best[0]] > best[1]
        splits.append(ThresholdSplit(k, int(names[best[0]]) if len(names) else best[0], best[1]))
        nodes[k] = rows[~above]
        nodes.append(rows[above])
    shares = tuple(tuple(member[rows].mean(axis=0).round(4).tolist()) for rows in nodes)
    return Tree(tuple(classes.tolist()), tuple(splits), shares)


def grow_screened(
    features: np.ndarray, y: np.ndarray, person: np.ndarray, surprise: np.ndarray, fixed: int
) -> Tree:
    """A tree on the first features, and on the few that go most with the surprise they leave."""
    centred = features - features.mean(axis=1, keepdims=True)
    strength = np.abs(centred @ surprise) / (np.linalg.norm(centred, axis=1) + 1e-9)
    strength[:fixed] = np.inf
    names = np.sort(np.argsort(-strength.round(8), kind="stable")[: fixed + _SCREENED])
    return grow(features[names].T, y, person, names.tolist())


def _best_split(x: np.ndarray, member: np.ndarray, person: np.ndarray) -> tuple[int, float] | None:
    member = member[:, member.any(axis=0)]
    totals, count = member.sum(axis=0), len(x)
    whole = xlogy(totals, totals / count).sum()
    if -2 * whole < _DEVIANCE:
        return None
    order = np.argsort(x.T, axis=1)
    ranked = np.take_along_axis(x.T, order, axis=1)
    feature, place = np.nonzero(np.diff(ranked, axis=1) > 0)
    wide = np.minimum(place + 1, count - place - 1) >= MIN_SUMMARY_SIZE
    feature, place = feature[wide], place[wide]
    below = member[order].cumsum(axis=1, dtype=np.int32)[feature, place]
    gains = -whole + sum(
        xlogy(side, side / side.sum(axis=1, keepdims=True)).sum(axis=1)
        for side in (below, totals - below)
    )
    for _ in range(_TRIES):
        if 2 * gains.max(initial=0) < _DEVIANCE:
            break
        best = gains.round(8).argmax()
        j, threshold = feature[best], ranked[feature[best], place[best] : place[best] + 2].mean()
        if people_in((x[:, j] > threshold) * 1, person, 2).min() >= MIN_SUMMARY_SIZE:
            return int(j), float(threshold)
        gains[feature == j] = 0
    return None
