"""Logistic regression by iterative reweighting (IRLS), compiled, with every step as R's `glm`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.algebra import (
    SAFE_PIVOT,
    aligned,
    cholesky,
    cross_products,
    least_squares,
    predict,
    solve,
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
    table = padded_table(len(x), y, prior)
    table[:-3, : len(y)] = x
    if offset is not None:
        offset = np.append(offset, np.zeros(table.shape[1] - len(y)))
    *fit, means, weights = _iterate(table, offset, least_squares)
    return Logistic._make((*fit, means[: len(y)], weights[: len(y)], table[-3, : len(y)]))


def repeated_logistic(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Its coefficients, root and convergence from a `padded_table`, for hundreds of fits.

    Each is a third quicker, once the whole loop is compiled.
    """
    fit = _compiled_iterate(table, None, None)
    if not len(fit[1]):
        fit = _iterate(table, None, least_squares)
    return fit[0], fit[1], fit[4]


def padded_table(predictors: int, y: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Empty rows for the predictors and the working residuals, then `y` and the prior weights.

    People of no weight are added, so that each row fills whole cache lines.
    """
    table = aligned(predictors + 3, len(y))
    table[-2, : len(y)], table[-1, : len(y)], table[:, len(y) :] = y, prior, 0
    return table


def _iterate(
    table: np.ndarray,
    offset: np.ndarray | None,
    if_collinear: Callable[..., tuple[np.ndarray, np.ndarray]] | None,
) -> tuple[np.ndarray, np.ndarray, float, int, bool, np.ndarray, np.ndarray]:
    """The first fields of `Logistic`. Without `if_collinear` it stops there, with no `root`."""
    x, residuals, y, prior = table[:-3], table[-3], table[-2], table[-1]
    logits = _first_logits(y, prior)
    means, weights = _working(logits, y, prior, residuals)
    residuals += logits  # no coefficients stand behind them
    if offset is not None:
        residuals -= offset
    coefficients, rows, deviance = np.zeros(len(x)), np.arange(len(x)), _deviance(y, means, prior)
    gram, iterations, converged = np.empty((len(x) + 1, len(x) + 1)), 0, False
    while True:
        # The residuals' products are the score. A plain 0 would be compiled anew.
        cross_products(table[:-2], weights, np.int64(0).item(), gram)
        root = cholesky(gram, rows, SAFE_PIVOT)
        if len(root):
            coefficients += solve(root, gram[-1][:-1])
        elif if_collinear is None:
            break
        else:
            coefficients, root = if_collinear(x, weights, residuals, coefficients, GLM_ALIASED)
        logits = predict(x, rows, coefficients)
        if offset is not None:
            logits += offset
        means, following = _working(logits, y, prior, residuals)
        before, deviance = deviance, _deviance(y, means, prior)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < CONVERGED
        iterations += 1
        if converged or iterations == MAX_ITERATIONS:
            break
        weights = following
    return coefficients, root, deviance, iterations, converged, means, weights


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
    logits: np.ndarray, y: np.ndarray, prior: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means and the working weights. It sets `residuals` to the working residuals."""
    means, weights = np.empty(len(y)), np.empty(len(y))
    for r in range(len(y)):
        clamped = abs(logits[r]) > _CLAMP
        odds = (EPSILON if logits[r] < 0 else 1 / EPSILON) if clamped else _exp(logits[r])
        means[r] = mean = odds / (1 + odds)
        slope = EPSILON if clamped else mean / (1 + odds)
        weights[r] = prior[r] * slope * slope / (mean * (1 - mean))
        residuals[r] = (y[r] - mean) / slope
    return means, weights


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
