"""Whether a column holds dates or times of day, and their values."""

import re

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.table import dates
from pybridge.table.distinct import DistinctValues, scale_like
from pybridge.table.number_parsing import NOT_A_NUMBER, TEXT, matching
from pybridge.table.reading_log import CellError
from pybridge.table.spec import ColumnSpec, Label

_MISSING = NOT_A_NUMBER + "|NaT"
_MOSTLY = 0.9  # of a column's cells: the rest are then slips, and are refused
_NO_TIME = (
    ", where a time of day such as 08:30 is expected. Correct the cell, or list it in "
    "`missing_codes`."
)


def may_be_packed(numbers: np.ndarray, stated: ColumnSpec) -> bool:
    """Whether numbers could be dates such as 20210920, by their size and the column's spec."""
    if stated.type not in (None, "continuous") or stated.min or stated.max or stated.levels:
        return False
    large = numbers[numbers >= 1e6]
    return bool(len(large) > _MOSTLY * (~np.isnan(numbers)).sum() and not (large % 1).any())


def are_packed_dates(column: DistinctValues, stated: str | None) -> bool:
    """Whether nearly all cells are valid dates without separators, such as 20210920."""
    known = ~matching(column.texts, _MISSING)
    if column.share(dates.packed_like(column.texts), known) < _MOSTLY:
        return False
    form, read = dates.to_packed_dates(column.texts, stated).popitem()
    # Round numbers such as 1012000 can look as if they began with the day.
    enough = (~np.isnat(read)).sum() >= (1 if form.startswith("%Y") else 5)
    return bool(enough and column.share(~np.isnat(read), known) >= _MOSTLY)


def are_times(column: DistinctValues) -> bool:
    """Whether most cells are times, and neither a few labels nor ratios such as the titre 1:160."""
    texts, known = column.texts, ~matching(column.texts, _MISSING)
    if column.share(dates.time_like(texts), known) <= 0.5:
        return False
    few = scale_like(known.sum(), column.counts[known].sum())
    ratios = matching(texts, r"\d+:\d+") & np.isnat(dates.to_times(texts))
    titres = matching(texts, r"1:\d+")[known].all()
    return not (few or titres) and column.share(ratios, known) < 1 - _MOSTLY


def read_dates(
    column: DistinctValues, stated: str | None
) -> tuple[np.ndarray, dates.Notation | None]:
    """A column's dates, in the `stated` format or the only one that fits, and their notation."""
    column.drop(matching(column.texts, _MISSING))
    remedy = 'State the format under [file], as in date_format = "%d/%m/%Y"'
    try:
        (form, read), *others = dates.to_dates(column.texts, stated).items()
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` is not a format: {error}. {remedy}.") from None
    if np.isnat(read).any():
        raise column.cell_error(
            np.isnat(read),
            f", where a date such as 2024-01-31 is expected. {remedy}, correct the cell, or "
            "list it in `missing_codes`.",
        )
    if others:
        raise column.cell_error(
            read != others[0][1], f", where the day or the month could come first. {remedy}."
        )
    return column.per_row(read, dates.NO_DATE), dates.notation_of(form)


def read_times(column: DistinctValues) -> np.ndarray:
    """A column's times of day."""
    column.drop(matching(column.texts, _MISSING))
    times = dates.to_times(column.texts)
    if np.isnat(times).any():
        raise column.cell_error(np.isnat(times), _NO_TIME)
    return column.per_row(times, np.timedelta64("NaT", "s"))


def settled(
    cells: pd.Series, values: np.ndarray, stated: ColumnSpec, missing: tuple[Label, ...]
) -> np.ndarray:
    """Finish a temporal column: blank its missing codes, and tell dates from times of day.

    Timestamps on a program's day zero are times of day. Durations become numbers of days.
    """
    if values.dtype.kind == "m":
        days = values / np.timedelta64(1, "D")
        outside = (days < 0) | (days >= 1)
        if stated.type == "time" and outside.any():
            raise CellError(cells, outside, _NO_TIME)
        return days if outside.any() or stated.type not in (None, "time") else values
    if codes := [str(code) for code in missing if "-" in str(code)[1:]]:
        empty = np.isin(values, dates.parse(pd.Series(codes, dtype=TEXT), "ISO8601"))
        values = np.where(empty, dates.NO_DATE, values)
    times = dates.without_day(values)
    if times is None and stated.type == "time":
        raise CellError(cells, ~np.isnat(values), _NO_TIME)
    return values if times is None else times
