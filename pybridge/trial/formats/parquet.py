"""Parquet. Labels travel in pandas' metadata."""

from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pybridge.trial.formats import numbered
from pybridge.trial.limits import check_shape, check_unpacked
from pybridge.trial.spec import FileOptions

_COPIES = 3  # of the unpacked data, at the peak of reading


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table. An index with a name is a column."""
    _check_size(path)
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    return {"": numbered(table.reset_index() if any(table.index.names) else table)}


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
    """Write the table without its index."""
    table.to_parquet(path, index=False)
