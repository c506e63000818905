"""Covariate balance: standardized mean differences (Austin 2009; Yang and Dalton 2012)."""

import math

import numpy as np

IMBALANCE = 0.1  # by convention, a larger absolute difference matters


def standardized_difference(first: np.ndarray, second: np.ndarray, discrete: bool) -> float:
    """The first group's mean less the second's, over the root of their average variance.

    Of a category's codes it is the Mahalanobis distance between the groups' shares, which has a
    sign only where there are two levels. Groups without spread that differ are infinitely apart.
    """
    if discrete:
        return _between_shares(first.astype(int), second.astype(int))
    if np.ptp(first) == 0 and np.ptp(second) == 0:
        return 0.0 if first[0] == second[0] else math.copysign(math.inf, first[0] - second[0])
    pooled_sd = math.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    return float(first.mean() - second.mean()) / pooled_sd


def weighted_differences(x: np.ndarray, first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Standardized mean differences of each row of `x`, before and after weighting.

    Both use the unweighted pooled SD, so that only a change in the means shows.
    """
    groups, centre = np.array([first, ~first], dtype=float), x.mean(axis=1)
    x, sizes = x - centre[:, None], groups.sum(axis=1)
    shares = np.vstack([groups, groups * weights])
    means = x @ shares.T / shares.sum(axis=1)
    squares = np.square(x, out=x) @ groups.T
    within = squares - sizes * means[:, :2] ** 2
    within[within < 1e-12 * squares] = 0  # rounding, where a group has one value
    pooled_sd = np.sqrt((within / (sizes - 1)).mean(axis=1))
    pooled_sd[pooled_sd <= 1e-12 * np.abs(centre)] = np.inf
    return (means[:, ::2] - means[:, 1::2]).T / pooled_sd


def _between_shares(first: np.ndarray, second: np.ndarray) -> float:
    """The Mahalanobis distance d'S⁺d between two groups' proportions P, in closed form.

    S is the mean of the groups' multinomial covariances, diag(mean P) - PP'/2.
    """
    levels = max(first.max(), second.max()) + 1
    p, q = (np.bincount(codes, minlength=levels) / len(codes) for codes in (first, second))
    held = p + q > 0
    difference = (p - q)[held]
    apart = float(np.sum(difference**2 / (p + q)[held])) / 2  # 1 where no level is shared
    distance = 2 * math.sqrt(apart / (1 - apart)) if (p * q).any() else math.inf
    return math.copysign(distance, difference[-1]) if len(difference) == 2 else distance
