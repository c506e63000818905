"""The records of scores, and `Metric`: a function of two tables that gives them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from pybridge.metrics.profile import Profile

ALL = "all"
Flag = Literal["", "minor", "serious"]


class Score(msgspec.Struct, frozen=True, gc=False):
    """One number about a synthetic table."""

    comparison: str  # "observed": with missing values; "complete": before any went missing
    metric: str
    variable: str  # a name, "a:b" for a pair, or "all"
    value: float  # NaN where it cannot be computed
    reason: str = ""  # why it cannot


class GradedScore(Score, frozen=True):
    """A score with its yardstick, critical limit and flag.

    The yardstick is its expectation under the null hypothesis: what a second real sample of the
    same size would get.
    """

    yardstick: float = math.nan
    limit: float = math.nan  # beyond it, the score is flagged; NaN for one that is not judged
    flag: Flag = ""
    involves: tuple[int, ...] = ()  # the indices of the variables behind it

    @property
    def excess(self) -> float:
        """Its distance from the yardstick (0), in units that put the limit at 1."""
        allowed = self.limit - self.yardstick
        ratio = (self.value - self.yardstick) / allowed if allowed else math.nan
        return 0.0 if math.isnan(ratio) else ratio


class MetricValues(NamedTuple):
    """A metric's value for each subject: a variable, a pair of variables or the whole table."""

    subjects: Sequence[str]
    values: np.ndarray
    reason: str = ""  # for the values that are NaN
    involves: np.ndarray | Sequence[Sequence[int]] = ()  # per subject, its variables' indices

    def of(self, subjects: Sequence[str]) -> np.ndarray:
        """The values of these subjects, with NaN for any that was not measured."""
        if subjects == self.subjects:
            return self.values
        values = dict(zip(self.subjects, self.values, strict=True))
        return np.array([values.get(subject, np.nan) for subject in subjects])


@dataclass(frozen=True)
class Metric:
    """A named function of the real table, another table and a seed."""

    name: str
    measure: Callable[[Profile, Profile, int], MetricValues]
    averaged: bool = True  # whether the mean over its subjects is a score too
    of_missingness: bool = False  # if so, it says nothing of complete tables
    # For a single score whose sampling error cannot be scaled from small splits: given the tables
    # and a seed, a second sample's mean distance from 1, and the distances under permutation.
    null: Callable[[Profile, Profile, int], tuple[float, np.ndarray]] | None = None

    def has_mean(self, measured: MetricValues) -> bool:
        """Whether the mean of these values is listed, as the variable "all"."""
        return self.averaged and list(measured.subjects) not in ([], [ALL])

    def scores(self, comparison: str, real: Profile, other: Profile, seed: int) -> list[Score]:
        """One score per subject, and "all" as the mean of those that exist."""
        subjects, values, reason, _ = measured = self.measure(real, other, seed)
        if self.has_mean(measured):
            subjects, values = [*subjects, ALL], np.append(values, mean_of_known(values))
        return [
            Score(comparison, self.name, subject, value, reason if math.isnan(value) else "")
            for subject, value in zip(subjects, values.tolist(), strict=True)
        ]


def with_yardsticks(scores: Iterable[Score], yardsticks: Iterable[float]) -> list[GradedScore]:
    """Scores that are listed beside a yardstick, but have no limit and are never flagged."""
    return [
        GradedScore(s.comparison, s.metric, s.variable, s.value, s.reason, float(yardstick))
        for s, yardstick in zip(scores, yardsticks, strict=True)
    ]


def mean_of_known(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


def grade(beyond_limit: bool, large: bool) -> Flag:
    """The flag of a score: none within its limit, and past it serious if `large` or else minor."""
    return "" if not beyond_limit else "serious" if large else "minor"
