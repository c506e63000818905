"""What a score is, and how a function of two tables becomes one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from pybridge.metrics.profile import Profile

ALL = "all"


class Score(msgspec.Struct, frozen=True):
    """One number about a synthetic table."""

    comparison: str  # "observed": both tables with their gaps; "complete": both before them
    metric: str
    variable: str  # a name, "a:b" for a pair, or "all"
    value: float  # NaN where it cannot be computed
    reason: str = ""  # why it cannot


class Measured(NamedTuple):
    """A metric's values, before they are listed as scores."""

    subjects: Sequence[str]
    values: np.ndarray
    reason: str = ""  # for the values that are NaN


@dataclass(frozen=True)
class Metric:
    """A named function of the real table, another table and a seed."""

    name: str
    measure: Callable[[Profile, Profile, int], Measured]
    averaged: bool = True  # whether "all" is added, as the mean of the values that exist

    def __call__(self, real: Profile, other: Profile, seed: int) -> Measured:
        subjects, values, reason = self.measure(real, other, seed)
        if not (self.averaged and len(values)):
            return Measured(subjects, values, reason)
        known = values[~np.isnan(values)]
        mean = known.mean() if len(known) else math.nan
        return Measured([*subjects, ALL], np.append(values, mean), reason)


def listed(comparison: str, metric: str, measured: Measured) -> list[Score]:
    """One score per value."""
    return [
        Score(comparison, metric, subject, value, measured.reason if math.isnan(value) else "")
        for subject, value in zip(measured.subjects, measured.values.tolist(), strict=True)
    ]
