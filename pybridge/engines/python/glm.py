"""Weighted least squares, and logistic and Poisson regression by iterative reweighting (IRLS).

They are written out for parity with R. Where a fit separates, its answer is wherever the iterations
stop, so the start, the stopping rule, the clamps and the aliasing are all those of `lm` and `glm`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import xlogy

from pybridge.base.compiled import compiled, summing
from pybridge.engines.protocol import NOT_CONVERGED, SEPARATED, Family, Fit
from pybridge.engines.python.algebra import least_squares, predict, solve

_EPSILON = float(np.finfo(float).eps)
_MAX_ITERATIONS = 25
_CONVERGED = 1e-8  # the relative change of deviance at which `glm` stops
_CLAMP = 30.0  # beyond this logit, R holds the odds at _EPSILON or its inverse
_LM_ALIASED, _GLM_ALIASED = 1e-7, 1e-11  # the share of a column's norm that must be new
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


class Logistic(NamedTuple):
    """Where iteratively reweighted least squares stopped."""

    coefficients: np.ndarray  # as `least_squares` returns them
    root: np.ndarray  # likewise, under the weights from before the last update
    deviance: float
    iterations: int
    converged: bool
    means: np.ndarray
    pearson: float  # the working residuals' sum of squares, under those same weights


def glm(
    x: np.ndarray,
    y: np.ndarray,
    family: Family,
    weights: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> Fit:
    """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
    y = np.array(y, dtype=float)
    prior = np.ones(len(y)) if weights is None else np.array(weights, dtype=float)
    shift = np.zeros(len(y)) if offset is None else np.array(offset, dtype=float)
    if not prior.all():
        x, y, shift, prior = (a[prior > 0] for a in (x, y, shift, prior))
    x = np.require(np.transpose(x), float, ["C", "W"])
    if family == "gaussian":
        return _linear(x, y - shift, prior)
    if family == "poisson":
        return _poisson(x, y, prior, shift)

    fit = Logistic(*logistic(x, y, prior, None if offset is None else shift))
    df, dispersion = len(y) - int(np.count_nonzero(fit.root.diagonal())), 1.0
    warnings = [] if fit.converged else [NOT_CONVERGED]
    if weights is not None:  # quasibinomial
        dispersion = fit.pearson / df if df else np.nan
    elif fit.means.min() < 10 * _EPSILON or fit.means.max() > 1 - 10 * _EPSILON:
        warnings.append(SEPARATED)
    estimates = _estimates(fit.coefficients, fit.root, dispersion)
    return Fit(*estimates, fit.deviance, df, fit.iterations, fit.converged, tuple(warnings))


def _linear(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
    coefficients, root = least_squares(x, weights, y, np.zeros(len(x)), _LM_ALIASED)
    kept = root.diagonal() > 0
    if kept.all():  # one round of refinement restores the digits that cross-products lose
        coefficients += solve(root, x @ (weights * (y - coefficients @ x)))
    deviance, df = float(weights @ (y - coefficients @ x) ** 2), len(y) - int(kept.sum())
    estimates = _estimates(coefficients, root, deviance / df if df else np.nan)
    return Fit(*estimates, deviance, df, 1, True)


def _poisson(x: np.ndarray, y: np.ndarray, prior: np.ndarray, offset: np.ndarray) -> Fit:
    def deviance_at(means: np.ndarray) -> float:
        return 2 * float(prior @ (xlogy(y, y / means) - (y - means)))

    means = y + 0.1  # R's start
    residuals = np.log(means) - offset + (y - means) / means
    coefficients, deviance = np.zeros(len(x)), deviance_at(means)
    iterations, converged = 0, False
    while not converged and iterations < _MAX_ITERATIONS and math.isfinite(deviance):
        coefficients, root = least_squares(x, prior * means, residuals, coefficients, _GLM_ALIASED)
        with np.errstate(all="ignore"):
            means = np.maximum(np.exp(coefficients @ x + offset), _EPSILON)
            residuals, before, deviance = (y - means) / means, deviance, deviance_at(means)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < _CONVERGED
        iterations += 1
    df = len(y) - int(np.count_nonzero(root.diagonal()))
    warnings = () if converged else (NOT_CONVERGED,)
    return Fit(*_estimates(coefficients, root, 1.0), deviance, df, iterations, converged, warnings)


@compiled
def logistic(
    x: np.ndarray, y: np.ndarray, prior: np.ndarray, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, float, int, bool, np.ndarray, float]:
    """Fit 0s and 1s to a design with one row per predictor. Returns the fields of `Logistic`."""
    logits, size = np.empty(len(y)), 0.0
    for r in range(len(y)):  # R starts from the means (prior * y + 0.5) / (prior + 1)
        if r == 0 or prior[r] != prior[r - 1]:
            size = np.log(2 * prior[r] + 1)
        logits[r] = size * (2 * y[r] - 1)
    means, weights, residuals = _working(logits, y, prior)
    for r in range(len(y)):  # no coefficients stand behind these first logits
        residuals[r] += logits[r]
        if offset is not None:
            residuals[r] -= offset[r]
    coefficients, rows, deviance = np.zeros(len(x)), np.arange(len(x)), _deviance(y, means, prior)
    iterations = 0
    while True:
        coefficients, root = least_squares(x, weights, residuals, coefficients, _GLM_ALIASED)
        logits = predict(x, rows, coefficients)
        if offset is not None:
            logits += offset
        means, following, residuals = _working(logits, y, prior)
        before, deviance = deviance, _deviance(y, means, prior)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < _CONVERGED
        iterations += 1
        if converged or iterations == _MAX_ITERATIONS:
            break
        weights = following
    pearson = 0.0
    for r in range(len(y)):
        pearson += weights[r] * residuals[r] * residuals[r]
    return coefficients, root, deviance, iterations, converged, means, pearson


@compiled
def _working(
    logits: np.ndarray, y: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, the working weights and the working residuals."""
    means, weights, residuals = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    for r in range(len(y)):
        clamped = abs(logits[r]) > _CLAMP
        odds = (_EPSILON if logits[r] < 0 else 1 / _EPSILON) if clamped else _exp(logits[r])
        means[r] = mean = odds / (1 + odds)
        slope = _EPSILON if clamped else mean / (1 + odds)
        weights[r] = prior[r] * slope * slope / (mean * (1 - mean))
        residuals[r] = (y[r] - mean) / slope
    return means, weights, residuals


@summing
def _exp(logit: float) -> float:
    """exp within the clamp, to 13 digits, by a Taylor series and repeated squaring.

    Kept for speed: numba cannot vectorize `np.exp`, with which fits take 1.4 to 1.9 times as long.
    """
    value = 0.0
    for term in _EXP_SERIES:
        value = value * (logit / 128) + term
    for _ in range(7):
        value *= value
    return value


@compiled
def _deviance(y: np.ndarray, means: np.ndarray, prior: np.ndarray) -> float:
    deviance, likelihood = 0.0, 1.0
    for r in range(len(y)):  # one logarithm serves a run of equal weights
        likelihood *= abs(1 - y[r] - means[r])
        if r + 1 == len(y) or prior[r + 1] != prior[r] or likelihood < 1e-200:
            deviance -= 2 * prior[r] * np.log(likelihood)
            likelihood = 1.0
    return deviance


def _estimates(
    coefficients: np.ndarray, root: np.ndarray, dispersion: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their covariance, with NaN for the columns that were left out."""
    aliased = root.diagonal() == 0
    inverse = lapack.dtrtri(np.where(aliased, np.eye(len(root)), root))[0]
    covariance = dispersion * (inverse @ inverse.T)
    coefficients[aliased] = covariance[aliased] = covariance[:, aliased] = np.nan
    return coefficients, covariance
