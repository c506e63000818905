"""Columns that are told of together, as their gaps and their verdicts are the same."""

from collections.abc import Iterable

import numpy as np

from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.missingness.response_models import time_points
from pybridge.trial.trial import Trial

_SAME_GAPS = 0.8  # of the people with a gap in either of two columns, the share with both
_MOST_SHOWN = 12


def clusters(trial: Trial, columns: Iterable[ColumnDiagnosis]) -> list[list[ColumnDiagnosis]]:
    """The columns in time order, with those of one time, verdict and set of gaps in one list."""
    times, found = time_points(trial.schema), dict[int, list[ColumnDiagnosis]]()
    for column in columns:
        j = trial.schema.index(column.variable.name)
        own = times[j], column.evidence.verdict, column.reason
        for k, (first, *_) in found.items():
            alike = (times[k], first.evidence.verdict, first.reason) == own
            if alike and _same_gaps(*trial.missing.T[[j, k]]):
                j = k
                break
        found.setdefault(j, []).append(column)
    return list(found.values())


def _same_gaps(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first & second).sum() >= _SAME_GAPS * (first | second).sum())


def prominent(found: list[list[ColumnDiagnosis]]) -> list[list[ColumnDiagnosis]]:
    """The clusters that a reader is shown first: the dozen with the most gaps, in time order."""
    ranks = np.argsort([-first.compared[0] for first, *_ in found], kind="stable")
    return [found[k] for k in sorted(ranks[:_MOST_SHOWN])]
