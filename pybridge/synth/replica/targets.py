"""The statistics of the real trial that a replica matches, as a model stores them."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.replica.estimates import MatchedEstimator
from pybridge.synth.replica.regressions import InfluenceFunction, RegressionTarget
from pybridge.trial.schema import Schema

# In order of priority.
Group = Literal[
    "effect",
    "common event",
    "planned analysis",
    "disposition",
    "coefficient",
    "visit",
    "arm difference",
    "event",
    "prognosis",
    "variance",
    "correlation",
]


class MomentFactor(Document):
    """A factor of a moment: a variable, or an indicator of it. It is NaN where that is missing."""

    variable: VariableIndex
    level: int | None = None  # the indicator of this level
    empty: bool = False  # the indicator that it is empty
    upto: float | None = None  # the indicator that it is at most this
    centre: float = 0.0  # is subtracted

    def cells(self, schema: Schema, values: np.ndarray) -> np.ndarray:
        """Its value in each row."""
        cells = values[:, self.variable]
        if self.empty:
            return np.isnan(cells) - self.centre
        if self.level is not None:
            return (cells == self.level) + (0 * cells - self.centre)
        if self.upto is not None:
            return (cells <= self.upto) + (0 * cells - self.centre)
        return schema.variables[self.variable].numbers(cells) - self.centre


class Moment(Document, tag="moment"):
    """The mean of a product of factors, among the people who have them all."""

    group: Group
    name: str
    factors: tuple[MomentFactor, ...]
    value: float
    arm: int | None = None  # in this arm only
    given: VariableIndex | None = None  # only among those who have this variable too
    complete: bool = False  # in the table without missing values

    def cells(
        self, schema: Schema, values: np.ndarray, cache: dict[MomentFactor, np.ndarray]
    ) -> np.ndarray:
        """The product, with NaN for those who do not count. `cache` keeps factors for reuse."""
        for factor in self.factors:
            if factor not in cache:
                cache[factor] = factor.cells(schema, values)
        cells = cache[self.factors[0]]
        for factor in self.factors[1:]:
            cells = cells * cache[factor]
        if self.given is not None:
            cells = cells + 0 * values[:, self.given]
        if self.arm is not None:
            cells = np.where(values[:, schema.arm] == self.arm, cells, np.nan)
        return cells


class Coefficient(Document, tag="coefficient"):
    """One coefficient of an analysis or, without a column, its dispersion."""

    group: Group
    analysis: Annotated[int, Meta(ge=0)]
    column: Annotated[int, Meta(ge=0)] | None = None  # 0 is the intercept


class ArmEffect(Document, tag="estimate"):
    """One active arm's effect, by an estimator that is no plain regression."""

    group: Group
    name: str
    by: MatchedEstimator
    contrast: Annotated[int, Meta(ge=0)]  # among the active arms
    value: float
    error: float


Statistic = Moment | Coefficient | ArmEffect


class Targets(Document):
    """All that a replica knows of the real trial, beyond its model."""

    arm_sizes: tuple[Annotated[int, Meta(ge=1, le=10**9)], ...]
    analyses: tuple[RegressionTarget, ...]
    statistics: tuple[Statistic, ...]  # in order of priority
    spreads: np.ndarray  # the SD of each one's estimating function, among the real people

    def __post_init__(self) -> None:
        if self.spreads.shape != (len(self.statistics),) or (self.spreads <= 0).any():
            raise ValueError("Expected a positive spread per statistic")


class EstimatingFunctions:
    """Each statistic's estimating function per person, which sums to zero at the real value."""

    def __init__(
        self,
        statistics: Sequence[Statistic],
        analyses: Sequence[RegressionTarget],
        schema: Schema,
        observed: np.ndarray,
        complete: np.ndarray,
    ) -> None:
        tables, self._analyses, self.statistics = (observed, complete), analyses, statistics
        self._values = np.empty((len(statistics), len(observed)))
        cache: tuple[dict[MomentFactor, np.ndarray], ...] = {}, {}
        self._wanted: dict[int, dict[int, int | None]] = {}
        self._effects: dict[MatchedEstimator, dict[int, ArmEffect]] = {}
        for k, statistic in enumerate(statistics):
            if isinstance(statistic, ArmEffect):
                self._effects.setdefault(statistic.by, {})[k] = statistic
            elif isinstance(statistic, Coefficient):
                self._wanted.setdefault(statistic.analysis, {})[k] = statistic.column
            else:
                cells = statistic.cells(
                    schema, tables[statistic.complete], cache[statistic.complete]
                )
                self._values[k] = np.where(np.isnan(cells), 0, cells - statistic.value)
        self.regressions = [k for wanted in self._wanted.values() for k in wanted]
        self.regressions += [k for effects in self._effects.values() for k in effects]
        self.has_estimators = bool(self._effects)
        self._schema, self._observed = schema, observed
        self._influence = {by: by.influence(schema, observed) for by in self._effects}
        planned = {index: analyses[index].analysis for index in self._wanted}
        self._rows = {k: x.rows(schema, tables[x.complete]) for k, x in planned.items()}

    def linearized(self, weights: np.ndarray) -> np.ndarray:
        """(statistics, people), with the `regressions` linearized about this weighted sample.

        The next call overwrites it.
        """
        for index, wanted in self._wanted.items():
            influence = InfluenceFunction(self._analyses[index], self._rows[index], weights)
            slopes = {k: column for k, column in wanted.items() if column is not None}
            self._values[list(slopes)] = np.nan_to_num(
                influence.of_coefficients(list(slopes.values()))
            )
            for k in wanted.keys() - slopes.keys():
                self._values[k] = influence.of_dispersion()
        for by, effects in self._effects.items():
            chosen = weights > weights.max() / 2
            if by.weighable and not chosen.all():
                self._influence[by] = by.influence(self._schema, self._observed, weights)
            found = by.effects(self._schema, self._observed[chosen])[:, 0]
            for k, effect in effects.items():
                own = self._influence[by][effect.contrast]
                gap = found[effect.contrast] - effect.value - own[chosen].mean()
                self._values[k] = own + (gap if np.isfinite(gap) and own.any() else 0)
        return self._values
