"""Design effects (Kish 1965), by which tests of people allow for a trial's randomized clusters.

A test's variance is multiplied by the design effect, as Rao and Scott (1981) do. It is estimated in
the real table alone, so that a synthetic table cannot widen its own limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from pybridge.analysis.intraclass import variance_components
from pybridge.metrics.features import one_hot, one_hot_plan
from pybridge.metrics.null_distribution import ALPHA
from pybridge.metrics.profile import Profile


@dataclass(frozen=True)
class DesignEffects:
    """The design effect of one kind of statistic, per variable. Without clusters it is 1."""

    estimates: np.ndarray | None = None
    student: float = 1.0  # (t / z)², as few clusters give an uncertain estimate

    def expected(self, variables: Sequence[int]) -> float:
        """That of a statistic of these variables: the largest. If none is named, of them all."""
        return max(self._largest(variables), 1.0)

    def critical(self, variables: Sequence[int]) -> float:
        """The same for a test, which it turns into a t test on the clusters' degrees of freedom."""
        return max(self._largest(variables) * self.student, 1.0)

    def _largest(self, variables: Sequence[int]) -> float:
        if self.estimates is None:
            return 1.0
        return float(self.estimates[list(variables) or slice(None)].max())


def of_means(real: Profile) -> DesignEffects:
    """For means, shares and distributions. The arms' shares vary as the clusters' sizes do."""
    if real.clusters is None:
        return DesignEffects()
    found = _design_effects(real, one_hot(real, real.columns), real[one_hot_plan][0])
    sizes = np.unique(real.clusters, return_counts=True)[1]
    assert found.estimates is not None
    found.estimates[real.schema.arm] = sizes.var(ddof=1) / sizes.mean()
    return found


def of_second_moments(real: Profile) -> DesignEffects:
    """For variances and correlations: that of the mean squared deviation."""
    if real.clusters is None:
        return DesignEffects()
    rows = one_hot(real, real.columns)
    people = np.maximum((~np.isnan(rows)).sum(axis=1, keepdims=True), 1)
    squares = (rows - np.nansum(rows, axis=1, keepdims=True) / people) ** 2
    return _design_effects(real, squares, real[one_hot_plan][0])


def of_missingness(real: Profile) -> DesignEffects:
    """For the share who miss a variable."""
    if real.clusters is None:
        return DesignEffects()
    missing = np.where(real.trial.absent.T, np.nan, ~real.seen)
    return _design_effects(real, missing, np.arange(len(missing)))


def design_effect(y: np.ndarray, clusters: np.ndarray, groups: np.ndarray) -> float:
    """The critical design effect of the means of `y` in groups of whole clusters."""
    estimate = _ratio(y[None], clusters, groups)
    return DesignEffects(np.array([estimate]), _student(clusters, groups)).critical([0])


def _design_effects(real: Profile, rows: np.ndarray, variable_of: np.ndarray) -> DesignEffects:
    assert real.clusters is not None
    groups = real.clusters, real.columns[real.schema.arm]
    estimates = [_ratio(rows[variable_of == j], *groups) for j in range(len(real.columns))]
    return DesignEffects(np.array(estimates), _student(*groups))


def _ratio(rows: np.ndarray, clusters: np.ndarray, groups: np.ndarray) -> float:
    """1 + (m − 1) ICC, pooled over the rows, where m is the mean size of a person's cluster."""
    between, within = sum((variance_components(y, clusters, groups) for y in rows), np.zeros(2))
    if between + within <= 0:
        return 0.0
    sizes = np.unique(clusters[~np.isnan(rows).all(axis=0)], return_counts=True)[1]
    return float(1 + (sizes @ sizes / sizes.sum() - 1) * between / (between + within))


def _student(clusters: np.ndarray, groups: np.ndarray) -> float:
    df = len(np.unique(clusters)) - len(np.unique(groups))
    return float((stdtrit(df, ALPHA / 2) / ndtri(ALPHA / 2)) ** 2) if df > 0 else 1.0
