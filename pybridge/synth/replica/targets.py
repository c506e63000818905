"""The statistics of the real trial that a replica matches, as a model stores them."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.replica.analyses import Estimated, Influence
from pybridge.trial.schema import Schema

# In order of priority.
Group = Literal[
    "effect",
    "planned analysis",
    "coefficient",
    "visit",
    "arm difference",
    "variance",
    "correlation",
]


class Measure(Document):
    """One number per person, from one variable. It is NaN where that is empty."""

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
    """The mean of a product of measures, among those who have them."""

    group: Group
    name: str
    measures: tuple[Measure, ...]
    value: float
    arm: int | None = None  # in this arm only
    given: VariableIndex | None = None  # only among those who have this variable too
    complete: bool = False  # in the table without gaps

    def cells(
        self, schema: Schema, values: np.ndarray, known: dict[Measure, np.ndarray]
    ) -> np.ndarray:
        """The product, with NaN for those who do not count. `known` keeps measures for reuse."""
        for measure in self.measures:
            if measure not in known:
                known[measure] = measure.cells(schema, values)
        cells = known[self.measures[0]]
        for measure in self.measures[1:]:
            cells = cells * known[measure]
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


Statistic = Moment | Coefficient


class Targets(Document):
    """All that a replica knows of the real trial, beyond its model."""

    arm_sizes: tuple[Annotated[int, Meta(ge=1, le=10**9)], ...]
    analyses: tuple[Estimated, ...]
    statistics: tuple[Statistic, ...]  # in order of priority
    spreads: np.ndarray  # of each one's estimating function, among the real people

    def __post_init__(self) -> None:
        if self.spreads.shape != (len(self.statistics),) or (self.spreads <= 0).any():
            raise ValueError("Expected a positive spread per statistic")


class EstimatingFunctions:
    """Each statistic's function of each person, which sums to zero at the real value."""

    def __init__(
        self,
        statistics: Sequence[Statistic],
        analyses: Sequence[Estimated],
        schema: Schema,
        observed: np.ndarray,
        complete: np.ndarray,
    ) -> None:
        tables, self._analyses = (observed, complete), analyses
        self._values = np.empty((len(statistics), len(observed)))
        known: tuple[dict[Measure, np.ndarray], ...] = {}, {}
        self._wanted: dict[int, dict[int, int | None]] = {}
        for k, statistic in enumerate(statistics):
            if isinstance(statistic, Coefficient):
                self._wanted.setdefault(statistic.analysis, {})[k] = statistic.column
            else:
                cells = statistic.cells(
                    schema, tables[statistic.complete], known[statistic.complete]
                )
                self._values[k] = np.where(np.isnan(cells), 0, cells - statistic.value)
        self.regressions = [k for wanted in self._wanted.values() for k in wanted]
        planned = {index: analyses[index].analysis for index in self._wanted}
        self._rows = {k: x.rows(schema, tables[x.complete]) for k, x in planned.items()}

    def about(self, mass: np.ndarray) -> np.ndarray:
        """(statistics, people), with the `regressions` linearized about the people with `mass`.

        The next call overwrites it.
        """
        for index, wanted in self._wanted.items():
            influence = Influence(self._analyses[index], self._rows[index], mass)
            slopes = {k: column for k, column in wanted.items() if column is not None}
            self._values[list(slopes)] = np.nan_to_num(influence.of(list(slopes.values())))
            for k in wanted.keys() - slopes.keys():
                self._values[k] = influence.of_dispersion()
        return self._values
