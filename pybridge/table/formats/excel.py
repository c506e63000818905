"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.utils.exceptions import IllegalCharacterError

from pybridge.base.errors import InputError
from pybridge.table.distinct import Unreadable
from pybridge.table.formats import chosen
from pybridge.table.formats.formula_guard import guarded
from pybridge.table.formats.header import TOP_ROWS, body, find_header
from pybridge.table.labels import plain
from pybridge.table.number_parsing import TEXT, matching
from pybridge.table.size_limits import check_shape, check_unpacked
from pybridge.table.spec import FileOptions

_SHEET_ROWS = 2**20
_CHECKED_CELLS = 1_000_000  # are read between two checks of the size
_XML_COPIES = 6  # the memory that openpyxl takes for the parts that it reads whole
_FORMULA = re.compile(rb"<(\w+:)?f[ />]")
_STALE = re.compile(rb'fullCalcOnLoad="(1|true)"')  # a program asks to have its formulas computed
_UNSAVED = "a formula with no saved value (cell"
_RESAVE = "Open the workbook in a spreadsheet and save it, which computes its formulas."
_Cells = dict[int, list[int]]  # row -> columns, counted from 1


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The tables of the visible sheets that are not empty. A formula gives its saved value."""
    with zipfile.ZipFile(path) as archive:
        sizes = {item.filename: item.file_size for item in archive.infolist()}
        held = sum(size for name, size in sizes.items() if "/worksheets/" not in name)
        check_unpacked(sum(sizes.values()), _XML_COPIES * held)
        computed = any(_holds(archive, name, _FORMULA) for name in sizes if "sheets/" in name)
        stale = any(_holds(archive, name, _STALE) for name in sizes if "workbook.xml" in name)
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(file, read_only=True) if computed else None
        sheets = [s for s in book.worksheets if options.sheet or s.sheet_state == "visible"]
        tables, failures = {}, []
        for title in chosen([sheet.title for sheet in sheets], options):
            try:
                if width := _width((formulas or book)[title], options):
                    sheet = book[title]
                    sheet.reset_dimensions()
                    unsaved = _unsaved(sheet, formulas[title], width, stale) if formulas else {}
                    rows = _rows(sheet, width, unsaved, options.decimal or ".")
                    tables[title] = _table(rows, options, bool(unsaved))
            except InputError as error:
                failures.append(f"Sheet {title!r}: {error}")
    if failures and not any(len(table) for table in tables.values()):
        raise InputError(failures[0])
    return tables


def _width(sheet: Any, options: FileOptions) -> int:
    """The columns in use. Formatting can reach further, but a column there would have no name."""
    sheet.reset_dimensions()  # the saved ones can be wrong
    top = islice(sheet.values, TOP_ROWS + (options.header_row or 0))
    return max((k + 1 for row in top for k, x in enumerate(row) if x not in (None, "")), default=0)


def _table(source: Iterator[list[str]], options: FileOptions, unsaved: bool) -> pd.DataFrame:
    rows, size = [], 0
    for row in source:
        rows.append(row)
        size += sum(map(len, row))
        if len(rows) % (_CHECKED_CELLS // len(row) + 1) == 0:
            check_shape(len(rows), len(row))
    check_shape(len(rows), len(rows[0]))
    check_unpacked(size, 2 * size)
    at = find_header(rows[: TOP_ROWS + (options.header_row or 0)], options)
    cells = pd.DataFrame(rows[at:], dtype=object).astype(TEXT)
    table = body(cells[1:], cells.iloc[0].fillna("").tolist(), at + 2)
    for k in range(table.shape[1] if unsaved else 0):
        cells = table.iloc[:, k]
        if (marked := matching(cells, rf"{re.escape(_UNSAVED)} \w+\)")).any():
            values = cells.to_numpy(object, copy=True)
            values[marked] = [Unreadable(text, _RESAVE) for text in values[marked]]
            table.isetitem(k, values)
    return table


def _rows(sheet: Any, width: int, unsaved: _Cells, mark: str) -> Iterator[list[str]]:
    rows = islice(sheet.iter_rows(max_col=width, values_only=True), _SHEET_ROWS)
    for number, row in enumerate(rows, 1):
        texts = ["" if cell is None else _text(cell, mark) for cell in row]
        for k in unsaved.get(number, ()):
            texts[k - 1] = f"{_UNSAVED} {get_column_letter(k)}{number})"
        yield texts


def _unsaved(values: Any, formulas: Any, width: int, stale: bool) -> _Cells:
    """The formulas that no spreadsheet has computed. Some programs save 0 for every one."""
    empty, every, computed = defaultdict(list), defaultdict(list), not stale
    pairs = zip(*(s.iter_rows(max_col=width) for s in (values, formulas)), strict=True)
    for saved, typed in islice(pairs, _SHEET_ROWS):
        for cell in (cell for cell in typed if cell.data_type == "f"):
            value = saved[cell.column - 1]
            if value.value is None and value.data_type != "str":  # which is the result ""
                empty[cell.row].append(cell.column)
            computed |= value.value not in (None, 0) or value.data_type == "str"
            every[cell.row].append(cell.column)
    return empty if computed else every


def _holds(archive: zipfile.ZipFile, name: str, pattern: re.Pattern[bytes]) -> bool:
    with archive.open(name) as part:
        tail = b""
        while block := part.read(1 << 20):
            if pattern.search(tail + block):
                return True
            tail = block[-64:]
    return False


def _text(cell: Any, mark: str) -> str:
    """A cell as text. An exponent shows that a stored number's `mark` is a decimal mark."""
    text = str(plain(cell))
    if not isinstance(cell, float):
        return text
    return text.replace(".", mark) + "e0" * bool(re.fullmatch(r"-?\d+\.\d{3}", text))


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write one sheet, in which text is never taken for a formula."""
    if len(table) >= _SHEET_ROWS:
        raise InputError(f"A sheet holds {_SHEET_ROWS - 1:,} rows. Write .csv or .parquet instead.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: Any) -> Any:
        if isinstance(value, pd.Timestamp):
            return value.date() if value == value.normalize() else value.tz_localize(None)
        if isinstance(value, str):
            value = WriteOnlyCell(sheet, value)
            value.data_type = "s"
            if guarded(value.value) != value.value:
                value.quotePrefix = True  # so that it stays text when the cell is edited
        return value

    try:
        sheet.append([cell(str(column)) for column in table.columns])
        for row in table.astype(object).where(table.notna(), None).itertuples(index=False):
            sheet.append([cell(value) for value in row])
        book.save(packed := io.BytesIO())
    except Exception as error:
        for _ in range(2):  # openpyxl has two streams open, which would complain at exit
            with suppress(Exception):
                sheet.close()
        if isinstance(error, IllegalCharacterError):
            raise InputError("A label holds a control character. Write .csv instead.") from None
        if type(error).__name__ == "SerialisationError":  # lxml's word for a full disk
            raise OSError(str(error)) from None
        raise
    path.write_bytes(packed.getbuffer())
