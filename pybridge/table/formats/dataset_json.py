"""CDISC Dataset-JSON 1.1, as one JSON object (.json) or with a line per row (.ndjson)."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from pybridge.base.documents import Document, convert
from pybridge.base.errors import InputError
from pybridge.table import dates
from pybridge.table.formats import numbered
from pybridge.table.number_parsing import TEXT
from pybridge.table.size_limits import check_shape, check_unpacked
from pybridge.table.spec import FileOptions

_COPIES = 12  # of the file's size, at the peak of reading
_STUDY = ("originator", "studyOID", "metaDataVersionOID", "metaDataRef", "itemGroupOID")
_TIMED = {"date": "%Y-%m-%d", "datetime": "%Y-%m-%dT%H:%M:%S", "time": "%H:%M:%S"}


class ColumnMetadata(Document, rename="camel", forbid_unknown_fields=False, kw_only=True):
    """An item of `columns`."""

    item_oid: str = msgspec.field(name="itemOID")
    name: str
    label: str
    data_type: str
    target_data_type: str | None = None
    length: int | None = None
    display_format: str | None = None
    key_sequence: int | None = None


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one data set. A date stays ISO text, as in SDTM, unless it has a target type."""
    check_unpacked(0, _COPIES * path.stat().st_size)
    text = path.read_text(options.encoding or "utf-8-sig")
    if path.suffix.lower() == ".ndjson":
        about, *rows = msgspec.json.Decoder().decode_lines(text)
    else:
        about = msgspec.json.decode(text)
        rows = about.get("rows", []) if isinstance(about, dict) else []
    version = about.get("datasetJSONVersion") if isinstance(about, dict) else None
    if not str(version).startswith("1.1"):
        found = f"is Dataset-JSON {version}" if version else "has no datasetJSONVersion"
        raise InputError(f"It {found}. Save it as CDISC Dataset-JSON 1.1, or as CSV.")
    columns = convert(about.get("columns"), list[ColumnMetadata], "Its `columns`")
    check_shape(len(rows), len(columns))
    if about.get("records") != len(rows):
        raise InputError(
            f"It has {len(rows):,} rows, but `records` says {about.get('records')}. "
            "Export it again."
        )
    for k, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(columns):
            raise InputError(f"Row {k} does not have {len(columns)} values. Export it again.")
    cells = zip(*rows, strict=True) if rows else [()] * len(columns)
    table = pd.DataFrame(dict(enumerate(map(_read_column, cells, columns))))
    table = numbered(table.set_axis([column.name for column in columns], axis=1))
    table.attrs = {
        "labels": {column.name: column.label for column in columns},
        "formats": {c.name: c.display_format for c in columns if c.display_format},
        "name": about.get("name"),
        "label": about.get("label"),
        "dataset_json": {key: about[key] for key in _STUDY if key in about}
        | {"columns": msgspec.to_builtins(columns)},
    }
    return {"": table}


def _read_column(values: tuple[Any, ...], column: ColumnMetadata) -> Any:
    cells, kind = pd.Series(values, dtype=object), column.data_type
    if kind == "boolean":
        return cells.astype("boolean")
    if kind in _TIMED and column.target_data_type:
        texts = cells.astype(TEXT)
        read: Any = dates.to_times(texts) if kind == "time" else dates.parse(texts, "ISO8601")
    elif kind in ("integer", "float", "double", "decimal"):
        texts = cells.astype(TEXT).str.replace(",", "") if kind == "decimal" else cells
        read = pd.to_numeric(texts, "coerce", dtype_backend="numpy_nullable")
        whole = kind == "integer" and not (read % 1).any()
        read = read.astype("Int64") if whole else read.to_numpy(float, na_value=np.nan)
    else:
        return cells
    if (bad := np.asarray(pd.isna(read)) & cells.notna() & (cells != "")).any():
        raise InputError(
            f"Column {column.name!r} has {str(cells[bad].iloc[0])[:60]!r} in row "
            f"{bad.argmax() + 1}, where its dataType is {kind}. Correct one of them."
        )
    return read


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write with labels and display formats, and with any metadata that the table was read with."""
    kept = table.attrs.get("dataset_json", {})
    known = {c.name: c for c in convert(kept.get("columns", []), list[ColumnMetadata], "`columns`")}
    labels, forms = table.attrs.get("labels", {}), table.attrs.get("formats", {})
    name = name if kept else name.upper()
    columns, cells = [], []
    for key, series in pd.DataFrame(table, copy=False).items():
        column = known.get(key) or _described(series, name, labels.get(key) or "", forms.get(key))
        column, values = _written_column(series, column)
        columns.append(column)
        cells.append(values)
    about = {
        "datasetJSONCreationDateTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "datasetJSONVersion": "1.1.0",
        **{key: kept[key] for key in _STUDY if key in kept},
        "itemGroupOID": kept.get("itemGroupOID", f"IG.{name}"),
        "records": len(table),
        "name": name,
        "label": table.attrs.get("label") or "",
        "columns": columns,
    }
    rows = list(zip(*cells, strict=True))
    if path.suffix.lower() == ".ndjson":
        path.write_bytes(msgspec.json.Encoder().encode_lines([about, *rows]))
    else:
        path.write_bytes(msgspec.json.encode(about | {"rows": rows}))


def _described(cells: pd.Series, table: str, label: str, form: str | None) -> ColumnMetadata:
    kinds = {"b": "boolean", "i": "integer", "u": "integer", "f": "double", "m": "time"}
    kind = kinds.get(cells.dtype.kind, "string")
    if cells.dtype.kind == "M":
        kind = "date" if (cells.dt.normalize() == cells)[cells.notna()].all() else "datetime"
    usual = {"date": "E8601DA.", "datetime": "E8601DT.", "time": "E8601TM."}.get(kind)
    return ColumnMetadata(
        item_oid=f"IT.{table}.{cells.name}",
        name=str(cells.name),
        label=label,
        data_type=kind,
        target_data_type="integer" if kind in _TIMED else None,
        display_format=form or usual,
    )


def _written_column(cells: pd.Series, column: ColumnMetadata) -> tuple[ColumnMetadata, list[Any]]:
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind in "Mm":
        moments = distinct + pd.Timestamp(0) if cells.dtype.kind == "m" else distinct
        values = moments.strftime(_TIMED.get(column.data_type, _TIMED["datetime"])).tolist()
    elif column.data_type == "decimal":
        values = [np.format_float_positional(value, trim="-") for value in distinct]
    elif column.data_type == "string":
        values = list(map(str, distinct))
        if column.length:  # a fresh id may be longer than the real ones
            longest = max(map(len, values), default=0)
            column = msgspec.structs.replace(column, length=max(column.length, longest))
    else:
        values = distinct.tolist()
    return column, np.array([*values, None], object)[codes].tolist()
