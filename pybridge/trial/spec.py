"""The spec: which column plays which part in a trial, as the user states it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pybridge.base.documents import Document
from pybridge.table.cleaning import Cleaner
from pybridge.table.expressions import parse
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rules import Form
from pybridge.table.spec import ColumnSpec, FileOptions, Label
from pybridge.trial.estimand import NO_ESTIMAND, EstimandSpec

VERSION = 1


class TimeToEvent(Document):
    """An outcome that is a time with a censoring flag."""

    time: str
    event: str
    event_value: Label | tuple[Label, ...] | None = None  # the flag's values that mean an event
    terminal: bool = False  # follow-up ends at this time, so no visit exists after it


class Long(Document):
    """How a table with one row per visit says which visit a row is."""

    visit: str | None = None
    time: str | None = None
    schedule: tuple[Label, ...] = ()  # the visits in time order, or the times to map rows to
    window: float | None = None  # how far from a scheduled time a row may be

    @property
    def column(self) -> str:
        """The column that places a row."""
        return self.visit or self.time or ""


class AnalysisSpec(Document):
    """The trial's planned analyses: the default of estimate, power, evaluate and the replica."""

    adjust: tuple[str, ...] | None = None  # baseline columns; None leaves it to each command
    subgroups: tuple[str, ...] = ()  # baseline columns within whose levels the effect is wanted
    formulas: tuple[str, ...] = ()  # further regressions, such as "change ~ arm * base + age"
    estimator: str | None = None  # of the outcome; None leaves it to the outcome's type
    exposure: str | None = None  # the time at risk, for negative_binomial
    stratify: tuple[str, ...] = ()  # baseline categories, for cox


UNPLANNED = AnalysisSpec()  # one object, so that documents leave it out as their default


class Spec(Document):
    """A trial's columns in time order: baseline, arm, visits, outcome."""

    arm: str
    version: int = VERSION
    id: str | tuple[str, ...] = ()
    control: Label | None = None
    baseline: tuple[str, ...] = ()
    visits: tuple[str | tuple[str, ...], ...] = ()
    outcome: str | TimeToEvent | None = None
    event_value: Label | None = None  # the level of a binary outcome that is the event
    missing_codes: tuple[Label, ...] = ()
    visit_times: tuple[float, ...] = ()
    randomized: bool = True
    interactions: tuple[str, ...] = ()  # the baseline columns whose effects differ by arm
    allocation: dict[str, float] = {}  # noqa: RUF012  arm label -> planned ratio
    columns: dict[str, ColumnSpec] = {}  # noqa: RUF012
    filter: dict[str, Label | tuple[Label, ...]] = {}  # noqa: RUF012  column -> values to keep
    long: Long | None = None
    file: FileOptions = FileOptions()
    analysis: AnalysisSpec = UNPLANNED
    derived: dict[str, str] = {}  # noqa: RUF012  column -> its formula
    rules: tuple[str, ...] = ()  # conditions that every row meets
    find_rules: bool = True
    cluster: str | None = None  # the arms were assigned to this column's groups
    secondary: tuple[str | TimeToEvent, ...] = ()  # other outcomes, each measured once
    constants: tuple[str, ...] = ()  # the same for everybody, or empty: copied, not modelled
    estimand: EstimandSpec = NO_ESTIMAND

    @property
    def ids(self) -> tuple[str, ...]:
        """The id's columns."""
        return several(self.id)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns of all visits. Beside a scheduled visit, its actual time is one of them."""
        names = [name for visit in self.visits for name in several(visit)]
        if self.long and self.long.visit and self.long.time and self.long.time not in names:
            names.insert(0, self.long.time)
        return tuple(names)

    @property
    def starts_at_baseline(self) -> bool:
        """Whether a long table's first visit is its baseline: a repeated column is named there."""
        return not set(self.baseline).isdisjoint(self.measured)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcome's columns: none, one, or the event and its time."""
        if isinstance(self.outcome, TimeToEvent):
            return self.outcome.event, self.outcome.time
        return (self.outcome,) if self.outcome else ()

    @property
    def secondary_columns(self) -> tuple[str, ...]:
        """The other outcomes' columns, each event before its time. The `outcome` may be listed."""
        parts = ((x,) if isinstance(x, str) else (x.event, x.time) for x in self.secondary)
        return tuple(name for part in parts for name in part if name not in self.outcomes)

    @property
    def secondary_times(self) -> list[TimeToEvent]:
        """The other outcomes that are times to an event."""
        timed = (x for x in self.secondary if isinstance(x, TimeToEvent))
        return [x for x in timed if not {x.time, x.event} & set(self.outcomes)]

    @property
    def modelled(self) -> tuple[str, ...]:
        """The columns that become variables, each once, in time order."""
        design = (self.arm, self.cluster) if self.cluster else (self.arm,)
        later = (*self.measured, *self.secondary_columns, *self.outcomes)
        return tuple(dict.fromkeys((*self.baseline, *design, *later)))

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that reach the output."""
        placing = (self.long.column,) if self.long else ()
        return tuple(dict.fromkeys((*self.ids, *placing, *self.modelled, *self.constants)))

    def column(self, name: str) -> ColumnSpec:
        """What is stated about a column, which may be nothing."""
        return self.columns.get(name, ColumnSpec())

    def stated_rules(self) -> Iterator[tuple[str, Form, str, str]]:
        """Each rule's key as messages name it, its form, its column if it has one, and its text."""
        for name, text in self.derived.items():
            yield f"[derived] {name}", "derived", name, text
        for name, stated in self.columns.items():
            if stated.when is not None:
                yield f"[columns] {name}: `when`", "when", name, stated.when
        for text in self.rules:
            yield "`rules`", "rule", "", text

    def reads(self, text: str) -> list[str]:
        """The columns that an expression reads, at whichever visits."""
        known = (*self.modelled, *self.derived)
        return [n if n in known else n.rpartition("@")[0] or n for n in parse(text).names]

    def cleaner(self, frame: pd.DataFrame, log: ReadingLog) -> Cleaner:
        """The cleaner of a table's columns under this spec."""
        ids = [name for name in self.ids if name not in (*self.baseline, self.cluster)]
        return Cleaner(frame, log, self.file, self.missing_codes, ids)


def several(value: Any) -> tuple[Any, ...]:
    """The values of a key that takes one value or a list."""
    return tuple(value) if isinstance(value, tuple | list) else (value,)
