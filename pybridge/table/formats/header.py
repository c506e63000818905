"""Where the table is in a text file or a sheet, among titles, empty rows and totals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.table.formats import numbered
from pybridge.table.labels import as_number
from pybridge.table.number_parsing import matching
from pybridge.table.spec import FileOptions

TOP_ROWS = 60  # the header is among these


def find_header(top: Sequence[Sequence[str]], options: FileOptions) -> int:
    """The header's place: of the rows down to the first full one, that with the most names."""
    if options.header_row is not None:
        if options.header_row > len(top):
            raise InputError(f"`header_row` is {options.header_row}, past the last row.")
        return options.header_row - 1
    filled = [[cell for cell in row if cell.strip()] for row in top]
    fullest = max(range(len(top)), key=lambda k: len(filled[k]))
    names = [
        len({cell for cell in row if as_number(cell) is None}) for row in filled[: fullest + 1]
    ]
    return max(range(fullest + 1), key=lambda k: names[k] + len(filled[k]) / 2)


def body(cells: pd.DataFrame, header: Sequence[str], first_row: int) -> pd.DataFrame:
    """The cells under their header, less the empty rows and the empty columns without a name."""
    cells = numbered(cells, first_row)
    names = [name.strip().strip("\ufeff") for name in header]
    empty = np.ones(len(cells), bool)
    for _, column in cells.items():
        if empty.any():
            empty[empty] = _blank(column[empty])
    cells = cells[~empty] if empty.any() else cells
    kept = [k for k, name in enumerate(names) if name or not _blank(cells.iloc[:, k]).all()]
    table = cells.iloc[:, kept].set_axis([names[k] for k in kept], axis=1)
    _refuse_totals(table)
    table.attrs["typeless"] = True
    return table


def _blank(cells: pd.Series) -> np.ndarray:
    return cells.isna().to_numpy() | matching(cells, r"\s*")


def _refuse_totals(table: pd.DataFrame) -> None:
    if len(table) < 2:
        return
    last = table.iloc[-1].fillna("")
    for place in np.flatnonzero(
        matching(last, r"(?i:\s*(grand )?(totals?|sum|mean|average):?\s*)")
    ):
        if (table.iloc[:, place] == last.iloc[place]).sum() == 1:
            raise InputError(
                f"Row {table.index[-1]} is a row of totals ({last.iloc[place]!r}). Remove it."
            )
