"""Sparse, robust least squares: the few columns that give another one within rounding.

Forward selection proposes columns, least trimmed squares (Rousseeuw and Van Driessen 2006) sets
slips aside, and backward elimination drops the columns that an exact fit does not need.
"""

from dataclasses import dataclass

import numpy as np

from pybridge.table.rule_search.significance import allowed_slips

_MAX_TERMS = 80
_ENTER, _STAY = 3.0, 16.0  # F statistics
_SPARE_ROWS = 6  # residual degrees of freedom
_ROUNDS = 3


@dataclass(frozen=True)
class TrimmedFit:
    """A regression on the rows that it fits best."""

    slopes: np.ndarray
    errors: np.ndarray  # of the slopes
    residuals: np.ndarray  # of all rows
    kept: np.ndarray  # the positions of the rows that were fitted
    unexplained: float  # the share of their variance


def without_outliers(x: np.ndarray) -> np.ndarray:
    """Columns with NaN for the values that are far beyond all but a few others."""
    counts, ranked = (~np.isnan(x)).sum(axis=0), np.sort(x, axis=0)
    few, each = allowed_slips(counts).astype(int), np.arange(x.shape[1])
    low, high = ranked[few, each], ranked[counts - 1 - few, each]
    span = np.where(high > low, high - low, np.inf)
    return np.where((x < low - span) | (x > high + span), np.nan, x)


def standardized(x: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, with their means in place of missing values."""
    known = ~np.isnan(x)
    x = np.where(known, x, 0.0)
    x = (x - x.sum(axis=0) / np.maximum(known.sum(axis=0), 1)) * known
    size = np.sqrt(np.einsum("ij,ij->j", x, x))
    return x / np.where(size > 1e-10, size, np.inf)


def forward_selection(
    x: np.ndarray, y: np.ndarray, most: int = _MAX_TERMS
) -> tuple[list[int], float]:
    """The standardized columns that best give y, in turn, and the share of variance left."""
    y = standardized(y[:, None])[:, 0]
    most = max(min(most, x.shape[1], len(y) - _SPARE_ROWS), 0)
    along, left, unexplained = y @ x, np.ones(x.shape[1]), 1.0
    chosen, factor = list[int](), np.zeros((most, x.shape[1]))  # a partial Cholesky factor
    for step in range(most):
        gains = np.where(left > 1e-9, along**2 / np.maximum(left, 1e-9), 0)
        k = int(gains.argmax())
        if unexplained < 1e-12 or gains[k] * (len(y) - step - 2) < _ENTER * (
            unexplained - gains[k]
        ):
            break
        factor[step] = (x[:, k] @ x - factor[:step, k] @ factor[:step]) / np.sqrt(left[k])
        along = along - factor[step] * along[k] / np.sqrt(left[k])
        left, unexplained = left - factor[step] ** 2, unexplained - gains[k]
        chosen.append(k)
    return chosen, unexplained


def trimmed_fit(x: np.ndarray, y: np.ndarray) -> TrimmedFit | None:
    """Least squares on complete rows, less a few that lie far off. None if too few are left."""
    size = len(y) - int(allowed_slips(len(y))) - len(y) // 40
    if size < x.shape[1] + _SPARE_ROWS:
        return None
    kept = np.arange(len(y))
    for _ in range(_ROUNDS + 1):
        centred, response = x - x[kept].mean(axis=0), y - y[kept].mean()
        scale = np.sqrt((centred[kept] ** 2).sum(axis=0))
        scale[scale == 0] = 1
        design = centred[kept] / scale
        inverse = np.linalg.inv(design.T @ design + 1e-13 * np.eye(x.shape[1]))
        slopes = inverse @ (response[kept] @ design) / scale
        residuals = response - centred @ slopes
        squares, total = (residuals[kept] ** 2).sum(), (response[kept] ** 2).sum()
        if not total > 0:
            return None
        variance = max(squares, 1e-18 * total) / (len(kept) - x.shape[1] - 1)
        errors = np.sqrt(variance * np.abs(inverse.diagonal())) / scale
        fit = TrimmedFit(slopes, errors, residuals, kept, squares / total)
        leverage = np.zeros(len(y))  # so that a slip cannot hide by pulling the fit to itself
        leverage[kept] = ((design @ inverse) * design).sum(axis=1).clip(0, 0.99)
        distance = np.abs(residuals) / (1 - leverage)
        near = np.flatnonzero(
            distance <= 2 * np.partition(distance, size - 1)[size - 1] + 1e-9 * y.std()
        )
        if np.array_equal(near, kept):
            break
        kept = near
    return fit


def exact_terms(
    x: np.ndarray, ready: np.ndarray, y: np.ndarray, x_slack: np.ndarray, y_slack: np.ndarray
) -> list[int] | None:
    """The fewest columns of x that give y within the slack of rounding, in nearly all rows.

    `ready` is x standardized, with zeros in any column that is not to be used.
    """
    chosen, unexplained = forward_selection(ready, y)
    for _ in range(_ROUNDS):
        if not chosen or unexplained > 0.5:
            return None
        pruned = _pruned(x, y, chosen)
        if pruned is None:
            return None
        terms, rows, fit = pruned
        slack = y_slack[rows] + x_slack[np.ix_(rows, terms)] @ np.abs(fit.slopes)
        # Coarse rows move the fit by more than the slack of the finest ones.
        drift = 2 * np.sqrt((slack[fit.kept] ** 2).mean() * (len(terms) + 1) / len(rows))
        within = np.abs(fit.residuals) <= np.maximum(1.2 * slack, drift) + 1e-6 * y.std()
        if fit.unexplained < 0.1 and within[fit.kept].mean() > 0.95:
            return terms
        if fit.unexplained > 0.6 * unexplained:  # neither slips nor gaps were in the way
            return None
        rows = rows[fit.kept]
        chosen, unexplained = forward_selection(standardized(x[rows]) * ready.any(axis=0), y[rows])
    return None


def _pruned(
    x: np.ndarray, y: np.ndarray, chosen: list[int]
) -> tuple[list[int], np.ndarray, TrimmedFit] | None:
    """Backward elimination. Returns the terms, the rows that have them all, and their fit."""
    terms = list(chosen)
    while terms:
        rows = np.flatnonzero(~np.isnan(x[:, terms]).any(axis=1))
        enough = len(rows) >= len(y) / 4 or len(rows) > 20 * len(terms)
        fit = trimmed_fit(x[np.ix_(rows, terms)], y[rows]) if enough else None
        if fit is None:
            terms.pop()
            continue
        strength = (fit.slopes / fit.errors) ** 2
        if strength.min() >= _STAY or fit.unexplained > 0.1:
            return terms, rows, fit
        weak = max(int((strength < _STAY).sum()) // 2, 1)
        terms = [terms[k] for k in np.sort(strength.argsort()[weak:])]
    return None
