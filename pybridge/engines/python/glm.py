"""Linear and logistic regression that take R's path to R's answer.

Where a fit separates, its answer is wherever the iterations stop. So the start, the stopping rule,
the clamps and the treatment of dependent columns are all those of `lm` and `glm`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pybridge.engines.protocol import NOT_CONVERGED, SEPARATED, Family, Fit
from pybridge.engines.python.algebra import (
    back_solve,
    cholesky,
    compiled,
    cross_products,
    solve,
)

_EPSILON = float(np.finfo(float).eps)
_MAX_ITERATIONS = 25
_CONVERGED = 1e-8  # the relative change of deviance at which `glm` stops
_CLAMP = 30.0  # beyond this logit, R holds the odds at _EPSILON or its inverse
_ALIASED = {"gaussian": 1e-7, "binomial": 1e-11}  # the share of a column's norm that must be new
_SAFE_PIVOT = 1e-9  # the same share, squared, above which cross-products are accurate enough


class Solution(NamedTuple):
    """A weighted least-squares fit."""

    coefficients: np.ndarray  # (p,), 0 for a predictor that earlier ones determine
    kept: np.ndarray  # the indices of the others
    root: np.ndarray  # upper triangular; root'root holds their weighted cross-products


class Logistic(NamedTuple):
    """Where iteratively reweighted least squares stopped."""

    solution: Solution
    deviance: float
    iterations: int
    converged: bool
    means: np.ndarray
    weights: np.ndarray  # the working weights of the last solution
    residuals: np.ndarray  # the working residuals after it


def glm(x: np.ndarray, y: np.ndarray, family: Family, weights: np.ndarray | None = None) -> Fit:
    """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
    y = np.array(y, dtype=float)
    prior = np.ones(len(y)) if weights is None else np.array(weights, dtype=float)
    if not prior.all():
        x, y, prior = x[prior > 0], y[prior > 0], prior[prior > 0]
    x = np.require(np.transpose(x), float, "CW")
    if family == "gaussian":
        return _linear(x, y, prior)

    fit = logistic(x, y, prior)
    df, dispersion = len(y) - len(fit.solution.kept), 1.0
    warnings = [] if fit.converged else [NOT_CONVERGED]
    if weights is not None:  # quasibinomial
        dispersion = fit.weights @ fit.residuals**2 / df if df else np.nan
    elif fit.means.min() < 10 * _EPSILON or fit.means.max() > 1 - 10 * _EPSILON:
        warnings.append(SEPARATED)
    estimates = _estimates(fit.solution, dispersion)
    return Fit(*estimates, fit.deviance, df, fit.iterations, fit.converged, tuple(warnings))


def _linear(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
    solution = _least_squares(x, weights, y, np.zeros(len(x)), _ALIASED["gaussian"])
    coefficients, kept, root = solution
    # One round of refinement restores the digits that cross-products lose.
    coefficients[kept] += solve(root, (x @ (weights * (y - coefficients @ x)))[kept])
    deviance, df = float(weights @ (y - coefficients @ x) ** 2), len(y) - len(kept)
    return Fit(*_estimates(solution, deviance / df if df else np.nan), deviance, df, 1, True)


def logistic(x: np.ndarray, y: np.ndarray, prior: np.ndarray) -> Logistic:
    """Fit 0s and 1s to a design with one row per predictor."""
    odds = (prior * y + 0.5) / (prior * (1 - y) + 0.5)
    logits = np.log(odds)
    means, weights, residuals = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    deviance = _reweigh(logits, odds, y, prior, means, weights, residuals)
    residuals += logits  # no coefficients stand behind these first logits
    coefficients, spare = np.zeros(len(x)), np.empty(len(y))
    iterations, converged = 0, False
    while not converged and iterations < _MAX_ITERATIONS:
        solution = _least_squares(x, weights, residuals, coefficients, _ALIASED["binomial"])
        coefficients, weights, spare, before = solution.coefficients, spare, weights, deviance
        np.dot(coefficients, x, out=logits)
        np.exp(np.minimum(logits, _CLAMP, out=odds), out=odds)
        deviance = _reweigh(logits, odds, y, prior, means, weights, residuals)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < _CONVERGED
        iterations += 1
    return Logistic(solution, deviance, iterations, converged, means, spare, residuals)


@compiled
def _reweigh(
    logits: np.ndarray,
    odds: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> float:
    """Set the means, working weights and working residuals, and return the deviance."""
    for r in range(len(y)):
        ratio = _EPSILON if logits[r] < -_CLAMP else 1 / _EPSILON if logits[r] > _CLAMP else odds[r]
        means[r] = mean = ratio / (1 + ratio)
        slope = _EPSILON if abs(logits[r]) > _CLAMP else ratio / ((1 + ratio) * (1 + ratio))
        weights[r] = prior[r] * slope * slope / (mean * (1 - mean))
        residuals[r] = (y[r] - mean) / slope
    deviance, likelihood = 0.0, 1.0
    for r in range(len(y)):  # one logarithm serves a run of equal weights
        likelihood *= abs(1 - y[r] - means[r])
        if r + 1 == len(y) or prior[r + 1] != prior[r] or likelihood < 1e-200:
            deviance -= 2 * prior[r] * np.log(likelihood)
            likelihood = 1.0
    return deviance


def _least_squares(
    x: np.ndarray, weights: np.ndarray, residuals: np.ndarray, start: np.ndarray, tolerance: float
) -> Solution:
    """Regress `start @ x + residuals` on `x`: by Cholesky where that is safe, and else by QR."""
    gram, everything = np.empty((len(x), len(x))), np.arange(len(x))
    cross_products(x, weights, 0, gram)
    root = cholesky(gram, everything, _SAFE_PIVOT)
    if len(root):
        return Solution(start + solve(root, x @ (weights * residuals)), everything, root)

    norms = np.sqrt(gram.diagonal())
    kept = np.flatnonzero(norms)
    triangle = (np.vstack([x[kept], start @ x + residuals]) * np.sqrt(weights)).T
    while True:  # drop the first column that earlier ones determine, until there is none
        triangle = np.linalg.qr(triangle, mode="r")
        rank = min(len(kept), len(triangle))
        aliased = np.abs(triangle.diagonal()[:rank]) < tolerance * norms[kept[:rank]]
        if not aliased.any():
            break
        kept = np.delete(kept, aliased.argmax())
        triangle = np.delete(triangle, aliased.argmax(), axis=1)
    coefficients, root = np.zeros(len(x)), triangle[:rank, :rank].copy()
    coefficients[kept[:rank]] = back_solve(root, triangle[:rank, -1].copy())
    return Solution(coefficients, kept[:rank], root)


def _estimates(solution: Solution, dispersion: float) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their covariance, with NaN for the columns that were left out."""
    size, kept = len(solution.coefficients), solution.kept
    coefficients, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    if len(kept):
        inverse = lapack.dtrtri(solution.root)[0]
        coefficients[kept] = solution.coefficients[kept]
        covariance[kept[:, None], kept] = dispersion * (inverse @ inverse.T)
    return coefficients, covariance
