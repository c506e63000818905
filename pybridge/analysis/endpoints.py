"""Endpoints: what a treatment effect is measured on, and the choice among them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pybridge.analysis.estimates import Measure
from pybridge.base.errors import InputError, choose
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

EndpointKind = Literal["continuous", "count", "ordinal", "binary", "time_to_event"]

_NATURAL_MEASURES: dict[EndpointKind, Measure] = {
    "continuous": Measure.MEAN_DIFFERENCE,
    "count": Measure.RATE_RATIO,
    "ordinal": Measure.WIN_ODDS,
    "binary": Measure.ODDS_RATIO,
    "time_to_event": Measure.HAZARD_RATIO,
}


@dataclass(frozen=True)
class Endpoint:
    """One outcome variable as an analysis sees it."""

    name: str  # the variable, or "variable=level" for one level against the rest
    kind: EndpointKind
    variable: int
    levels: tuple[int, ...] = ()  # of a binary endpoint, the codes that count as an event

    @property
    def measure(self) -> Measure:
        """The effect measure that is natural to its kind, in which a what-if effect is stated."""
        return _NATURAL_MEASURES[self.kind]

    def variables(self, schema: Schema) -> list[int]:
        """The variables that it is read from: one, or the time and the event."""
        timed = self.kind == "time_to_event"
        return [schema.times_to_event[self.variable], self.variable] if timed else [self.variable]

    def columns(self, trial: Trial) -> np.ndarray:
        """The response: (1, people), or the time and the event indicator as (2, people)."""
        cells = trial.values[:, self.variable]
        if self.kind == "time_to_event":
            return np.array([cells, trial.schema.happened(trial.values, self.variable)])
        if self.kind == "binary":
            cells = np.where(np.isnan(cells), np.nan, np.isin(cells, self.levels))
        return cells[None]

    def information(self, columns: np.ndarray) -> float:
        """The limiting sample size (Harrell 2015): the events, the rarer outcome, or the people.

        `columns` are as `Endpoint.columns` gives them, without missing values.
        """
        people, events = float(columns.shape[1]), float(columns[-1].sum())
        counts = {"time_to_event": events, "binary": min(events, people - events)}
        return counts.get(self.kind, people)


def endpoints(schema: Schema) -> list[Endpoint]:
    """The outcome's endpoints. Without an outcome, the last visit's measurements stand in."""
    if timed := schema.having("time"):
        return [Endpoint(schema.variables[timed[0]].name, "time_to_event", timed[0])]
    visits = schema.having("visit")
    last = [j for j in visits if schema.variables[j].visit == schema.variables[visits[-1]].visit]
    return [endpoint for j in schema.having("outcome") or last for endpoint in _of(schema, j)]


def choose_endpoint(schema: Schema, name: str | None) -> Endpoint:
    """The outcome's or a visit's endpoint with this name, or else the trial's only one."""
    primary = endpoints(schema)
    if not primary:
        raise InputError("There is no outcome or visit to estimate on. Name one in the spec.")
    if name is None:
        if len(primary) == 1:
            return primary[0]
        choices = ", ".join(repr(endpoint.name) for endpoint in primary)
        raise InputError(f"This trial has several endpoints. Give one as the outcome: {choices}.")
    known = {endpoint.name: endpoint for endpoint in primary}
    if name not in known:
        known |= {e.name: e for j in schema.having("visit") for e in _of(schema, j)}
        # A long table's repeated column means its last visit, as in the spec.
        for j in reversed(schema.having("visit", "outcome")):
            variable = schema.variables[j]
            for endpoint in _of(schema, j):
                known.setdefault(endpoint.name.replace(variable.name, variable.column, 1), endpoint)
    return choose("outcome", name, known)


def _of(schema: Schema, j: int) -> list[Endpoint]:
    """One variable's endpoint. A nominal variable has one per level."""
    variable = schema.variables[j]
    if variable.flag:
        return [Endpoint(variable.name, "time_to_event", j)]
    match variable.kind:
        case "binary":
            return [Endpoint(variable.name, "binary", j, schema.event_codes(j))]
        case "categorical":
            levels = enumerate(variable.levels)
            return [Endpoint(f"{variable.name}={label}", "binary", j, (k,)) for k, label in levels]
        case "count" | "ordinal":
            return [Endpoint(variable.name, variable.kind, j)]
    return [Endpoint(variable.name, "continuous", j)]
