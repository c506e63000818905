"""A file with no spec, read as `read.csv(stringsAsFactors = TRUE)` would read a clean one.

Where a file is not as R expects, such as with decimal commas or blanks among labels, it is read as
its owner meant it, and a note says so.
"""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.table import formats
from pybridge.table.cleaning import Cleaner
from pybridge.table.distinct import FEW_LABELS
from pybridge.table.number_parsing import TEXT, code_like, matching
from pybridge.table.plain_table import DIFFERS, PlainTable
from pybridge.table.reading_log import CellError, DecimalMarkError, ReadingLog
from pybridge.table.spec import ColumnSpec, FileOptions

_R_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MISSING = ("NA", ".")


def read_plain(path: Path) -> PlainTable:
    """The file's one table, with numbers as numbers and text as factors."""
    formats.check_input(path)
    with located(path):
        tables = formats.read(path, FileOptions())
        if len(tables) > 1:
            raise InputError(f"It holds the tables {listing(tables)}. Save one as its own file.")
        (saved,) = tables.values()
        log, frame, notes = ReadingLog(), saved.copy(deep=False), []
        cleaner = Cleaner(saved, log, FileOptions(), _MISSING)
        for k, (name, cells) in enumerate(saved.items()):
            with log.collecting():
                values, remark = _read_column(cells, cleaner)
                frame.isetitem(k, values)
                notes += [Note("data", str(name), f"{remark}, {DIFFERS}")] * bool(remark)
        log.raise_problems()
        frame.attrs = {key: x for key, x in saved.attrs.items() if key in ("labels", "codes")}
        table = PlainTable.of(frame.reset_index(drop=True), [path], notes)
        return replace(table, csv=path) if not notes and _is_plain_csv(path, table) else table


def _is_plain_csv(path: Path, table: PlainTable) -> bool:
    """Whether the file is a header and then the table's rows, and R keeps its labels as text."""
    labels = {level for column in table.table.columns for level in column.levels}
    if not formats.is_text(path) or labels & {"T", "F", "true", "false", "True", "False"}:
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        header, widths = next(rows), [len(row) for row in rows]
    guarded = any(str(label).startswith(("=", "+", "-", "@")) for label in labels)
    return header == table.table.names and widths == [len(header)] * len(table) and not guarded


def _read_column(cells: pd.Series, cleaner: Cleaner) -> tuple[Any, str]:
    """A column's values, and how R would have read it otherwise, if it would."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or not types.is_string_dtype(cells.dtype):
        return cells, ""
    if not cleaner.attrs.get("typeless"):
        return cells.mask(cells == ""), ""  # as SAS and Stata store missing text
    saved = cells.astype(TEXT).fillna("")
    texts = saved.str.strip()
    empty = matching(texts, "NA|")
    known = texts[~empty]
    numeric, codes = matching(known, _R_NUMBER).all(), code_like(known).any()
    if numeric and not codes and cleaner.attrs.get("separator") != ";":
        return texts.mask(empty).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), ""
    cleaned = _cleaned(cells, cleaner, may_be_labels=known.nunique() <= FEW_LABELS)
    if cleaned is not None and cleaned.dtype.kind in "fMm":
        commas = cleaner.attrs.get("separator") == ";" and matching(known, r"-?[\d,]+").all()
        read_as = "numbers" if cleaned.dtype.kind == "f" else "dates or times"
        return cleaned, "" if numeric or commas else f"is read as {read_as}, and by R as a factor"
    labels = texts.mask(empty | matching(texts, r"\."))
    if numeric:
        return labels, "is read as labels, such as 006, and by R as numbers"
    if (labels.fillna("NA") != saved).any():
        return labels, "has blank or padded labels, which read.csv takes for levels of their own"
    return labels, ""


def _cleaned(cells: pd.Series, cleaner: Cleaner, may_be_labels: bool) -> pd.Series | None:
    """The column as a trial's would be cleaned. One that needs a spec is labels, or is refused."""
    try:
        cleaned = cleaner.clean(cells, ColumnSpec())
    except CellError as error:
        if may_be_labels and not isinstance(error, DecimalMarkError):
            return None
        raise InputError(
            f"{error} Those settings go in a spec; `pybridge init` drafts one."
        ) from None
    if not cleaner.spellings[cells.name].limits:
        return cleaned
    if may_be_labels:
        return None
    remedy = "Those need a spec, which `pybridge init` drafts."
    raise InputError(f"Column {cells.name!r} has detection limits. {remedy}")
