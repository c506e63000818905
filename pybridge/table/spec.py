"""What a user may state about a table: its columns' types and bounds, and its file's layout."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import Literal

from pybridge.base.documents import Document
from pybridge.base.errors import suggest

LARGEST = 1e100  # no measure is as large, and its square is still finite

Kind = Literal["continuous", "count", "binary", "categorical", "ordinal", "date"]
ColumnType = Literal[Kind, "time"]  # a time of day is continuous, in minutes
DISCRETE = ("binary", "categorical", "ordinal")
Label = str | bool | int | float


class ColumnSpec(Document):
    """What the user states about one column. The rest is inferred."""

    type: ColumnType | None = None
    min: float | date | None = None
    max: float | date | None = None
    decimals: int | None = None
    levels: tuple[Label, ...] | None = None  # in their order; with "", a blank is a level
    arms: tuple[Label, ...] | None = None  # the column exists in these arms only
    after: str | None = None  # never earlier, or less, than that column
    when: str | None = None  # a condition; where it is false, the value is absent
    find_rules: bool = True  # False leaves the column out of the search for rules
    missing_codes: tuple[Label, ...] = ()  # beside those of the whole table
    substitutes: dict[str, float] = {}  # noqa: RUF012  a detection limit, such as "<50" -> its value
    unreadable: Literal["missing"] | None = None  # a cell that is no number or date; else refused

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """`min` and `max`, with dates as days since 1970."""
        low, high = (
            float((x - date(1970, 1, 1)).days) if isinstance(x, date) else x
            for x in (self.min, self.max)
        )
        return low, high


class FileOptions(Document):
    """What a file does not say about itself."""

    sheet: str | None = None  # of a workbook, or the object in an .rda file
    encoding: str | None = None
    header_row: int | None = None  # counted from 1
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None


def column_problems(stated: ColumnSpec, names: Collection[str]) -> Iterator[str]:
    """What is wrong with a column's spec, in a table with these column names."""
    low, high = stated.bounds
    if not all(bound is None or abs(bound) < LARGEST for bound in (low, high)):
        yield "`min` and `max` must be finite. Leave out a bound that does not exist."
    if low is not None and high is not None and low > high:
        yield "`min` is above `max`."
    if stated.decimals is not None and not 0 <= stated.decimals <= 30:
        yield "`decimals` must be from 0 to 30."
    if stated.levels is not None and stated.type not in (None, *DISCRETE):
        yield f"a {stated.type} column has no `levels`."
    if stated.levels is not None and len(set(stated.levels)) < len(stated.levels):
        yield "`levels` names a level twice."
    if not all(abs(value) < LARGEST for value in stated.substitutes.values()):
        yield "`substitutes` must be finite."
    if stated.arms is not None and not stated.arms:
        yield "`arms` names no arm."
    if stated.after is not None and stated.after not in names:
        yield f"`after` names no modelled column. {suggest(stated.after, names)}"
