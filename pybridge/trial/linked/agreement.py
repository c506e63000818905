"""The people whose events and times to events disagree with their own row, or with each other."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pybridge.table.expressions import literal
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.derive.rows import places
from pybridge.trial.linked.endpoints import deadlines, first_events, outcomes_of
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.links import at_risk, elapsed, last_day, onsets, persons_row, whom
from pybridge.trial.linked.spec import Events, LinkedSpec, Tables, Times

_Checks = Iterator[tuple[str, np.ndarray, np.ndarray]]  # a rule, whom it binds, and who breaks it


class BrokenLink(NamedTuple):
    """One rule, and how it fares."""

    table: str
    rule: str
    broken: np.ndarray  # the numbers of the people who break it
    checked: int  # the people to whom it applies


def broken_links(tables: Tables, spec: LinkedSpec) -> list[BrokenLink]:
    """Every rule of the tables of events and of times, on real or synthetic clean tables."""
    start, found = follow_up(tables, spec).start, list[BrokenLink]()
    for name, stated in spec.tables.items():
        if name in tables and isinstance(stated, Events | Times):
            checks = _of_events if isinstance(stated, Events) else _of_times
            for rule, who, bad in checks(tables, spec, name, start):
                found.append(BrokenLink(name, rule, np.unique(who[bad]), len(np.unique(who))))
    return found


def _of_events(tables: Tables, spec: LinkedSpec, name: str, start: np.ndarray) -> _Checks:
    rows, stated, people = tables[name], spec.tables[name], tables[spec.people]
    assert isinstance(stated, Events)
    person = rows[spec.id].to_numpy(np.int64)
    first, last = onsets(rows, stated, start[person]), last_day(rows, stated, start[person])
    if stated.start and stated.end:
        yield f"{stated.end} is not before {stated.start}", person, last < first
    if stated.start and stated.end and stated.event:
        order = np.lexsort((last, person))
        apart = (first[order][1:] != last[order][:-1]) & (np.diff(person[order]) == 0)
        yield "each row starts where the last one stopped", person[order][1:], apart
    if stated.until:
        window = at_risk(stated.until, people, start, start + np.inf)
        yield f"nothing starts after {stated.until}", person, first > window[person]
    for link in stated.links:
        concerned, chosen = whom(link, persons_row(people)), np.ones(len(rows), bool)
        row, anyone = "a row", f"someone with {link.person}" if link.person else "everybody"
        if link.column and link.value is not None:
            chosen = places(Cells.of(rows[link.column]), [link.value]) == 0
            row = f"a row with {link.column} == {literal(link.value)}"
        if link.each:
            who = np.flatnonzero(concerned)
            yield f"{anyone} has {row}", who, ~np.isin(who, person[chosen & ~(first < 0)])
        if link.only:
            yield f"only {anyone} has {row}", person[chosen], ~concerned[person[chosen]]
        if link.at:
            gaps = np.abs(elapsed(people[link.at], start)[person] - last)[chosen]
            yield f"{row} ends at {link.at}", person[chosen], gaps > link.within


def _of_times(tables: Tables, spec: LinkedSpec, name: str, start: np.ndarray) -> _Checks:
    stated = spec.tables[name]
    assert isinstance(stated, Times)
    for label, held in outcomes_of(tables[name], stated, spec.id, start).items():
        if (endpoint := stated.endpoints.get(label)) and endpoint.by:
            latest = deadlines(endpoint, tables[spec.people])
            who = np.flatnonzero((held.row >= 0) & ~np.isnan(latest))
            rule = f"someone with {endpoint.where} has the event of {label} by {endpoint.by}"
            yield rule, who, (~held.event | (held.time > latest + 1e-5))[who]
        if endpoint and endpoint.time:
            due = first_events(endpoint, tables[spec.people], tables, spec.id)
            bad = (due.event != held.event) | (np.abs(due.time - held.time) > 1e-5)
            source = (
                f"the first such row of {endpoint.table}" if endpoint.table else "the person's row"
            )
            who = np.flatnonzero(held.row >= 0)
            yield f"the time to {label} is that of {source}", who, bad[who]
