"""Excel workbooks."""

import re
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.exceptions import IllegalCharacterError

from pybridge.base.errors import InputError
from pybridge.trial.formats import chosen
from pybridge.trial.formats.grid import TOP_ROWS, body, find_header
from pybridge.trial.labels import plain
from pybridge.trial.limits import check_limit, check_shape
from pybridge.trial.spec import FileOptions
from pybridge.trial.spellings import TEXT

_SHEET_ROWS = 2**20


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The tables of the sheets that are not empty. A formula gives the value saved with it."""
    with zipfile.ZipFile(path) as archive:
        size = sum(item.file_size for item in archive.infolist())
    check_limit("bytes", size, "Save the sheet as CSV.", "Unpacked, it")
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        titles = chosen([sheet.title for sheet in book.worksheets], options)
        tables, failures = {}, []
        for title in titles:
            try:
                if (table := _table(book[title], options)) is not None:
                    tables[title] = table
            except InputError as error:
                failures.append(f"Sheet {title!r}: {error}")
    if failures and not any(len(table) for table in tables.values()):
        raise InputError(failures[0])
    return tables


def _table(sheet: Any, options: FileOptions) -> pd.DataFrame | None:
    sheet.reset_dimensions()  # the saved ones can be wrong
    rows = [[_text(cell) for cell in row] for row in islice(sheet.values, _SHEET_ROWS)]
    if not any(map(any, rows[:TOP_ROWS])):
        return None
    check_shape(len(rows), max(map(len, rows)))
    at = find_header(rows[: TOP_ROWS + (options.header_row or 0)], options)
    cells = pd.DataFrame(rows[at:], dtype=object).astype(TEXT)
    return body(cells[1:], cells.iloc[0].fillna("").tolist(), at + 2)


def _text(cell: Any) -> str:
    """A cell as text. An exponent shows that a stored number's point is a decimal point."""
    if isinstance(cell, float) and re.fullmatch(r"-?\d+\.\d{3}", str(cell)):
        return f"{cell}e0"
    return "" if cell is None else str(plain(cell))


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
        return value

    try:
        sheet.append([cell(str(column)) for column in table.columns])
        for row in table.astype(object).where(table.notna(), None).itertuples(index=False):
            sheet.append([cell(value) for value in row])
    except IllegalCharacterError:
        sheet.close()
        raise InputError("A label holds a control character. Write .csv instead.") from None
    book.save(path)
