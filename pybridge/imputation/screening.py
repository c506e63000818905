"""Screens of predictors that mice would keep, for imputations that a generator is fitted to.

Each narrows `allowed`, the columns that may predict column j, in place. `observed` holds the rows
in which j is observed. `predictor_selection` applies them, and says why each is needed.
"""

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.matrices import centred, descending_order, solve_scaled
from pybridge.regression.stepwise import forward_selection

ROWS_PER_TERM = 10  # the one-in-ten rule; for a category, rows outside its commonest level
_MOST_FORCED, _FORCED_CORRELATION = 4, 0.5  # columns that skip forward selection, and from what |r|
_LEAST_USABLE = 0.05  # the share of a column's missing rows in which a predictor must be observed
# Each of k rows that share an effect has leverage 1/k. This is just under that of too small a cell.
_HIGH_LEVERAGE = 1 / (MIN_CELL_SIZE - 1) - 0.001


def drop_jointly_missing(allowed: np.ndarray, j: int, seen: np.ndarray, rank: np.ndarray) -> None:
    """Screen by the proportion of usable cases (mice's `minpuc`), among later columns in `rank`.

    Of columns that go missing together, the later hold no information on the earlier. Predicting
    each other, they would keep a chain near its random start.
    """
    allowed[(rank > rank[j]) & (seen[~seen[:, j]].mean(axis=0) < _LEAST_USABLE)] = False


def select_if_sparse(
    allowed: np.ndarray,
    j: int,
    observed: np.ndarray,
    terms: np.ndarray,
    strength: np.ndarray,
    levels: int,
) -> bool:
    """Forward selection, where the full model breaks the one-in-ten rule. Says whether it did.

    `strength` is each column's absolute correlation with j, and infinite for those that must stay.
    Selection takes a missing value for the column's mean, and so could overlook a neighbouring
    visit; the few most correlated columns therefore stay as well.
    """
    candidates, y = np.flatnonzero(allowed), observed[:, j]
    most = (len(y) - (np.bincount(y.astype(int)).max() if levels else 0)) / ROWS_PER_TERM
    if terms[allowed].sum() <= most:
        return False
    strength, most = strength[candidates], max(int(most), 1)
    closest = descending_order(strength)[: np.isinf(strength).sum() + min(_MOST_FORCED, most)]
    forced = [0, *(closest[strength[closest] > _FORCED_CORRELATION] + 1).tolist()]
    chosen = forward_selection(_design(observed[:, allowed]), y, forced, most)
    allowed[np.delete(candidates, np.array(chosen[1:], dtype=int) - 1)] = False
    return True


def drop_high_leverage(
    allowed: np.ndarray, observed: np.ndarray, levels: np.ndarray, included: np.ndarray
) -> bool:
    """Disclosure control: drop the predictors that rest on too few rows. Says whether any went.

    Otherwise the one observed person of a site would give everyone there their own value.
    """
    before = allowed.sum()
    for k in np.flatnonzero(allowed & (levels > 2)):
        counts = np.bincount(observed[~np.isnan(observed[:, k]), k].astype(int))
        allowed[k] = (counts[counts > 0] >= MIN_CELL_SIZE).all()
    candidates = np.flatnonzero(allowed)
    allowed[candidates] = without_leverage(
        centred(observed[:, allowed]), included[candidates], observed[:, included]
    )
    return bool(allowed.sum() < before)


def without_leverage(x: np.ndarray, protected: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Backward elimination by leverage: the columns of `x` to keep, so that no hat value is high.

    Each step drops the column that most lowers the largest hat value. A `protected` column goes
    last, unless too few rows share that row's values of `groups`.
    """
    kept = np.ones(x.shape[1], dtype=bool)
    while kept.any():
        candidates, design = np.flatnonzero(kept), np.vstack([np.ones(len(x)), x.T[kept]]).T
        inverse = solve_scaled(design.T @ design, np.eye(design.shape[1]))
        spreads = np.sqrt(inverse.diagonal())
        largest = np.linalg.eigvalsh(inverse / np.outer(spreads, spreads))[-1]
        if largest * (design**2 @ spreads**2).max() < _HIGH_LEVERAGE:  # which bounds them all
            break
        influence = design @ inverse
        leverage = np.einsum("ij,ij->i", influence, design)
        if leverage[worst := leverage.argmax()] < _HIGH_LEVERAGE:
            break
        reduction = (influence[worst] ** 2 / inverse.diagonal())[1:].round(9)
        group_size = (groups == groups[worst]).all(axis=1).sum()
        if group_size >= MIN_CELL_SIZE and not protected[candidates].all():
            reduction[protected[candidates]] = -1
        kept[candidates[reduction.argmax()]] = False
    return kept


def _design(columns: np.ndarray) -> np.ndarray:
    """An intercept and the centred columns, with 0 for a missing value."""
    return np.vstack([np.ones(len(columns)), centred(columns).T]).T
