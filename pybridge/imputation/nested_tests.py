"""Tests of several coefficients at once, pooled over imputations: D1 and D3."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc


class PooledTest(NamedTuple):
    """An F test."""

    statistic: float
    df1: int
    df2: float
    riv: float  # the mean relative increase in variance that is due to the missing values

    @property
    def p(self) -> float:
        """The p-value."""
        statistic = max(self.statistic, 0.0)
        if math.isinf(self.df2):
            return float(chdtrc(self.df1, self.df1 * statistic))
        return float(fdtrc(self.df1, self.df2, statistic))


def wald_test(estimates: np.ndarray, covariances: np.ndarray, complete_df: float) -> PooledTest:
    """D1 (Li, Raghunathan and Rubin 1991): that k coefficients, estimated m times, are all 0.

    With finite complete-data degrees of freedom, those of the test are Reiter's (2007).
    """
    m, k = estimates.shape
    mean, within = estimates.mean(axis=0), covariances.mean(axis=0)
    between = (estimates - mean).T @ (estimates - mean) / (m - 1)
    riv = (1 + 1 / m) * float(np.trace(np.linalg.solve(within, between))) / k
    statistic = float(mean @ np.linalg.solve(within, mean)) / (k * (1 + riv))
    return PooledTest(statistic, k, _small_sample_df(riv, k, m, complete_df), riv)


def likelihood_ratio_test(own: np.ndarray, at_pooled: np.ndarray, k: int) -> PooledTest:
    """D3 (Meng and Rubin 1992), from each table's likelihood-ratio statistic on k degrees.

    `own` are at the table's own estimates, and `at_pooled` at the pooled ones.
    """
    m = len(own)
    riv = (m + 1) / (k * (m - 1)) * float(own.mean() - at_pooled.mean())
    statistic = float(at_pooled.mean()) / (k * (1 + riv))
    return PooledTest(statistic, k, _large_sample_df(riv, k, m), riv)


def _large_sample_df(riv: float, k: int, m: int) -> float:
    t = k * (m - 1)
    if not riv:
        return math.inf
    if t > 4:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    return t * (1 + 1 / k) * (1 + 1 / riv) ** 2 / 2


def _small_sample_df(riv: float, k: int, m: int, complete_df: float) -> float:
    """Reiter's (2007) expansion. Where that is undefined, the smaller of the two plain df."""
    t, plain = k * (m - 1), min(_large_sample_df(riv, k, m), complete_df)
    if t < 4 or math.isinf(complete_df):
        return plain
    if t == 4:
        return 4.0  # the expansion's limit
    a, observed = riv * t / (t - 2), complete_df * (complete_df + 1) / (complete_df + 3)
    two, four = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if four <= 0:
        return plain
    second_order = (
        two / ((1 + a) ** 2 * four)
        + 8 * two / ((1 + a) * four**2)
        + 4 / ((1 + a) * four)
        + 4 / (four * two)
        + 16 * two / four**3
        + 8 / four**2
    )
    return 4 + 1 / (1 / four + a**2 * second_order / (t - 4))
