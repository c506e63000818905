"""What a score is, and how a function of two tables becomes one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from pybridge.metrics.profile import Profile

ALL = "all"
Flag = Literal["", "minor", "serious"]


class Score(msgspec.Struct, frozen=True, gc=False):
    """One number about a synthetic table."""

    comparison: str  # "observed": both tables with their gaps; "complete": both before them
    metric: str
    variable: str  # a name, "a:b" for a pair, or "all"
    value: float  # NaN where it cannot be computed
    reason: str = ""  # why it cannot


class GradedScore(Score, frozen=True):
    """A score beside what a second real sample of the same size would get."""

    yardstick: float = math.nan
    limit: float = math.nan  # beyond it, the score is flagged; NaN for one that is not judged
    flag: Flag = ""
    involves: tuple[int, ...] = ()  # the variables behind it

    @property
    def excess(self) -> float:
        """How far it is on the way from the yardstick (0) to the limit (1), or past it."""
        room = self.limit - self.yardstick
        way = (self.value - self.yardstick) / room if room else math.nan
        return 0.0 if math.isnan(way) else way


class MetricValues(NamedTuple):
    """A metric's values, before they are listed as scores."""

    subjects: Sequence[str]
    values: np.ndarray
    reason: str = ""  # for the values that are NaN
    involves: np.ndarray | None = None  # (subjects, 1 or 2): the variables behind each value


@dataclass(frozen=True)
class Metric:
    """A named function of the real table, another table and a seed."""

    name: str
    measure: Callable[[Profile, Profile, int], MetricValues]
    averaged: bool = True  # whether it has an "all"

    def scores(self, comparison: str, real: Profile, other: Profile, seed: int) -> list[Score]:
        """One score per subject, and "all" as the mean of those that exist."""
        subjects, values, reason, _ = self.measure(real, other, seed)
        if self.averaged and len(values):
            subjects, values = [*subjects, ALL], np.append(values, known_mean(values))
        return [
            Score(comparison, self.name, subject, value, reason if math.isnan(value) else "")
            for subject, value in zip(subjects, values.tolist(), strict=True)
        ]


def known_mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


def grade(beyond_limit: bool, large: bool) -> Flag:
    """The flag of a score, from whether it is past its limit and whether it is far off."""
    return "" if not beyond_limit else "serious" if large else "minor"
