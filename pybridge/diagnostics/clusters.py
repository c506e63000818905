"""Clusters of columns that are reported together: the same people miss them, with one verdict."""

from collections.abc import Iterable

import numpy as np

from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.missingness.response_models import time_points
from pybridge.trial.trial import Trial

_MIN_JACCARD = 0.8  # of the people who miss either of two columns, the share who miss both
_MOST_SHOWN = 12


def cluster_columns(
    trial: Trial, columns: Iterable[ColumnDiagnosis]
) -> list[list[ColumnDiagnosis]]:
    """Group the columns by time, verdict and who misses them. The clusters are in time order."""
    times, clusters = time_points(trial.schema), dict[int, list[ColumnDiagnosis]]()
    for column in columns:
        j = trial.schema.index(column.variable.name)
        own = times[j], column.mechanism.verdict, column.reason
        for k, (first, *_) in clusters.items():
            alike = (times[k], first.mechanism.verdict, first.reason) == own
            if alike and _same_people(*trial.missing.T[[j, k]]):
                j = k
                break
        clusters.setdefault(j, []).append(column)
    return list(clusters.values())


def _same_people(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first & second).sum() >= _MIN_JACCARD * (first | second).sum())


def prominent_clusters(clusters: list[list[ColumnDiagnosis]]) -> list[list[ColumnDiagnosis]]:
    """The clusters that are shown first: the dozen with most missing values, in time order."""
    ranks = np.argsort([-first.compared[0] for first, *_ in clusters], kind="stable")
    return [clusters[k] for k in sorted(ranks[:_MOST_SHOWN])]
