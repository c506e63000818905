"""Tables of simulation results: methods in rows, and only the digits that the error supports."""

import math
from collections.abc import Sequence

import pandas as pd

from pybridge.base.words import number
from pybridge.report.page import TableBlock
from pybridge.study.performance_table import LABELS, MCSE

_MOST_COLUMNS = 6  # of numbers with their errors, across a printed page
_MOST_DECIMALS = 6  # beyond which a number gets an exponent
_HUGE = 1e9  # and so does one of this size
_ALMOST_ZERO = 1e-4
_NEGLIGIBLE = 1e-9  # an error below this share of its value is rounding


def supported_decimals(value: float, error: float) -> int:
    """The place of the error's first digit, or of its second if the first is a 1.

    A value without an error gets three significant digits. One that never varies and is next to 0,
    as the full data's bias against their own rounded estimate is, gets none.
    """
    if _NEGLIGIBLE * abs(value) < error < math.inf:
        mantissa, exponent = f"{error:.1e}".split("e")
        return mantissa.startswith("1") - int(exponent)
    if error == 0 and abs(value) < _ALMOST_ZERO:
        return 0
    decimals = 2 - math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0
    return max(0, decimals) if abs(value) < _HUGE else decimals


def with_error(values: Sequence[float], errors: Sequence[float]) -> list[str]:
    """Each value, and its Monte Carlo error in brackets."""
    cells = []
    for value, error in zip(values, errors, strict=True):
        decimals = supported_decimals(value, error)
        shown = [value, error] if error > _NEGLIGIBLE * abs(value) else [value]
        first, *second = (_written(round(x, decimals), decimals) for x in shown)
        cells.append(first + "".join(f" ({text})" for text in second))
    return cells


def _written(value: float, decimals: int) -> str:
    if (decimals <= _MOST_DECIMALS and abs(value) < _HUGE) or not math.isfinite(value):
        return number(value, max(decimals, 0))
    if not value:
        return "0"
    exponent = int(f"{value:e}".split("e")[1])
    return f"{value:.{max(decimals + exponent, 0)}e}".replace("-", "−")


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
