"""Between a pandas column and its encoded floats, in both directions."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.table.cleaning import Cleaner, levels_of, numbers_of
from pybridge.table.column import Column
from pybridge.table.column_types import infer_column
from pybridge.table.dates import DAY_MINUTES, TIMES, from_seconds
from pybridge.table.labels import matcher
from pybridge.table.number_parsing import TEXT
from pybridge.table.precision import to_precision
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import ColumnSpec, Label

C = TypeVar("C", bound=Column)


def encode_column(
    cleaner: Cleaner, cells: pd.Series, stated: ColumnSpec
) -> tuple[Column, np.ndarray]:
    """The `Column` of cells that `cleaner` has cleaned, as stated or inferred, and their floats."""
    codes = cleaner.attrs.get("codes", {}).get(cells.name, {})
    return infer_column(cells, stated, codes, cleaner.spellings[cells.name])


def spec_of(column: Column, missing_codes: tuple[Label, ...] = ()) -> ColumnSpec:
    """The spec under which new cells are cleaned as this column's were, for `encode_as`."""
    return ColumnSpec(
        "time" if column.notation in TIMES else column.kind,
        levels=column.levels or None,
        missing_codes=missing_codes,
        substitutes={limit.label: limit.substitute for limit in column.limits},
    )


def encode_as(column: C, cells: pd.Series, limited: bool = True) -> tuple[C, np.ndarray]:
    """Clean cells in a known column's encoding, and that column with any new levels appended.

    Unless it is `limited`, it may have any number of levels.
    """
    if column.notation in TIMES:
        return column, column.on_clock(numbers_of(cells)).round(2)
    if not column.discrete:
        return column, numbers_of(cells)
    found, ranks = levels_of(cells)
    find, levels, codes = matcher(column.levels, column.codes), list(column.levels), []
    for label in found:
        if (code := find(label)) is None:
            code = len(levels)
            levels.append(label)
        codes.append(code)
    if limited:
        remedy = f"The real column is {column.kind}."
        check_limit("levels", len(levels), remedy, f"Column {cells.name!r}")
    return column.with_levels(tuple(levels)), np.append(codes, np.nan)[ranks]


def decode_column(column: Column, cells: np.ndarray) -> Any:
    """Encoded cells as a pandas array, with the column's labels, precision and notation."""
    if column.discrete:
        codes = np.where(np.isnan(cells), -1, cells).astype(np.int32)
        return decode_levels(column.levels, codes, column.kind == "ordinal")
    if column.kind == "date":
        dates = np.datetime64(0, "s") + from_seconds(cells.round(column.decimals) * 86400)
        if column.notation is None:
            return dates
        digits = _formatted(dates, column.notation)
        return digits.astype("Int64") if column.notation.startswith("%Y") else digits
    if column.notation in TIMES:
        minutes = cells.round(column.decimals) % DAY_MINUTES
        return _formatted(np.datetime64(0, "s") + from_seconds(minutes * 60), column.notation)
    if column.limits:
        texts = pa.array(_numbers(cells, column.decimals), from_pandas=True).cast(pa.string())
        for limit in column.limits:
            texts = pc.if_else(cells == limit.substitute, limit.label, texts)
        return pd.array(texts, TEXT)
    return _numbers(cells, column.decimals)


def _formatted(dates: np.ndarray, notation: str) -> Any:
    return pd.array(pc.strftime(pa.array(dates, from_pandas=True), notation), TEXT)


def _numbers(cells: np.ndarray, decimals: int) -> Any:
    if decimals:
        return to_precision(cells, decimals)
    empty = np.isnan(cells)
    whole = np.rint(cells)
    if (np.abs(whole) > 2**53).any():
        return whole
    whole[empty] = 0
    return pd.arrays.IntegerArray(whole.astype(np.int64), empty)


def decode_levels(levels: Sequence[Label], codes: np.ndarray, ordered: bool) -> Any:
    """Codes as their labels, with -1 as missing: a Categorical if any label is text."""
    if any(isinstance(label, str) for label in levels):
        return pd.Categorical.from_codes(codes, list(levels), ordered)
    if any(isinstance(label, float) or abs(int(label)) >= 2**63 for label in levels):
        return np.array([*levels, np.nan], float)[codes]
    empty, cells = codes < 0, np.array(levels or [0])[codes]
    return (pd.arrays.BooleanArray if cells.dtype == bool else pd.arrays.IntegerArray)(cells, empty)
