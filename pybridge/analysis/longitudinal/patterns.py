"""Sufficient statistics by missingness pattern, of a trial and of its resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

_SINGULAR = 1e-9  # a conditional variance, as a share of the marginal one
_BATCH_CELLS = 200_000  # numbers in one of a batch's arrays, which then stay in the cache


@dataclass(frozen=True)
class Resamples:
    """A batch of reweighted trials: the jackknife's, or any others by frequency weights."""

    without: np.ndarray | None = None  # the person whom each leaves out
    weights: np.ndarray | None = None  # (resamples, people)


def batches(count: int, cells: int) -> Iterator[np.ndarray]:
    """0 to `count` in runs that suit arrays of `cells` numbers per resample."""
    size = max(_BATCH_CELLS // cells, 1)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def distinct_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, in sorted order, and each row's kind."""
    order = np.lexsort(keys.T[::-1])
    new = np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    kind = np.empty(len(keys), int)
    kind[order] = np.cumsum(new) - 1
    return order[new], kind


class CrossProducts:
    """The sums of left'·right over the people of each pattern. A resample only reweights them."""

    def __init__(self, left: np.ndarray, right: np.ndarray, pattern: np.ndarray, count: int):
        self.left, self.right, self.pattern = left, right, pattern
        ends = np.cumsum(np.bincount(pattern, minlength=count))
        order = np.argsort(pattern, kind="stable")
        self.members = [order[start:end] for start, end in pairwise([0, *ends.tolist()])]

    @cached_property
    def total(self) -> np.ndarray:
        """Of the trial itself: (1, patterns, left, right)."""
        return np.array([[self.left[rows].T @ self.right[rows] for rows in self.members]])

    def of(self, resamples: Resamples | None) -> np.ndarray:
        """Of each resample: (resamples, patterns, left, right)."""
        if resamples is None:
            return self.total
        if (people := resamples.without) is not None:
            sums = np.repeat(self.total, len(people), axis=0)
            sums[np.arange(len(people)), self.pattern[people]] -= self._outer(people)
            return sums
        assert resamples.weights is not None
        return self.weighted(resamples.weights)

    def weighted(self, frequencies: np.ndarray) -> np.ndarray:
        """The same under each row of frequency weights."""
        sums = np.empty((len(frequencies), *self.total.shape[1:]))
        for k, rows in enumerate(self.members):
            weights = frequencies[:, rows]
            if len(weights) < self.right.shape[1]:
                sums[:, k] = (weights[:, None] * self.left[rows].T) @ self.right[rows]
            else:
                sums[:, k] = np.tensordot(weights, self._outer(rows), 1)
        return sums

    def _outer(self, rows: np.ndarray) -> np.ndarray:
        return self.left[rows, :, None] * self.right[rows, None, :]


def sweep(matrices: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sweep operator (Goodnight 1979) on each pattern's observed visits, for many at once.

    `matrices` are covariances, (batch, patterns, visits, visits). The result has minus the inverse
    among observed visits, the regression of the others on them, and their conditional covariance.
    With it comes the log determinant of the observed block: NaN unless it is positive definite.
    LAPACK is several times slower on so many small matrices.
    """
    swept, seen = matrices.transpose(2, 3, 1, 0).copy(), observed.T[:, :, None]
    floors = _SINGULAR * np.abs(matrices.diagonal(axis1=2, axis2=3).T)
    pivots = np.empty(floors.shape)
    with np.errstate(all="ignore"):
        for j in range(len(swept)):
            pivots[j] = np.where(seen[j], swept[j, j], np.inf)
            ratios = swept[j] / pivots[j]
            swept -= ratios[:, None] * swept[j]
            ratios[j] = -1 / pivots[j]
            swept[j] = swept[:, j] = np.where(seen[j], ratios, swept[j])
        logs = np.log(np.where(seen, np.where(pivots > floors, pivots, np.nan), 1))
    return np.ascontiguousarray(swept.transpose(3, 2, 0, 1)), logs.sum(axis=0).T


def conditional(covariances: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per pattern, the normal distribution of all visits given the observed ones.

    A row of residuals times the first matrix is its mean. The second is its covariance.
    """
    swept, _ = sweep(covariances, observed)
    seen, unseen = observed[:, :, None], ~observed[:, None, :]
    regression = swept * (seen & unseen) + seen * np.eye(observed.shape[1])
    return regression, swept * (~seen & unseen)


def noise_factor(conditional_covariances: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """What a row of standard normals is multiplied by, to have that conditional covariance."""
    padding = observed[:, :, None] * np.eye(observed.shape[1])
    return np.linalg.cholesky(conditional_covariances + padding).swapaxes(-1, -2) - padding
