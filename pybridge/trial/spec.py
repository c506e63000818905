"""The spec: which column plays which part in a trial, as the user states it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pybridge.base.documents import Document, check_version, convert, load_toml

VERSION = 1

Kind = Literal["continuous", "count", "binary", "categorical", "ordinal", "date"]
Label = str | bool | int | float


class ColumnSpec(Document):
    """What the user states about one column. The rest is inferred."""

    type: Kind | None = None
    min: float | None = None
    max: float | None = None
    decimals: int | None = None
    levels: tuple[Label, ...] | None = None  # in their order
    arms: tuple[Label, ...] | None = None  # the column exists in these arms only
    after: str | None = None  # never earlier, or less, than that column


class TimeToEvent(Document):
    """An outcome that is a time with a censoring flag."""

    time: str
    event: str
    event_value: Label | tuple[Label, ...] = 1  # the flag's values that mean an event
    terminal: bool = False  # follow-up ends at this time, so no visit exists after it


class Long(Document):
    """How a table with one row per visit says which visit a row is."""

    visit: str | None = None
    time: str | None = None


class Spec(Document):
    """A trial's columns in time order: baseline, arm, visits, outcome."""

    arm: str
    version: int = VERSION
    id: str | tuple[str, ...] = ()
    control: Label | None = None
    baseline: tuple[str, ...] = ()
    visits: tuple[str | tuple[str, ...], ...] = ()
    outcome: str | TimeToEvent | None = None
    missing_codes: tuple[Label, ...] = ()
    visit_times: tuple[float, ...] = ()
    randomized: bool = True
    allocation: dict[str, float] = {}  # noqa: RUF012  arm label -> planned ratio
    columns: dict[str, ColumnSpec] = {}  # noqa: RUF012
    long: Long | None = None


def parse_spec(content: Mapping[str, Any], source: str = "spec") -> Spec:
    """Check the keys of a spec, from a file or from keyword arguments."""
    check_version(content, VERSION, source)
    return convert(content, Spec, source)


def read_spec(path: str | Path) -> Spec:
    """Read a spec from its TOML file."""
    return parse_spec(load_toml(path, "spec"), str(path))
