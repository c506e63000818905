"""R's .rds and .rda, without R. Reading them runs no code."""

import gzip
import struct
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.table.cleaning import numbers_of
from pybridge.table.formats import chosen
from pybridge.table.formats import r_stream as r
from pybridge.table.formats.r_columns import is_frame, to_table
from pybridge.table.spec import FileOptions

_START = b"X\n" + struct.pack(">3i", 2, 0x40300, 0x20300)  # format 2, which R reads since 2.3.0
_NA_REAL = 0x7FF00000000007A2
_IS_OBJECT, _ASCII = 1 << 8, 1 << 18
_TIBBLE = ["tbl_df", "tbl", "data.frame"]


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's data frame, or those in its workspace or list."""
    content = r.load(path, options.encoding)
    if is_frame(content):
        return {"": to_table(content)}
    frames = {name: item for name, item in content.named().items() if is_frame(item)}
    return {name: to_table(frames[name]) for name in chosen(list(frames), options)}


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write a data frame with factors, dates and labels. In an .rda file it is called `name`.

    Each column is packed as one array. The rdata library makes an object of every string, which
    takes a hundred times as long.
    """
    labels, plain = table.attrs.get("labels", {}), pd.DataFrame(table, copy=False)
    forms = table.attrs.get("formats", {})
    columns = b"".join(_column(x, labels.get(key), forms.get(key)) for key, x in plain.items())
    attributes = {
        "names": _strings(table.columns),
        "class": _strings(_TIBBLE if table.attrs.get("tibble") else _TIBBLE[-1:]),
        "row.names": _vector(r.INTEGER, 2, _integers(r.NA_INTEGER, -len(table))),
    }
    attributes |= {"label": _strings([label])} if (label := table.attrs.get("label")) else {}
    frame = _vector(r.LIST, table.shape[1], columns, attributes)
    content = (
        _START + frame
        if path.suffix.lower() == ".rds"
        else b"RDX2\n" + _START + (_pairs({name: frame}))
    )
    path.write_bytes(gzip.compress(content, 3, mtime=0))


def _column(cells: pd.Series, label: str | None, form: str | None) -> bytes:
    about: dict[str, Any] = {key: [x] for key, x in (("label", label), ("format.sas", form)) if x}
    if isinstance(cells.dtype, pd.CategoricalDtype):
        kind, values = r.INTEGER, cells.cat.codes.to_numpy(float) + 1
        about["levels"] = cells.cat.categories
        about["class"] = ["ordered"] * cells.cat.ordered + ["factor"]
    elif cells.dtype.kind == "M":
        days = numbers_of(cells.dt.tz_localize(None))
        timed = bool((days % 1 > 0).any())
        kind, values = r.REAL, np.rint(days * 86400) if timed else days
        about |= (
            {"class": ["POSIXct", "POSIXt"], "tzone": ["UTC"]} if timed else {"class": ["Date"]}
        )
    elif cells.dtype.kind == "m":
        kind, values = r.REAL, cells.dt.total_seconds().to_numpy()
        about |= {"units": ["secs"], "class": ["hms", "difftime"]}
    elif cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
        whole = cells.dtype.kind in "iu" and not (np.abs(values) >= 2**31).any()
        kind = r.LOGICAL if cells.dtype.kind == "b" else r.INTEGER if whole else r.REAL
    else:
        return _strings(cells, {key: _strings(value) for key, value in about.items()})
    empty = cells.isna().to_numpy()
    if kind == r.REAL:
        packed = np.where(empty, _NA_REAL, values.view(np.int64)).astype(">i8")
    else:
        packed = np.where(empty, r.NA_INTEGER, values).astype(">i4")
    return _vector(kind, len(cells), packed.tobytes(), {k: _strings(x) for k, x in about.items()})


def _strings(texts: Any, attributes: dict[str, bytes] | None = None) -> bytes:
    codes, distinct = pd.factorize(pd.Series(texts, dtype=object))
    packed = [_characters(str(text)) for text in distinct] + [_integers(r.CHARACTERS, -1)]
    return _vector(r.STRINGS, len(codes), b"".join(np.array(packed, object)[codes]), attributes)


def _characters(text: str) -> bytes:
    data = text.encode()
    return _integers(r.CHARACTERS | (_ASCII if text.isascii() else r.UTF8), len(data)) + data


def _vector(
    kind: int, length: int, values: bytes, attributes: dict[str, bytes] | None = None
) -> bytes:
    if not attributes:
        return _integers(kind, length) + values
    flags = kind | r.HAS_ATTRIBUTES | _IS_OBJECT * ("class" in attributes)
    return b"".join([_integers(flags, length), values, _pairs(attributes)])


def _pairs(items: dict[str, bytes]) -> bytes:
    tag = _integers(r.PAIRS | r.HAS_TAG, r.SYMBOL)
    parts = (part for name, item in items.items() for part in (tag, _characters(name), item))
    return b"".join([*parts, _integers(r.NULL)])


def _integers(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}i", *numbers)
