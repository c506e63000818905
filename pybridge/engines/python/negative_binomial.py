"""Negative binomial regression with a log link (NB2; Lawless 1987), by maximum likelihood."""

from functools import partial

import numpy as np
from scipy.special import digamma, gammaln

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.protocol import Fit
from pybridge.engines.python.newton import as_fit, estimable, maximize

_ROUNDS, _SETTLED = 100, 1e-8  # of the alternation, and the change of log theta that ends it
_THETAS = (1e-6, 1e6)  # beyond the largest, the counts are Poisson


def negative_binomial(
    x: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray | None = None
) -> Fit:
    """`MASS::glm.nb`: the coefficients and theta are fitted in turn, from a Poisson fit."""
    weights = np.ones(len(y)) if weights is None else weights
    kept = estimable(x, weights)
    x, theta = x[:, kept], np.inf
    beta = solve_scaled(weighted_gram(x, weights), (weights * (np.log(y + 0.5) - offset)) @ x)
    for _ in range(_ROUNDS):
        beta, iterations, converged = maximize(partial(_at, x, y, offset, weights, theta), beta)
        means = np.exp(x @ beta + offset)
        before, theta = theta, _theta(y, means, weights)
        if theta == before or abs(np.log(theta) - np.log(before)) < _SETTLED:
            break
    else:
        converged = False
    information = weighted_gram(x, weights * means / (1 + means / theta))
    covariance = solve_scaled(information, np.eye(len(beta)))
    loglik = _at(x, y, offset, weights, theta, beta)[0] - weights @ gammaln(y + 1)
    if np.isfinite(theta):
        loglik += weights @ (gammaln(y + theta) - gammaln(theta) - y * np.log(theta))
    df, stopped = len(y) - len(beta), (iterations, converged)
    return as_fit(kept, beta, covariance, -2 * loglik, df, stopped, np.array([theta]))


def _at(
    x: np.ndarray,
    y: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    theta: float,
    beta: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The part of the log likelihood that depends on the coefficients, and its derivatives."""
    predictor = x @ beta + offset
    means = np.exp(predictor)
    excess = 1 + means / theta
    lost = means if np.isinf(theta) else (y + theta) * np.log1p(means / theta)
    curvature = weights * means * (1 + y / theta) / excess**2
    gradient = (weights * (y - means) / excess) @ x
    return float(weights @ (y * predictor - lost)), gradient, weighted_gram(x, curvature)


def _theta(y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> float:
    """Its likeliest value at these means: infinite if the counts are not overdispersed."""
    from scipy.optimize import brentq

    def score(log_theta: float) -> float:
        theta = np.exp(log_theta)
        rising = digamma(y + theta) - digamma(theta) - np.log1p(means / theta)
        return float(weights @ (rising + (means - y) / (theta + means)))

    low, high = np.log(_THETAS)
    if weights @ ((y - means) ** 2 - y) <= 0 or score(high) >= 0:
        return np.inf
    return float(np.exp(low if score(low) <= 0 else brentq(score, low, high, xtol=1e-10)))
