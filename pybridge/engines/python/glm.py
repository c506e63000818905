"""Linear and logistic regression that take R's path to R's answer.

Where a fit separates, its answer is wherever the iterations stop. So the start, the stopping rule,
the clamps and the treatment of dependent columns are all those of `lm` and `glm`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pybridge.engines.protocol import NOT_CONVERGED, SEPARATED, Family, Fit

EPSILON = float(np.finfo(float).eps)
MAX_ITERATIONS = 25
CONVERGED = 1e-8  # the relative change of deviance at which `glm` stops
CLAMP = 30.0  # beyond this logit, R holds a probability at EPSILON from 0 or 1
_ALIASED = {"gaussian": 1e-7, "binomial": 1e-11}  # the share of a column's norm that must be new
_SAFE_PIVOT = 1e-9  # the same share, squared, above which cross-products are accurate enough


class _Solution(NamedTuple):
    coefficients: np.ndarray  # (p,), 0 for a column that earlier ones determine
    kept: np.ndarray  # the indices of the other columns
    root: np.ndarray  # upper triangular; root'root holds their weighted cross-products


def glm(x: np.ndarray, y: np.ndarray, family: Family, weights: np.ndarray | None = None) -> Fit:
    """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        if not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
    return (_linear if family == "gaussian" else _logistic)(np.asfortranarray(x), y, weights)


def _linear(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Fit:
    if weights is not None:
        x, y = x * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    coefficients, kept, root = _least_squares(x, y, np.zeros(x.shape[1]), _ALIASED["gaussian"])
    if len(kept):  # one round of refinement restores the digits that cross-products lose
        coefficients[kept] += lapack.dpotrs(root, ((y - x @ coefficients) @ x)[kept])[0]
    residuals = y - x @ coefficients
    deviance, df = float(residuals @ residuals), len(y) - len(kept)
    dispersion = deviance / df if df else np.nan
    return Fit(*_estimates(_Solution(coefficients, kept, root), dispersion), deviance, df, 1, True)


def _logistic(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Fit:
    prior = np.ones(len(y)) if weights is None else weights
    mean = (prior * y + 0.5) / (prior + 1)
    logit = np.log(mean / (1 - mean))
    mean, slope = _inverse_logit(logit)
    deviance = _deviance(y, mean, prior)
    coefficients, scaled = np.zeros(x.shape[1]), np.empty_like(x)
    iterations, converged = 0, False
    while not converged and iterations < MAX_ITERATIONS:
        root_weight = slope * np.sqrt(prior / (mean * (1 - mean)))
        working = (y - mean) / slope + (0 if iterations else logit)
        np.multiply(x, root_weight[:, None], out=scaled)
        solution = _least_squares(scaled, working * root_weight, coefficients, _ALIASED["binomial"])
        coefficients = solution.coefficients
        mean, slope = _inverse_logit(x @ coefficients)
        before, deviance = deviance, _deviance(y, mean, prior)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < CONVERGED
        iterations += 1

    df, dispersion = len(y) - len(solution.kept), 1.0
    warnings = [] if converged else [NOT_CONVERGED]
    if weights is not None:  # quasibinomial
        dispersion = np.sum((root_weight * (y - mean) / slope) ** 2) / df if df else np.nan
    elif mean.min() < 10 * EPSILON or mean.max() > 1 - 10 * EPSILON:
        warnings.append(SEPARATED)
    estimates = _estimates(solution, dispersion)
    return Fit(*estimates, deviance, df, iterations, converged, tuple(warnings))


def _inverse_logit(logit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and their slopes in the logit."""
    odds = np.exp(np.minimum(logit, CLAMP))
    slope = odds / (1 + odds) ** 2
    clamped = np.abs(logit) > CLAMP
    if clamped.any():
        odds[clamped] = EPSILON ** -np.sign(logit[clamped])
        slope[clamped] = EPSILON
    return odds / (1 + odds), slope


def _deviance(y: np.ndarray, mean: np.ndarray, prior: np.ndarray) -> float:
    return float(-2 * (prior @ np.log(np.abs(1 - y - mean))))  # y is 0 or 1


def _least_squares(
    x: np.ndarray, residuals: np.ndarray, start: np.ndarray, tolerance: float
) -> _Solution:
    """Regress `x @ start + residuals` on `x`: by Cholesky where that is safe, and else by QR."""
    gram = x.T @ x
    root, failed = lapack.dpotrf(gram)
    if not failed and (root.diagonal() ** 2 > _SAFE_PIVOT * gram.diagonal()).all():
        step = lapack.dpotrs(root, residuals @ x)[0]
        return _Solution(start + step, np.arange(len(start)), root)

    norms = np.sqrt(gram.diagonal())
    kept = np.flatnonzero(norms)
    triangle = np.column_stack([x[:, kept], x @ start + residuals])
    while True:  # drop the first column that earlier ones determine, until there is none
        triangle = np.linalg.qr(triangle, mode="r")
        rank = min(len(kept), len(triangle))
        aliased = np.abs(triangle.diagonal()[:rank]) < tolerance * norms[kept[:rank]]
        if not aliased.any():
            break
        kept = np.delete(kept, aliased.argmax())
        triangle = np.delete(triangle, aliased.argmax(), axis=1)
    coefficients, root = np.zeros(len(start)), triangle[:rank, :rank]
    if rank:
        coefficients[kept[:rank]] = lapack.dtrtrs(root, triangle[:rank, -1])[0]
    return _Solution(coefficients, kept[:rank], root)


def _estimates(solution: _Solution, dispersion: float) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their covariance, with NaN for the columns that were left out."""
    size, kept = len(solution.coefficients), solution.kept
    coefficients, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    if len(kept):
        inverse = lapack.dtrtri(solution.root)[0]
        coefficients[kept] = solution.coefficients[kept]
        covariance[kept[:, None], kept] = dispersion * (inverse @ inverse.T)
    return coefficients, covariance
