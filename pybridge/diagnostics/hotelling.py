"""Hotelling's two-sample T² test (Hotelling 1931)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

COLLINEAR = 1e-9  # a column is redundant if the others leave under this share of its variance


class HotellingTest(NamedTuple):
    """The statistic, with the degrees of freedom and p-value of its F test."""

    t2: float = math.nan
    df1: int | None = None
    df2: int | None = None
    p: float = math.nan
    reason: str = ""  # why there is no test


def whitened(x: np.ndarray) -> np.ndarray:
    """Whiten x: uncorrelated columns of mean 0 and variance 1, with the same span.

    Constant and collinear columns drop out, so the result has as many columns as x has rank.
    """
    x = x - x[0]  # so that a constant column is exactly 0
    x -= x.mean(axis=0)
    covariance = x.T @ x / len(x)
    spread = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    variances, directions = np.linalg.eigh(covariance / np.outer(spread, spread))
    kept = variances > COLLINEAR
    return x @ (directions[:, kept] / np.outer(spread, np.sqrt(variances[kept])))


def hotelling_t2(white: np.ndarray, group: np.ndarray) -> HotellingTest:
    """Test that the means of `whitened` columns are equal in a group and its complement.

    T² on the pooled covariance follows from the R² of the group's indicator on the columns.
    """
    n, k = white.shape
    if k == 0:
        return HotellingTest(reason="no other column varies")
    if n - k - 1 < 1:
        return HotellingTest(reason="there are more columns than people")
    explained = float(np.sum(((group - group.mean()) / group.std() @ white / n) ** 2))
    t2 = (n - 2) * explained / (1 - explained) if explained < 1 - COLLINEAR else math.inf
    return HotellingTest(
        t2, k, n - k - 1, float(fdtrc(k, n - k - 1, t2 * (n - k - 1) / k / (n - 2)))
    )
