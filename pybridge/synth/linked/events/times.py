"""Times to events, several per person: derived where the spec says how, and else modelled.

A modelled time is drawn by cause-specific hazards, up to a bound: the end of follow-up, or a longer
time such as that to death. Whoever reaches the bound has the event there by logistic regression.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import expit

from pybridge.base.disclosure_policy import DEFAULT_POLICY, MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.errors import refuse
from pybridge.base.notes import Note
from pybridge.engines import get_engine
from pybridge.privacy.winsorizing import winsorize_by_person
from pybridge.regression.regressor import Regression
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.synth.linked.events.columns import (
    draw_attributes,
    empty_notes,
    fit_attributes,
)
from pybridge.synth.linked.events.numbers import MOST_DECIMALS, Numbers
from pybridge.synth.linked.lives import Lives
from pybridge.synth.stages.cause_specific import CauseSpecificHazards
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.trial.linked.derive.cells import Cells, Kind
from pybridge.trial.linked.derive.formulas import evaluate
from pybridge.trial.linked.endpoints import (
    LEAST_PEOPLE,
    NEARLY_ALL,
    Outcomes,
    deadlines,
    endpoint_problems,
    event_values,
    first_events,
    outcomes_of,
)
from pybridge.trial.linked.links import elapsed, persons_row
from pybridge.trial.linked.spec import Endpoint, LinkedSpec, Tables, Times
from pybridge.trial.regressor import trial_regressor
from pybridge.trial.schema import Layout, Schema, Variable

CENSORED, EVENT, REACHED = range(3)  # how a time ends: before its bound, or at it
_CERTAIN = 3  # beside the ties of `Hazards._table`: the spec says that the person has the event
_SUMMARIZED = 3  # parameters
Drawn = dict[str, Outcomes]


class Hazards(Document):
    """One modelled time."""

    predictors: tuple[str, ...]
    arms: int
    decimals: int
    limited: bool  # by follow-up
    bounds: tuple[str, ...]  # the other times that it never passes
    early: CauseSpecificHazards | None = None
    # The event at the bound: what it always is, by how a time that ends there ended; else modelled.
    fixed: dict[int, bool] = {}  # noqa: RUF012
    at_bound: Regression | None = None
    never_early: bool = False  # for those who must have the event by some time

    @classmethod
    def fit(cls, own: Outcomes, endpoint: Endpoint | None, drawn: Drawn, lives: Lives) -> Self:
        """Fit it to those who have it, given the times `drawn` before."""
        has = np.flatnonzero(~np.isnan(own.time))
        time, event = own.time[has], own.event[has]
        released, variable = winsorize_by_person(time, has, MOST_DECIMALS)
        bounds = tuple(name for name, other in drawn.items() if _within(own, other.time))
        names, arms = tuple(lives.predictors), int(lives.arm.max()) + 1
        model = cls(names, arms, variable.decimals, _within(own, _limit(endpoint, lives)), bounds)
        schema, values, bound, tie = model._table(endpoint, drawn, lives)
        values, bound, tie, flag = values[has], bound[has], tie[has], values.shape[1] - 1
        code = np.where(time >= bound - 1e-6, REACHED, event)
        counts = np.bincount(code, minlength=3)
        code[counts[code] < MIN_CELL_SIZE] = counts.argmax()
        values[:, -2:] = np.column_stack([released, code])
        regressor = trial_regressor(schema, get_engine("python"), DEFAULT_POLICY).copy(
            flexible=True
        )
        cases, known, reached = Cases.of(values), list(range(flag - 1)), code == REACHED
        early, at_bound, fixed = None, None, dict[int, bool]()
        if not reached.all():
            inputs = StageInputs(regressor, cases, flag, cases, cases, known, {}, DEFAULT_POLICY)
            early = CauseSpecificHazards.fit(inputs)
        if early and reached.any():
            causes = tuple(cause for cause in early.causes if cause.level != REACHED)
            early = replace(early, causes=causes, end=1e15)
        for k in range(3):
            yes, no = (np.sum(reached & (tie == k) & (event == x)) for x in (True, False))
            if min(yes, no) < MIN_CELL_SIZE:
                fixed[k] = bool(yes >= MIN_CELL_SIZE)
        if (varies := reached & ~np.isin(tie, [*fixed, _CERTAIN])).any():
            y = 1.0 * event[varies]
            fit = regressor.fit(cases.where(varies), lambda _: y, known, "binomial", ("", ""))
            at_bound = fit[0]
        never = bool(np.sum(~reached & (tie == _CERTAIN)) < MIN_CELL_SIZE)
        return replace(model, early=early, fixed=fixed, at_bound=at_bound, never_early=never)

    def draw(
        self, endpoint: Endpoint | None, drawn: Drawn, lives: Lives, rng: np.random.Generator
    ) -> Outcomes:
        """Everybody's time, and whether it ends in the event."""
        schema, values, bound, tie = self._table(endpoint, drawn, lives)
        odds = self.at_bound.predict(values) if self.at_bound else 0.0
        event = rng.random(len(bound)) < expit(odds)
        for k, always in self.fixed.items():
            event[tie == k] = always
        if self.early:
            self.early.draw(SimulationState(schema, values, rng))
        early = (values[:, -2] < bound) & ~(self.never_early & (tie == _CERTAIN))
        time = np.where(early, values[:, -2], np.where(np.isfinite(bound), bound, np.nan))
        return Outcomes(
            time,
            np.where(early, values[:, -1] == EVENT, event) | (tie == _CERTAIN),
            np.full(len(time), -1),
        )

    def _table(
        self, endpoint: Endpoint | None, drawn: Drawn, lives: Lives
    ) -> tuple[Schema, np.ndarray, np.ndarray, np.ndarray]:
        """A trial for the stages, the bound, and whether another time ends there: 2 by an event."""
        limit, latest = _limit(endpoint, lives), deadlines(endpoint, lives.people)
        bound, tie = limit if self.limited else limit + np.inf, np.zeros(len(limit), int)
        for other in map(drawn.__getitem__, self.bounds):
            tie = np.where(other.time <= bound, 1 + other.event, tie)
            bound = np.fmin(bound, other.time)
        bound, tie = np.fmin(bound, latest), np.where(np.isnan(latest), tie, _CERTAIN)
        columns = [lives.predictors[name].to_numpy(float) for name in self.predictors]
        for other in drawn.values():
            columns += [_ranks(other.time), other.event]
        columns += [_ranks(bound), tie == _CERTAIN]

        def variable(name: str, kind: Any, role: Any, **more: Any) -> Variable:
            return Variable(name, kind, column=name, position=0, role=role, **more)

        variables = (
            *(variable(f"x{k}", "continuous", "baseline") for k in range(len(columns))),
            variable("arm", "categorical", "arm", levels=tuple(range(self.arms))),
            variable("time", "continuous", "time", decimals=self.decimals, minimum=0.0),
            variable("end", "categorical", "event", levels=(CENSORED, EVENT, REACHED)),
        )
        values = np.column_stack([*columns, lives.arm, np.full((len(bound), 2), np.nan)])
        return Schema(variables, Layout(()), events=(EVENT,)), np.asfortranarray(values), bound, tie


class TimesModel(Document, tag="times"):
    """A row per person and parameter."""

    id: str
    stated: Times  # its structure alone
    kinds: dict[str, Kind]
    labels: dict[str, Any]  # the parameters' labels by their names, in the order of drawing
    hazards: dict[str, Hazards]
    present: Attribute  # whether a person has a row of a parameter
    attributes: tuple[Attribute, ...]  # the first is the `event`
    notes: tuple[Note, ...]
    # Dates from which a time runs, as a response's duration does; and 1 if it counts their own day.
    origins: dict[str, int] = {}  # noqa: RUF012
    margins: dict[str, Numbers] = {}  # noqa: RUF012  of modelled times, for `summaries`

    def draw(self, lives: Lives, rng: np.random.Generator, tables: Tables) -> pd.DataFrame:
        """The source table of these people, given their completed `tables` of events."""
        stated, drawn = self.stated, Drawn()
        for name in self.labels:
            endpoint = stated.endpoints.get(name)
            if name in self.hazards:
                drawn[name] = self.hazards[name].draw(endpoint, drawn, lives, rng)
            elif endpoint:
                drawn[name] = first_events(endpoint, lives.people, tables, self.id)
        everyone, time = _grid(drawn, lives)
        kept = (self.present.values(everyone, rng) == 1) & ~np.isnan(time)
        records, time = _kept(everyone, kept), time[kept]
        person, parameter = records.person, records.features["parameter"]
        zero, dated = lives.start[person], self.kinds[stated.time] == "date"
        columns = {
            self.id: person,
            stated.time: Cells(time + zero, "date").array() if dated else time,
        }
        if stated.parameter:
            labels = Cells.listed(list(self.labels.values()), self.kinds[stated.parameter])
            columns[stated.parameter] = labels[parameter].array()
        flag, *others = self.attributes
        means = np.append(event_values(Cells.listed(flag.labels, flag.kind), stated), False)
        allowed = (means == records.features["event"][:, None]) + 1e-40
        columns[flag.name] = flag.cells(flag.codes(records, rng, allowed), rng).array()
        span = zero, zero + lives.follow_up[person]
        columns |= draw_attributes(others, (), records, time, span, rng)
        modelled = np.array([name in self.hazards for name in drawn], bool)[parameter]
        for column, first_day in self.origins.items():
            left = span[1] - Cells.of(pd.Series(columns[column])).values + first_day
            columns[stated.time] = time = np.where(modelled, np.fmin(time, left), time)
        for column, source in stated.taken.items():
            taken = pd.Series(np.nan, range(len(person)), object)
            for k, (name, outcomes) in enumerate(drawn.items()):
                if name not in self.hazards and (table := stated.endpoints[name].table):
                    found = tables[table].get(source, pd.Series()).reindex(outcomes.row[person])
                    taken[parameter == k] = found.to_numpy(object)[parameter == k]
            columns[column] = taken.infer_objects()
        return pd.DataFrame(columns)

    def summaries(self, rows: pd.DataFrame, lives: Lives) -> pd.DataFrame:
        """For the first parameters, who had the event and, if it is modelled, the time's rank.

        So visits can stop at progression.
        """
        found = outcomes_of(rows, self.stated, self.id, lives.start)
        nobody, columns = np.zeros(len(lives.arm)), {}
        for name in list(self.labels)[:_SUMMARIZED]:
            own = found.get(name, Outcomes(nobody + np.nan, nobody, nobody))
            columns[name] = own.event + nobody
            if margin := self.margins.get(name):
                columns[f"{name} time"] = np.nan_to_num(3.5 * margin.share(own.time) - 1.75)
        return pd.DataFrame(columns, range(len(nobody)))


def fit_times(
    sources: Tables, spec: LinkedSpec, name: str, lives: Lives, rng: np.random.Generator
) -> TimesModel:
    """The model of a table of times. It takes no random numbers."""
    table, stated = sources[name], spec.tables[name]
    assert isinstance(stated, Times)
    found, notes = outcomes_of(table, stated, spec.id, lives.start), []
    refuse(list(endpoint_problems(stated, spec, found, list(lives.people))), f"[tables.{name}]")
    real = {x: own for x, own in found.items() if np.sum(~np.isnan(own.time)) >= LEAST_PEOPLE}
    if len(real) < len(found):
        notes.append(Note("release", name, "left out parameters that too few people have"))
    derived = {x for x, endpoint in stated.endpoints.items() if endpoint.time}
    drawn, hazards = Drawn(), {}
    # Bounds come first. Means cannot tell which they are, as a subgroup's times may all be long.
    bounds = {x: sum(_within(real[x], other.time) for other in real.values()) for x in real}
    for x in sorted(real, key=lambda x: (x not in derived, bounds[x], -np.nanmean(real[x].time))):
        if x not in derived:
            hazards[x] = Hazards.fit(real[x], stated.endpoints.get(x), drawn, lives)
        drawn[x] = real[x]
    everyone, time = _grid(drawn, lives)
    records = _kept(everyone, kept := ~np.isnan(time))
    del everyone.features["event"], everyone.features["first"]  # which a missing row lacks
    present = Attribute.of_numbers("(present)", kept, everyone)
    rows = table.iloc[_stacked([own.row for own in drawn.values()])[kept].astype(int)]
    names = stated.event, *stated.modelled
    attributes = fit_attributes(rows, names, (), records, lives.start[records.person])
    parameter = Cells.of(table[stated.parameter or stated.time])
    labels = {x: parameter[own.row.max(keepdims=True)].tolist()[0] for x, own in drawn.items()}
    structure = Times(
        stated.time, stated.event, stated.event_value, stated.parameter,
        {x: endpoint for x, endpoint in stated.endpoints.items() if x in drawn}, stated.taken,
    )  # fmt: skip
    kinds = {x: Cells.of(table[x]).kind for x in stated.structure}
    labels = labels if stated.parameter else dict.fromkeys(labels, "")
    notes += empty_notes(name, attributes)
    origins = dict(_origins(rows, stated, lives, records.person))
    margins = {
        x: margin
        for x in hazards
        for who in [np.flatnonzero(~np.isnan(real[x].time))]
        if (margin := Numbers.fit(real[x].time[who], who))
    }
    parts = labels, hazards, present, attributes, tuple(notes), origins, margins
    return TimesModel(spec.id, structure, kinds, *parts)


def _origins(
    rows: pd.DataFrame, stated: Times, lives: Lives, person: np.ndarray
) -> Iterator[tuple[str, int]]:
    """Dates from which the time ends within follow-up, and for some on its last day."""
    if rows[stated.time].dtype != float:
        return
    for name in (x for x in stated.modelled if rows[x].dtype.kind == "M"):
        since = elapsed(rows[name], lives.start[person])
        beyond = (since + rows[stated.time].to_numpy() - lives.follow_up[person])[since > 0]
        for day in (0, 1):
            if np.sum(beyond == day) >= MIN_CELL_SIZE and np.mean(beyond <= day) >= NEARLY_ALL:
                yield name, day


def _within(own: Outcomes, bound: np.ndarray) -> bool:
    """Whether nearly all who have this time also have the bound, and do not pass it."""
    return bool(np.mean((own.time <= bound + 1e-6)[~np.isnan(own.time)]) >= NEARLY_ALL)


def _limit(endpoint: Endpoint | None, lives: Lives) -> np.ndarray:
    if endpoint is None:
        return lives.follow_up
    limit = evaluate(endpoint.censored, persons_row(lives.people)).values
    return np.where(np.isnan(limit), lives.follow_up, limit)


def _ranks(times: np.ndarray) -> np.ndarray:
    """Times as centred ranks, which no extreme can sway."""
    return pd.Series(times).rank(pct=True).fillna(0.5).to_numpy() * 3.5 - 1.75


def _stacked(columns: list[np.ndarray]) -> np.ndarray:
    """One array per parameter, as one in the order of person and parameter."""
    return np.array(columns).T.ravel()


def _grid(drawn: Drawn, lives: Lives) -> tuple[Records, np.ndarray]:
    """A record for every person and parameter, and its time."""
    person, parameter = np.divmod(np.arange(len(lives.arm) * len(drawn)), max(len(drawn), 1))
    outcomes = list(drawn.values())
    # How the first parameter, often death, ended, and whether this time is the same.
    first = [2 * outcomes[0].event + (own.time == outcomes[0].time) for own in outcomes]
    features = {"arm": lives.arm[person], "parameter": parameter}
    features |= {"event": 1 * _stacked([own.event for own in outcomes]), "first": _stacked(first)}
    return Records(person, person, features), _stacked([own.time for own in outcomes])


def _kept(everyone: Records, kept: np.ndarray) -> Records:
    features = {name: codes[kept] for name, codes in everyone.features.items()}
    features.pop("(present)", None)
    return Records(everyone.person[kept], np.arange(kept.sum()), features)
