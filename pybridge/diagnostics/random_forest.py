"""A random forest (Breiman 2001) that predicts missingness: its AUC and permutation importance.

Both come from three-fold stratified cross-validation, with a third of the trees in each fold.
Out-of-bag scores would be biased down: among people with equal predictors, they rank those with a
missing value last.
"""

import math
from typing import NamedTuple

import numpy as np

from pybridge.engines.python.trees import Forest
from pybridge.metrics.classification import roc_auc

# A larger table is sampled, down to this many of a rare class.
_MOST_PEOPLE, _MIN_PER_CLASS = 4000, 500
_FOLDS, _BINS = 3, 32
_PERMUTED_ROWS = 12_000  # per fold, scored for the importance by a sixth of its trees


class ForestPerformance(NamedTuple):
    """The forest's performance on held-out people."""

    auc: float  # of the predicted probabilities
    class_auc: float  # of the predicted classes: the mean of sensitivity and specificity
    null_sd: float  # the standard deviation of `auc` for scores that are pure noise
    importance: np.ndarray  # permutation importance, per column


def predict_missingness(
    columns: np.ndarray, nominal: np.ndarray, missing: np.ndarray, trees: int, seed: int
) -> ForestPerformance:
    """Cross-validate a forest of full trees on `columns` (variables, people).

    NaN counts as below all other values. `nominal` marks the columns of unordered levels.
    """
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero(missing == kind)) for kind in (False, True)]
    share = min(1.0, _MOST_PEOPLE / len(missing))
    rows = np.concatenate(
        [kind[: max(round(share * len(kind)), _MIN_PER_CLASS)] for kind in classes]
    )
    x = np.array([_binned(c[rows], kind) for c, kind in zip(columns, nominal, strict=True)])
    x, missing = x.astype(np.uint16), missing[rows]  # small, as the importance makes many copies
    folds, fold_trees = np.arange(len(rows)) % _FOLDS, math.ceil(trees / _FOLDS)
    aucs, importance = [], []
    for test in (folds == fold for fold in range(_FOLDS)):
        ordered = _target_encoded(x, nominal, missing, ~test)
        training, test_x = (ordered[:, ~test], missing[~test]), ordered[:, test]
        importance_trees = max(fold_trees // 6, min(fold_trees // 2, 5))
        scores, losses = _permutation_importance(
            training, test_x, missing[test], importance_trees, rng
        )
        scores = (
            scores + _votes(*training, test_x, fold_trees - importance_trees, rng)
        ) / fold_trees
        aucs.append([roc_auc(missing[test], predicted) for predicted in (scores, scores > 0.5)])
        importance.append(losses)
    auc, class_auc = np.mean(aucs, axis=0).tolist()
    null_sd = 1 / math.sqrt(12 * len(missing) * missing.var())
    return ForestPerformance(auc, class_auc, null_sd, np.mean(importance, axis=0))


def _votes(
    x: np.ndarray, missing: np.ndarray, test_x: np.ndarray, trees: int, rng: np.random.Generator
) -> np.ndarray:
    """Per test person, the sum over trees of the share missing in their leaf."""
    # The engine's forest, and folds by hand: scikit-learn's take 7 times as long, after import.
    forest = Forest(np.hstack([x, test_x]), np.arange(len(missing)), missing, 2)
    return forest.votes(missing[None], len(missing) + np.arange(test_x.shape[1]), trees, rng)[0]


def _permutation_importance(
    training: tuple[np.ndarray, np.ndarray],
    test_x: np.ndarray,
    missing: np.ndarray,
    trees: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The `_votes`, and each column's permutation importance (Breiman 2001).

    The importance is the fall in the discrimination slope when the column is permuted. That slope
    is the mean prediction for people with a missing value less that for the others.
    """
    size = len(test_x)
    most = max(_PERMUTED_ROWS // (2 * size), 10)
    rows = np.concatenate([np.flatnonzero(missing == kind)[:most] for kind in (False, True)])
    copies, missing = np.repeat(test_x[:, None, rows], size, axis=1), missing[rows]
    copies[range(size), range(size)] = rng.permuted(test_x, axis=1)[:, rows]
    everyone = np.hstack([test_x, copies.reshape(size, -1)])
    votes, shuffled = np.split(_votes(*training, everyone, trees, rng), [test_x.shape[1]])
    scores = np.vstack([votes[rows], shuffled.reshape(size, -1)]) / trees
    slope = scores[:, missing].mean(axis=1) - scores[:, ~missing].mean(axis=1)
    return votes, slope[0] - slope[1:]


def _binned(cells: np.ndarray, nominal: bool) -> np.ndarray:
    """The ranks of the distinct values or, of a number with many, the quantile that each is in."""
    cells = np.nan_to_num(cells, nan=-np.inf)
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if len(counts) > _BINS and not nominal:
        return ((np.cumsum(counts) - counts / 2) * _BINS // len(cells))[codes]
    return codes


def _target_encoded(
    x: np.ndarray, nominal: np.ndarray, missing: np.ndarray, train: np.ndarray
) -> np.ndarray:
    """Target encoding: unordered levels are ranked by their share missing in the training rows."""
    x = x.copy()
    for j in np.flatnonzero(nominal):
        codes = x[j].astype(int)
        events, people = np.bincount(codes, train & missing), np.bincount(codes, train)
        x[j] = ((events + missing.mean()) / (people + 1)).argsort().argsort()[codes]
    return x
