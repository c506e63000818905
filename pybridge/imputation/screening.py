"""Predictors that a generator's imputation does without, though mice would keep them.

Each function narrows `allowed`, the columns that may predict column j, in place.
"""

import numpy as np

from pybridge.base.matrices import solve_scaled, strongest_first
from pybridge.regression.forward_selection import forward_selection

_DONORS_PER_TERM = 10
_EVENTS_PER_TERM = 10  # people outside a category's commonest level
_CLOSEST, _CLOSE = 4, 0.5  # columns, and the correlation that they must have
_SELDOM = 0.05
_TELLING = 0.499  # the leverage of one of two people who share an effect


def drop_later_companions(allowed: np.ndarray, j: int, seen: np.ndarray, rank: np.ndarray) -> None:
    """Of columns that go missing together, let only the earlier in `rank` predict the later.

    The later hold no information on the earlier. Predicting each other, they would keep a chain
    near its random start.
    """
    gaps = ~seen[:, j]
    allowed[(rank > rank[j]) & (seen[gaps].mean(axis=0) < _SELDOM)] = False


def select_if_thin(
    allowed: np.ndarray,
    j: int,
    donors: np.ndarray,
    terms: np.ndarray,
    strength: np.ndarray,
    levels: int,
) -> bool:
    """Where a full model would be noisy, keep the arm and what forward selection finds.

    `strength` is each column's absolute correlation with j, and infinite for the arm's. Selection
    sees a gap as the column's mean, and could miss a neighbouring visit, so the closest stay too.
    """
    candidates, y = np.flatnonzero(allowed), donors[:, j]
    room = len(y) / _DONORS_PER_TERM
    if levels:
        room = min(room, (len(y) - np.bincount(y.astype(int)).max()) / _EVENTS_PER_TERM)
    if terms[allowed].sum() <= room:
        return False
    strength, room = strength[candidates], max(int(room), 1)
    closest = strongest_first(strength)[: np.isinf(strength).sum() + min(_CLOSEST, room)]
    kept = [0, *(closest[strength[closest] > _CLOSE] + 1).tolist()]
    chosen = forward_selection(_design(donors[:, allowed]), y, kept, room)
    allowed[np.delete(candidates, np.array(chosen[1:], dtype=int) - 1)] = False
    return True


def drop_telling(
    allowed: np.ndarray, donors: np.ndarray, levels: np.ndarray, arm: np.ndarray
) -> bool:
    """Leave out predictors until no donor, or pair of donors, decides what others are imputed.

    Otherwise the one observed person of a site would give everyone there their own value.
    """
    before = allowed.sum()
    for k in np.flatnonzero(allowed & (levels > 2)):
        cells = donors[~np.isnan(donors[:, k]), k]
        allowed[k] = not np.isin(np.bincount(cells.astype(int)), (1, 2)).any()
    candidates = np.flatnonzero(allowed)
    allowed[candidates] = without_leverage(
        _design(donors[:, allowed])[:, 1:], arm[candidates], donors[:, arm]
    )
    return bool(allowed.sum() < before)


def without_leverage(x: np.ndarray, protected: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """The columns to keep, so that no one or two rows have an effect to themselves.

    A `protected` column goes last, unless the row has at most one companion in its `arms`.
    """
    kept = np.ones(x.shape[1], dtype=bool)
    while kept.any():
        candidates, design = np.flatnonzero(kept), np.column_stack([np.ones(len(x)), x[:, kept]])
        inverse = solve_scaled(design.T @ design, np.eye(design.shape[1]))
        pulls = design @ inverse
        leverage = np.einsum("ij,ij->i", pulls, design)
        if leverage[worst := leverage.argmax()] < _TELLING:
            break
        relief = (pulls[worst] ** 2 / inverse.diagonal())[1:].round(9)
        if (arms == arms[worst]).all(axis=1).sum() > 2 and not protected[candidates].all():
            relief[protected[candidates]] = -1
        kept[candidates[relief.argmax()]] = False
    return kept


def _design(columns: np.ndarray) -> np.ndarray:
    """An intercept and the columns about their means, with 0 for a gap."""
    x, seen = np.zeros((len(columns), 1 + columns.shape[1]), order="F"), ~np.isnan(columns)
    means = columns.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    np.subtract(columns, means, out=x[:, 1:], where=seen)
    x[:, 0] = 1
    return x
