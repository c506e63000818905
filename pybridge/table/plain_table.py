"""`PlainTable`: a DataFrame with no spec, typed as R would type it.

Numbers are numbers, however few their values, and text is a factor. Nothing is cleaned or inferred.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note
from pybridge.table.column import Column
from pybridge.table.labels import plain
from pybridge.table.reading_log import CellError
from pybridge.table.size_limits import check_limit, check_shape
from pybridge.table.spec import LARGEST, Kind, Label
from pybridge.table.table import Table

DIFFERS = "so the numbers will differ from R's"  # how a note on a departure ends
UNROUNDED = 300  # decimals
_DAY = np.timedelta64(1, "D")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_DATES = ("date", "datetime")  # Python's own, as from Parquet, a database or reticulate
_SYMBOLS = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # in Unicode's default collation order


@dataclass(frozen=True, eq=False)
class PlainTable:
    """A DataFrame and its `Table`. `to_frame` gives other values its index and dtypes."""

    frame: pd.DataFrame
    table: Table
    labels: tuple[pd.Index | None, ...]  # per factor, its levels as the frame holds them
    sources: tuple[Path, ...] = ()  # the file that it was read from
    csv: Path | None = None  # that file, if R's `read.csv` surely reads it alike

    @classmethod
    def of(
        cls, frame: pd.DataFrame, sources: Sequence[Path] = (), notes: Sequence[Note] = ()
    ) -> "PlainTable":
        """Type a DataFrame's columns. A Categorical keeps its order of levels."""
        names = _checked_names(frame)
        columns, labels, values = [], [], np.empty(frame.shape, order="F")
        for j, (_, cells) in enumerate(frame.items()):
            levels = _levels(cells)
            values[:, j] = _encoded(cells, levels)
            labels.append(levels)
            columns.append(_column(names[j], cells, levels))
        values.flags.writeable = False
        table = Table(tuple(columns), values, np.zeros_like(values, dtype=bool), tuple(notes))
        return cls(frame.copy(), table, tuple(labels), tuple(sources))

    def __len__(self) -> int:
        return len(self.frame)

    def like(self, frame: pd.DataFrame) -> "PlainTable":
        """New rows in this table's encoding."""
        if lacking := [name for name in self.frame if name not in frame]:
            raise InputError(f"The new rows have no column {listing(lacking)}.")
        _checked_names(frame)
        frame, values = frame[self.frame.columns], np.empty((len(frame), len(self.labels)))
        for j, (_, cells) in enumerate(frame.items()):
            values[:, j] = _encoded(cells, self.labels[j])
            if self.labels[j] is not None and cells.dtype != self.frame.dtypes.iloc[j]:
                frame.isetitem(j, cells.astype(object))
        table = Table(self.table.columns, values, np.zeros_like(values, dtype=bool))
        return PlainTable(frame, table, self.labels)

    def to_frame(self, values: np.ndarray | None = None) -> pd.DataFrame:
        """The DataFrame, with `values` wherever they differ from its own."""
        return self.frame.copy() if values is None else self.stacked([values])

    def stacked(self, tables: Sequence[np.ndarray]) -> pd.DataFrame:
        """As `to_frame`, for several tables one below another."""
        places, columns = np.tile(np.arange(len(self)), len(tables)), {}
        for j, (_, cells) in enumerate(self.frame.items()):
            new = np.array([values[:, j] for values in tables])
            (rows,) = ((new != self.table.values[:, j]) & ~np.isnan(new)).ravel().nonzero()
            array = cells.array.take(places)
            if len(rows):
                array = _filled(cells, array, self.labels[j], rows, new.take(rows))
            columns[j] = pd.Series(array, dtype=object) if cells.dtype == object else array
        frame = pd.DataFrame(columns, copy=False)
        frame.index = self.frame.index.take(places) if len(tables) > 1 else self.frame.index
        frame.columns, frame.attrs = self.frame.columns, self.frame.attrs
        return frame


def collation_key(label: Label) -> tuple[Any, ...]:
    """The order of R's `factor`: symbols, digits, then letters; then accents; then a before A."""
    if not isinstance(label, str):
        return (0, label)
    text = unicodedata.normalize("NFKD", label)
    bare = "".join(c for c in text if not unicodedata.combining(c))
    ranks = [_SYMBOLS.index(c) if c in _SYMBOLS else ord(c) + 99 for c in bare.casefold()]
    accents = [ord(c) * bool(unicodedata.combining(c)) for c in text]
    return (1, ranks, accents, [c.isupper() for c in bare], label)


def _levels(cells: pd.Series) -> pd.Index | None:
    """A factor's levels, or None for numbers and times."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.categories
    if cells.dtype.kind in "iufMm":
        return None
    found = types.infer_dtype(cells, skipna=True)
    if found == "boolean":
        return pd.Index([False, True])
    if found in _NUMBERS or found in _DATES:
        return None
    try:
        distinct = cells.dropna().unique().tolist()
    except TypeError:
        distinct = None
    if distinct is None or found == "complex":
        raise InputError(f"Column {cells.name!r} holds neither numbers nor labels. Leave it out.")
    return pd.Index(sorted(distinct, key=lambda x: collation_key(_label(x))), dtype=object)


def _label(value: Any) -> Label:
    label = plain(value)
    return label if isinstance(label, str | int | float) else str(value)


def _column(name: str, cells: pd.Series, levels: pd.Index | None) -> Column:
    if levels is None:
        dated = _as_times(cells).dtype.kind == "M"
        return Column(name, "date" if dated else "continuous", decimals=UNROUNDED)
    ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered
    kind: Kind = "ordinal" if ordered else "binary" if len(levels) == 2 else "categorical"
    return Column(name, kind, tuple(map(_label, levels)))


def _encoded(cells: pd.Series, levels: pd.Index | None) -> np.ndarray:
    if levels is not None:
        own = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories is levels
        codes = np.asarray(cells.array.codes if own else levels.get_indexer(pd.Index(cells)))
        if (unseen := (codes < 0) & ~pd.isna(cells.array)).any():
            raise CellError(cells, unseen, ", a level that the imputed table did not have.")
        return np.where(codes < 0, np.nan, codes)
    if (cells := _as_times(cells)).dtype.kind in "Mm":
        cells = (cells - _origin(cells)) / _DAY
    try:
        numbers = cells.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"Column {cells.name!r} must hold numbers.") from None
    if cells.dtype == np.int32 and (from_r := numbers == -(2**31)).any():
        remedy = "In R, set options(reticulate.pandas_use_nullable_dtypes = TRUE)."
        raise CellError(cells, from_r, f", which is how R's NA arrives. {remedy}")
    if (huge := np.abs(numbers) > LARGEST).any():
        raise CellError(cells, huge, ", too large to be a measure. Correct or empty the cell.")
    return numbers


def _as_times(cells: pd.Series) -> pd.Series:
    """Python's dates as pandas' own, and any other column as it is."""
    if cells.dtype != object or types.infer_dtype(cells, skipna=True) not in _DATES:
        return cells
    try:
        return pd.to_datetime(cells)
    except ValueError as error:
        raise InputError(f"Column {cells.name!r} has dates that do not compare: {error}") from None


def _origin(cells: pd.Series) -> Any:
    if cells.dtype.kind == "m":
        return pd.Timedelta(0, "s")
    return pd.Timestamp(0, unit="s", tz=cells.dt.tz)


def _filled(
    cells: pd.Series, array: Any, levels: pd.Index | None, rows: np.ndarray, new: np.ndarray
) -> Any:
    """An array of the column with these values. Whole numbers become floats if need be."""
    if isinstance(array, pd.Categorical):
        codes = array.codes.copy()
        codes[rows] = new
        return pd.Categorical.from_codes(codes, dtype=array.dtype, validate=False)
    if levels is not None:
        array[rows] = levels.to_numpy()[new.astype(int)]
    elif (own := _as_times(cells)).dtype.kind in "Mm":
        times = _origin(own) + pd.to_timedelta((new * 86400).round(), "s")
        days = cells.dtype == object and types.infer_dtype(cells, skipna=True) == "date"
        array[rows] = times.round("D").date if days else times.astype(cells.dtype)
    else:
        if cells.dtype.kind in "iu":
            whole, limits = (new % 1 == 0).all(), np.iinfo(cells.dtype.type)
            if not whole or new.min() < limits.min or new.max() > limits.max:
                array = array.astype(float if isinstance(cells.dtype, np.dtype) else "Float64")
            else:
                new = new.astype(cells.dtype.type)
        array[rows] = new.astype(cells.dtype.type) if cells.dtype.kind == "f" else new
    return array


def _checked_names(frame: pd.DataFrame) -> list[str]:
    """A DataFrame's names as text. Refuses one that is empty, too large or has a name twice."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A table is made from a DataFrame, not a {type(frame).__name__}.")
    if frame.empty:
        raise InputError(f"The table has no {'columns' if len(frame) else 'rows'}.")
    check_shape(*frame.shape)
    check_limit("variables", frame.shape[1], "Keep fewer columns.")
    names = pd.Index([str(label) for label in frame.columns])
    if names.has_duplicates:
        repeated = listing(names[names.duplicated()].unique())
        raise InputError(f"More than one column is called {repeated}. Rename them.")
    return names.tolist()
