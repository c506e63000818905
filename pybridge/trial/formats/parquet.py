"""Parquet. Labels travel in pandas' metadata."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from pybridge.trial.formats import numbered
from pybridge.trial.limits import check_shape
from pybridge.trial.spec import FileOptions


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table. An index with a name is a column."""
    about = pq.read_metadata(path)
    check_shape(about.num_rows, about.num_columns)
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")
    return {"": numbered(table.reset_index() if any(table.index.names) else table)}


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write the table without its index."""
    table.to_parquet(path, index=False)
