"""The kind and the structure of a table in which people have several rows."""

from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.cleaning import numbers_of
from pybridge.table.labels import visit_time
from pybridge.trial.draft.draft_spec import DraftSpec, codes_of, fixed_within
from pybridge.trial.draft.outcomes import event_value, times_to_event
from pybridge.trial.linked.draft import conventions as names
from pybridge.trial.linked.draft.conventions import first
from pybridge.trial.linked.parameters import is_replicate_number

NEARLY_ALL = 0.9
_STRAYS = 0.02  # the share of rows that may break a pattern


class SortedColumns:
    """A table's columns, sorted by what they could be."""

    def __init__(self, plan: DraftSpec, person: np.ndarray, people: int) -> None:
        self.plan, self.person, self.people = plan, person, people
        held = {n: x for n, x in plan.clean.items() if n not in plan.ids and x.count()}
        self.cells = held
        self.varying = [n for n, x in held.items() if not fixed_within(x, person)]
        self.labels = [n for n in self.varying if held[n].dtype == "category"]

    @cached_property
    def clocks(self) -> list[str]:
        """Dates, and numbers that are named as times. One such as `protime` must also run on."""

        def is_time(name: str, cells: pd.Series) -> bool:
            if first([name], names.PLAIN_TIME, whole=False):
                return True
            steps = cells.groupby(self.person).diff().dropna()
            return bool(first([name], names.ANY_TIME, False)) and (steps >= 0).mean() > NEARLY_ALL

        cells = {name: self.cells[name] for name in self.varying}
        return [
            name
            for name, x in cells.items()
            if x.dtype.kind == "M" or (x.dtype == float and is_time(name, x))
        ]

    def distinct(self, *columns: str | None) -> int:
        """How many combinations of a person and these columns' values there are."""
        code = self.person.astype(np.int64)
        for column in filter(None, columns):
            ranks, values = pd.factorize(self.cells[column])
            code = pd.factorize(code * (len(values) + 1) + ranks + 1)[0]
        return len(pd.unique(code))

    def is_free_text(self, name: str) -> bool:
        """Whether it has labels, and few rows have one that several people have."""
        if name not in self.labels:
            return False
        people = pd.Series(self.person).groupby(codes_of(self.cells[name])).transform("nunique")
        return bool((people >= MIN_CELL_SIZE).sum() <= self.cells[name].count() / 3)


def structure(rows: SortedColumns) -> dict[str, Any]:
    """The table's `kind`, the columns that this kind names, and its key."""
    keys = _by_standard(rows) or _start_stop(rows) or _times(rows) or _measures(rows)
    keys = {key: value for key, value in (keys or _events(rows)).items() if value not in (None, [])}
    return keys | _unique(rows, keys)


def is_standard(rows: SortedColumns) -> bool:
    """Whether CDISC's names say that it has records, even if nobody has two."""
    return _by_standard(rows) is not None


def _by_standard(rows: SortedColumns) -> dict[str, Any] | None:
    held = rows.cells
    clocks = [name for name in held if held[name].dtype != "category"]
    parameter, value = first(held, names.PARAMETER), first(held, names.VALUE)
    if value and (censored := first(held, names.CENSORED)):
        keys = {"parameter": parameter, "time": value, "event": censored, "event_value": 0}
        return {"kind": "times"} | keys
    text = first(held, names.TEXT_VALUE)
    if parameter and (value or text):
        if value and text and not (held[value].isna() & held[text].notna()).any():
            text = None
        return {
            "kind": "measures",
            "parameter": parameter,
            "visit": first(held, names.VISIT),
            "timepoint": first(held, names.TIMEPOINT),
            "time": first(clocks, names.TIME) or first(clocks, names.EVENT_START),
            "values": list(filter(None, (value, text))),
        }
    term, start = first(held, names.TERM), first(clocks, names.EVENT_START)
    if term and (start or first(held, names.SEQUENCE)):
        terms = list(filter(None, (first(held, names.CLASS), term)))
        end = first(clocks, names.EVENT_END)
        return {"kind": "events", "terms": terms, "start": start, "end": end}
    return None


def _start_stop(rows: SortedColumns) -> dict[str, Any] | None:
    """Intervals of which each begins where the person's last one stopped, with a flag."""
    held = rows.cells
    times = [n for n in rows.varying if held[n].dtype != "category" and held[n].nunique() > 2]
    states = [n for n in rows.varying if held[n].nunique() <= 4 and not held[n].hasnans]
    flag = first(states, names.PLAIN_EVENT, whole=False)
    flag = flag or next((name for name in states[::-1] if held[name].nunique() == 2), None)
    numbers = {name: numbers_of(held[name]) for name in times if not held[name].hasnans}
    for start, stop in permutations(numbers if flag else (), 2):
        if np.mean(numbers[stop] > numbers[start]) < NEARLY_ALL:
            continue
        order = np.lexsort((numbers[start], rows.person))
        same = np.diff(rows.person[order]) == 0
        if np.mean((numbers[start][order][1:] == numbers[stop][order][:-1])[same]) > NEARLY_ALL:
            return {"kind": "events", "start": start, "end": stop, "event": flag}
    return None


def _times(rows: SortedColumns) -> dict[str, Any] | None:
    """A time and its flag, once per endpoint. Some, as a response's duration, are a subgroup's."""
    pairs = [pair for pair in times_to_event(rows.plan) if pair[0] in rows.varying]
    present = rows.distinct()
    for time, flag in pairs[:1]:
        for name in (name for name in rows.varying if name not in (time, flag, *rows.clocks)):
            sizes = rows.cells[name].value_counts()
            # A number may count each person's events, so that everybody has the first.
            having = sizes.max() if name in rows.labels else sizes.mean()
            once = rows.distinct(name) == len(rows.person)
            if once and having >= present * 0.75 and not _is_visit(rows, name):
                keys = {"time": time, "event": flag, "event_value": event_value(rows.plan, flag)}
                return {"kind": "times", "parameter": name} | keys
    return None


def _is_visit(rows: SortedColumns, name: str) -> bool:
    cells = rows.cells[name]
    if cells.dtype.kind in "Mm":
        return False
    if first([name], names.PLAIN_VISIT, whole=False):
        return True
    if cells.dtype == "category":
        units = [at[0] for label in cells.cat.categories if (at := visit_time(label))]
        return sum(unit in ("", "day") for unit in units) >= len(cells.cat.categories) / 2
    # Planned times are few, so that most people share each.
    return name in rows.clocks and rows.distinct(name) > cells.nunique() * rows.distinct() / 3


def _measures(rows: SortedColumns) -> dict[str, Any] | None:
    """Rows that a schedule gives, in contrast to those that happen."""
    held, count = rows.cells, len(rows.person)
    visits = [name for name in rows.varying if _is_visit(rows, name)]
    visit = max(visits, key=lambda n: (rows.distinct(n), held[n].dtype == float), default=None)
    clocks = [name for name in rows.clocks if name not in visits]
    time = max(clocks, key=lambda n: (held[n].count(), held[n].dtype.kind == "M"), default=None)
    if not visit and _span(rows)[1]:
        return None
    if time and not visit and rows.distinct() >= NEARLY_ALL * rows.people:
        visits = [n for n in rows.varying if n != time and _names_occasions(rows, n, time)][:1]
        visit = next(iter(visits), None)
    others = [name for name in rows.varying if name not in (*visits, *rows.clocks)]
    grid: list[str] = []  # the columns of which most occasions have several values
    while len(grid) < 2 and (occasions := rows.distinct(visit, time, *grid)) < count / 1.3:
        sizes = {name: rows.distinct(visit, time, *grid, name) for name in others}
        filled = {name: sizes[name] / (occasions * held[name].nunique()) for name in sizes}
        full = [n for n in others if sizes[n] > 1.3 * occasions and filled[n] > 0.25]
        if not full:
            break
        grid.append(max(full, key=lambda n: (n in rows.labels, round(filled[n], 1), sizes[n])))
    grid.sort(key=lambda name: -held[name].nunique())
    rest = [n for n in others if n not in grid and not any(_follows(rows, n, x) for x in grid)]
    rest = [name for name in rest if not (_counts_rows(rows, name) or rows.is_free_text(name))]
    values = [name for name in rest if held[name].dtype == float] or rest
    if grid and (value := first(values, names.PLAIN_VALUE, whole=False)):
        values = [value]
    everybody = rows.distinct() >= NEARLY_ALL * rows.people
    measured = any(held[name].dtype == float and held[name].nunique() > 7 for name in values)
    termed = first(rows.labels, names.PLAIN_TERM, whole=False) not in (None, *grid)
    if not values or not (visit or (grid and (time or measured)) or (everybody and measured)):
        return None
    if termed and not grid and rows.distinct(visit, time) < (1 - _STRAYS) * count:
        return None
    if not (visit or time or grid):
        visit = next((name for name in others if _counts_rows(rows, name)), None)
    parameter, timepoint, *_ = (*grid, None, None)
    keys = {"parameter": parameter, "visit": visit, "timepoint": timepoint, "time": time}
    return {"kind": "measures"} | keys | {"values": values}


def _names_occasions(rows: SortedColumns, name: str, time: str) -> bool:
    """Whether a person has one of its few values at each time, and another at the next."""
    occasions, both = rows.distinct(name), rows.distinct(name, time)
    shared = occasions > rows.cells[name].nunique() * rows.distinct() / 3
    return shared and min(occasions, rows.distinct(time)) >= (1 - _STRAYS) * both


def _follows(rows: SortedColumns, name: str, key: str) -> bool:
    return fixed_within(rows.cells[name], pd.factorize(rows.cells[key])[0] + 1)


def _counts_rows(rows: SortedColumns, name: str) -> bool:
    """Whether it numbers the table's rows, or each person's."""
    cells = rows.cells[name]
    if cells.dtype != float:
        return False
    steps = cells.groupby(rows.person).diff().dropna()
    return bool((steps == 1).mean() > NEARLY_ALL)


def _span(rows: SortedColumns) -> tuple[str | None, str | None]:
    """The clocks at which a record starts and, if one is nearly always later, ends."""
    held = rows.cells
    clocks = sorted(rows.clocks, key=lambda n: (held[n].dtype.kind != "M", -held[n].count()))
    clocks = [name for name in clocks if not first([name], ("duration|length",), whole=False)]
    for start, end in permutations(clocks, 2):
        if held[start].dtype == held[end].dtype:
            length = (held[end] - held[start]).dropna().to_numpy().astype(float)
            if len(length) and np.mean(length >= 0) > 1 - _STRAYS and np.ptp(length):
                return start, end
    return next(iter(clocks), None), None


def _events(rows: SortedColumns) -> dict[str, Any]:
    held = rows.cells
    coded = [name for name in rows.labels if not rows.is_free_text(name)]
    named = [name for name in coded if first([name], names.PLAIN_TERM, whole=False)]
    named = [name for name in named if not first([name], ("verbatim|text|reported",), False)]
    terms = sorted(named or coded, key=lambda name: held[name].nunique())[-1:]
    while terms and (
        classes := [
            name
            for name in coded
            if held[name].nunique() < held[terms[0]].nunique() and _follows(rows, name, terms[0])
        ]
    ):
        terms.insert(0, max(classes, key=lambda name: held[name].nunique()))
    start, end = _span(rows)
    return {"kind": "events", "terms": terms, "start": start, "end": end}


def _unique(rows: SortedColumns, keys: dict[str, Any]) -> dict[str, list[str]]:
    """The columns that tell a person's rows apart. A few rows that they do not are mistakes."""
    count, sequence = len(rows.person), first(rows.varying, names.SEQUENCE)
    if keys["kind"] == "times" or "event" in keys:
        return {}
    key = [keys[part] for part in ("parameter", "visit", "timepoint", "time") if part in keys]
    if keys["kind"] == "events":
        key = [sequence] if sequence else []
    counters = [n for n in rows.varying if is_replicate_number(rows.cells[n])]
    spare = [n for n in (*rows.labels, *counters, sequence) if n not in keys.get("values", ())]
    while key and (repeats := count - rows.distinct(*key)) and spare:
        sizes = {name: rows.distinct(*key, name) for name in filter(None, spare)}
        best = max(sizes, key=sizes.__getitem__, default=None)
        if best is None or count - sizes[best] > repeats / 2:
            break
        key.append(best)
    return {"unique": key} if key and count - rows.distinct(*key) <= max(3, count / 1000) else {}
