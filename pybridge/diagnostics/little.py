"""Little's test that values are missing completely at random (MCAR; Little 1988)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pybridge.base.matrices import not_aliased
from pybridge.diagnostics.hotelling import COLLINEAR

_TOLERANCE, _MAX_ITERATIONS = 1e-5, 500  # of EM, on standardized columns
_PEOPLE_PER_COLUMN = 3


class LittleTest(NamedTuple):
    """The chi-square test that every missingness pattern has the same means."""

    statistic: float = math.nan
    df: int | None = None
    p: float = math.nan
    patterns: int | None = None
    reason: str = ""


def little_mcar_test(x: np.ndarray) -> LittleTest:
    """Test a table (people, columns) with NaN where missing. Collinear columns are left out."""
    if len(x) < _PEOPLE_PER_COLUMN * x.shape[1]:
        return LittleTest(reason="there are too few people for so many columns")
    x = _standardized(x[:, np.fmax.reduce(x) > np.fmin.reduce(x)])
    x = x[:, _independent(np.nan_to_num(x))]
    x = x[~np.isnan(x).all(axis=1)]
    patterns, which, sizes = np.unique(np.isnan(x), axis=0, return_inverse=True, return_counts=True)
    df = int((~patterns).sum()) - x.shape[1]
    if df < 1:
        return LittleTest(reason="the columns that it can use have no gaps")
    groups = np.split(x[np.argsort(which.ravel(), kind="stable")], np.cumsum(sizes)[:-1])
    if (fitted := _normal_em(groups)) is None:
        return LittleTest(reason="too few people have the columns observed together")
    mean, covariance = fitted
    statistic = 0.0
    for seen, group in zip(~patterns, groups, strict=True):
        shift = (group.mean(axis=0) - mean)[seen]
        statistic += len(group) * shift @ np.linalg.solve(covariance[np.ix_(seen, seen)], shift)
    return LittleTest(float(statistic), df, float(chdtrc(df, statistic)), len(groups))


def _standardized(x: np.ndarray) -> np.ndarray:
    return (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)


def _independent(x: np.ndarray) -> np.ndarray:
    """The centred columns that those before them do not determine."""
    gram = x.T @ x
    return not_aliased(gram, COLLINEAR * gram.diagonal())


def _normal_em(groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The maximum likelihood mean and covariance of a multivariate normal, by the EM algorithm.

    `groups` has each pattern's rows. The result is None if the covariance becomes singular or EM
    does not converge.
    """
    x = np.concatenate(groups)
    missing, ends = np.isnan(x), np.cumsum([len(group) for group in groups])
    patterns = [
        (slice(end - len(group), end), unobserved, np.ix_(unobserved, unobserved), len(group))
        for group, end in zip(groups, ends, strict=True)
        if len(unobserved := np.flatnonzero(missing[end - 1]))
    ]
    mean, covariance = np.zeros(x.shape[1]), np.eye(x.shape[1])
    for _ in range(_MAX_ITERATIONS):
        precision = np.linalg.inv(covariance)
        if precision.diagonal().max() > 1 / _TOLERANCE:
            return None
        filled, conditional_sum = np.where(missing, 0, x - mean), np.zeros_like(covariance)
        gradient = filled @ precision
        for rows, unobserved, block, people in patterns:
            conditional = np.linalg.inv(precision[block])
            filled[rows, unobserved] = -gradient[rows, unobserved] @ conditional
            conditional_sum[block] += people * conditional
        step, before = filled.mean(axis=0), covariance
        mean, covariance = (
            mean + step,
            (filled.T @ filled + conditional_sum) / len(x) - np.outer(step, step),
        )
        if max(np.abs(step).max(), np.abs(covariance - before).max()) < _TOLERANCE:
            return mean, covariance
    return None
