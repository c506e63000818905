"""Logistic regression by iterative reweighting (IRLS), compiled, with every step as R's `glm`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.algebra import (
    SAFE_PIVOT,
    cholesky,
    cross_products,
    least_squares,
    newton_step,
    predict,
)
from pybridge.engines.python.glm_control import CONVERGED, EPSILON, GLM_ALIASED, MAX_ITERATIONS

_CLAMP = 30.0  # beyond this logit, R holds the odds at EPSILON or its inverse
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


class Logistic(NamedTuple):
    """Where iteratively reweighted least squares stopped."""

    coefficients: np.ndarray  # as `least_squares` returns them
    root: np.ndarray  # likewise, under the weights from before the last update
    deviance: float
    iterations: int
    converged: bool
    means: np.ndarray
    weights: np.ndarray  # those same weights
    residuals: np.ndarray  # the working residuals, after that update


def logistic(
    x: np.ndarray, y: np.ndarray, prior: np.ndarray, offset: np.ndarray | None = None
) -> Logistic:
    """Fit 0s and 1s to a design with one row per predictor."""
    return Logistic(*_iterate(x, y, prior, offset, least_squares))


def repeated_logistic(x: np.ndarray, y: np.ndarray, prior: np.ndarray) -> Logistic:
    """The same, for hundreds of fits: each is a third quicker, once the whole loop is compiled."""
    fit = Logistic(*_compiled_iterate(x, y, prior, None, None))
    return fit if len(fit.root) else logistic(x, y, prior)


def _iterate(
    x: np.ndarray,
    y: np.ndarray,
    prior: np.ndarray,
    offset: np.ndarray | None,
    if_collinear: Callable[..., tuple[np.ndarray, np.ndarray]] | None,
) -> tuple[np.ndarray, np.ndarray, float, int, bool, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Logistic`. Without `if_collinear` it stops there, with an empty `root`."""
    logits = _first_logits(y, prior)
    means, weights, residuals = _working(logits, y, prior)
    residuals += logits  # no coefficients stand behind them
    if offset is not None:
        residuals -= offset
    coefficients, rows, deviance = np.zeros(len(x)), np.arange(len(x)), _deviance(y, means, prior)
    gram, iterations, converged = np.empty((len(x), len(x))), 0, False
    while True:
        cross_products(x, weights, np.int64(0).item(), gram)  # a plain 0 would be compiled anew
        root = cholesky(gram, rows, SAFE_PIVOT)
        if len(root):
            coefficients = newton_step(x, weights, residuals, coefficients, root)
        elif if_collinear is None:
            break
        else:
            coefficients, root = if_collinear(x, weights, residuals, coefficients, GLM_ALIASED)
        logits = predict(x, rows, coefficients)
        if offset is not None:
            logits += offset
        means, following, residuals = _working(logits, y, prior)
        before, deviance = deviance, _deviance(y, means, prior)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < CONVERGED
        iterations += 1
        if converged or iterations == MAX_ITERATIONS:
            break
        weights = following
    return coefficients, root, deviance, iterations, converged, means, weights, residuals


_compiled_iterate = compiled(_iterate)


@compiled
def _first_logits(y: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """R starts from the means (prior * y + 0.5) / (prior + 1)."""
    logits, size = np.empty(len(y)), 0.0
    for r in range(len(y)):
        if r == 0 or prior[r] != prior[r - 1]:
            size = np.log(2 * prior[r] + 1)
        logits[r] = size * (2 * y[r] - 1)
    return logits


@compiled
def _working(
    logits: np.ndarray, y: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means, the working weights and the working residuals."""
    means, weights, residuals = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    for r in range(len(y)):
        clamped = abs(logits[r]) > _CLAMP
        odds = (EPSILON if logits[r] < 0 else 1 / EPSILON) if clamped else _exp(logits[r])
        means[r] = mean = odds / (1 + odds)
        slope = EPSILON if clamped else mean / (1 + odds)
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
