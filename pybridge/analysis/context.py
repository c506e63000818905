"""What is asked of a trial, and what passes between a missing-data method and an estimator."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics
from pybridge.analysis.effects import Endpoint, endpoints
from pybridge.base.documents import Document
from pybridge.base.errors import InputError, MethodError, choose
from pybridge.base.notes import Note
from pybridge.engines.protocol import Engine
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

LossWeight = Annotated[float, Meta(ge=0, le=1e9)]
LossWeights = tuple[LossWeight, LossWeight, LossWeight]


class AnalysisOptions(Document):
    """How to analyse a trial, in the user's terms."""

    estimator: str | None = None  # by default, the one that suits the outcome
    missing: str = "mi"
    outcome: str | None = None  # the outcome or a visit's variable; by default the spec's outcome
    adjust: bool | tuple[str, ...] = True  # for every baseline variable, none, or these
    auxiliary: bool = True  # weights and imputations also draw on the variables outside the model
    use_outcome: bool = True  # and, for a covariate's gaps, on the outcome
    m: Annotated[int, Meta(ge=2, le=1000)] | None = None
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 10
    imputers: str | dict[str, str] | None = None
    # Of the multi-task network: for the covariates, the arm and the gaps.
    loss_weights: LossWeights | None = None


@dataclass
class AnalysisContext:
    """An approach, set to one trial. Those who work on it add their notes."""

    trial: Trial
    approach: AnalysisOptions
    engine: Engine
    seed: int
    notes: list[Note] = field(default_factory=list)
    checks: list[WeightDiagnostics] | None = (
        None  # where wanted, an estimator adds one per contrast and sample
    )
    memo: dict[str, Any] = field(default_factory=dict, init=False)  # what its samples share

    @cached_property
    def endpoint(self) -> Endpoint:
        """What the effect is measured on."""
        return choose_endpoint(self.trial.schema, self.approach.outcome)

    @cached_property
    def outcomes(self) -> list[int]:
        """The endpoint's variables."""
        timed = self.endpoint.measure == "hazard_ratio"
        return self.trial.schema.having("time", "event") if timed else [self.endpoint.variable]

    @cached_property
    def covariates(self) -> list[int]:
        """The variables to adjust for."""
        schema, adjust = self.trial.schema, self.approach.adjust
        baseline = schema.having("baseline")
        if schema.time_varying and adjust is True:  # the first visit is part of the course
            return [j for j in baseline if schema.variables[j].slot is None]
        if isinstance(adjust, bool):  # a column that some arms lack would stand in for the arm
            return [j for j in baseline if adjust and schema.variables[j].arms is None]
        return sorted({choose("baseline column", name, baseline_named(schema)) for name in adjust})

    @cached_property
    def repeated(self) -> list[int]:
        """Under a time-varying treatment, the treatments and measurements up to the outcome."""
        schema, long = self.trial.schema, self.trial.schema.layout.long
        if long is None or not schema.time_varying:
            return []
        end, arm = (
            schema.variables[self.endpoint.variable].slot,
            schema.variables[schema.arm].column,
        )
        return [
            j
            for j, v in enumerate(schema.variables)
            if v.slot is not None and v.column != long.time and j != schema.arm
            if end is None or v.slot + (v.column == arm) <= end
        ]

    @property
    def needed(self) -> list[int]:
        """The variables of the analysis, apart from the arm."""
        return list(dict.fromkeys(self.covariates + self.repeated + self.outcomes))

    @property
    def informative(self) -> set[int]:
        """The variables that weights and imputations may draw on."""
        schema, variables = self.trial.schema, {self.trial.schema.arm, *self.needed}
        if self.approach.auxiliary:
            variables |= set(np.flatnonzero(~np.isnan(self.trial.values).all(axis=0)).tolist())
        if not self.approach.use_outcome:
            variables -= {j for j in variables if schema.variables[j].follow_up}
        return variables

    @cached_property
    def arms(self) -> list[int]:
        """The codes of the arms that have people and are compared with control."""
        schema = self.trial.schema
        cells = self.trial.values[:, schema.of_column(schema.variables[schema.arm].column)]
        present = np.flatnonzero(np.bincount(cells[~np.isnan(cells)].astype(int))).tolist()
        if schema.control not in present or len(present) < 2:
            raise MethodError("An effect needs people in the control arm and in another.")
        return [k for k in present if k != schema.control]

    def note(self, message: str, column: str = "") -> None:
        """Record a decision."""
        self.notes.append(Note("estimate", column, message))


@dataclass(frozen=True)
class AnalysisSet:
    """A table whose gaps have been dealt with: the people that one fit is made on."""

    rows: np.ndarray  # per person of the trial, whether they are in it
    values: np.ndarray  # (people, variables)
    arm: np.ndarray  # codes
    outcome: np.ndarray  # (1, people), or the time and the event
    covariates: np.ndarray  # (people, 1 + terms); the intercept comes first
    weights: np.ndarray | None = None
    # Of estimated weights: (everyone in the trial, terms), the scores of the models behind them.
    scores: np.ndarray | None = None
    memo: dict[int, Any] = field(default_factory=dict, init=False)  # per arm, its propensity scores

    def weighted(self, weights: np.ndarray, scores: np.ndarray | None = None) -> "AnalysisSet":
        """The same people, with these weights."""
        return dataclasses.replace(self, weights=weights, scores=scores)


class Estimates(NamedTuple):
    """One fit's effects, in the order of `AnalysisContext.arms`. A ratio is its logarithm."""

    effects: Sequence[float] | np.ndarray  # NaN for one that these data cannot give
    variances: Sequence[float] | np.ndarray
    df: float  # the residual degrees of freedom
    student: bool  # whether one fit's interval uses them, or else the normal distribution


@dataclass(frozen=True)
class Estimator:
    """A way to get effects from a sample."""

    fit: Callable[[AnalysisContext, AnalysisSet], Estimates]
    # What it estimates on an endpoint of this measure (see `Endpoint`), for those that it takes.
    measures: dict[str, str]
    assumes: str
    label: str = ""  # where it is not "NAME regression"
    remedies: Mapping[str, "MissingDataMethod"] | None = None  # where they are not the usual ones
    time_varying: bool = False  # it takes a treatment that changes within people, and no other


@dataclass(frozen=True)
class MissingDataMethod:
    """A missing-data method: one sample, or several whose estimates are pooled."""

    samples: Callable[[AnalysisContext], Iterable[AnalysisSet]]
    label: str
    assumes: str


def baseline_named(schema: Schema) -> dict[str, int]:
    """The baseline variables by name. A long table's repeated column is its first visit."""
    variables = {j: schema.variables[j] for j in schema.having("baseline")}
    return {v.column: j for j, v in variables.items()} | {v.name: j for j, v in variables.items()}


def choose_endpoint(schema: Schema, name: str | None) -> Endpoint:
    """The endpoint called `name`, or else the trial's only one."""
    found = endpoints(schema)
    if name is None and len(found) == 1:
        return found[0]
    if not found:
        raise InputError("There is no outcome or visit to estimate on. Name one in the spec.")
    known = {endpoint.name: endpoint for endpoint in found}
    if name in known:
        return known[name]
    for j in schema.having("visit"):
        alone = replace(schema, variables=(replace(schema.variables[j], visit=0),))
        known |= {e.name: Endpoint(e.name, e.measure, j, e.levels) for e in endpoints(alone)}
    if name is None:
        choices = ", ".join(repr(endpoint.name) for endpoint in found)
        raise InputError(f"This trial has several endpoints. Give one as the outcome: {choices}.")
    return choose("outcome", name, known)
