"""How well a random forest (Breiman 2001) predicts who has a gap, and from what.

A third of the people is held out at a time, and scored by a third of the trees. Scores out of bag
would be too low: among people who are alike, they rank those with a gap last.
"""

import math
from typing import NamedTuple

import numpy as np

from pybridge.analysis.measures import share_below
from pybridge.engines.python.trees import Forest

_MOST_PEOPLE, _KEPT = 4000, 500  # a larger table is sampled, down to this many of a rare kind
_FOLDS, _BINS = 3, 32
_SHUFFLED_ROWS = 12_000  # per fold, scored for the importance by a sixth of its trees


class ForestSkill(NamedTuple):
    """The forest's skill on people that it has not seen."""

    auc: float  # of the predicted probabilities
    class_auc: float  # of the predicted classes: the mean of sensitivity and specificity
    chance: float  # the standard deviation of `auc` for scores that are pure noise
    # Per column, how much shuffling it narrows the lead in mean score of the people with a gap.
    importance: np.ndarray


def predict_gaps(
    columns: np.ndarray, nominal: np.ndarray, gap: np.ndarray, trees: int, seed: int
) -> ForestSkill:
    """Grow full trees on `columns` (variables, people). NaN counts as below all other values."""
    rng = np.random.default_rng(seed)
    kinds = [rng.permutation(np.flatnonzero(gap == kind)) for kind in (False, True)]
    share = min(1.0, _MOST_PEOPLE / len(gap))
    rows = np.concatenate([kind[: max(round(share * len(kind)), _KEPT)] for kind in kinds])
    x = np.array([_binned(c[rows], kind) for c, kind in zip(columns, nominal, strict=True)])
    x, gap = x.astype(np.uint16), gap[rows]  # small, as the importance makes many copies
    folds, each = np.arange(len(rows)) % _FOLDS, math.ceil(trees / _FOLDS)
    aucs, importance = [], []
    for test in (folds == fold for fold in range(_FOLDS)):
        ordered = _levels_by_risk(x, nominal, gap, ~test)
        known, asked = (ordered[:, ~test], gap[~test]), ordered[:, test]
        some = max(each // 6, min(each // 2, 5))
        scores, losses = _with_importance(known, asked, gap[test], some, rng)
        scores = (scores + _votes(*known, asked, each - some, rng)) / each
        aucs.append([_auc(called, gap[test]) for called in (scores, scores > 0.5)])
        importance.append(losses)
    auc, class_auc = np.mean(aucs, axis=0).tolist()
    chance = 1 / math.sqrt(12 * len(gap) * gap.var())
    return ForestSkill(auc, class_auc, chance, np.mean(importance, axis=0))


def _votes(
    x: np.ndarray, gap: np.ndarray, asked: np.ndarray, trees: int, rng: np.random.Generator
) -> np.ndarray:
    """For each person `asked`, the sum over the trees of the share of gaps in their leaf."""
    grove = Forest(np.hstack([x, asked]), np.arange(len(gap)), gap, 2)
    return grove.votes(gap[None], len(gap) + np.arange(asked.shape[1]), trees, rng)[0]


def _with_importance(
    known: tuple[np.ndarray, np.ndarray],
    asked: np.ndarray,
    gap: np.ndarray,
    trees: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The `_votes`, and what the lead loses in one copy of some people per shuffled column."""
    size = len(asked)
    most = max(_SHUFFLED_ROWS // (2 * size), 10)
    rows = np.concatenate([np.flatnonzero(gap == kind)[:most] for kind in (False, True)])
    copies, gap = np.repeat(asked[:, None, rows], size, axis=1), gap[rows]
    copies[range(size), range(size)] = rng.permuted(asked, axis=1)[:, rows]
    everyone = np.hstack([asked, copies.reshape(size, -1)])
    votes, shuffled = np.split(_votes(*known, everyone, trees, rng), [asked.shape[1]])
    scores = np.vstack([votes[rows], shuffled.reshape(size, -1)]) / trees
    lead = scores[:, gap].mean(axis=1) - scores[:, ~gap].mean(axis=1)
    return votes, lead[0] - lead[1:]


def _auc(scores: np.ndarray, gap: np.ndarray) -> float:
    """The chance that a person with a gap scores above one without."""
    return float(share_below(np.sort(scores[~gap]), scores[gap]).mean())


def _binned(cells: np.ndarray, nominal: bool) -> np.ndarray:
    """The ranks of the distinct values or, of a number with many, the quantile that each is in."""
    cells = np.nan_to_num(cells, nan=-np.inf)
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if len(counts) > _BINS and not nominal:
        return ((np.cumsum(counts) - counts / 2) * _BINS // len(cells))[codes]
    return codes


def _levels_by_risk(
    x: np.ndarray, nominal: np.ndarray, gap: np.ndarray, train: np.ndarray
) -> np.ndarray:
    """The columns with unordered levels ranked by their gaps among the people trained on."""
    x = x.copy()
    for j in np.flatnonzero(nominal):
        codes = x[j].astype(int)
        gaps, people = np.bincount(codes, train & gap), np.bincount(codes, train)
        x[j] = ((gaps + gap.mean()) / (people + 1)).argsort().argsort()[codes]
    return x
