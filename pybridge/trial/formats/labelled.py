"""SAS, Stata and SPSS, with their variable and value labels."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from pybridge.base.errors import InputError, listing
from pybridge.trial.formats import numbered
from pybridge.trial.labels import plain
from pybridge.trial.limits import check_shape
from pybridge.trial.spec import FileOptions

_READERS: dict[str, Any] = {
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
}
_NAMES = {
    ".xpt": r"[A-Za-z_][A-Za-z0-9_]{0,31}",
    ".dta": r"[^\W\d]\w{0,31}",
    ".sav": r"[^\W\d_][\w.@#$]{0,63}",
}


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table. A column whose every value has a label is read as those labels."""
    reader = _READERS[path.suffix.lower()]
    about = reader(path, metadataonly=True, encoding=options.encoding)[1]
    check_shape(about.number_rows or 0, about.number_columns)
    table, about = reader(path, encoding=options.encoding, dates_as_pandas_datetime=True)
    codes, meanings = {}, {}
    for name in table.columns:
        cells = table[name] = table[name].infer_objects()
        labels = {plain(k): v.strip() for k, v in about.variable_value_labels.get(name, {}).items()}
        used = sorted(map(plain, cells.dropna().unique())) if labels else []
        meanings[name] = {code: labels[code] for code in used if code in labels}
        if used and all(labels.get(code) and not isinstance(code, str) for code in used):
            stored = {labels[code]: code for code in used}
            if len(stored) == len(used):
                table[name] = pd.Categorical(cells, used).rename_categories(list(stored))
                codes[name] = stored
    table = numbered(table)
    table.attrs = {"labels": about.column_names_to_labels, "codes": codes, "meanings": meanings}
    return {"": table}


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write with labels. A transport file has no value labels, so it gets their text."""
    suffix = path.suffix.lower().replace(".zsav", ".sav")
    bad = [column for column in table.columns if not re.fullmatch(_NAMES[suffix], column)]
    if bad:
        raise InputError(
            f"A {suffix} file cannot have a column called {listing(bad)}. "
            "Write .csv, .parquet or .rds, which keep any name."
        )
    codes = {} if suffix == ".xpt" else table.attrs.get("codes", {})
    codes = {c: codes[c] for c in codes if c in table and set(table[c].dropna()) <= set(codes[c])}
    stored = pd.DataFrame({c: _stored(cells, codes.get(c)) for c, cells in table.items()})
    labels = {
        c: label for c, label in table.attrs.get("labels", {}).items() if c in table and label
    }
    values: Any = {c: {plain(code): str(label) for label, code in codes[c].items()} for c in codes}
    try:
        if suffix == ".xpt":
            member = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()[:8]
            pyreadstat.write_xport(
                stored,
                path,
                "",
                labels,
                member,
                5 if _fits_version_5(stored, labels) else 8,
                {c: "DATE9." for c in table if table[c].dtype.kind == "M" != stored[c].dtype.kind},
            )
        elif suffix == ".dta":
            pyreadstat.write_dta(stored, path, "", labels, variable_value_labels=values)
        else:
            packed = path.suffix.lower() == ".zsav"
            pyreadstat.write_sav(stored, path, "", labels, packed, variable_value_labels=values)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot write {suffix}: {error}. Write .csv or .parquet.") from None


def _stored(cells: pd.Series, codes: dict[Any, float] | None) -> pd.Series:
    if codes:
        return cells.astype(object).map(codes).astype(float)
    if cells.dtype.kind == "M":
        whole_days = (cells.dt.normalize() == cells)[cells.notna()].all()
        return cells.dt.date.where(cells.notna(), None) if whole_days else cells.dt.as_unit("ns")
    if cells.dtype.kind in "iufb":
        return cells.astype("Float64").astype(float)
    return cells.astype(object).where(cells.notna(), "").astype(str).astype(object)


def _fits_version_5(table: pd.DataFrame, labels: dict[str, str]) -> bool:
    """Whether the older transport format, which regulators and R's foreign ask for, holds it."""
    texts = [x for _, cells in table.items() if cells.dtype == object for x in cells.unique()]
    limits = ((table.columns, 8), (labels.values(), 40), (texts, 200))
    return all(len(str(x).encode()) <= most for items, most in limits for x in items)
