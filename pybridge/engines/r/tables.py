"""Between a DataFrame and the plain columns that the functions in R/ take and return."""

from typing import Any

import numpy as np
import pandas as pd

_NUMBERS = {"double": "float64", "integer": "Int64", "logical": "boolean"}


def to_frame(table: dict[str, Any]) -> pd.DataFrame:
    """The table with R's names, types and missing values."""
    frame = pd.DataFrame(dict(enumerate(map(_column, table["columns"]))))
    return frame.set_axis(table["names"], axis="columns")


def _column(column: dict[str, Any]) -> pd.Series:
    (kind,), (zone,), values = column["kind"], column["zone"], pd.Series(column["values"])
    if kind in _NUMBERS:
        return values.astype(_NUMBERS[kind])
    if kind == "Date":
        return pd.Series(np.floor(values).to_numpy().astype("datetime64[D]").astype("M8[s]"))
    if kind == "POSIXct":
        moments = pd.Series(np.round(values * 1e6).to_numpy().astype("datetime64[us]"))
        return moments.dt.tz_localize("UTC").dt.tz_convert(zone or "UTC")
    codes = values.fillna(0).astype(int) - 1
    labels = pd.Series(pd.Categorical.from_codes(codes, column["labels"], kind == "ordered"))
    return labels.astype("string") if kind == "character" else labels


def plain_column(cells: pd.Series) -> list[Any]:
    """A column's R type, its values as doubles, and its labels. Text becomes a factor."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        seconds = (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return ["POSIXct", seconds.to_numpy(float), ()]
    if pd.api.types.is_numeric_dtype(cells := cells.infer_objects()):
        kind = "logical" if pd.api.types.is_bool_dtype(cells) else "double"
        return [kind, cells.to_numpy(float, na_value=np.nan), ()]
    factor = pd.Categorical(cells)
    codes = np.where(factor.codes < 0, np.nan, factor.codes + 1.0)
    return ["ordered" if factor.ordered else "factor", codes, tuple(map(str, factor.categories))]
