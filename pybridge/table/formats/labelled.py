"""SAS, Stata and SPSS, with their variable and value labels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from pybridge.base.errors import InputError, listing
from pybridge.table.formats import display_formats, miscoded, numbered, value_labels
from pybridge.table.labels import plain
from pybridge.table.size_limits import check_shape
from pybridge.table.spec import FileOptions

_READERS: dict[str, Any] = {
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
}
_FAMILIES = {".xpt": "sas", ".sas7bdat": "sas", ".dta": "stata", ".sav": "spss", ".zsav": "spss"}
# The names that each program allows, from its manual.
_NAMES = {
    "sas": r"(?!(?i:_(n|error|all|numeric|character)_)$)[A-Za-z_][A-Za-z0-9_]{0,31}",
    "stata": r"(?!(_(all|b|coef|cons|n|N|pi|pred|rc|se|skip)|byte|double|float|if|int?|long|"
    r"str(\d+|L)|using|with)$)[^\W\d]\w{0,31}",
    "spss": r"(?!(?i:all|and|by|eq|[gl][et]|ne|not|or|to|with)$)(@|[^\W\d_])[\w.@#$]*(?<!\.)",
}
_SPSS_BYTES = 64
_Content = tuple[pd.DataFrame, Any, Any]  # with the variable labels and the value labels


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's one table, with its labels, and with dates wherever its formats show dates."""
    try:
        table, labels, meanings = _read(path, options.encoding)
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        if not isinstance(error, UnicodeDecodeError) and "encoding" not in str(error):
            raise
        table, labels, meanings = _read_miscoded(path, options.encoding or "utf-8")
    described = table.attrs
    table = value_labels.applied(numbered(table), labels, meanings)
    table.attrs |= described
    return {"": table}


def _read(path: Path, encoding: str | None) -> _Content:
    reader, family = _READERS[path.suffix.lower()], _FAMILIES[path.suffix.lower()]
    about = reader(path, metadataonly=True, encoding=encoding)[1]
    width = sum(about.variable_storage_width.values())
    rows = about.number_rows or path.stat().st_size // max(width, 1)  # .xpt does not count them
    check_shape(rows, about.number_columns)
    table, about = reader(path, encoding=encoding, disable_datetime_conversion=True)
    for name in table.columns:
        cells = table[name] = table[name].infer_objects()
        form = about.original_variable_types.get(name)
        if form and cells.dtype.kind in "iuf":
            values = display_formats.shown(cells.to_numpy(float), form, family)
            table[name] = cells if values.dtype == float else values
    forms = {name: form for name, form in about.original_variable_types.items() if form}
    described = {"name": about.table_name, "label": about.file_label}
    described |= {"formats": forms} if family == "sas" else {}
    table.attrs = {key: value for key, value in described.items() if value}
    return table, about.column_names_to_labels, about.variable_value_labels


def _read_miscoded(path: Path, encoding: str) -> _Content:
    """ReadStat stops at any byte that it cannot decode. In Latin-1 it hands over every byte."""

    def decoded(item: Any) -> Any:
        if isinstance(item, dict):
            return {decoded(key): decoded(value) for key, value in item.items()}
        if isinstance(item, str):
            return item.encode("latin-1").decode(encoding, miscoded.ERRORS)
        return item

    table, labels, meanings = map(decoded, _read(path, "latin1"))
    for name in table.columns[table.dtypes.map(pd.api.types.is_string_dtype)]:
        table[name] = table[name].map(decoded)
    table = table.rename(columns=decoded)
    table.attrs = decoded(table.attrs)
    mislabelled = [
        name
        for name in table.columns
        if miscoded.MARK in "".join([labels.get(name) or "", *meanings.get(name, {}).values()])
    ]
    return miscoded.set_aside(table, mislabelled), labels, meanings


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write with labels. A transport file has no value labels, so it gets their text."""
    suffix = path.suffix.lower()
    _check_names(table.columns, suffix)
    codes = {} if suffix == ".xpt" else table.attrs.get("codes", {})
    codes = {c: codes[c] for c in codes if c in table and set(table[c].dropna()) <= set(codes[c])}
    columns = pd.DataFrame(table, copy=False).items()  # without the attrs, which pandas would copy
    stored = pd.DataFrame({c: _stored(cells, codes.get(c)) for c, cells in columns})
    family, title = _FAMILIES[suffix], table.attrs.get("label") or ""
    forms = table.attrs.get("formats", {}) if family == "sas" else {}
    forms = {c: form if "." in form else f"{form}." for c, form in forms.items()}
    forms = {c: form for c, form in forms.items() if c in table and _suits(form, stored[c])}
    for column in stored.select_dtypes(["datetime", "datetimetz", "timedelta"]):
        cells, form = stored[column], forms.get(column)
        stored[column], forms[column] = display_formats.stored(cells, family, form)
    labels = {
        c: label for c, label in table.attrs.get("labels", {}).items() if c in table and label
    }
    values: Any = {c: {plain(code): str(label) for label, code in codes[c].items()} for c in codes}
    described = {"variable_value_labels": values, "variable_format": forms}
    try:
        if suffix == ".xpt":
            member = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()
            kept = name == table.attrs.get("name")  # a long one takes version 8
            pyreadstat.write_xport(
                stored,
                path,
                title[:40],
                labels,
                member[: 32 if kept else 8],
                5 if _fits_version_5(stored, labels) and not (kept and len(member) > 8) else 8,
                forms,
            )
        elif suffix == ".dta":
            pyreadstat.write_dta(stored, path, title[:80], labels, **described)
        else:
            pyreadstat.write_sav(stored, path, title[:64], labels, suffix == ".zsav", **described)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot write {suffix}: {error}. Write .csv or .parquet.") from None
    if _rows(path, stored.columns[-1]) != len(table):
        raise OSError("the file does not give every row back, so the disk may be full")


def _rows(path: Path, column: str) -> int | None:
    """The rows that a written file gives back. ReadStat passes over a write that fails."""
    try:
        read = _READERS[path.suffix.lower()]
        return len(read(path, usecols=[column], disable_datetime_conversion=True)[0])
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        return None


def _check_names(names: pd.Index, suffix: str) -> None:
    family = _FAMILIES[suffix]
    bad = [name for name in names if not re.fullmatch(_NAMES[family], name)]
    bad += [name for name in names if family == "spss" and len(name.encode()) > _SPSS_BYTES]
    twins = names[(names if family == "stata" else names.str.casefold()).duplicated(keep=False)]
    if bad or len(twins):
        what = f"a column called {listing(bad)}" if bad else f"both of the names {listing(twins)}"
        raise InputError(
            f"A {suffix} file cannot have {what}. "
            "Write .csv, .parquet or .rds, which keep any name."
        )


def _suits(form: str, cells: pd.Series) -> bool:
    """Whether a SAS format is for a column of this type, which a user may have changed."""
    if form.startswith("$") or cells.dtype == object:
        return form.startswith("$") and cells.dtype == object
    return display_formats.shown(np.empty(0), form, "sas").dtype.kind == cells.dtype.kind


def _stored(cells: pd.Series, codes: dict[Any, float] | None) -> pd.Series:
    if codes:
        return cells.astype(object).map(codes).astype(float)
    if cells.dtype.kind in "Mm":
        return cells
    if cells.dtype.kind in "iufb":
        return cells.astype("Float64").astype(float)
    return cells.astype(object).where(cells.notna(), "").astype(str).astype(object)


def _fits_version_5(table: pd.DataFrame, labels: dict[str, str]) -> bool:
    """Whether the older transport format, which regulators and R's foreign ask for, holds it."""
    texts = [x for _, cells in table.items() if cells.dtype == object for x in cells.unique()]
    limits = ((table.columns, 8), (labels.values(), 40), (texts, 200))
    return all(len(str(x).encode()) <= most for items, most in limits for x in items)
