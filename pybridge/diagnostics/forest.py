"""How well a random forest (Breiman 2001) predicts who has a gap, and from what.

A third of the people is held out at a time, and scored by a third of the trees. They pass down a
tree as it grows, so no tree is stored and no branch is grown that none of them reaches. Scores out
of bag would be too low: where people are alike, they rank those with a gap last.
"""

import math
from typing import NamedTuple

import numpy as np

from pybridge.engines.python.algebra import compiled

_MOST_PEOPLE, _KEPT = 4000, 500  # a larger table is sampled, down to this many of a rare kind
_FOLDS = 3
_BINS = 64  # a number is split at these many quantiles at most


class Prediction(NamedTuple):
    """The forest's skill on people that it has not seen."""

    auc: float  # of the predicted probabilities
    class_auc: float  # of the predicted classes: the mean of sensitivity and specificity
    chance: float  # the standard deviation of `auc` for scores that are pure noise
    importance: np.ndarray  # per column, its part of the predictions' covariance with the gap


def predict_gaps(
    columns: np.ndarray, nominal: np.ndarray, gap: np.ndarray, trees: int, seed: int
) -> Prediction:
    """Grow full trees on `columns` (variables, people), trying √variables of them per split.

    NaN counts as a value below all others. Importance is that of Li et al. (2019), which has no
    bias towards columns with many values.
    """
    rng = np.random.default_rng(seed)
    kinds = [rng.permutation(np.flatnonzero(gap == kind)) for kind in (False, True)]
    share = min(1.0, _MOST_PEOPLE / len(gap))
    rows = np.concatenate([kind[: max(round(share * len(kind)), _KEPT)] for kind in kinds])
    codes = np.array([_binned(c[rows], kind) for c, kind in zip(columns, nominal, strict=True)])
    y, folds = gap[rows].astype(np.int64), np.arange(len(rows)) % _FOLDS
    votes, importance, aucs = np.zeros(len(rows)), np.zeros(len(codes)), []
    each = math.ceil(trees / _FOLDS)
    for fold in range(_FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        for _ in range(each):
            weight = np.bincount(train[rng.integers(0, len(train), len(train))], minlength=len(y))
            ordered = _levels_by_risk(codes, nominal, y, weight) if nominal.any() else codes
            state = rng.integers(2**31)
            _grow(ordered, y, weight, np.flatnonzero(weight), test, state, votes, importance)
        scores = votes[test] / each
        aucs.append([_auc(called, y[test] == 1) for called in (scores, scores > 0.5)])
    auc, class_auc = np.mean(aucs, axis=0).tolist()
    chance = math.sqrt(1 / (12 * len(y) * y.var()))
    return Prediction(auc, class_auc, chance, importance / (each * len(y) * y.var()))


def _auc(scores: np.ndarray, gap: np.ndarray) -> float:
    """The chance that a person with a gap scores above one without."""
    _, codes, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - ties / 2)[codes[gap]]
    return float((ranks.mean() - len(ranks) / 2) / (~gap).sum())


def _binned(cells: np.ndarray, nominal: bool) -> np.ndarray:
    """Codes below `_BINS`: ranks of a number, or a category's levels with the rarest merged."""
    cells = np.nan_to_num(cells, nan=-np.inf)
    distinct, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if len(distinct) > _BINS:
        if nominal:
            codes = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS - 1)[codes]
        else:
            codes = ((np.cumsum(counts) - counts / 2) * _BINS // len(cells))[codes]
    return codes.astype(np.uint8)


def _levels_by_risk(
    codes: np.ndarray, nominal: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The codes with each category's levels in the order of their gaps in the tree's sample."""
    codes = codes.copy()
    for j in np.flatnonzero(nominal):
        risk = (np.bincount(codes[j], weight * y) + y.mean()) / (np.bincount(codes[j], weight) + 1)
        codes[j] = risk.argsort().argsort().take(codes[j])
    return codes


@compiled
def _grow(
    codes: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
    state: int,
    votes: np.ndarray,
    importance: np.ndarray,
) -> None:
    """Grow one tree on the people `inside`, and add its prediction to those `outside`."""
    size, centre = len(codes), 0.0
    for i in outside:
        centre += y[i] / len(outside)
    candidates, counts = np.arange(size), np.zeros(2 * _BINS, np.int64)
    # A node is a stretch of `inside` and one of `outside`, with its parent's split and share.
    waiting = [(0, len(inside), 0, len(outside), -1, 0.0)]
    while waiting:
        start, stop, first, last, split, before = waiting.pop()
        node, people, gaps, surplus = inside[start:stop], 0, 0, 0.0
        for i in node:
            people += weight[i]
            gaps += weight[i] * y[i]
        for i in outside[first:last]:
            surplus += y[i] - centre
        share = gaps / people
        if split >= 0:
            importance[split] += (share - before) * surplus
        best, column, cut = 0.0, -1, 0
        for k in range(int(math.sqrt(size)) if 0 < gaps < people and first < last else 0):
            state = state * 48271 % 2147483647 or 1  # Park and Miller's generator
            at = k + state % (size - k)
            candidates[k], candidates[at] = candidates[at], candidates[k]
            purity, at = _best_cut(codes[candidates[k]], y, weight, node, people, gaps, counts)
            if purity > best:
                best, column, cut = purity, candidates[k], at
        if column < 0:
            for i in outside[first:last]:
                votes[i] += share
        else:
            middle = start + _partition(node, codes[column], cut)
            between = first + _partition(outside[first:last], codes[column], cut)
            waiting.append((start, middle, first, between, column, share))
            waiting.append((middle, stop, between, last, column, share))


@compiled
def _best_cut(
    codes: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    node: np.ndarray,
    people: int,
    gaps: int,
    counts: np.ndarray,
) -> tuple[float, int]:
    """The purest split by Gini's measure, and the last code on its left. `counts` is left at 0."""
    low, high = np.int64(_BINS), np.int64(0)
    for i in node:
        code = np.int64(codes[i])
        counts[2 * code + y[i]] += weight[i]
        low, high = min(low, code), max(high, code)
    best, cut, left, left_gaps, previous = 0.0, 0, 0, 0, low
    for step in range(low, high + 1):
        here = counts[2 * step] + counts[2 * step + 1]
        if here == 0:
            continue
        if left > 0:
            right_gaps = gaps - left_gaps
            purity = left_gaps * left_gaps / left + right_gaps * right_gaps / (people - left)
            if purity > best:
                best, cut = purity, (previous + step - 1) // 2
        left += here
        left_gaps += counts[2 * step + 1]
        counts[2 * step], counts[2 * step + 1], previous = 0, 0, step
    return best, cut


@compiled
def _partition(rows: np.ndarray, codes: np.ndarray, cut: int) -> int:
    """Move the rows with a code up to `cut` to the front, and count them."""
    left = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[k], rows[left] = rows[left], row
        left += codes[row] <= cut
    return left
