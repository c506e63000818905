"""One column as expressions read it, and the grouping, sorting and comparing of such columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.table.cleaning import numbers_of
from pybridge.table.dates import from_seconds
from pybridge.table.labels import as_number, by_code, matcher, plain
from pybridge.table.precision import precision, to_precision
from pybridge.table.spec import Label

Kind = Literal["number", "date", "time", "categorical", "ordinal"]
_FLOAT_ERROR = 2e-7  # relative, of a number that was stored in single precision


class Form(Document):
    """The type of a real column, which its rule's result is given."""

    kind: Kind = "number"
    decimals: int = 0


@dataclass(frozen=True, eq=False)
class Cells:
    """Floats with NaN for a blank: codes into `levels`, numbers, days since 1970, or minutes."""

    values: np.ndarray
    kind: Kind = "number"
    levels: tuple[Label, ...] = ()  # labels have at least one
    name: str = ""
    codes = ()
    decimals = 0

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        """A clean column's cells. Labels without an order are sorted."""
        if column.dtype.kind != "O":
            kinds: dict[str, Kind] = {"M": "date", "m": "time"}
            return cls(numbers_of(column), kinds.get(column.dtype.kind, "number"))
        labels = pd.Categorical(column)
        found = cls.labelled(labels.codes, list(map(plain, labels.categories)), not labels.ordered)
        return replace(found, kind="ordinal") if labels.ordered else found

    @classmethod
    def labelled(cls, ranks: np.ndarray, labels: Sequence[Label], sort: bool = True) -> "Cells":
        """The labels at these positions. Position -1 and the label "" are blank."""
        levels = [label for label in dict.fromkeys(labels) if label != ""]
        if sort:
            levels.sort(key=lambda label: (isinstance(label, str), label))
        code = {label: k for k, label in enumerate(levels)}
        table = np.array([*map(code.get, labels), None], float)
        return cls(table[ranks], "categorical", tuple(levels) or ("",))

    @classmethod
    def listed(cls, values: Sequence[Label], kind: Kind) -> "Cells":
        """Labels or numbers as a document holds them, with "" for a blank."""
        if kind in ("categorical", "ordinal"):
            return cls.labelled(np.arange(len(values)), values)
        return cls(np.array([as_number(x) for x in values], float), kind)

    def tolist(self) -> tuple[Label, ...]:
        """The reverse of `listed`."""
        cells = self.values.tolist()
        return tuple(
            "" if x != x else self.levels[int(x)] if self.levels else plain(x) for x in cells
        )

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        return Cells(self.values[rows], self.kind, self.levels)

    def at(self, rows: np.ndarray) -> "Cells":
        """The cells of these rows, and a blank for row -1."""
        return replace(self, values=np.append(self.values, np.nan)[rows])

    @cached_property
    def known(self) -> np.ndarray:
        """Which are not blank."""
        return ~np.isnan(self.values)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Whole numbers in the order of the values, with 0 for a blank."""
        if self.levels:
            return np.where(self.known, self.values + 1, 0).astype(np.int64)
        return pd.factorize(self.values, sort=True)[0] + 1

    @property
    def numbers(self) -> np.ndarray:
        """The values, with each label as the number that it spells, if any."""
        spelled = [as_number(label) for label in self.levels]
        return by_code(spelled, self.values) if spelled else self.values

    @cached_property
    def form(self) -> Form:
        """Their type."""
        if self.levels:
            return Form(self.kind)
        return Form(self.kind, precision(pd.unique(self.values[self.known])))

    def conformed(self, form: Form) -> "Cells":
        """These cells as a column of that type: labels, or rounded numbers."""
        if form.kind in ("categorical", "ordinal"):
            if self.levels:
                return self
            ranks, numbers = pd.factorize(self.values.round(10))
            return Cells.labelled(ranks, list(map(plain, numbers)))
        x = self.numbers
        if form.kind == "number":
            x = to_precision(x * (1 + 1e-14), form.decimals) if form.decimals < 10 else x
        return Cells(x, form.kind)

    def coded_as(self, other: "Cells") -> np.ndarray:
        """Their values in another column's codes, with -1 for a label that it lacks."""
        if not other.levels:
            return self.numbers
        own = self.conformed(other.form)
        if own.levels == other.levels:
            return own.values
        codes = map(matcher(other.levels), own.levels)
        return by_code([-1 if k is None else k for k in codes], own.values)

    def differ(self, result: "Cells", form: Form | None = None) -> np.ndarray:
        """Where a rule's result is not these cells, beyond their rounding. Blanks must agree."""
        x, y = self.values, result.coded_as(self)
        slack: Any = 1e-5 * (not self.levels)
        if self.kind == "number":
            slack = 0.5000001 * 10.0 ** -(form or self.form).decimals + _FLOAT_ERROR * np.abs(x)
            slack += 1e-10
        return ~((np.abs(x - y) <= slack) | (~self.known & np.isnan(y)))

    def array(self) -> Any:
        """The cells as a clean column."""
        if self.levels:
            levels = pd.Index([x for x in self.levels if x != ""], object)
            codes = self.ranks - 1
            return pd.Categorical.from_codes(codes, levels, self.kind == "ordinal", validate=False)
        if self.kind == "date":
            return np.datetime64(0, "s") + from_seconds(self.values * 86400)
        return from_seconds(self.values * 60) if self.kind == "time" else self.values


def stacked(parts: Sequence[Cells]) -> Cells:
    """Columns of one type, one below the other."""
    first = parts[0]
    if not first.levels or all(part.levels == first.levels for part in parts):
        return replace(first, values=np.concatenate([part.coded_as(first) for part in parts]))
    labels = [label for part in parts for label in part.conformed(first.form).levels]
    whole = Cells.labelled(np.zeros(0, int), labels, sort=first.kind != "ordinal")
    values = np.concatenate([part.coded_as(whole) for part in parts])
    return replace(whole, values=values, kind=first.kind)


def groups(first: np.ndarray, others: Iterable[Cells]) -> np.ndarray:
    """A small number for each combination of `first` and the others, in their order."""
    code = first
    for cells in others:
        code = code * (cells.ranks.max(initial=0) + 1) + cells.ranks
        if code.max(initial=0) > 8 * len(code) + 1000:
            code = pd.factorize(code, sort=True)[0]
    return code


def people_in(group: np.ndarray, person: np.ndarray, size: int = 0) -> np.ndarray:
    """The number of people in each group, by its number."""
    width = person.max(initial=0) + 1
    return np.bincount(pd.unique(group.astype(np.int64) * width + person) // width, minlength=size)
