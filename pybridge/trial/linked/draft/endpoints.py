"""The times to events that follow from the person's row, or from their first row of some kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import literal, quote
from pybridge.table.precision import precision
from pybridge.trial.linked.derive.cells import Cells, people_in
from pybridge.trial.linked.derive.formulas import evaluate, holds
from pybridge.trial.linked.derive.rows import Rows
from pybridge.trial.linked.draft.groups import groups_of, later_columns, own_columns
from pybridge.trial.linked.endpoints import (
    LEAST_PEOPLE,
    NEARLY_ALL,
    Outcomes,
    first_events,
    outcomes_of,
)
from pybridge.trial.linked.links import persons_row, rows_beside
from pybridge.trial.linked.spec import Endpoint, Events, LinkedSpec, People, Tables, Times

_UNITS = (1, 7, 30.4375, 30.4, 30, 365.25)  # days in a time's unit
_SUBSETS = 6  # labels, up to which a column's every subset is tried
_CONDITIONS = 4
_GRACE = (0, 7, 14, 30)  # days after a date
_CHANCE = 1e-6  # the probability, at most, that a rule holds by chance


@dataclass(frozen=True)
class Clock:
    """How a date, or a number of days, becomes a time."""

    origin: str | None
    offset: int
    unit: float
    decimals: int

    def text(self, day: str) -> str:
        """The formula of the time at this day."""
        text = day + (f" - {quote(self.origin)}" if self.origin else "") + " + 1" * self.offset
        if self.unit == 1:
            return text
        text = f"({text}) / {self.unit}"
        return f"round({text}, {self.decimals})" if self.decimals < 10 else text

    def times(self, days: np.ndarray) -> np.ndarray:
        """The times at these days since the origin."""
        return ((days + self.offset) / self.unit).round(self.decimals)


def draft_endpoints(tables: Tables, spec: LinkedSpec, name: str) -> Times:
    """A table's spec with its `endpoints`, and the columns `taken` from their events' rows."""
    stated, own, table = spec.tables[name], spec.tables[spec.people], tables[name]
    assert isinstance(stated, Times)
    assert isinstance(own, People)
    if table[stated.time].dtype != float:
        return stated
    people = persons_row(tables[spec.people])
    usable = own_columns(spec)
    decimals, endpoints = precision(table[stated.time].dropna().to_numpy()), dict[str, Endpoint]()
    days = [
        quote(x)
        for x in sorted(usable, key=lambda x: x != own.end)
        if people[x].kind in ("date", "number")
    ]
    if own.end:
        windows = (x.until for x in spec.tables.values() if isinstance(x, Events) and x.until)
        days += [f"observed_min({until}, {quote(own.end)})" for until in windows]
    origins = [x for x in dict.fromkeys([own.start, *usable]) if x and people[x].kind == "date"]
    clocks = list(_clocks(people, days, origins, decimals))
    groups = list(groups_of(later_columns(tables, spec)))
    for label, real in outcomes_of(table, stated, spec.id, np.zeros(len(people))).items():
        if np.sum(~np.isnan(real.time)) < LEAST_PEOPLE:  # the spec names no rare parameter
            continue
        if found := _derived(real, clocks, usable, people, tables, spec):
            endpoints[label] = found
        elif limit := _limit(real, clocks, own):
            endpoints[label] = _modelled(real, limit, clocks, groups)
    return _with_taken(replace(stated, endpoints=endpoints), name, tables, spec)


Reading = tuple[str, Clock, np.ndarray]  # a day of the person's row, a clock, and the time by it


def _clocks(
    people: Rows, days: Sequence[str], origins: Sequence[str], decimals: int
) -> Iterator[Reading]:
    for day in days:
        cells = evaluate(day, people)
        dated = cells.kind == "date" or day.startswith("observed_min(")
        for origin, offset, unit in product(origins if dated else [None], (0, 1), _UNITS):
            clock = Clock(origin, offset, unit, decimals)
            yield day, clock, clock.times(cells.values - (people[origin].values if origin else 0))


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) < 1e-5


def _limit(real: Outcomes, clocks: Sequence[Reading], own: People) -> Reading | None:
    """The end of follow-up in the time's own unit: the least reading that it keeps to."""
    has, end = ~np.isnan(real.time), own.end and quote(own.end)
    needed = max(NEARLY_ALL * has.sum(), 1)
    bounds = [x for x in clocks if x[0] == end and np.sum(real.time <= x[2] + 1e-5) >= needed]
    return min(bounds, key=lambda x: np.nansum(x[2][has]), default=None)


def _modelled(
    real: Outcomes,
    limit: Reading,
    clocks: Sequence[Reading],
    groups: Sequence[tuple[str, np.ndarray]],
) -> Endpoint:
    """With any group, such as those who stop for progression, who have the event by some day."""
    end, clock, last = limit
    has, best, found = ~np.isnan(real.time), np.log(_CHANCE), Endpoint(clock.text(end))
    for (day, own, times), grace in product(clocks, _GRACE):
        if own != clock:
            continue
        latest = times + grace / clock.unit
        by_then = real.event & (real.time <= latest + 1e-5)
        for text, members in groups:
            ours, others = has & members, has & ~members & ~np.isnan(latest)
            if ours.sum() < MIN_CELL_SIZE or by_then[ours].mean() < NEARLY_ALL:
                continue
            chance = ours.sum() * np.log((by_then[others].sum() + 1) / (others.sum() + 1))
            if chance < best and np.mean(latest[ours] < last[ours]) > 0.5:
                by = clock.text(day + f" + {grace}" * (grace > 0))
                best, found = chance, Endpoint(clock.text(end), where=text, by=by)
    return found


def _derived(
    real: Outcomes,
    clocks: Sequence[Reading],
    usable: Sequence[str],
    people: Rows,
    tables: Tables,
    spec: LinkedSpec,
) -> Endpoint | None:
    """The rule that gives nearly everybody's event, and most times of censoring."""
    censored = ~np.isnan(real.time) & ~real.event
    if not clocks or min(real.event.sum(), censored.sum()) < MIN_CELL_SIZE:
        return None
    day, clock, times = max(clocks, key=lambda x: _same(x[2], real.time)[censored].sum())
    if _same(times, real.time)[censored].mean() <= 0.5:
        return None
    own = (x for x in clocks if x[1] == clock)
    best = max(own, key=lambda x: _same(x[2], real.time)[real.event].sum())[0]
    sources: list[tuple[str | None, Rows, str, list[Sequence[str]]]] = [
        (None, people, best, [usable])
    ]
    for name, stated in spec.tables.items():
        if isinstance(stated, Events) and (at := stated.end if stated.event else stated.start):
            plain = (
                *stated.terms,
                *stated.looked_up,
                *stated.modelled,
                *filter(None, [stated.event]),
            )
            rows = rows_beside(people, tables[name], spec.id)
            sources.append((name, rows, quote(at), [plain, (*plain, *stated.derived)]))
    for table, rows, at, tiers in sources:
        dated = not table or evaluate(at, rows).kind == "date"
        if table and dated and not clock.origin:
            continue
        for names, offset in product(tiers, [clock.offset] if dated else [0, 1]):
            timing = clock if dated else Clock(None, offset, clock.unit, clock.decimals)
            since = f"{at} >= {quote(timing.origin)}" if timing.origin else f"{at} >= 0"
            where = _condition(real, rows, evaluate(timing.text(at), rows).values, names, since)
            if where is not None:
                return Endpoint(clock.text(day), timing.text(at), table, where or None)
    return None


def _condition(
    real: Outcomes, rows: Rows, times: np.ndarray, names: Sequence[str], since: str
) -> str | None:
    """A conjunction that keeps each person's event, and no row before it or of anyone censored.

    It is found by greedy set cover. The result is "" if none is needed, and None if there is none.
    """
    person, slips = rows.person, (1 - NEARLY_ALL) * real.event.sum()
    right = real.event[person] & _same(times, real.time[person])
    wrong = np.where(real.event[person], times < real.time[person] - 1e-5, ~np.isnan(times))
    wrong &= ~np.isnan(real.time[person])

    def missed(kept: np.ndarray) -> int:
        return int(real.event.sum()) - len(np.unique(person[right & kept]))

    kept, chosen = np.ones(len(rows), bool), list[str]()
    if missed(kept) > slips:
        return None
    options = {since: holds(since, rows)}
    for name in names:
        options |= dict(_options(name, rows[name], person, right))
    options = {text: meets for text, meets in options.items() if missed(meets) <= slips}
    while (errors := missed(kept) + len(np.unique(person[wrong & kept]))) and options:
        costs = {x: np.sum(wrong & kept & m) + 3 * missed(kept & m) for x, m in options.items()}
        text = min(costs, key=costs.__getitem__)
        if len(chosen) == _CONDITIONS or costs[text] >= np.sum(wrong & kept) + 3 * missed(kept):
            break
        chosen.append(text)
        kept = kept & options.pop(text)
    return " and ".join(chosen) if errors <= slips else None


def _options(
    name: str, cells: Cells, person: np.ndarray, right: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Conditions on one column, and the rows that meet them. They name no rare label."""
    common = np.flatnonzero(people_in(cells.ranks, person) >= MIN_CELL_SIZE)
    ranks, first = np.unique(cells.ranks, return_index=True)
    labels = dict(zip(ranks, cells[first].tolist(), strict=True))
    seen = [k for k in common if k and np.any(right & (cells.ranks == k))]
    if cells.levels or (cells.kind == "number" and len(ranks) <= _SUBSETS + 1):
        sizes = range(1, len(seen) + 1) if len(seen) <= _SUBSETS else [1]
        for subset in (x for size in sizes for x in combinations(seen, size)):
            texts = [literal(labels[k]) for k in subset]
            test = f"in [{', '.join(texts)}]" if texts[1:] else f"== {texts[0]}"
            yield f"{quote(name)} {test}", np.isin(cells.ranks, subset)
    yield f"not is_missing({quote(name)})", cells.known


def _with_taken(stated: Times, name: str, tables: Tables, spec: LinkedSpec) -> Times:
    """The spec with the numbers, such as a sequence number, that are those of the event's row."""
    table, people, taken = tables[name], tables[spec.people], dict[str, str]()
    real = outcomes_of(table, stated, spec.id, np.zeros(len(people)))
    for label, endpoint in stated.endpoints.items():
        if not (endpoint.table and endpoint.time):
            continue
        source, first = tables[endpoint.table], first_events(endpoint, people, tables, spec.id)
        events = real[label].event & first.event
        for column in (*stated.modelled, *stated.empty, *stated.derived):
            ours = Cells.of(table[column])[real[label].row[events]]
            if (
                len(np.unique(ours.ranks)) < 2
                or table[column].count() > table[stated.time].count() - MIN_CELL_SIZE
            ):
                continue
            shares = {
                other: 1 - ours.differ(theirs[first.row[events]]).mean()
                for other in spec.tables[endpoint.table].named
                if other not in spec.tables[endpoint.table].empty
                and (theirs := Cells.of(source[other])).kind == ours.kind
            }
            # Among several rows of the same day, the table may name another than the first.
            if shares and max(shares.values()) > 0.75:
                taken[column] = max(shares, key=shares.__getitem__)
    modelled, empty = ([x for x in xs if x not in taken] for xs in (stated.modelled, stated.empty))
    derived = {x: text for x, text in stated.derived.items() if x not in taken}
    return replace(stated, taken=taken, modelled=(*modelled,), empty=(*empty,), derived=derived)
