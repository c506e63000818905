"""Tables of simulation results: methods in rows, and only the digits that the error supports."""

import math
from collections.abc import Sequence

import pandas as pd

from pybridge.base.words import number
from pybridge.report.page import TableBlock
from pybridge.study.performance_table import LABELS, MCSE

_MOST_COLUMNS = 6  # of numbers with their errors, across a printed page
_NEGLIGIBLE = 1e-9  # an error below this share of its value is rounding


def supported_decimals(value: float, error: float) -> int:
    """The place of the error's first digit, or of its second if the first is a 1.

    A value without an error gets three significant digits.
    """
    if _NEGLIGIBLE * abs(value) < error < math.inf:
        mantissa, exponent = f"{error:.1e}".split("e")
        return mantissa.startswith("1") - int(exponent)
    return max(0, 2 - math.floor(math.log10(abs(value)))) if 0 < abs(value) < math.inf else 0


def with_error(values: Sequence[float], errors: Sequence[float]) -> list[str]:
    """Each value, and its Monte Carlo error in brackets."""
    cells = []
    for value, error in zip(values, errors, strict=True):
        decimals = supported_decimals(value, error)
        shown = [value, error] if error > _NEGLIGIBLE * abs(value) else [value]
        first, *second = (number(round(x, decimals), max(decimals, 0)) for x in shown)
        cells.append(first + "".join(f" ({text})" for text in second))
    return cells


def performance_cells(table: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """Those of these measures that a performance table has values of, as text."""
    cells = {
        LABELS[name]: with_error(table[name], table[name + MCSE])
        for name in measures
        if table[name].notna().any()
    }
    return pd.DataFrame(cells, index=table.index)


def page_wide(labels: pd.DataFrame, cells: pd.DataFrame, caption: str) -> list[TableBlock]:
    """A table in as many parts as a page needs. Each part repeats the `labels` of the rows."""
    count = cells.shape[1]
    parts = -(-count // _MOST_COLUMNS)
    width = -(-count // max(parts, 1))
    return [
        TableBlock(
            pd.concat([labels, cells.iloc[:, k * width : (k + 1) * width]], axis=1),
            "" if k else caption,
            labels=labels.shape[1],
        )
        for k in range(parts)
    ]
