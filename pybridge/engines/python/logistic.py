"""Logistic regression by iterative reweighting (IRLS), compiled, with every step as R's `glm`."""

import math
from typing import NamedTuple

import numpy as np

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.algebra import least_squares, predict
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
    logits = _first_logits(y, prior)
    means, weights, residuals = _working(logits, y, prior)
    residuals += logits if offset is None else logits - offset  # no coefficients stand behind them
    coefficients, rows, deviance = np.zeros(len(x)), np.arange(len(x)), _deviance(y, means, prior)
    iterations = 0
    while True:
        coefficients, root = least_squares(x, weights, residuals, coefficients, GLM_ALIASED)
        logits = predict(x, rows, coefficients)
        if offset is not None:
            logits += offset
        means, following, residuals = _working(logits, y, prior)
        before, deviance = deviance, _deviance(y, means, prior)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < CONVERGED
        iterations += 1
        if converged or iterations == MAX_ITERATIONS:
            stopped = coefficients, root, deviance, iterations, converged
            return Logistic(*stopped, means, weights, residuals)
        weights = following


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
