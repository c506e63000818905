"""R's .rds and .rda, without R. Reading them runs no code."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
from rdata.conversion import to_r
from rdata.missing import R_FLOAT_NA
from rdata.parser import RObject, RObjectType

from pybridge.table.cleaning import numbers_of
from pybridge.table.formats import chosen
from pybridge.table.formats.r_columns import is_frame, to_table
from pybridge.table.formats.r_stream import load
from pybridge.table.spec import FileOptions


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's data frame, or those in its workspace or list."""
    content = load(path, options.encoding)
    if is_frame(content):
        return {"": to_table(content)}
    frames = {name: item for name, item in content.named().items() if is_frame(item)}
    return {name: to_table(frames[name]) for name in chosen(list(frames), options)}


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write a data frame with factors, dates and labels. In an .rda file it is called `name`."""
    classes = {**to_r.DEFAULT_CLASS_MAP, pd.DataFrame: _to_frame}
    if path.suffix.lower() == ".rds":
        rdata.write_rds(path, table, constructor_dict=classes)
    else:
        rdata.write_rda(path, {name: table}, constructor_dict=classes)


def _to_frame(table: pd.DataFrame, converter: Any) -> RObject:
    """rdata's own conversion knows no dates, ordered factors or NA in a factor."""
    labels = table.attrs.get("labels", {})
    columns = [_to_column(cells, labels.get(name), converter) for name, cells in table.items()]
    attributes = {
        "names": np.array(table.columns, dtype=str),
        "class": "data.frame",
        "row.names": np.ma.array([0, -len(table)], np.int32, mask=[True, False]),
    }
    return _with(to_r.build_r_object(RObjectType.VEC, value=columns), attributes, converter)


def _to_column(cells: pd.Series, label: str | None, converter: Any) -> RObject:
    empty = cells.isna().to_numpy()
    attributes: dict[str, Any] = {"label": label} if label else {}
    values: Any
    if isinstance(cells.dtype, pd.CategoricalDtype):
        values = np.ma.array(cells.cat.codes.to_numpy(np.int32) + 1, mask=empty)
        attributes["levels"] = np.array(cells.cat.categories, dtype=str)
        attributes["class"] = np.array(["ordered"] * cells.cat.ordered + ["factor"])
    elif cells.dtype.kind == "M":
        days = numbers_of(cells.dt.tz_localize(None))
        timed = bool((days[~empty] % 1).any())
        values = np.where(empty, R_FLOAT_NA, np.rint(days * 86400) if timed else days)
        attributes["class"] = np.array(["POSIXct", "POSIXt"] if timed else ["Date"])
        attributes |= {"tzone": "UTC"} if timed else {}
    elif cells.dtype.kind == "b" or (cells.dtype.kind in "iu" and (cells.abs() < 2**31).all()):
        kind = bool if cells.dtype.kind == "b" else np.int32
        values = np.ma.array(cells.to_numpy(kind, na_value=False), mask=empty)
    elif cells.dtype.kind in "iuf":
        values = np.where(empty, R_FLOAT_NA, cells.to_numpy(float, na_value=np.nan))
    else:
        values = np.array(
            [None if empty else str(x) for x, empty in zip(cells, empty, strict=True)], object
        )
    return _with(converter.convert_to_r_object(values), attributes, converter)


def _with(item: RObject, attributes: dict[str, Any], converter: Any) -> RObject:
    return to_r.build_r_object(
        item.info.type,
        value=item.value,
        is_object="class" in attributes,
        attributes=converter.convert_to_r_attributes(attributes) if attributes else None,
    )
