"""Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999)."""

from typing import NamedTuple

import numpy as np

_LEAST_SHARE = 1e-4  # as in mice 3.16, so that equal estimates keep finite degrees of freedom


class PooledMoments(NamedTuple):
    """One value per quantity."""

    estimate: np.ndarray
    variance: np.ndarray
    df: np.ndarray
    missing_information: np.ndarray  # the fraction of it; mice's `fmi`
    mc_error: np.ndarray  # of the estimate, from having m tables only
    within: np.ndarray  # the mean of the tables' variances; mice's `ubar`
    between: np.ndarray  # the variance of their estimates; mice's `b`


def pool(estimates: np.ndarray, variances: np.ndarray, complete_df: float) -> PooledMoments:
    """Combine (m, quantities) estimates and their variances, for m of 2 or more.

    `complete_df` is what one table's analysis has, and may be infinite.
    """
    m = len(estimates)
    estimate = estimates.sum(axis=0) / m
    between = np.square(estimates - estimate).sum(axis=0) / (m - 1)
    added = (1 + 1 / m) * between
    within = variances.sum(axis=0) / m
    total = within + added
    share = added / total
    floored = np.maximum(share, _LEAST_SHARE)
    observed = (1 - 2 / (complete_df + 3)) * complete_df * (1 - floored)
    df = 1 / (floored**2 / (m - 1) + 1 / observed)
    information = share + (1 - share) * 2 / (df + 3)
    return PooledMoments(estimate, total, df, information, np.sqrt(between / m), within, between)
