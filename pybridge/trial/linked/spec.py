"""The spec of linked tables: each table's kind, and where each of its columns comes from."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.documents import Document, check_version, convert, load_toml
from pybridge.base.errors import InputError, choose, listing, located, refuse, suggest
from pybridge.table.expressions import quote
from pybridge.table.spec import ColumnSpec, FileOptions, Label, column_problems
from pybridge.trial.spec import VERSION

# Clean tables by name. Their id columns hold each person's row number in the first people table.
Tables = dict[str, pd.DataFrame]


class TableAnalysis(Document):
    """A comparison of the arms on one row per person or, in events, on who has each label."""

    outcome: str
    where: str | None = None  # a condition that picks the rows
    adjust: tuple[str, ...] = ()  # columns of this table or of the people's
    baseline: str | None = None  # a condition that picks the outcome's baseline, to adjust for
    event: str | None = None  # a condition: the outcome, a time, ends in an event


class AddedRows(Document):
    """Copies of the last row in each series: a person's rows of one parameter and time point."""

    set: dict[str, Label]  # what the copies have instead; the first column tells them apart
    where: str | None = None  # a condition on the rows that may be copied
    order: tuple[str, ...] = ()  # which of them is the last; by default, the table's order
    visit: str | None = None  # with `visits`, rows are carried forward to each that has none
    visits: tuple[Label, ...] = ()
    recomputed: tuple[str, ...] = ()  # these columns follow their rule again; others are copied


class TableSpec(Document, tag_field="kind", kw_only=True):
    """What tables of every kind state. Each column is named in exactly one place."""

    id: str | None = None  # the id's column, if this table has another name for it
    unique: tuple[str, ...] = ()  # no person has two rows with the same values of these
    file: FileOptions = FileOptions()
    columns: dict[str, ColumnSpec] = {}  # noqa: RUF012
    modelled: tuple[str, ...] = ()  # drawn from a model, beside the columns that the kind names
    copied: dict[str, str] = {}  # noqa: RUF012  column -> the column of the person's row
    looked_up: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  column -> those that determine it
    derived: dict[str, str] = {}  # noqa: RUF012  column -> its formula
    empty: tuple[str, ...] = ()  # present, but without values
    added: tuple[AddedRows, ...] = ()
    order: tuple[str, ...] = ()  # the columns by which the rows are sorted
    analyses: tuple[TableAnalysis, ...] = ()  # most important first

    @property
    def structure(self) -> tuple[str, ...]:
        """The columns that the kind's own keys name."""
        return ()

    @property
    def key(self) -> tuple[str, ...] | None:
        """The columns that tell one person's rows apart, or None if nothing needs to."""
        return self.unique or None

    @property
    def kind(self) -> str:
        """Its kind, as the spec's file names it."""
        return str(self.__struct_config__.tag)

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that have a place, each as often as it has one."""
        made = (*self.copied, *self.looked_up, *self.derived)
        return (*self.structure, *self.modelled, *made, *self.empty)


class People(TableSpec, tag="people"):
    """One row per person. Its `modelled` columns come after the arm, in time order."""

    baseline: tuple[str, ...] = ()  # known before the arm
    start: str | None = None  # the date, or time, at which follow-up starts; by default 0
    end: str | None = None  # and at which it ends
    from_table: str | None = None  # it has no file: its columns are those `copied` in that table

    @property
    def structure(self) -> tuple[str, ...]:
        return _named(*self.baseline, self.start, self.end)

    @property
    def key(self) -> tuple[str, ...] | None:
        return ()


class Measures(TableSpec, tag="measures"):
    """Repeated measures: a row per person and visit, and perhaps per parameter and time point."""

    values: tuple[str, ...] = ()
    parameter: str | None = None
    visit: str | None = None
    timepoint: str | None = None  # within a visit, such as lying and standing
    time: str | None = None  # the row's date, or its time since the start
    formulas: dict[str, str] = {}  # noqa: RUF012  parameter -> its formula over other parameters

    @property
    def structure(self) -> tuple[str, ...]:
        return _named(self.parameter, self.visit, self.timepoint, self.time, *self.values)


class Link(Document):
    """A tie between the person's row and their events, such as that of death and a fatal event."""

    person: str | None = None  # a condition on the person's row; by default everybody
    column: str | None = None  # the events meant have `value` in this column; by default all
    value: Label | None = None
    each: bool = True  # each such person has such an event, not before their start
    only: bool = False  # nobody else has one
    at: str | None = None  # the column of the person's row at which such an event ends
    within: float = 0  # the days by which it may miss that


class Endpoint(Document):
    """One parameter's time to an event. Without `time` it is modelled, up to `censored`."""

    censored: str  # a formula of the person's row: the time of those without the event
    time: str | None = None  # a formula of the event's row and the person's; the least counts
    table: str | None = None  # whose rows are the events; by default the people's
    where: str | None = None  # a condition that picks them
    by: str | None = None  # of a modelled time: the people `where` picks have the event by then


class Events(TableSpec, tag="events"):
    """Any number of events per person. With `event`, rows are start-stop intervals at risk."""

    terms: tuple[str, ...] = ()  # nested, from the broadest class to the term
    start: str | None = None  # a date, or a time since the person's start
    end: str | None = None
    event: str | None = None  # whether the interval ends in an event
    until: str | None = None  # a formula of the person's row: the last date on which one may start
    links: tuple[Link, ...] = ()

    @property
    def structure(self) -> tuple[str, ...]:
        return _named(*self.terms, self.start, self.end, self.event)

    @property
    def key(self) -> tuple[str, ...] | None:
        return _named(self.start or self.end) if self.event else self.unique or None


class Times(TableSpec, tag="times"):
    """Times to events: a row per person and parameter."""

    time: str
    event: str
    event_value: Label | tuple[Label, ...] = 1  # the values of `event` that mean an event
    parameter: str | None = None
    endpoints: dict[str, Endpoint] = {}  # noqa: RUF012  by parameter, or by `time` if there is none
    taken: dict[str, str] = {}  # noqa: RUF012  column -> the column of the first event's row

    @property
    def structure(self) -> tuple[str, ...]:
        return _named(self.parameter, self.time, self.event, *self.taken)

    @property
    def key(self) -> tuple[str, ...] | None:
        return self.unique or _named(self.parameter)


class LinkedSpec(Document):
    """A trial's tables by name. The first of the kind "people" has everybody, and their arm."""

    id: str
    arm: str
    tables: dict[str, People | Measures | Events | Times]
    version: int = VERSION
    control: Label | None = None
    other_ids: tuple[str, ...] = ()  # further names or numbers of the person, in any table
    missing_codes: tuple[Label, ...] = ()

    def arm_names(self) -> list[str]:
        """The arm, and the columns of the person's row that are the same under another name."""
        derived = self.tables[self.people].derived
        return [self.arm, *(name for name, text in derived.items() if text == quote(self.arm))]

    @property
    def people(self) -> str:
        """The name of the table that has everybody."""
        return next(name for name, table in self.tables.items() if isinstance(table, People))

    def of_kind(self, kind: str) -> list[str]:
        """The names of the tables of one kind."""
        return [name for name, table in self.tables.items() if table.kind == kind]

    @property
    def ids(self) -> tuple[str, ...]:
        """The columns that identify a person."""
        return self.id, *self.other_ids

    def filled(self, name: str) -> set[str]:
        """The columns that get values in a synthetic table."""
        table, arm = self.tables[name], [self.arm] * (name == self.people)
        return {*self.ids, *arm, *table.named} - set(table.empty)

    def sources(self) -> pd.DataFrame:
        """A row per named column, with its `table` and its `source`, such as "derived"."""
        rows = [
            (name, column, source)
            for name, table in self.tables.items()
            for source, columns in {
                "modelled": _named(*table.structure, *table.modelled),
                "copied": tuple(table.copied),
                "looked up": tuple(table.looked_up),
                "derived": tuple(table.derived),
                "empty": table.empty,
            }.items()
            for column in columns
        ]
        return pd.DataFrame(rows, columns=["table", "column", "source"])


def as_linked_spec(spec: LinkedSpec | Mapping[str, Any] | str | Path) -> LinkedSpec:
    """A checked spec from any of the forms in which calls take one: itself, its keys, its file."""
    if isinstance(spec, LinkedSpec):
        return spec
    source = "spec" if isinstance(spec, Mapping) else str(spec)
    content = spec if isinstance(spec, Mapping) else load_toml(spec, "spec")
    check_version(content, VERSION, source)
    if "tables" not in content:
        raise InputError(f"{source} has no [tables], as linked tables need. Draft one with init.")
    if isinstance(content["tables"], Mapping):  # the whole spec's errors would not name the table
        for name, keys in content["tables"].items():
            _check_keys(keys, f"{source}: [tables.{name}]")
    parsed = convert(content, LinkedSpec, source)
    refuse(list(_contradictions(parsed)), source)
    return parsed


def _check_keys(keys: object, place: str) -> None:
    if not isinstance(keys, Mapping):
        return
    kinds = {str(x.__struct_config__.tag): x for x in (People, Measures, Events, Times)}
    if "kind" not in keys:
        raise InputError(f"{place}: It needs a `kind`. Choose from {listing(kinds)}.")
    with located(place):
        kind = choose("kind", str(keys["kind"]), kinds)
    known = ("kind", *kind.__struct_fields__)
    refuse([f"unknown key `{x}`. {suggest(x, known)}" for x in keys if x not in known], place)
    convert(keys, kind, place)


def _contradictions(spec: LinkedSpec) -> Iterator[str]:
    if not any(isinstance(table, People) for table in spec.tables.values()):
        yield 'No table has kind = "people". One must have a row for each person.'
    for name, table in spec.tables.items():
        for column, stated in table.columns.items():
            for problem in column_problems(stated, (*table.structure, *table.modelled)):
                yield f"[tables.{name}.columns] {column}: {problem}"
        problems = (*_place_problems(table, spec), *_link_problems(table, spec))
        yield from (f"[tables.{name}] {problem}" for problem in problems)


def _place_problems(table: TableSpec, spec: LinkedSpec) -> Iterator[str]:
    for column, places in Counter(table.named).items():
        if column in (*spec.ids, table.id):
            yield f"{column!r} is an id, which gets fresh values. Remove it from this table's keys."
        elif places > 1:
            yield f"{column!r} is named in {places} places. Keep the one that it should come from."


def _link_problems(table: TableSpec, spec: LinkedSpec) -> Iterator[str]:
    if isinstance(table, Events):
        drawn = _named(table.event, *table.modelled)
        for link in table.links:
            if (link.column is None) != (link.value is None) or (link.at and not link.column):
                yield "links: `column` and `value` go together, and `at` needs them."
            elif link.column and link.column not in drawn:
                yield f"links: {link.column!r} is not `modelled`. {suggest(link.column, drawn)}"
    if isinstance(table, Times):
        events = spec.of_kind("events")
        for name, x in table.endpoints.items():
            if x.table and x.table not in events:
                yield f"{name}: {x.table!r} is no table of events. {suggest(x.table, events)}"
            if (x.time and x.by) or (x.table and not x.time):
                yield f"{name}: `table` needs `time`, and `by` is for an endpoint without `time`."


def _named(*columns: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for column in columns if column))
