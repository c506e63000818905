"""Cause-specific proportional hazards (Prentice et al. 1978): the default for a time to event.

Each level of the event flag, censoring too, is a competing risk with its own regression. Time is
measured by its rank, so ties and heaps come from its margin. Baseline hazards are piecewise
constant, and each arm has its own, so survival curves may cross.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from msgspec import structs

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.privacy.tails import ranges
from pybridge.regression.likelihoods import Survival, Working
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import QuantileCurve, quantile_curve, tie_shares
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.interval_hazard import put_time
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema

_OWN_BASELINE = 12  # events that every arm needs for a baseline hazard of its own
_MOST_PERIODS = 24


class Cause(Document):
    """One competing risk: an event of one kind, or censoring."""

    level: int  # of the event flag
    regression: Regression  # the log hazard ratio
    # Cumulative hazards by the time's rank: one, or one per arm.
    baselines: tuple[QuantileCurve, ...]


class CauseSpecificHazards(Stage, tag="hazard"):
    """One interval between visits, or all follow-up. In the last, everyone still followed ends."""

    start: float
    end: float | None
    causes: tuple[Cause, ...]
    # The quantiles of those who end in it; None where they are too few to show.
    time: QuantileCurve | None

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self | None:
        """Fit one interval. `inputs.j` is the event flag."""
        (time,), (start, end) = inputs.schema.having("time"), inputs.interval or (0.0, None)
        own = inputs.cases.values[~inputs.cases.imputed[:, time], time]
        cases = inputs.cases.stacked([inputs.j, time, *inputs.predictors], STACKED_ROWS)
        cases = cases.where(cases.values[:, time] >= start)
        over = cases.values[:, time] < (np.inf if end is None else end)
        if not over.any():
            return None
        ended, ranks = cases.only(time).where(over), np.ones(len(cases))
        below, through = tie_shares(ended.values[:, 0], ended.frequencies)
        ranks[over] = below + np.random.default_rng(0).random(len(below)) * (through - below)
        levels = np.where(over, cases.values[:, inputs.j], -1)
        # The cause that ends the last people comes last.
        latest = np.sort(ranks[over])[-max(2 * MIN_CELL_SIZE, len(ended) // 50) :][0]
        order = sorted(np.unique(levels[over]), key=lambda k: (levels[ranks >= latest] == k).sum())
        inputs = replace(inputs, cases=cases)
        causes = tuple(_fit_cause(inputs, int(level), ranks, levels == level) for level in order)
        quantiles = None
        if not inputs.policy.enabled:
            quantiles = quantile_curve(ended, 0, None)
        elif ended.frequencies.sum() >= 2 * MIN_CELL_SIZE:
            quantiles = quantile_curve(
                ended, 0, ranges(own, inputs.schema.variables[time]).observed
            )
        return cls(start, end, causes, quantiles)

    def draw(self, state: SimulationState) -> None:
        """Draw the flag and the time of those whose follow-up ends in this interval."""
        schema, values = state.schema, state.values
        (flag,) = schema.having("event")
        ranks, levels = np.full(len(state), np.inf), np.zeros(len(state))
        for cause in self.causes:
            eta = cause.regression.predict(values)
            eta += state.offset(flag) * (cause.level in schema.event_codes(flag))
            needed = -np.log1p(-state.uniform()) * np.exp(-np.clip(eta, -50, 50))
            for arm, baseline in enumerate(cause.baselines):
                rank = np.interp(needed, baseline.y, baseline.x, right=np.inf)
                first = (rank < ranks) & (len(cause.baselines) == 1 or values[:, schema.arm] == arm)
                ranks[first], levels[first] = rank[first], cause.level
        ends = np.isnan(values[:, flag])
        if self.end is None:  # whoever outlasts every hazard ends as the last real people did
            late, last = np.isinf(ranks), self.causes[-1]
            arms = values[:, schema.arm].astype(int) * (len(last.baselines) > 1)
            levels[late] = last.level
            ranks[late] = np.take([baseline.x[-1] for baseline in last.baselines], arms[late])
        else:
            ends &= np.isfinite(ranks)
        state.put(flag, levels, ends)
        ranks, length = np.minimum(ranks, 1), (self.end or self.start) - self.start
        cells = self.start + ranks * length if self.time is None else self.time(ranks)
        put_time(state, cells, self.start, self.end, ends)

    def describe(self, schema: Schema) -> StageDescription:
        labels = schema.variables[schema.having("event")[0]].levels
        regressions = {
            f"hazard_from_{self.start:g}={labels[c.level]}": c.regression for c in self.causes
        }
        return StageDescription(schema.having("event", "time"), regressions)

    def shifted(self, schema: Schema, j: int, shift: Regression) -> Self | None:
        """With `shift` added to the log hazard of each cause that counts as an event."""
        if schema.variables[j].role != "event":
            return None
        causes = (
            structs.replace(cause, regression=cause.regression.plus(shift))
            if cause.level in schema.event_codes(j)
            else cause
            for cause in self.causes
        )
        return structs.replace(self, causes=tuple(causes))


@dataclass
class _PiecewiseExponential(Survival):
    """The piecewise exponential likelihood of events y, with baseline hazards profiled out."""

    exposure: np.ndarray  # (rows, periods)
    period: np.ndarray  # in which each row's follow-up ends

    def hazards(self, eta: np.ndarray) -> np.ndarray:
        """Each period's events over its exposure."""
        events = np.bincount(self.period, self.weights * self.y, self.exposure.shape[1])
        return events / np.maximum(self._risk(eta) @ self.exposure, 1e-300)

    def _risk(self, eta: np.ndarray) -> np.ndarray:
        return self.weights * np.exp(np.clip(eta, -50, 50))

    def at(self, eta: np.ndarray) -> Working:
        hazards, events = self.hazards(eta), self.weights * self.y
        expected = self._risk(eta) * (self.exposure @ hazards)
        total = events @ (np.clip(eta, -50, 50) + np.log(hazards[self.period] + 1e-300))
        return Working(float(total), events - expected, expected)

    def information(self, x: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        risk = self._risk(eta)
        sums, at_risk = (x.T * risk) @ self.exposure, np.maximum(risk @ self.exposure, 1e-300)
        return super().information(x, eta, weights) - (sums * self.hazards(eta) / at_risk) @ sums.T


def _fit_cause(inputs: StageInputs, level: int, ranks: np.ndarray, events: np.ndarray) -> Cause:
    cases, schema, predictors = inputs.cases, inputs.schema, inputs.predictors
    arms = [
        cases.values[:, schema.arm] == k for k in range(len(schema.variables[schema.arm].levels))
    ]
    apart = min(cases.frequencies @ (rows & events) for rows in arms) >= _OWN_BASELINE
    strata = arms if apart else [np.ones(len(cases), dtype=bool)]
    cuts = [_cuts(ranks[rows & events], cases.frequencies[rows & events]) for rows in strata]
    firsts = np.cumsum([0, *(len(x) - 1 for x in cuts)])
    exposure, period = np.zeros((len(cases), firsts[-1])), np.zeros(len(cases), dtype=int)
    for rows, edges, first in zip(strata, cuts, firsts, strict=False):
        spent = np.clip(ranks[rows, None], edges[:-1], edges[1:]) - edges[:-1]
        exposure[rows, first : first + len(edges) - 1] = spent
        period[rows] = first + np.searchsorted(edges[1:-1], ranks[rows])

    def likelihood_of(rows: np.ndarray) -> _PiecewiseExponential:
        return _PiecewiseExponential(
            1.0 * events[rows], cases.fit_weights[rows], exposure[rows], period[rows]
        )

    if (
        cases.frequencies @ events < inputs.regressor.policy.min_cell_size
    ):  # a slope would describe one or two people
        predictors = [k for k in predictors if k == schema.arm]
    everyone = np.ones(len(cases), dtype=bool)
    regression, _ = inputs.regressor.fit_flexible(
        cases, likelihood_of, everyone, predictors, inputs.place
    )
    hazards = likelihood_of(everyone).hazards(regression.predict(cases.values))
    baselines = tuple(
        QuantileCurve(
            edges, np.r_[0, np.cumsum(hazards[first : first + len(edges) - 1] * np.diff(edges))]
        )
        for edges, first in zip(cuts, firsts, strict=False)
    )
    return Cause(level, regression, baselines)


def _cuts(ranks: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Periods with equal numbers of events, from a little before the first to after the last."""
    count = people.sum()
    if count < 2 * MIN_CELL_SIZE:
        return np.array([0.0, 1.0])
    periods = int(np.clip(count / (MIN_CELL_SIZE + 1), 1, _MOST_PERIODS))
    order = np.argsort(ranks)
    shares = (np.cumsum(people[order]) - people[order] / 2) / count
    cuts = np.interp(np.linspace(0, 1, periods + 1), shares, ranks[order])
    margins = np.diff(cuts)[[0, -1]] * periods / count + 1e-9
    cuts[[0, -1]] = np.clip(cuts[[0, -1]] + margins * [-1, 1], 0, 1)
    return cuts
