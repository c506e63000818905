"""`Column`: the type and encoding of one column of any table.

Cells are floats: a category is its level's code 0, 1, ..., a date is days since 1970, a time of
day is minutes, and an empty cell is NaN.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.base.errors import InputError, suggest
from pybridge.table.dates import DAY_MINUTES, Notation
from pybridge.table.detection_limits import DetectionLimit
from pybridge.table.expressions import Expression, parse
from pybridge.table.labels import by_code
from pybridge.table.precision import to_precision
from pybridge.table.spec import DISCRETE, Kind, Label


class Rule(Document):
    """A formula or a condition over columns, as the text of an expression."""

    text: str
    found: bool = False  # by the search, and not stated
    slips: int = 0  # the real rows that break it

    @property
    def expression(self) -> Expression:
        """The parsed text."""
        return parse(self.text)

    @property
    def parents(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.expression.names


class Column(Document):
    """A column's name, type and constraints. It holds no cells."""

    name: str
    kind: Kind
    levels: tuple[Label, ...] = ()  # of a binary, categorical or ordinal column
    minimum: float | None = None  # as stated or implied by the kind; never a participant's value
    maximum: float | None = None
    decimals: int = 0
    step: int = 1  # of a released number: its values are multiples of this many last decimals
    derived: Rule | None = None  # the formula that computes it
    when: Rule | None = None  # where this is false, its value is absent
    rules: tuple[Rule, ...] = ()  # the row rules in which it is the last column
    codes: tuple[float, ...] = ()  # what a Stata or SPSS file stores for each level
    limits: tuple[DetectionLimit, ...] = ()  # on each side, the outermost first
    notation: Notation | None = None  # of dates without separators, and of times of day
    digits: int = 0  # of a released number: its significant digits, if it is rounded to those
    heaped: float = 0.0  # of a released number with decimals: the share that is rounded to whole

    @property
    def discrete(self) -> bool:
        """Whether its values are codes of `levels`."""
        return self.kind in DISCRETE

    @property
    def group(self) -> str:
        """A name that it shares with the other columns that hold the same measurement."""
        return self.name

    @property
    def saturated(self) -> bool:
        """Whether a design keeps an indicator per level where it would pool them or fit a trend."""
        return False

    @property
    def numbered(self) -> bool:
        """Whether it has levels, and they are numbers."""
        return bool(self.levels) and not any(isinstance(label, str) for label in self.levels)

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Its cells as numbers: a level is its label if labels are numbers, or else its code."""
        return by_code(self.levels, cells) if self.numbered else cells

    def censored(self, values: np.ndarray) -> np.ndarray:
        """Which values are substitutes for a detection limit."""
        return np.isin(values, [limit.substitute for limit in self.limits])

    def censor(self, values: np.ndarray) -> np.ndarray:
        """Censor drawn values at the detection limits: one beyond a limit takes its substitute.

        Call it after rounding. Without limits, it returns the array that it was given.
        """
        for limit in self.limits:
            if not limit.partial:
                moved = limit.beyond(values) & ~self.censored(values)
                values = np.where(moved, limit.substitute, values)
        return values

    def recordable(self, values: np.ndarray) -> np.ndarray:
        """Numbers at the column's precision, and censored at its detection limits."""
        return self.censor(to_precision(values, self.decimals))

    def on_clock(self, minutes: np.ndarray) -> np.ndarray:
        """Times of day on this column's clock, which may run from noon to noon."""
        overnight = (self.maximum or 0) > DAY_MINUTES
        return minutes + DAY_MINUTES * (overnight & (minutes < DAY_MINUTES / 2))

    def keeping(self, codes: np.ndarray) -> Self:
        """This column with only the levels that have these codes, and no trace of the others."""
        return self.with_levels(tuple(self.levels[code] for code in codes))

    def with_levels(
        self, levels: tuple[Label, ...], stored: Mapping[Label, float] | None = None
    ) -> Self:
        """This column with other levels. It keeps its `codes` if each of them has one."""
        stored = stored or dict(zip(self.levels, self.codes, strict=False))
        codes = tuple(stored[x] for x in levels) if set(levels) <= set(stored) else ()
        kind = "categorical" if self.kind == "binary" and len(levels) > 2 else self.kind
        return replace(self, levels=levels, codes=codes, kind=kind)

    def recode(self, other: "Column", cells: np.ndarray) -> np.ndarray:
        """Recode another column's cells into this one's codes. Its levels are among this one's."""
        if other.levels == self.levels[: len(other.levels)]:
            return cells
        code = {label: k for k, label in enumerate(self.levels)}
        return by_code([code[label] for label in other.levels], cells)


def column_index(columns: Sequence[Column], name: str) -> int:
    """The position of the column with this name."""
    names = [column.name for column in columns]
    if name not in names:
        raise InputError(f"There is no column {name!r}. {suggest(name, names)}")
    return names.index(name)
