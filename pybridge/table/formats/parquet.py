"""Parquet. Labels travel in pandas' metadata."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pybridge.table.distinct import Unreadable
from pybridge.table.formats import numbered
from pybridge.table.number_parsing import TEXT
from pybridge.table.size_limits import check_shape, check_unpacked
from pybridge.table.spec import FileOptions

_COPIES = 3  # of the unpacked data, at the peak of reading


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table. An index with a name is a column."""
    _check_size(path)
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="ms") as file:  # which holds year 9999
        stored = file.read()
    try:
        stored.validate(full=True)
        table = stored.to_pandas(types_mapper=_nullable)
    except (ValueError, KeyError, pa.ArrowException):
        table = pd.concat(map(_column, stored.columns), axis=1).set_axis(
            stored.column_names, axis=1
        )
    table.attrs = json.loads((stored.schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    return {"": numbered(table.reset_index() if any(table.index.names) else table)}


def _nullable(kind: pa.DataType) -> Any:
    """The nullable pandas type, so that integers and booleans survive missing values."""
    if pa.types.is_integer(kind):
        return pd.UInt64Dtype() if kind == pa.uint64() else pd.Int64Dtype()
    return {pa.bool_(): pd.BooleanDtype(), pa.string(): TEXT, pa.large_string(): TEXT}.get(kind)


def _column(cells: pa.ChunkedArray) -> pd.Series:
    try:
        cells.validate(full=True)
        return cells.to_pandas(types_mapper=_nullable)
    except (ValueError, KeyError, pa.ArrowException):
        remedy = "Save it as another type, or leave it out."
        return pd.Series([Unreadable(f"a {cells.type} that cannot be read", remedy)] * len(cells))


def _check_size(path: Path) -> None:
    """Parquet stores a repeated value once, so its own sizes are not those in memory."""
    about = pq.read_metadata(path)
    check_shape(about.num_rows, about.num_columns)
    size, repeated = 0, set()
    for group in map(about.row_group, range(about.num_row_groups)):
        for k in range(about.num_columns):
            part, column = group.column(k), about.schema.column(k)
            size += max(part.total_uncompressed_size, part.num_values * max(column.length or 0, 1))
            plain = column.path == column.name and part.physical_type == "BYTE_ARRAY"
            if plain and any("DICTIONARY" in name for name in part.encodings):
                repeated.add(column.name)
    check_unpacked(size, _COPIES * size)
    with pq.ParquetFile(path, read_dictionary=list(repeated)) as file:
        for name in repeated:
            for chunk in file.read([name], use_threads=False).column(0).chunks:
                if hasattr(chunk, "dictionary"):  # decimals are stored as bytes too
                    lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
                    size += pc.sum(lengths).as_py() or 0
    check_unpacked(size, _COPIES * size)


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write the table without its index, or what its `attrs` say of another file."""
    table.attrs = {key: value for key, value in table.attrs.items() if key not in ("file", "text")}
    table.to_parquet(path, index=False)
