"""CSV and TSV. Every cell is read as text, so that `006` and `None` stay what they are."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from pybridge.base.errors import InputError
from pybridge.table.formats import miscoded
from pybridge.table.formats.formula_guard import SUSPECT, guarded, unguarded
from pybridge.table.formats.header import TOP_ROWS, body, find_header
from pybridge.table.number_parsing import TEXT, matching
from pybridge.table.size_limits import check_shape, check_unpacked
from pybridge.table.spec import FileOptions

_SEPARATORS = "\t;,|"
_TOP_CHARACTERS = 4_000_000
_COPIES = 3  # of the file's text, at the peak of reading


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table."""
    check_unpacked(0, _COPIES * path.stat().st_size)
    text = path.read_text(options.encoding or "utf-8-sig", miscoded.ERRORS)
    marked = miscoded.MARK in text
    if marked and "\0" in text:  # as in UTF-16, where no column can be read
        raise ValueError("it is not text in the expected encoding")
    if not text.strip():
        raise InputError("It is empty. Export the table again.")
    lines = io.StringIO(text[:_TOP_CHARACTERS]).readlines()
    wanted = TOP_ROWS + (options.header_row or 0)
    separator = max(_SEPARATORS, key=lambda mark: _agreement(_top(lines, mark, wanted)[0]))
    top, ends = _top(lines, separator, wanted)
    at = find_header(top, options)
    header, width = top[at], _usual_width(top[at + 1 :]) or len(top[at])
    check_shape(text.count("\n") - at - 1, len(header))
    if width == len(header) + 1:  # R's row names, or a separator at the end of each row
        ends_empty = not any(row[-1].strip() for row in top[at + 1 :] if row)
        header = [*header, ""] if ends_empty else ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    text = text[sum(map(len, lines[: ends[at]])) :]
    if any(f'{separator} "' in line for line in lines[:wanted]):
        text = re.sub(rf'("(?:[^"]|"")*+")|(?<=[{separator}]) +(?=")', r"\1", text)
    data = text.encode()
    del text
    cells = _cells(data, separator, len(header), at + 2)
    if b"'" in data:
        cells = cells.apply(_respelled, args=(unguarded,))
    table = body(cells, list(map(unguarded, header)), at + 2)
    table.attrs["separator"] = separator
    return {"": miscoded.set_aside(table) if marked else table}


def _top(lines: list[str], separator: str, rows: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    found = [(row, reader.line_num) for row in islice(reader, rows)]
    return [row for row, _ in found], [end for _, end in found]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 0


def _agreement(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows a separator splits alike, and into how many cells."""
    width = _usual_width(rows)
    return sum(len(row) == width > 0 for row in rows), width


def _cells(data: bytes, separator: str, width: int, first_row: int) -> pd.DataFrame:
    names, ragged = [str(k) for k in range(width)], []

    def on_ragged(row: arrow.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            ragged.append(row)
            return "error"
        return "skip"

    try:
        cells = arrow.read_csv(
            pa.BufferReader(data or b"\n"),
            arrow.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            arrow.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"Row {row.number + first_row - 1} has {row.actual_columns} cells where the header has "
            f"{width}: {row.text[:40]!r}. Remove a line that is no part of the table, close an "
            f"open quote, or put quotes around text that holds {separator!r}."
        ) from None
    if data.count(b'"') % 2 and len(cells) and "\n" in cells[-1][-1].as_py():
        raise InputError(f"A quote in row {len(cells) + first_row - 1} is never closed. Close it.")
    return cells.to_pandas(types_mapper=lambda _: TEXT)


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write UTF-8 with decimal points and ISO dates. A missing value is an empty cell.

    A table that stands for a real text file has that file's spellings in `attrs["text"]`.
    """
    own = table.attrs.get("file", "").lower().endswith(path.suffix.lower())
    style = table.attrs.get("text", {}) if own else {}
    separator = style.get("separator", "," if path.suffix.lower() == ".csv" else "\t")
    columns = [_spelled(cells, style) for _, cells in pd.DataFrame(table, copy=False).items()]
    quoted = any(
        pc.any(pc.match_substring_regex(column, f'["\r\n{separator}]')).as_py()
        for column in columns
        if pa.types.is_large_string(column.type)
    )
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
        map(guarded, table.columns)
    )
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        arrow.write_csv(
            pa.table(columns, names=[str(k) for k in range(len(columns))]),
            file,
            arrow.WriteOptions(
                include_header=False,
                delimiter=separator,
                quoting_style="needed" if quoted else "none",
            ),
        )


def _spelled(cells: pd.Series, style: dict[str, Any]) -> pa.Array:
    if cells.dtype.kind in "Mm" and (form := style.get("dates", {}).get(cells.name)):
        cells = (cells + pd.Timestamp(0) if cells.dtype.kind == "m" else cells).dt.strftime(form)
    column = _as_arrow(cells)
    if cells.dtype.kind == "f" and style.get("decimal") == ",":
        column = pc.replace_substring(column.cast(pa.large_string()), ".", ",")
    if missing := style.get("missing", {}).get(cells.name):
        column = column.cast(pa.large_string()).fill_null(guarded(missing))
    return column


def _as_arrow(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind == "m":
        return pa.array((cells + pd.Timestamp(0)).dt.strftime("%H:%M:%S"), pa.large_string())
    if cells.dtype.kind == "M":
        whole_days = (cells.dt.normalize() == cells)[cells.notna()].all()
        return pa.array(cells).cast(pa.date32() if whole_days else pa.timestamp("s"), safe=False)
    if cells.dtype.kind in "iuf":
        return pa.array(cells)
    return pa.array(_respelled(cells, guarded)).cast(pa.large_string())


def _respelled(cells: pd.Series, respell: Callable[[str], str]) -> pd.Series:
    """The cells as text, with those that could be formulas guarded, or unguarded."""
    texts = cells.astype(TEXT)
    labels = isinstance(cells.dtype, pd.CategoricalDtype)
    if labels and not matching(pd.Series(cells.cat.categories).astype(TEXT), SUSPECT).any():
        return texts
    if (suspect := matching(texts, SUSPECT)).any():
        spellings = {text: respell(text) for text in texts[suspect].unique()}
        texts = texts.mask(suspect, texts.map(spellings))
    return texts
