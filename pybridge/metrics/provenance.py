"""Which tables a verdict is about: their names, hashes and generator, and the day."""

import datetime
import hashlib
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from pybridge.trial.rows import find_columns
from pybridge.trial.trial import Trial


class InputTable(msgspec.Struct, frozen=True):
    """One input. A table that came from no file has no name, and the hash of its values."""

    role: str
    name: str
    sha256: str


class Provenance(msgspec.Struct, frozen=True):
    """What ties a report to its tables."""

    files: tuple[InputTable, ...]
    date: datetime.date
    generator: str  # empty where it is not known


def file_source(role: str, path: Path) -> InputTable:
    """By its name alone, as a path can tell of its owner."""
    with path.open("rb") as file:
        return InputTable(role, path.name, hashlib.file_digest(file, "sha256").hexdigest())


def table_sources(role: str, trial: Trial, paths: tuple[Path, ...]) -> list[InputTable]:
    """Of a table and its spec: their files, or else its values."""
    files = [path for path in paths if path.is_file()]
    specs = [file_source("spec", path) for path in files if path.suffix.lower() == ".toml"]
    tables = [file_source(role, path) for path in files if path.suffix.lower() != ".toml"]
    if not tables:
        cells = np.ascontiguousarray(np.where(np.isnan(trial.values), np.inf, trial.values))
        tables = [InputTable(role, "", hashlib.sha256(cells.data).hexdigest())]
    return tables + specs


def likely_generator(real: Trial, table: pd.DataFrame | Trial) -> str:
    """pybridge, if the table has the ids that it issues."""
    frame = table.ids if isinstance(table, Trial) else table
    if frame is not None:
        for places in find_columns(frame, real.schema.layout.id).values():
            if places and frame.iloc[:100, places[0]].astype(str).str.fullmatch(r"SYN\d+").all():
                return "pybridge, going by its ids"
    return ""
