"""Dictionary encoding: a column is cleaned once per distinct value, not once per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.table.labels import plain
from pybridge.table.number_parsing import TEXT, matching
from pybridge.table.reading_log import CellError
from pybridge.table.spec import Label

SCALE_POINTS = 7  # no more distinct values than this are a scale
PER_POINT = 5  # ... if there are this many cells for each
FEW_LABELS = 20  # single nobody out, however small the trial
_PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"


@dataclass(frozen=True)
class Unreadable:
    """Stands in a cell that a reader can give no value for. It is refused only if it is used."""

    what: str  # such as "a list"
    remedy: str
    cell: str = ""  # as far as it can be shown, so that different names still count as different

    def __str__(self) -> str:
        return self.cell or self.what


NOT_TEXT = Unreadable(
    "text that is not UTF-8",
    'Save the file as UTF-8, or for a real table state encoding = "cp1252" or the like under '
    "[file].",
)


def scale_like(distinct: float, cells: float) -> bool:
    """Whether there are so few distinct values in so many cells that they are a rating scale."""
    return distinct <= min(SCALE_POINTS, cells / PER_POINT)


class DistinctValues:
    """A column's distinct values as trimmed text, less the blanks and the missing codes."""

    def __init__(
        self, cells: pd.Series, missing: tuple[Label, ...], encoding: str | None = None
    ) -> None:
        self.cells, self.missing = cells, missing
        self.factor = isinstance(cells.dtype, pd.CategoricalDtype)
        try:
            self.codes, values = pd.factorize(cells, sort=self.factor)
        except TypeError:
            raise InputError(f"Column {cells.name!r} holds lists. Leave it out.") from None
        if self.factor:
            values = pd.Index(np.asarray(values))
        if values.dtype == object:
            values = pd.Index([_decoded(value, encoding) for value in values], dtype=object)
        self.values = pd.Series(values)
        words = isinstance(values.dtype, pd.StringDtype)
        if values.dtype == object:
            unread = np.array([isinstance(value, Unreadable) for value in values], bool)
            if unread.any():
                first = values[unread.argmax()]
                rows = cells.index[self.per_row(unread, False)]
                place = f" in row {rows[0]}" if len(rows) < len(cells) else ""
                raise InputError(f"Column {cells.name!r} has {first.what}{place}. {first.remedy}")
        texts = pd.Series(values if words else [str(plain(x)) for x in values], dtype=TEXT)
        self.texts = texts.str.strip(_PADDING)
        if matching(self.texts, r"[０-９．－]+").any():
            self.texts = self.texts.str.normalize("NFKC")
        self.counts = np.bincount(self.codes + 1, minlength=len(values) + 1)[1:]
        self.drop((self.texts == "").to_numpy(bool))
        self.digits = matching(self.texts, r"\d+").all() and all(
            isinstance(x, str) for x in self.values[:100]
        )
        if missing:
            spelled = [str(plain(code)).strip().lower() for code in missing]
            self.drop(self.texts.str.lower().isin(spelled).to_numpy(bool))

    @property
    def originals(self) -> list[Label]:
        """The values as the table has them."""
        return [plain(value) for value in self.values.tolist()]

    def drop(self, gone: np.ndarray) -> None:
        """Make these values missing."""
        if gone.any():
            self.codes = self.per_row(np.where(gone, -1, np.cumsum(~gone) - 1), -1)
            self.values, self.texts = self.values[~gone], self.texts[~gone]
            self.counts = self.counts[~gone]

    def per_row(self, per_value: np.ndarray, missing_value: Any) -> np.ndarray:
        """One entry per row, from one per distinct value."""
        return np.append(per_value, missing_value)[self.codes]

    def share(self, these: np.ndarray, among: np.ndarray) -> float:
        """Of the cells whose value is `among` some, the share whose value is one of `these`."""
        return self.counts[these & among].sum() / max(self.counts[among].sum(), 1)

    def cell_error(
        self, bad: np.ndarray, complaint: str, kind: type[CellError] = CellError
    ) -> CellError:
        """The error about the cells with these values."""
        return kind(self.cells, self.per_row(bad, False), complaint)


def _decoded(value: Any, encoding: str | None) -> Any:
    """Bytes as text. Parquet files from some programs, and `pandas.read_sas`, give text so."""
    try:
        return value.decode(encoding or "utf-8") if isinstance(value, bytes) else value
    except (UnicodeDecodeError, LookupError):
        return NOT_TEXT
