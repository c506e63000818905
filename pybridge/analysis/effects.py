"""The unadjusted effect of each arm against control, by the measure that suits the outcome."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pybridge.analysis import measures
from pybridge.analysis.measures import Interval
from pybridge.engines.protocol import Engine
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

ALL_ACTIVE = "all active arms"

_FITS: dict[str, Callable[..., list[Interval]]] = {
    "mean_difference": measures.mean_difference,
    "odds_ratio": measures.odds_ratio,
    "hazard_ratio": measures.hazard_ratio,
    "rate_ratio": measures.rate_ratio,
    "win_odds": measures.win_odds,
}
_BY_KIND = {"count": "rate_ratio", "ordinal": "win_odds"}


@dataclass(frozen=True)
class Endpoint:
    """What an effect is measured on, and how."""

    name: str  # the variable, or "variable=level" for one level against the rest
    measure: str  # a key of `_FITS`
    variable: int
    levels: tuple[int, ...] = ()  # the codes that count as an event

    @property
    def ratio(self) -> bool:
        """Whether no effect is 1 rather than 0."""
        return self.measure != "mean_difference"

    def columns(self, trial: Trial) -> np.ndarray:
        """What the measure takes, a row each: the outcome, or the time and the event."""
        cells = trial.values[:, self.variable]
        if self.measure == "hazard_ratio":
            return np.array([cells, trial.schema.happened(trial.values)])
        if self.measure == "odds_ratio":
            cells = np.where(np.isnan(cells), np.nan, np.isin(cells, self.levels))
        return cells[None]

    def information(self, columns: np.ndarray) -> float:
        """What limits a model's terms: the events, the rarer outcome, or else the people.

        `columns` are as `Endpoint.columns` gives them, without gaps.
        """
        people, events = float(columns.shape[1]), float(columns[-1].sum())
        counts = {"hazard_ratio": events, "odds_ratio": min(events, people - events)}
        return counts.get(self.measure, people)


@dataclass(frozen=True)
class Effect:
    """One contrast with control, among the people whose endpoint is observed."""

    endpoint: Endpoint
    arm: int | None  # its code; None for all active arms together
    contrast: str  # the arm's label, or ALL_ACTIVE
    interval: Interval
    people: int  # in the two groups compared


def endpoints(schema: Schema) -> list[Endpoint]:
    """The outcome's endpoints. Without an outcome, the last visit's measurements stand in."""
    if timed := schema.having("time"):
        return [Endpoint(schema.variables[timed[0]].name, "hazard_ratio", timed[0])]
    visits = schema.having("visit")
    last = [j for j in visits if schema.variables[j].visit == schema.variables[visits[-1]].visit]
    found = []
    for j in schema.having("outcome") or last:
        variable = schema.variables[j]
        codes = dict(enumerate(variable.levels))
        if variable.kind == "binary":
            found.append(Endpoint(variable.name, "odds_ratio", j, schema.event_codes(j)))
        elif variable.kind == "categorical":
            found += [
                Endpoint(f"{variable.name}={label}", "odds_ratio", j, (k,))
                for k, label in codes.items()
            ]
        else:
            found.append(Endpoint(variable.name, _BY_KIND.get(variable.kind, "mean_difference"), j))
    return found


def arm_effects(trial: Trial, endpoint: Endpoint, engine: Engine) -> list[Effect]:
    """Each active arm against control."""
    schema = trial.schema
    labels = schema.variables[schema.arm].levels
    active = [k for k in range(len(labels)) if k != schema.control]
    groups = np.zeros(len(labels), dtype=int)
    groups[active] = np.arange(1, len(labels))
    found = _contrasts(trial, endpoint, engine, groups)
    return [Effect(endpoint, k, str(labels[k]), *one) for k, one in zip(active, found, strict=True)]


def pooled_effect(trial: Trial, endpoint: Endpoint, engine: Engine) -> Effect:
    """All active arms together against control."""
    schema = trial.schema
    groups = np.ones(max(2, len(schema.variables[schema.arm].levels)), dtype=int)
    groups[schema.control] = 0
    return Effect(endpoint, None, ALL_ACTIVE, *_contrasts(trial, endpoint, engine, groups)[0])


def effects(trial: Trial, engine: Engine) -> list[Effect]:
    """Per endpoint, each active arm and then, where there are several, all of them together."""
    found = []
    for endpoint in endpoints(trial.schema):
        each = arm_effects(trial, endpoint, engine)
        found += each + ([pooled_effect(trial, endpoint, engine)] if len(each) > 1 else [])
    return found


def _contrasts(
    trial: Trial, endpoint: Endpoint, engine: Engine, groups: np.ndarray
) -> list[tuple[Interval, int]]:
    """The interval and head count of groups 1, 2, ... `groups` maps each arm to its group."""
    columns, arm = endpoint.columns(trial), trial.values[:, trial.schema.arm]
    rows = ~np.isnan(columns).any(axis=0) & ~np.isnan(arm)
    group = groups[arm[rows].astype(int)]
    sizes = np.bincount(group, minlength=groups.max() + 1)
    present = np.flatnonzero(sizes)
    intervals = {}
    if sizes[0] and len(present) > 1:
        fit = _FITS[endpoint.measure](engine, np.searchsorted(present, group), *columns[:, rows])
        intervals = dict(zip(present[1:], fit, strict=True))
    nobody = Interval(reason="nobody in one arm has the outcome observed")
    return [(intervals.get(k, nobody), int(sizes[0] + sizes[k])) for k in range(1, len(sizes))]
