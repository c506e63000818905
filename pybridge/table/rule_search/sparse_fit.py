"""Sparse, robust least squares: the few columns that give another one within rounding.

Forward selection proposes columns, least trimmed squares (Rousseeuw and Van Driessen 2006) sets
slips aside, and backward elimination drops the columns that an exact fit does not need.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pybridge.table.rule_search.significance import allowed_slips, count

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
    missing, x = np.isnan(x), x.copy(order="K")
    x[missing] = 0.0
    x -= x.sum(axis=0) / np.maximum(len(x) - count(missing), 1)
    x[missing] = 0.0
    size = np.sqrt(np.einsum("ij,ij->j", x, x))
    x *= 1 / np.where(size > 1e-10, size, np.inf)
    return x


def forward_selection(
    x: np.ndarray, y: np.ndarray, most: int = _MAX_TERMS
) -> tuple[list[int], float]:
    """The standardized columns that best give y, in turn, and the share of variance left."""
    along = standardized(y[:, None])[:, 0] @ x
    return from_correlations(along, lambda k: x[:, k] @ x, len(y), most)


def from_correlations(
    along: np.ndarray, among: Callable[[int], np.ndarray], rows: int, most: int = _MAX_TERMS
) -> tuple[list[int], float]:
    """Forward selection, given the columns' correlations with y, and those with their kth."""
    most = max(min(most, len(along), rows - _SPARE_ROWS), 0)
    along, left, unexplained = along.copy(), np.ones(len(along)), 1.0
    chosen, factor = list[int](), np.empty((most, len(along)))  # a partial Cholesky factor
    for step in range(most):
        gains = along * along / left
        k = int(gains.argmax())
        gain, norm = float(gains[k]), math.sqrt(left[k])
        if unexplained < 1e-12 or gain * (rows - step - 2) < _ENTER * (unexplained - gain):
            break
        factor[step] = row = (among(k) - factor[:step, k] @ factor[:step]) / norm
        along -= row * (along[k] / norm)
        left -= row * row
        left[left <= 1e-9] = np.inf  # nothing is left of these, so they gain nothing
        unexplained -= gain
        chosen.append(k)
    return chosen, unexplained


def promising(chosen: list[int], unexplained: float) -> bool:
    """Whether forward selection explains so much that the rest may be due to slips and gaps."""
    return bool(chosen) and unexplained <= 0.5


def trimmed_fit(x: np.ndarray, y: np.ndarray) -> TrimmedFit | None:
    """Least squares on complete rows, less a few that lie far off. None if too few are left."""
    size = len(y) - int(allowed_slips(len(y))) - len(y) // 40
    if size < x.shape[1] + _SPARE_ROWS:
        return None
    kept, ridge, exact = np.arange(len(y)), 1e-13 * np.eye(x.shape[1]), 1e-9 * y.std()
    for _ in range(_ROUNDS + 1):
        design = x[kept]
        means = design.sum(axis=0) / len(kept)
        centred, response = x - means, y - y[kept].sum() / len(kept)
        design -= means
        scale = np.sqrt(np.einsum("ij,ij->j", design, design))
        scale[scale == 0] = 1
        design /= scale
        inverse = np.linalg.inv(design.T @ design + ridge)
        slopes = inverse @ (response[kept] @ design) / scale
        residuals = response - centred @ slopes
        squares, total = (residuals[kept] ** 2).sum(), (response[kept] ** 2).sum()
        if not total > 0:
            return None
        variance = max(squares, 1e-18 * total) / (len(kept) - x.shape[1] - 1)
        errors = np.sqrt(variance * np.abs(inverse.diagonal())) / scale
        fit = TrimmedFit(slopes, errors, residuals, kept, squares / total)
        leverage = np.zeros(len(y))  # so that a slip cannot hide by pulling the fit to itself
        leverage[kept] = np.einsum("ij,ij->i", design @ inverse, design).clip(0, 0.99)
        distance = np.abs(residuals) / (1 - leverage)
        near = np.flatnonzero(distance <= 2 * np.partition(distance, size - 1)[size - 1] + exact)
        if np.array_equal(near, kept):
            break
        kept = near
    return fit


def exact_terms(
    x: np.ndarray,
    y: np.ndarray,
    proposed: tuple[list[int], float],
    x_slack: Callable[[list[int]], np.ndarray],
    y_slack: np.ndarray,
) -> list[int] | None:
    """The fewest columns of x that give y within the slack of rounding, in nearly all rows.

    `proposed` is what forward selection gives, and `x_slack` the slack of some columns of x.
    """
    chosen, unexplained = proposed
    for _ in range(_ROUNDS):
        if not promising(chosen, unexplained):
            return None
        pruned = _pruned(x, y, chosen)
        if pruned is None:
            return None
        terms, rows, fit = pruned
        if fit.unexplained < 0.1:
            slack = y_slack[rows] + x_slack(terms)[rows] @ np.abs(fit.slopes)
            # Coarse rows move the fit by more than the slack of the finest ones.
            drift = 2 * np.sqrt((slack[fit.kept] ** 2).mean() * (len(terms) + 1) / len(rows))
            within = np.abs(fit.residuals) <= np.maximum(1.2 * slack, drift) + 1e-6 * y.std()
            if within[fit.kept].mean() > 0.95:
                return terms
        if fit.unexplained > 0.6 * unexplained:  # neither slips nor gaps were in the way
            return None
        rows = rows[fit.kept]
        chosen, unexplained = forward_selection(standardized(x[rows]), y[rows])
    return None


def _pruned(
    x: np.ndarray, y: np.ndarray, chosen: list[int]
) -> tuple[list[int], np.ndarray, TrimmedFit] | None:
    """Backward elimination. Returns the terms, the rows that have them all, and their fit."""
    terms = list(chosen)
    while terms:
        rows = np.flatnonzero(~np.isnan(own := x[:, terms]).any(axis=1))
        enough = len(rows) >= len(y) / 4 or len(rows) > 20 * len(terms)
        fit = trimmed_fit(own[rows], y[rows]) if enough else None
        if fit is None:
            terms.pop()
            continue
        strength = (fit.slopes / fit.errors) ** 2
        if strength.min() >= _STAY or fit.unexplained > 0.1:
            return terms, rows, fit
        weak = max(int((strength < _STAY).sum()) // 2, 1)
        terms = [terms[k] for k in np.sort(strength.argsort()[weak:])]
    return None


def complete(cells: np.ndarray) -> np.ndarray:
    """The rows that have every value."""
    return cells[~np.isnan(cells).any(axis=1)]
