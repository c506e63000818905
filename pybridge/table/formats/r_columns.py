"""The columns of an R data frame, each as its class means it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pybridge.table.dates import from_seconds
from pybridge.table.distinct import Unreadable
from pybridge.table.formats import numbered, value_labels
from pybridge.table.formats.r_stream import (
    INTEGER,
    LIST,
    LOGICAL,
    NA_INTEGER,
    REAL,
    STRINGS,
    RObject,
)
from pybridge.table.size_limits import check_shape

_EPOCH = np.datetime64(0, "s")
_OTHER = Unreadable("an R object that is no plain value", "Convert it in R, or leave it out.")


def is_frame(item: RObject) -> bool:
    """Whether it is a data frame, a tibble or a data.table."""
    return item.type == LIST and "data.frame" in item.get("class")


def to_table(frame: RObject) -> pd.DataFrame:
    """The table, with its variable and value labels. Row names are no column."""
    rows = _rows(frame)
    check_shape(rows, frame.length)
    parts = list(_flat(frame, "", rows))
    check_shape(rows, len(parts))
    columns = {k: _column(item, rows) for k, (_, item) in enumerate(parts)}
    table = numbered(pd.DataFrame(columns, pd.RangeIndex(rows)))
    table.columns = [name for name, _ in parts]
    labels = {name: x[0] for name, item in parts if len(x := _texts(item, "label")) == 1}
    meanings = {name: _value_labels(item) for name, item in parts}
    table = value_labels.applied(table, labels, meanings)
    forms = {name: x[0] for name, item in parts if (x := _texts(item, "format.sas"))}  # haven's
    table.attrs |= {"formats": forms} if forms else {}
    table.attrs |= {"tibble": True} if "tbl_df" in frame.get("class") else {}
    table.attrs |= {"label": label[0]} if (label := _texts(frame, "label")) else {}
    return table


def _rows(frame: RObject) -> int:
    names = frame.attributes.get("row.names")
    if names is None:
        return frame.values[0].length if frame.values else 0
    counted = names.type == INTEGER and names.length == 2 and names.values[0] == NA_INTEGER
    return abs(int(names.values[1])) if counted else names.length


def _flat(frame: RObject, prefix: str, rows: int) -> Iterator[tuple[str, RObject]]:
    """The columns by name. Those of a matrix or an inner frame are named as write.csv does."""
    for name, item in zip(frame.get("names"), frame.values, strict=True):
        name, shape = f"{prefix}{name}", item.get("dim")
        if is_frame(item):
            yield from _flat(item, f"{name}.", rows)
        elif len(shape) == 2 and shape[1] > 1 and item.values is not None:
            check_shape(rows, int(shape[1]))
            named = item.get("dimnames")
            for k in range(shape[1]):
                part = named[1].values[k] if len(named) and named[1].values else k + 1
                yield f"{name}.{part}", RObject(item.type, item.values[k * rows :][:rows], rows)
        else:
            yield name, item


def _column(item: RObject, rows: int) -> Any:
    try:
        values = _values(item, set(item.get("class")))
    except (KeyError, IndexError, TypeError, ValueError, OverflowError, OSError):
        values = None  # such as a time zone that this machine does not know
    return np.full(rows, _OTHER) if values is None or len(values) != rows else values


def _values(item: RObject, classes: set[str]) -> Any:
    if "POSIXlt" in classes:
        return _calendar({name: _numbers(x) for name, x in item.named().items() if name != "zone"})
    if item.values is None or item.type not in (LOGICAL, INTEGER, REAL, STRINGS):
        return None
    if item.type == STRINGS:
        texts = pd.Series(item.values, dtype=object)
        return texts.mask(texts.isin(item.get("na_values"))).to_numpy()
    if "integer64" in classes:
        whole = item.values.view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == -(2**63))
    numbers = _numbers(item)
    if "factor" in classes:  # a level that is NA is missing
        levels = pd.array([None, *item.get("levels")], dtype=object)
        cells = levels[np.nan_to_num(numbers).astype(int)]
        return pd.Categorical(cells, levels.dropna().unique(), "ordered" in classes)
    if classes & {"Date", "dates"}:
        return _EPOCH + from_seconds(86400 * (np.floor(numbers) if "Date" in classes else numbers))
    if "POSIXct" in classes:
        return _local(numbers, next(iter(_texts(item, "tzone")), ""))
    if classes & {"hms", "ITime", "times"}:
        return from_seconds(numbers * (86400 if "times" in classes else 1))
    low, high = item.get("na_range") if len(item.get("na_range")) else (np.inf, -np.inf)
    empty = np.isin(numbers, item.get("na_values")) | ((numbers >= low) & (numbers <= high))
    numbers = np.where(empty, np.nan, numbers)
    return pd.array(numbers, {LOGICAL: "boolean", INTEGER: "Int64"}.get(item.type, float))


def _numbers(item: RObject) -> np.ndarray:
    """Floats, in which R's NA is an ordinary NaN."""
    empty = np.isnan(item.values) if item.type == REAL else item.values == NA_INTEGER
    return np.where(empty, np.nan, item.values)


def _texts(item: RObject, attribute: str) -> list[str]:
    return [value for value in item.get(attribute) if isinstance(value, str)]


def _value_labels(item: RObject) -> dict[Any, str]:
    stored = item.attributes.get("labels")
    if stored is None or stored.type not in (INTEGER, REAL, STRINGS):
        return {}
    return dict(zip(item.get("labels"), _texts(stored, "names"), strict=False))


def _local(seconds: np.ndarray, zone: str) -> np.ndarray:
    """The clock's time, as R prints it: in the column's zone, or else in this machine's."""
    if zone not in ("UTC", "GMT"):
        place = ZoneInfo(zone) if zone else None
        held = np.isfinite(seconds)
        moments, at = np.unique(seconds[held], return_inverse=True)
        clocks = [datetime.fromtimestamp(x, place).replace(tzinfo=None) for x in moments.tolist()]
        seconds = seconds.copy()
        seconds[held] = ((np.array(clocks, "M8[ms]") - _EPOCH) / np.timedelta64(1, "s"))[at]
    return _EPOCH + from_seconds(seconds)


def _calendar(parts: dict[str, np.ndarray]) -> np.ndarray:
    months = (parts["year"] - 70) * 12 + parts["mon"]
    hours = (parts["mday"] - 1) * 24 + parts["hour"]
    seconds = (hours * 60 + parts["min"]) * 60 + parts["sec"] + 0 * months
    return np.nan_to_num(months).astype(int).astype("M8[M]").astype("M8[s]") + from_seconds(seconds)
