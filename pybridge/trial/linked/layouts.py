"""How each real table was stored, so that a synthetic one has the same shape, types and labels."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.table import dates, number_parsing
from pybridge.table.labels import matcher, plain
from pybridge.table.number_parsing import NOT_A_NUMBER, TEXT, matching
from pybridge.table.spec import ColumnSpec, FileOptions, Label
from pybridge.trial.linked.fresh_ids import FreshIds
from pybridge.trial.linked.spec import TableSpec

_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d{}%H:%M", 19: "%Y-%m-%d{}%H:%M:%S"}  # by length
_SPELLINGS = 100  # the commonest among the cells without a value, that are looked at
_KEPT_ATTRS = ("labels", "file", "name", "label", "formats", "tibble", "dataset_json")


class ColumnLayout(Document):
    """One column as it was stored. It quotes only labels that several people have."""

    name: str
    dtype: str  # as pandas names it
    clean: str | None = None  # its name in the spec, if that differs
    missing: Label | None = None  # how a missing value was spelled
    date_format: str | None = None  # of dates that were stored as text or as digits
    labels: tuple[Label, ...] = ()  # clean labels in their stored order ...
    spellings: tuple[Label, ...] = ()  # ... and as they were stored, with any padding
    codes: tuple[float, ...] = ()  # the numbers behind value labels
    ordered: bool = False
    ids: FreshIds | None = None


class TableLayout(Document):
    """One table as it was stored."""

    columns: tuple[ColumnLayout, ...]
    rows: int
    attrs: dict[str, Any] = {}  # noqa: RUF012  what the file's writer needs
    typeless: bool = False  # text or a sheet, whose numbers and dates are spelled when written

    def quoting(self, names: Collection[str]) -> "TableLayout":
        """The layout with the labels of these columns only."""
        columns = (
            x if (x.clean or x.name) in names else replace(x, labels=(), spellings=(), codes=())
            for x in self.columns
        )
        return replace(self, columns=tuple(columns))


def layout_of(
    stored: pd.DataFrame,
    clean: pd.DataFrame,
    person: np.ndarray,
    ids: Mapping[str, FreshIds],
    stated: TableSpec,
    missing_codes: tuple[Label, ...],
) -> TableLayout:
    """The layout of a table, from its `stored` and `clean` columns, which are in the same order."""
    attrs = {key: stored.attrs[key] for key in _KEPT_ATTRS if stored.attrs.get(key)}
    typeless, codes = bool(stored.attrs.get("typeless")), stored.attrs.get("codes", {})
    cells, options = pd.DataFrame(stored, copy=False), stated.file
    cells.attrs = {}  # pandas would copy them at every step
    columns = tuple(
        ColumnLayout(
            str(name),
            str(cells[name].dtype),
            None if name == known else known,
            **(
                {"ids": ids[known]}
                if known in ids
                else _spelling(cells[name], clean[known], person, options, coded)
                | _missing(cells[name], clean[known], (*missing_codes, *own), coded)
            ),
        )
        for name, known in zip(cells, clean, strict=True)
        for coded in [codes.get(name, {})]
        for own in [stated.columns.get(str(known), ColumnSpec()).missing_codes]
    )
    if "separator" in stored.attrs:
        numbers = [n for n, known in zip(cells, clean, strict=True) if clean[known].dtype == float]
        marks = (number_parsing.decimal_marks(cells[n].drop_duplicates().dropna()) for n in numbers)
        attrs["text"] = {
            "separator": stored.attrs["separator"],
            "decimal": options.decimal or ("," if set().union(*marks) == {","} else "."),
            "missing": {c.name: str(c.missing) for c in columns if c.missing not in (None, "")},
            "dates": {c.name: c.date_format for c in columns if c.date_format},
        }
    return TableLayout(columns, len(stored), attrs, typeless)


def _missing(
    stored: pd.Series, clean: pd.Series, missing: tuple[Label, ...], codes: Mapping[Label, float]
) -> dict[str, Any]:
    """The usual spelling of a missing value. A cell that could not be read is none."""
    if stored.dtype.kind in "Mm":
        return {}
    find = matcher(missing)
    counts = stored[clean.isna().to_numpy()].value_counts(dropna=False)
    for cell in counts.index[counts > 0][:_SPELLINGS]:
        if pd.isna(cell):
            break
        blank = re.fullmatch(f"|{NOT_A_NUMBER}", str(cell).strip())
        if blank or find(cell) is not None or codes.get(cell) in missing:
            return {"missing": plain(cell)}
    return {}


def _spelling(
    stored: pd.Series,
    clean: pd.Series,
    person: np.ndarray,
    options: FileOptions,
    codes: Mapping[Label, float],
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    absent = clean.isna().to_numpy()
    if clean.dtype.kind == "M" and stored.dtype.kind != "M" and not absent.all():
        found["date_format"] = _date_format(stored[~absent], options)
    if clean.dtype.kind == "m" and stored.dtype.kind == "O":
        seconds = matching(stored[~absent].astype(TEXT), r".*:.*:.*").any()
        found["date_format"] = dates.TIMES[bool(seconds)]
    if isinstance(clean.dtype, pd.CategoricalDtype):
        ranks = clean.cat.codes.to_numpy(np.int64)
        pairs = pd.unique((ranks + 1) * (person.max(initial=0) + 1) + person)
        people = np.bincount(pairs // (person.max(initial=0) + 1))[1:]
        common, first = np.flatnonzero(people >= MIN_CELL_SIZE), pd.Series(ranks).drop_duplicates()
        rows = pd.Series(first.index, first.to_numpy())[common]
        found["labels"] = tuple(map(plain, clean.cat.categories[common]))
        found["spellings"] = tuple(map(plain, stored.iloc[rows].tolist()))
        found["ordered"] = bool(clean.cat.ordered)
        if codes:
            found["codes"] = tuple(float(codes[label]) for label in found["spellings"])
    return found


def _date_format(stored: pd.Series, options: FileOptions) -> str | None:
    values = stored.drop_duplicates().iloc[:5000].tolist()
    if not isinstance(values[0], str | int | float):
        return None
    texts = pd.Series([str(plain(value)).strip() for value in values], dtype=TEXT)
    form = next(iter(dates.to_dates(texts, options.date_format)))
    if form != "ISO8601":
        return form
    length = int(texts.str.len().mode().iloc[0])
    return _ISO.get(length, _ISO[19]).format("T" if matching(texts, ".*T.*").any() else " ")


def restored(clean: pd.DataFrame, layout: TableLayout, people: int) -> pd.DataFrame:
    """A clean table in the real one's layout, with fresh ids for a trial of so many `people`."""
    columns = {}
    for column in layout.columns:
        cells = clean[column.clean or column.name].reset_index(drop=True)
        if column.ids:
            cells = column.ids.issued(cells.to_numpy(), people)
        columns[column.name] = _typed(cells, column, layout.typeless)
    table = pd.DataFrame(columns, copy=False)
    codes = {
        c.name: dict(zip(c.spellings, c.codes, strict=True)) for c in layout.columns if c.codes
    }
    table.attrs = layout.attrs | ({"codes": codes} if codes else {})
    return table


def _typed(cells: pd.Series, column: ColumnLayout, typeless: bool) -> pd.Series:
    kind = pd.api.types.pandas_dtype(column.dtype)
    if typeless and cells.dtype.kind in "fiMm":
        return _whole(cells) if cells.dtype.kind in "fi" else cells
    if cells.dtype.kind == "m" and kind.kind != "m":
        cells = cells + pd.Timestamp(0)
    if cells.dtype.kind == "M" and column.date_format:
        cells = _each(cells, lambda date: date.strftime(column.date_format))
    elif cells.dtype.kind in "Mm" or kind.kind in "Mm":
        zone = getattr(kind, "tz", None)
        cells = cells.astype(object).where(cells.notna(), None) if cells.isna().all() else cells
        return (
            cells.astype(f"M8[{kind.unit}]").dt.tz_localize(zone, True, "shift_forward")
            if zone
            else (cells.astype(kind))
        )
    elif cells.dtype.kind == "O":
        spellings = dict(zip(column.labels, column.spellings, strict=True))
        cells = _each(cells, lambda label: spellings.get(label, plain(label)))
    if column.missing is not None and not typeless:
        cells = cells.astype(object).where(cells.notna(), column.missing)
    if isinstance(kind, pd.CategoricalDtype):
        levels = dict.fromkeys([*column.spellings, *sorted(cells.dropna().unique(), key=str)])
        return pd.Series(pd.Categorical(cells, list(levels), column.ordered))
    if kind.kind in "iub":
        numbers = cells.astype(float).round()
        # A model gives a gap only where there was one, but a rule may have no result.
        gaps = numbers.hasnans and isinstance(kind, np.dtype)
        return numbers.astype(("boolean" if kind.kind == "b" else "Int64") if gaps else kind)
    if kind.kind == "f":
        return cells.astype(float).astype(kind)
    if cells.dtype.kind in "fi":  # numbers that were stored as text
        cells = _each(cells, lambda number: f"{number:.15g}")
    return cells.astype(kind)


def _each(cells: pd.Series, change: Any) -> pd.Series:
    """The cells as objects, with each distinct value changed once."""
    codes, values = pd.factorize(cells)
    return pd.Series(np.array([*map(change, values), None], object)[codes])


def _whole(numbers: pd.Series) -> pd.Series:
    whole = not (numbers % 1 > 0).any() and not (numbers.abs() > 2**53).any()
    return numbers.astype("Int64" if numbers.hasnans else "int64") if whole else numbers
