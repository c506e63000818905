"""One measure over time, on the scale of normal scores: an analysis of covariance at every visit.

The baseline is regressed on the person's row. Each other visit is regressed on the baseline and on
one index of that row, with a mean for each arm. The residuals are left to `covariance`.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.synth.linked.measures.scales import Scale

Course = Literal["free", "rising", "falling", "fixed"]

CONSTANT, DURATION = 0, 1  # the first features of a series: 1, and how long a person was measured
_BISECTIONS, _REACH = 11, 2.0  # of a shift in normal scores
_RIDGE = 5.0  # people; it keeps a balanced draw from moving one dropout far


@dataclass(frozen=True)
class SeriesRows:
    """The rows of one series."""

    person: np.ndarray
    period: np.ndarray  # the visit or, for irregular times, a stretch of time
    ending: np.ndarray  # 1 at a person's last visit, and fading before it
    arm: np.ndarray  # by person, as is x
    x: np.ndarray

    def take(self, rows: np.ndarray) -> "SeriesRows":
        """Some of them."""
        return SeriesRows(self.person[rows], self.period[rows], self.ending[rows], self.arm, self.x)


class Index(Document):
    """A linear combination of a person's features, and another that counts as their visits end."""

    features: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    ending: "Index | None" = None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The first one's value for each person."""
        return x[:, list(self.features)] @ np.array(self.weights)

    def by_row(self, rows: SeriesRows) -> np.ndarray:
        """Its value in each row."""
        last = self.ending(rows.x)[rows.person] if self.ending else 0
        return self(rows.x)[rows.person] + rows.ending * last


class CellMeans(Document):
    """The real means, by period and arm, of the cells that hold enough people."""

    group: np.ndarray  # each cell's place in the others, or -1; small arms share one
    means: np.ndarray  # of the change from baseline if there is one, but at the baseline itself
    leaving: np.ndarray  # each arm's place for the last rows of those who left early, or -1
    final: int  # the period at which most others end
    baselines: np.ndarray  # of those who came, coarsely, as two visits may differ by one person


class Series(Document):
    """Scores are `means + slopes * baseline + loadings * index + sds * residual`."""

    scale: Scale
    means: np.ndarray  # by period and arm
    sds: np.ndarray  # by period and arm
    slopes: np.ndarray  # by period
    loadings: np.ndarray  # by period
    index: Index
    targets: CellMeans
    baseline: int = -1  # its period, which has its mean and SD; -1 if there is none
    baseline_index: Index = Index()
    anchor: str | None = None  # the column of the person's row that is the baseline
    course: Course = "free"  # over a person's visits
    cuts: np.ndarray | None = None  # of several labels: each group's thresholds, for the scale's
    terminal: float | None = None  # a value, such as progression, that only ever ends a series

    def scores(
        self, rows: SeriesRows, later: np.ndarray, first: np.ndarray, anchors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and each person's at baseline, from their residuals and anchors."""
        cell, at = (rows.period, rows.arm[rows.person]), (self.baseline, rows.arm)
        base = self.means[at] + self.baseline_index(rows.x) + self.sds[at] * first
        base = np.where(np.isnan(anchors), base, self.scale.scores(np.nan_to_num(anchors)))
        scores = (
            self.means[cell]
            + self.slopes[rows.period] * base[rows.person]
            + self.loadings[rows.period] * self.index.by_row(rows)
            + self.sds[cell] * later
        )
        return np.where(rows.period == self.baseline, base[rows.person], scores), base

    def values(self, rows: SeriesRows, scores: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Each row's value. An anchored baseline is the person's own."""
        own = np.where(rows.period == self.baseline, anchors[rows.person], np.nan)
        sign = -1 if self.course == "falling" else 1
        if self.course in ("rising", "falling"):  # rearrangement keeps the margin
            scores = scores[np.lexsort((sign * scores, rows.person))]
        values = self.scale(scores)
        if self.cuts is not None:
            values = (scores[:, None] > self.cuts[self.groups(rows)]).sum(axis=1)
        values = np.where(np.isnan(own), values, own)
        if self.terminal is not None:
            values = _with_terminal_last(values, scores, rows, self.terminal)
        if self.course == "free":
            return values
        each = pd.Series(sign * values).groupby(rows.person)
        return sign * each.transform("first" if self.course == "fixed" else "cummax").to_numpy()

    def balanced(self, rows: SeriesRows, scores: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """The scores, shifted so that these rows' means by arm and period are the real ones."""
        if self.cuts is not None:
            return scores
        first, group = rows.period == self.baseline, self.groups(rows)
        if first.any() and self.anchor is None:
            scores = scores + self._towards_baselines(rows, scores, first, group)[rows.person]
            shifts = self.shifts(scores[first], group[first], 0.0)
            moves = np.zeros(len(rows.arm))
            moves[rows.person[first]] = shifts[group[first]]
            scores = scores + moves[rows.person]
        base = np.full(len(rows.arm), np.nan if self.baseline >= 0 else 0.0)
        base[rows.person[first]] = self.values(rows, scores, anchors)[first]
        known = ~first & ~np.isnan(base[rows.person])
        left = (rows.ending == 1) & (rows.period != self.targets.final)
        leaving = np.where(left, self.targets.leaving[rows.arm[rows.person]], -1)
        for by in (leaving.astype(int), group) * 2:  # in turn, as in raking
            own = known & (by >= 0)
            scores = scores + self.shifts(scores[own], by[own], base[rows.person[own]])[by] * ~first
        return scores

    def shifted(self, shifts: np.ndarray) -> "Series":
        """This series with each group's mean score moved."""
        return replace(self, means=self.means + shifts[self.targets.group.astype(int)])

    def groups(self, rows: SeriesRows) -> np.ndarray:
        """Each row's target."""
        return self.targets.group[rows.period, rows.arm[rows.person]].astype(int)

    def shifts(self, scores: np.ndarray, group: np.ndarray, base: np.ndarray | float) -> np.ndarray:
        """By bisection, each group's shift that meets its target, and 0 for the group -1."""
        size = len(self.targets.means) + 1
        group, shift, best = group % size, np.zeros(size), np.zeros(size)
        wanted = np.bincount(group, base + np.r_[self.targets.means, 0][group], size)
        least = np.r_[np.full(size - 1, np.inf), 0]
        for k in range(1, _BISECTIONS + 1):
            error = np.bincount(group, self.scale(scores + shift[group]), size) - wanted
            closer = np.abs(error) < least - 1e-9 * self.scale.unit
            best[closer], least[closer] = shift[closer], np.abs(error[closer])
            shift -= np.sign(error) * _REACH / 2**k
        return best

    def _towards_baselines(
        self, rows: SeriesRows, scores: np.ndarray, first: np.ndarray, group: np.ndarray
    ) -> np.ndarray:
        """The least shifts of whole people that give each visit's people their real baseline."""
        people, own = rows.person[first], scores[first]
        came = np.zeros((len(rows.arm), len(self.targets.means) + 1))
        came[rows.person, group] = 1
        came, moves = came[people, :-1], np.zeros(len(rows.arm))
        slope = np.mean(self.scale(own + 0.5) - self.scale(own - 0.5))
        if slope > 0:
            gaps = came.sum(axis=0) * self.targets.baselines - self.scale(own) @ came
            gram = came.T @ came + _RIDGE * np.eye(len(gaps))
            moves[people] = came @ np.linalg.solve(gram, gaps / slope)
        return moves.clip(-1, 1)


def _with_terminal_last(
    values: np.ndarray, scores: np.ndarray, rows: SeriesRows, terminal: float
) -> np.ndarray:
    """The terminal value in last rows alone, and as often in each arm as it was drawn.

    Those who drew it have it, and then those whose last score came nearest.
    """
    person, arm, reached = rows.person, rows.arm[rows.person], values == terminal
    if reached.all() or not reached.any():
        return values
    others = pd.Series(values).mask(reached)
    filled = others.groupby(person).ffill().groupby(person).bfill()
    filled = filled.fillna(others.quantile(0.5, interpolation="lower"))
    distance = np.abs(scores - scores[reached].mean()) * ~np.isin(person, person[reached])
    last = np.diff(person, append=-1) != 0
    rank = pd.Series(distance).where(last).groupby(arm).rank(method="first")
    return np.where(rank <= np.bincount(arm, reached)[arm], terminal, filled)
