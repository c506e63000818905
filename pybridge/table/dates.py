"""Dates and times of day as people type them. Each function takes a column's distinct texts."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd

from pybridge.table.number_parsing import matching

# How a column is written, where that is neither as numbers nor as ISO dates.
Notation = Literal["%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%H:%M", "%H:%M:%S"]
TIMES = ("%H:%M", "%H:%M:%S")
DAY_MINUTES = 1440
NO_DATE = np.datetime64("NaT", "s")

_PACKED: dict[Notation, int] = {
    "%Y%m%d": 8,
    "%d%m%Y": 8,
    "%m%d%Y": 8,
    "%Y%m%d%H%M": 12,
    "%Y%m%d%H%M%S": 14,
}
_YEARS = np.array(["1900", "2100"], "M8[s]")  # digits that give another year are a number
_OPEN_END = np.datetime64("9999-01-01", "s")  # ... but for this one, which means "not yet"
# The days that spreadsheets, Python, Stata and SAS, and R give to a time without one.
_NO_DAY = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1960-01-01", "1970-01-01"], "M8[D]")
_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:[ \x{202f}]?([AaPp])\.?[Mm]\.?)?"
_CLOCK = r"(?:[ T:]\d{1,2}:\d\d.*)?"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[-/ ]?(?:MONTH)[-/ ,]*\d{2,4}|(?:MONTH) \d\d?,? \d{4})"
).replace("MONTH", "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*")
_DAY_FORMATS = [
    *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "/-"),
    *(f"%Y{mark}%m{mark}%d" for mark in "/."),
    *(f"%d{mark}{month}{mark}%Y" for mark in ("", " ", "-", "/") for month in ("%b", "%B")),
    *(f"{month} %d{comma} %Y" for comma in (",", "") for month in ("%b", "%B")),
]
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", ":%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DATE_FORMATS = [day + clock for clock in _CLOCK_FORMATS for day in _DAY_FORMATS]


def date_like(texts: pd.Series) -> np.ndarray:
    """The texts that have the shape of a date."""
    return matching(texts, _DATE + _CLOCK)


def packed_like(texts: pd.Series) -> np.ndarray:
    """The texts with the digits of a date that has no separators, such as 20210920."""
    return matching(texts, r"\d{7,8}|\d{12}|\d{14}")


def time_like(texts: pd.Series) -> np.ndarray:
    """The texts that have the shape of a time of day."""
    return matching(texts, _TIME)


def to_dates(texts: pd.Series, stated: str | None) -> dict[str, np.ndarray]:
    """The readings, by format, that make dates of the most texts. Two or more are an ambiguity."""
    iso = matching(texts, r"\d{4}-\d\d?-\d\d?" + _CLOCK)
    if iso.all() or (iso.any() and not stated):
        local = texts.where(iso).str.replace(
            r"(:\d\d(?:\.\d+)?) ?(?:Z|[-+][\d:]+)$", r"\1", regex=True
        )
        return {"ISO8601": parse(local, "ISO8601")}
    separated = not stated or re.sub("%.", "", stated)  # so the format is another column's
    if stated in _PACKED or (separated and packed_like(texts).sum() > len(texts) / 2):
        return to_packed_dates(texts, stated)
    sample = texts[date_like(texts)][:5]
    formats = [stated] if stated else [f for f in _DATE_FORMATS if _found(parse(sample, f))]
    return _best({form: parse(texts, form) for form in formats or _DATE_FORMATS[:1]})


def to_packed_dates(texts: pd.Series, stated: str | None) -> dict[str, np.ndarray]:
    """As `to_dates`, for digits alone. The year comes first wherever it can."""
    readings: dict[str, np.ndarray] = {}
    for form, width in _PACKED.items():
        if stated in (None, form) or stated not in _PACKED:
            fits = matching(texts, rf"\d{{{width - 1},{width}}}")  # a number loses a leading 0
            dates = parse(texts.where(fits).str.zfill(width), form)
            likely = ((dates >= _YEARS[0]) & (dates < _YEARS[1])) | (dates >= _OPEN_END)
            readings[form] = dates if stated == form else np.where(likely, dates, NO_DATE)
    best = _best(readings)
    return {"%Y%m%d": best["%Y%m%d"]} if "%Y%m%d" in best else best


def notation_of(form: str) -> Notation | None:
    """The notation in which dates of this format are written back, if not ISO."""
    return next((packed for packed in _PACKED if packed == form), None)


def to_times(texts: pd.Series) -> np.ndarray:
    """Each text as the time since midnight, with NaT for what is no time of day."""
    parts = texts.astype(object).str.extract(f"^{_TIME}$".replace(r"\x{202f}", "\u202f"))
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).to_numpy().T
    half = parts[3].notna().to_numpy()
    valid = np.where(half, (hours >= 1) & (hours <= 12), (hours < 24) | (hours + minutes == 24))
    hours = np.where(half, hours % 12 + 12 * parts[3].isin(["p", "P"]).to_numpy(), hours % 24)
    seconds = np.nan_to_num(seconds)
    total = np.where(
        valid & (minutes < 60) & (seconds < 60), hours * 3600 + minutes * 60 + seconds, np.nan
    )
    return from_seconds(total)


def without_day(dates: np.ndarray) -> np.ndarray | None:
    """Dates as times of day, if they are times to which a program has added its day zero."""
    days = dates.astype("M8[D]")
    held = ~np.isnat(dates)
    timed = np.isin(days[held], _NO_DAY).all() and (dates != days)[held].any()
    return dates - days if timed else None


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    """Seconds as durations, in a unit that holds any year on any version of pandas."""
    held = np.abs(seconds) < 1e15
    whole = np.rint(np.where(held, seconds, 0)).astype(np.int64).view("m8[s]")
    return np.where(held, whole, np.timedelta64("NaT", "s"))


def parse(texts: pd.Series, form: str) -> np.ndarray:
    """The dates that the texts are in one format, to the second, and NaT for the rest."""
    stamps = pd.to_datetime(texts.astype(object), format=form, errors="coerce", utc=True)
    dates = np.array(stamps.dt.tz_localize(None).to_numpy("datetime64[s]"))
    # pandas 2 knows only the years 1677 to 2262, and 9999 is a common end of an open period.
    for k in np.flatnonzero(np.isnat(dates) & matching(texts, r".*\d{4}.*"))[:1000]:
        with suppress(ValueError):
            text = texts.iloc[k]
            far = (
                datetime.fromisoformat(text) if form == "ISO8601" else datetime.strptime(text, form)
            )
            dates[k] = far.replace(tzinfo=None)
    return dates


def _best(readings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    most = max(map(_found, readings.values()))
    distinct: dict[bytes, str] = {}
    for form in (form for form, dates in readings.items() if _found(dates) == most):
        distinct.setdefault(readings[form].tobytes(), form)
    return {form: readings[form] for form in distinct.values()}


def _found(dates: np.ndarray) -> int:
    return int((~np.isnat(dates)).sum())
