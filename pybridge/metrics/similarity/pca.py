"""Principal component analysis (PCA) of the standardized numeric variables: two components."""

from typing import NamedTuple

import numpy as np

from pybridge.metrics.profile import Profile
from pybridge.metrics.score import GradedScore, Metric, MetricValues, with_yardsticks

_FEWEST_ROWS = 5


class PrincipalComponents(NamedTuple):
    """A table's first two principal components, from its complete cases."""

    centre: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray  # (variables, 2)
    shares: np.ndarray  # (2,), of the total variance

    def project(self, table: Profile) -> np.ndarray:
        """(people, 2): the scores of a table's complete cases on these components."""
        return (_complete(table).T - self.centre) / self.scale @ self.loadings

    def loadings_like(self, other: "PrincipalComponents") -> np.ndarray:
        """Its loadings, with each component's arbitrary sign chosen to agree with the other's."""
        return self.loadings * np.where((self.loadings * other.loadings).sum(axis=0) < 0, -1, 1)


def component_variables(real: Profile) -> np.ndarray:
    """The numeric variables, less the emptiest, so that a quarter of people are complete cases."""
    numeric = np.flatnonzero(~real.discrete & ~real.constant)
    fullest = numeric[np.argsort(-real.seen[numeric].sum(axis=1), kind="stable")]
    complete = np.logical_and.accumulate(real.seen[fullest]).sum(axis=1)
    return np.sort(fullest[complete >= max(_FEWEST_ROWS, len(real) / 4)])


def principal_components(table: Profile) -> PrincipalComponents | None:
    """The table's own components. None without two numeric variables that vary."""
    x = _complete(table)
    if len(x) < 2 or x.shape[1] < _FEWEST_ROWS or np.count_nonzero(np.ptp(x, axis=1)) < 2:
        return None
    centre, scale = x.mean(axis=1), np.where(np.ptp(x, axis=1) > 0, x.std(axis=1, ddof=1), 1)
    scaled = (x - centre[:, None]) / scale[:, None]
    # Not sklearn's PCA: 0.23 ms for its 0.42 in each replicate of a study, and no import.
    variances, vectors = np.linalg.eigh(scaled @ scaled.T)
    loadings = vectors[:, :-3:-1]
    loadings = loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
    return PrincipalComponents(centre, scale, loadings, variances[:-3:-1] / variances.sum())


def _complete(table: Profile) -> np.ndarray:
    kept = table.real[component_variables]
    return table.columns[kept].compress(table.seen[kept].all(axis=0), axis=1)


def _variance_shares(real: Profile, other: Profile, seed: int) -> MetricValues:
    found = other[principal_components]
    shares = np.full(2, np.nan) if found is None else found.shares
    return MetricValues(["PC1", "PC2"], shares, "it needs two numeric variables that vary")


VARIANCE_SHARE = Metric("pca_variance_share", _variance_shares, averaged=False)


def explained_variance(real: Profile, other: Profile, comparison: str) -> list[GradedScore]:
    """The synthetic components' shares of variance, with the real ones' as yardsticks."""
    scores = VARIANCE_SHARE.scores(comparison, real, other, 0)
    return with_yardsticks(scores, VARIANCE_SHARE.measure(real, real, 0).values)
