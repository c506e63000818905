"""Interval regression: a normal linear model of interval-censored values, as in a Tobit model."""

import numpy as np
from scipy.special import ndtr, ndtri

from pybridge.base.matrices import solve_scaled

WIDE = 0.15  # of an interval, in SDs; within a narrower one there is nothing to learn
_EDGE = 1e-12  # keeps normal scores finite
_LEAST_SPREAD = 0.02


def normal_quantile(shares: np.ndarray) -> np.ndarray:
    """Normal scores that stay finite at 0 and 1."""
    return ndtri(np.clip(shares, _EDGE, 1 - _EDGE))


def truncated_moments(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a standard normal, truncated to each interval.

    Written out because importing scipy.stats would add about half a second to every fit.
    """
    flip = np.where(low + high > 0, -1.0, 1.0)  # the lower tail is computed accurately
    a, b = np.minimum(flip * low, flip * high), np.maximum(flip * low, flip * high)
    share = (ndtr(b) - ndtr(a)) * np.sqrt(2 * np.pi)
    tiny = (share < 1e-200) | (b - a < 1e-6)
    share[tiny] = 1
    at_a, at_b = np.exp(-a * a / 2), np.exp(-b * b / 2)
    mean = np.where(tiny, b, (at_a - at_b) / share)
    variance = np.where(tiny, 0, 1 + (a * at_a - b * at_b) / share - mean**2)
    return flip * mean, np.clip(variance, 0, 1)


def interval_regression(
    x: np.ndarray, low: np.ndarray, high: np.ndarray, weights: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, float]:
    """The coefficients and the residual SD, by the EM algorithm. It overwrites x."""
    ridge, weights = ridge / weights.sum(), weights / weights.sum()
    centres = np.r_[0, weights @ x[:, 1:]]
    x -= centres
    x *= (root := np.sqrt(np.maximum(weights, 1e-200)))[:, None]
    inverse = solve_scaled(x.T @ x + np.diag(ridge), np.eye(x.shape[1]))
    z, variance = truncated_moments(low, high)
    wide = np.flatnonzero(high - low > WIDE)
    spread = 1.0
    for _ in range(25):
        beta = inverse @ ((z * root) @ x)
        mean = x @ beta / root
        before = spread
        spread = max(float(np.sqrt(weights @ ((z - mean) ** 2 + variance))), _LEAST_SPREAD)
        if abs(spread - before) < 1e-3:
            break
        shift, left = truncated_moments(
            (low[wide] - mean[wide]) / spread, (high[wide] - mean[wide]) / spread
        )
        z[wide], variance[wide] = mean[wide] + spread * shift, spread**2 * left
    beta[0] -= centres @ beta
    return beta, spread


def draw_within(
    low: np.ndarray, high: np.ndarray, mean: np.ndarray, spread: float, uniform: np.ndarray
) -> np.ndarray:
    """A draw from each row's normal distribution, truncated to its interval."""
    flip = np.where(low + high > 2 * mean, -1.0, 1.0)
    a, b = (ndtr(flip * (end - mean) / spread) for end in (low, high))
    return np.clip(mean + flip * spread * normal_quantile(a + uniform * (b - a)), low, high)
