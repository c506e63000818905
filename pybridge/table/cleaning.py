"""From a column as it was saved to clean numbers, dates or labels.

A clean column is float, datetime, timedelta (a time of day) or categorical.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from pybridge.base.errors import InputError
from pybridge.base.words import counted
from pybridge.table import dates, number_parsing, temporal
from pybridge.table import detection_limits as censoring
from pybridge.table.codes import are_codes, merging
from pybridge.table.distinct import FEW_LABELS, SCALE_POINTS, DistinctValues, scale_like
from pybridge.table.labels import as_number, one_spelling, plain
from pybridge.table.number_parsing import NOT_A_NUMBER, TEXT, matching
from pybridge.table.reading_log import CellError, DecimalMarkError, NotANumberError, ReadingLog
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import DISCRETE, ColumnSpec, ColumnType, FileOptions, Label

SECOND_DECIMALS = 6  # of a day
_PLAIN_IDS = [rf"\d*[{letters}_-][{letters}\d_-]*" for letters in ("A-Z", "a-z")]


@dataclass(frozen=True)
class CellFormat:
    """How a column's cells were written, which its clean values no longer show."""

    type: ColumnType | None = None
    notation: dates.Notation | None = None
    limits: tuple[censoring.DetectionLimit, ...] = ()


class Cleaner:
    """Cleans the columns of one table, which share its conventions (decimal mark, `NA`).

    Readers leave what they know in the table's `attrs`: `typeless` where text may well be numbers,
    the `separator` of a text file, variable `labels`, the stored `codes` of columns that are read
    as their value labels, and the `meanings` of all labelled codes.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        log: ReadingLog,
        options: FileOptions,
        missing_codes: tuple[Label, ...] = (),
        identifiers: Collection[str] = (),
    ) -> None:
        """`missing_codes` apply to every column but the `identifiers`."""
        self.table, self.log, self.options = table, log, options
        self.missing_codes, self.identifiers = missing_codes, identifiers
        self.attrs = table.attrs
        self.spellings: dict[Any, CellFormat] = defaultdict(CellFormat)  # of the columns cleaned

    def codes(self, name: str, levels: Sequence[Label]) -> list[float]:
        """What the file stores for these value labels of a column, if they all are such."""
        stored = self.attrs.get("codes", {}).get(name, {})
        return [float(stored[label]) for label in levels] if set(levels) <= set(stored) else []

    def clean(self, cells: pd.Series, stated: ColumnSpec, naming: bool = False) -> pd.Series:
        """One column, cleaned. With `naming`, as for an id or an arm, digits are labels first."""
        while True:
            try:
                return self._clean(cells, stated, naming)
            except CellError as error:
                if stated.unreadable is None or cells[error.bad].isna().all():
                    raise
                count, cells = counted(int(error.bad.sum()), "cell"), cells.mask(error.bad)
                self.log.note(str(cells.name), f"took {count} that cannot be read as missing")

    def _clean(self, cells: pd.Series, stated: ColumnSpec, naming: bool) -> pd.Series:
        missing = (*self.missing_codes, *stated.missing_codes)
        if cells.name in self.identifiers:
            missing = ()
        stored = self.attrs.get("codes", {}).get(cells.name, {})
        missing += tuple(label for label, code in stored.items() if code in missing)
        self.spellings.pop(cells.name, None)
        values: Any
        if types.is_datetime64_any_dtype(cells) and stated.type in (None, "date", "time"):
            values = pd.DatetimeIndex(cells).tz_localize(None).to_numpy("datetime64[s]")
        elif cells.dtype.kind == "m":
            values = cells.to_numpy("timedelta64[s]")
        elif types.is_any_real_numeric_dtype(cells) and stated.type not in ("date", "time"):
            values = _without(cells.to_numpy(float, na_value=np.nan), missing)
            if naming and np.nanmax(np.abs(values), initial=0) > 2**53:
                return self.clean(cells.astype(TEXT), stated, naming)
        elif (numbers := self._plain_numbers(cells, stated, naming)) is not None:
            values = _without(numbers, missing)
        else:
            column = DistinctValues(cells, missing, self.options.encoding)
            values = self._from_distinct(column, stated, naming)
        if values.dtype == float:
            if np.isinf(values).any():
                raise CellError(cells, np.isinf(values), ". Correct or empty the cell.")
            if not naming and temporal.may_be_packed(values, stated):
                column = DistinctValues(pd.Series(values, cells.index, name=cells.name), ())
                values = self._dates(column, stated) if self._packed(column) else values
        if values.dtype.kind in "Mm":
            values = temporal.settled(cells, values, stated, missing)
            if values.dtype.kind == "m":
                self.spellings[cells.name] = CellFormat("time")
        return pd.Series(values, index=cells.index, name=cells.name, copy=False)

    def ids(self, cells: pd.Series) -> pd.Series:
        """A column of ids. Codes such as P-001, which have one spelling, need no cleaning."""
        if types.is_string_dtype(cells) and not isinstance(cells.dtype, pd.CategoricalDtype):
            texts = cells.astype(TEXT)
            if any(matching(texts, pattern).all() for pattern in _PLAIN_IDS):
                return texts
        return self.clean(cells, ColumnSpec(levels=("NA",)), naming=True)

    def _plain_numbers(self, cells: pd.Series, stated: ColumnSpec, naming: bool) -> Any:
        """The fast path for a text file's usual numeric column, ten times quicker. Else None."""
        if cells.dtype != TEXT or not self.attrs.get("typeless"):
            return None
        if stated.type in ("date", "time") or "" in (stated.levels or ()):
            return None
        labels = naming or stated.type in DISCRETE or stated.levels is not None
        return number_parsing.plain_numbers(cells, whole=labels or self.options.decimal == ",")

    def _from_distinct(self, column: DistinctValues, stated: ColumnSpec, naming: bool) -> Any:
        """Decide from its distinct values whether a column is numbers, dates, times or labels."""
        texts, name = column.texts, column.cells.name
        if stated.type == "date":
            return self._dates(column, stated)
        if stated.type == "time":
            return temporal.read_times(column)
        if stated.type and stated.type not in DISCRETE:
            if column.factor and (codes := self.codes(str(name), column.originals)):
                return column.per_row(np.array(codes), np.nan)
            return self._numbers(column, stated)
        known = ~matching(texts, NOT_A_NUMBER)
        numeric, censored = number_parsing.number_like(texts), matching(texts, censoring.CENSORED)
        scaled = name in self.attrs.get("codes", {}) or (column.factor and column.cells.cat.ordered)
        labelled = naming or scaled or stated.levels is not None
        if censored.any() and not labelled and (numeric | censored | ~known).all():
            scale = scale_like(numeric.sum(), column.counts[numeric].sum())
            if scale or (stated.type and numeric.sum() <= FEW_LABELS):
                return self._labels(column, stated)
            return self._numbers(column, stated)
        if not labelled and stated.type is None:
            if self._packed(column):
                return self._dates(column, stated)
            if temporal.are_times(column):
                return temporal.read_times(column)
        typed = not self.attrs.get("typeless")
        if column.factor or (typed and column.digits) or "" in (stated.levels or ()):
            return self._labels(column, stated)
        naming = naming or stated.type is not None or stated.levels is not None
        if not naming and column.share(dates.date_like(texts), known) > 0.5:
            return self._dates(column, stated)
        if are_codes(column, known, naming):
            return self._labels(column, stated)
        if naming:
            scale = stated.type == "ordinal" and stated.levels is None
            numbers = self._numbered_labels(column, known, scale)
            return self._labels(column, stated) if numbers is None else numbers
        # However many cells say "not detected", many distinct numbers beside them are measured.
        measured = numeric.sum() > max(FEW_LABELS, 3 * (known & ~numeric).sum())
        share = column.share(numeric | (censored & (numeric.sum() > SCALE_POINTS)), known)
        if measured or share >= 0.5 or not known.any():
            return self._numbers(column, stated)
        return self._labels(column, stated)

    def _numbered_labels(
        self, column: DistinctValues, known: np.ndarray, scale: bool
    ) -> np.ndarray | None:
        """Labels as numbers, unless that would merge 1.1 with 1.10 or make 1.2 of the list 1,2.

        On a `scale`, 2.0 and 2.00 are one point.
        """
        texts = column.texts[known]
        commas = self.options.decimal == "," or self.attrs.get("separator") == ";"
        readings = (number_parsing.to_numbers(texts, mark) for mark in (".," if commas else "."))
        numbers = next((x for x in readings if len(x) and not np.isnan(x).any()), None)
        if numbers is None or matching(texts, r"0\d.*").any():
            return None
        return self._numbers(column, ColumnSpec()) if scale or not merging(texts, numbers) else None

    def _numbers(self, column: DistinctValues, stated: ColumnSpec) -> np.ndarray:
        censored = matching(column.texts, censoring.CENSORED)
        texts = censoring.without_signs(column.texts) if censored.any() else column.texts
        numbers = number_parsing.to_numbers(texts, self._mark(column, texts))
        named = censored & ~matching(texts, r".*\d.*")
        bad = np.isnan(numbers) & ~matching(texts, NOT_A_NUMBER) & ~named
        if bad.any():
            raise column.cell_error(
                bad,
                ", where a number is expected. Correct the cell, list it in `missing_codes`, or "
                'state type = "categorical" under [columns].',
                NotANumberError,
            )
        numbers = np.where(censored, numbers, _without(numbers, column.missing))
        if censored.any():
            numbers = self._censored(column, numbers, censored, stated)
        return column.per_row(numbers, np.nan)

    def _censored(
        self, column: DistinctValues, numbers: np.ndarray, censored: np.ndarray, stated: ColumnSpec
    ) -> np.ndarray:
        name = str(column.cells.name)
        check_limit("levels", censored.sum(), "Leave it out.", f"Beyond limits, column {name!r}")
        numbers, limits = censoring.substitute(
            column.texts.tolist(), numbers, column.counts, censored, stated
        )
        kind: ColumnType = "count" if stated.type == "count" else "continuous"
        self.spellings[column.cells.name] = CellFormat(kind, limits=limits)
        cells = counted(int(column.counts[censored].sum()), "cell")
        message = f"read as censored, with a substitute value in {cells} beyond a detection limit"
        if stated.type in DISCRETE:
            message += "; to keep them as labels, state its `levels`"
        self.log.note(name, message)
        return numbers

    def _mark(self, column: DistinctValues, texts: pd.Series) -> str:
        """The column's decimal mark: as stated, as its cells prove, or as the table's others do."""
        if self.options.decimal:
            return self.options.decimal
        open_to_both = matching(texts, r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
        proved = number_parsing.decimal_marks(texts)
        if proved or not open_to_both.any():
            return "," if proved == {","} else "."
        mark = "," if "," in texts[open_to_both].iloc[0] else "."
        usual = "," if self.attrs.get("separator") == ";" else "."
        others = self._conventions & {".", ","}
        separated = "separator" in self.attrs  # which then shows the file's locale
        if (others or {usual}) == {mark} or (separated and mark == usual and mark in others):
            return mark
        if others == {"."} and usual == ".":
            return "."
        remedy = 'State decimal = "." or decimal = "," under [file].'
        complaint = f", where {mark!r} could mark decimals or thousands. {remedy}"
        raise column.cell_error(open_to_both, complaint, DecimalMarkError)

    @cached_property
    def _conventions(self) -> set[str]:
        """The decimal marks that the table's columns of numbers use, and "NA" if one has it."""
        conventions: set[str] = set()
        for _, cells in self.table.items():
            if not types.is_string_dtype(cells.dtype):
                continue
            with suppress(InputError):  # of a column that cannot be read, and may not be needed
                column = DistinctValues(cells[:5000], ())
                empty = (column.texts == "NA").to_numpy(bool)
                if column.share(number_parsing.number_like(column.texts), ~empty) > 0.9:
                    conventions |= number_parsing.decimal_marks(column.texts)
                    conventions |= {"NA"} if empty.any() else set()
        return conventions

    def _packed(self, column: DistinctValues) -> bool:
        return temporal.are_packed_dates(column, self.options.date_format)

    def _dates(self, column: DistinctValues, stated: ColumnSpec) -> np.ndarray:
        values, notation = temporal.read_dates(column, self.options.date_format)
        if notation:
            self.spellings[column.cells.name] = CellFormat("date", notation)
            if stated.type != "date":
                self.log.note(str(column.cells.name), "its digits are read as dates")
        return values

    def _labels(self, column: DistinctValues, stated: ColumnSpec) -> pd.Categorical:
        name, levels = str(column.cells.name), stated.levels or ()
        unclear = (column.texts == "NA").to_numpy(bool)
        if unclear.any() and "NA" not in levels and self.attrs.get("typeless"):
            if "NA" not in self._conventions:
                remedy = "List it in `missing_codes`, or in the column's `levels`."
                raise column.cell_error(
                    unclear, f", which could be a label or a missing value. {remedy}"
                )
            column.drop(unclear)
            self.log.note(name, "NA is read as missing, as in the columns of numbers")
        labels: list[Any] = [unicodedata.normalize("NFC", text) for text in column.texts.tolist()]
        if all(isinstance(x, bool | int | float) for x in column.originals):
            labels = column.originals
        merged = one_spelling(labels, column.counts, levels)
        if merged != labels:
            self.log.note(name, "labels that differ only in case or spacing are read as one")
        order = list(dict.fromkeys(merged))
        if not column.factor:
            order.sort(key=lambda label: (str(label).casefold(), str(label)))
        blank = "" in levels
        rank = {label: k for k, label in enumerate([""] * blank + order)}
        codes = column.per_row(np.array([rank[label] for label in merged], int), blank - 1)
        ordered = column.factor and column.cells.cat.ordered
        return pd.Categorical.from_codes(codes, pd.Index(list(rank), dtype=object), ordered)


def _without(numbers: np.ndarray, missing: tuple[Label, ...]) -> np.ndarray:
    """The numbers with NaN for each missing code."""
    codes = [number for number in map(as_number, missing) if number is not None]
    codes += np.array(codes).clip(-1e38, 1e38).astype(np.float32).tolist()  # as Stata stores them
    # R's NA is a signalling NaN, about which NumPy would warn at every step.
    return np.where(np.isnan(numbers) | np.isin(numbers, codes), np.nan, numbers)


def levels_of(cells: pd.Series) -> tuple[list[Label], np.ndarray]:
    """A clean column's sorted distinct values, and each row's index in them (-1 if missing)."""
    codes, values = pd.factorize(cells, sort=True)
    if cells.dtype.kind in "Mm":
        values = values.astype(str)
    return [plain(value) for value in values.tolist()], codes


def numbers_of(cells: pd.Series) -> np.ndarray:
    """A clean column as numbers: dates as days since 1970 and times as minutes, to the second."""
    if cells.dtype.kind == "m":
        return cells.to_numpy() / np.timedelta64(1, "m")
    if types.is_datetime64_any_dtype(cells):
        days = (cells.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        return days.round(SECOND_DECIMALS)
    return cells.to_numpy(float)
