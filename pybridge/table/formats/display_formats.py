"""Dates and times in SAS, Stata and SPSS, which store a number and a format to show it in."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pybridge.table.dates import from_seconds

_DAY = 86400
_SAS_ZERO, _SPSS_ZERO = np.datetime64("1960-01-01", "s"), np.datetime64("1582-10-14", "s")
_SAS_MOMENTS = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|NLDATM[A-Z]*|EURDFDT|(E|B|IS|ND)8601(D[NTXZ]|LX)"
)
_SAS_DAYS = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WORD|WEEK)DAT[EX]|JULIAN|"
    r"WEEK[UVW]|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|(E|B|IS|ND)8601DA|NENGO|MINGUO|"
    r"YEAR|QTRR?|MONNAME|MONTH|DOWNAME|WEEKDAY|JULDAY|DAY"
)
_SAS_TIMES = r"TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|NLTIM(E|AP)|(E|B|IS|ND)8601(T[MXZ]|LZ)"
# Per family: a format without its width, its zero (None for a time of day), its unit in seconds.
_FORMATS: dict[str, list[tuple[str, Any, float]]] = {
    "sas": [(_SAS_MOMENTS, _SAS_ZERO, 1), (_SAS_DAYS, _SAS_ZERO, _DAY), (_SAS_TIMES, None, 1)],
    "spss": [("[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS", _SPSS_ZERO, 1), ("[DM]?TIME", None, 1)],
    "stata": [("%-?t?d.*", _SAS_ZERO, _DAY), ("%-?t[cC].*", _SAS_ZERO, 1e-3)],
}
_WRITTEN = {
    "sas": ("DATE9.", "DATETIME20.", "TIME8."),
    "spss": ("DATE11", "DATETIME20", "TIME8"),
    "stata": ("%td", "%tc", "%tcHH:MM:SS"),
}
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
# The months that began after a leap second, which Stata's %tC counts.
_LEAPS = np.array(
    [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)]
    + [
        f"{year}-01"
        for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)
    ],
    "M8[s]",
)


def shown(numbers: np.ndarray, form: str, family: str) -> np.ndarray:
    """The dates or times that numbers stand for in this format, or else the numbers."""
    if family == "stata" and (period := re.match("%-?t([wmqh])", form)):
        return _first_days(numbers, period[1])
    if (scale := _scale(form, family)) is None:
        return numbers
    zero, unit = scale
    since = from_seconds((np.floor(numbers) if unit == _DAY else numbers) * unit)
    if re.match("%-?tC", form):
        counted = np.sort(_LEAPS) + np.arange(1, len(_LEAPS) + 1).astype("m8[s]")
        since -= np.searchsorted(counted, zero + since, "right").astype("m8[s]")
    return since if zero is None else zero + since


def stored(cells: pd.Series, family: str, form: str | None = None) -> tuple[np.ndarray, str]:
    """The numbers that stand for dates or times in this format, or in the usual one; and that."""
    if cells.dtype.kind == "m":
        seconds = cells.dt.total_seconds().to_numpy()
        return seconds * (1e3 if family == "stata" else 1), form or _WRITTEN[family][2]
    dates = cells.dt.tz_localize(None).to_numpy("M8[s]")
    form = form or _WRITTEN[family][bool((dates != dates.astype("M8[D]"))[~np.isnat(dates)].any())]
    zero, unit = _scale(form, family) or (_SAS_ZERO, _DAY)
    return np.floor((dates - zero) / np.timedelta64(1, "ms") / (unit * 1e3)), form


def _scale(form: str, family: str) -> tuple[Any, float] | None:
    form = form if family == "stata" else form.upper()
    return next((x[1:] for x in _FORMATS[family] if re.fullmatch(rf"(?:{x[0]})[\d.]*", form)), None)


def _first_days(numbers: np.ndarray, period: str) -> np.ndarray:
    """The day on which each of Stata's weeks, months, quarters or half-years begins."""
    years, weeks = np.divmod(numbers, 52) if period == "w" else (numbers, 0 * numbers)
    months = np.nan_to_num(years).astype(int) * _STATA_MONTHS.get(period, 12)
    return (np.datetime64("1960-01") + months.astype("m8[M]")) + from_seconds(weeks * 7 * _DAY)
