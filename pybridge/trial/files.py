"""Tables in and out of files."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing, located
from pybridge.base.outputs import check_output, replacing
from pybridge.table import formats
from pybridge.table.reading_log import ReadingLog
from pybridge.table.spec import FileOptions
from pybridge.trial.encode_like import spec_like
from pybridge.trial.rows import find_columns
from pybridge.trial.spec import Spec
from pybridge.trial.spec_parsing import as_spec
from pybridge.trial.trial import Trial


@checked
def read_trial(
    path: str | Path, spec: Spec | Mapping[str, Any] | str | Path | None = None
) -> Trial:
    """Read a trial from a file.

    Parameters
    ----------
    path : path
        A CSV, TSV, Excel, Parquet, Dataset-JSON, SAS, Stata, SPSS or R file, as its suffix says.
        For a folder, see `read_linked`.
    spec : path, dict or Spec, optional
        A TOML spec, or the keys that `Trial` takes. By default, the .toml file of the same name
        beside `path`.

    Returns
    -------
    Trial
        The columns that the spec names, cleaned and encoded.

    Examples
    --------
    >>> pd.DataFrame({"arm": [0, 1, 0], "y": [2.5, 1.0, None]}).to_csv("trial.csv", index=False)
    >>> trial = pybridge.read_trial("trial.csv", {"arm": "arm", "outcome": "y"})
    >>> len(trial), int(trial.missing.sum())
    (3, 1)
    """
    formats.check_input(Path(path))
    spec = required_spec(Path(path)) if spec is None else spec
    sources = [Path(name) for name in (path, spec) if isinstance(name, str | PathLike)]
    spec = as_spec(spec)
    with located(path):
        trial = Trial(_the_table(Path(path), spec.file, spec.named), spec)
    trial.sources, trial.origin = tuple(sources), trial.origin and trial.origin.numbered()
    return trial


def spec_beside(data: Path) -> Path:
    """The default spec of a file or a folder."""
    if data.is_dir():
        return Path(f"{data.resolve() if data.name in ('', '..') else data}.toml")
    return data.parent / f"{data.stem}.toml"


def required_spec(data: Path) -> Path:
    """The default spec, which must exist."""
    if not (spec := spec_beside(data)).exists():
        arm = [] if data.is_dir() else ["--arm", "COLUMN"]
        command = shlex.join(["pybridge", "init", str(data), *arm, "--out", str(spec)])
        raise InputError(
            f"{data} has no spec {spec.name} beside it. Name one with --spec, or "
            f"draft one: {command}"
        )
    return spec


@checked
def read_table(
    path: str | Path, spec: Spec | Mapping[str, Any] | str | Path | None = None
) -> pd.DataFrame:
    """Read every row and column of a file, with numbers, dates and labels recognized.

    A column that cannot be cleaned stays as it was saved.

    Parameters
    ----------
    path : path
        A file in any format that `read_trial` takes.
    spec : path, dict or Spec, optional
        A trial's spec, for its `file` options, missing codes and column types.

    Returns
    -------
    DataFrame
        Its rows are numbered from 0. `attrs` holds any variable labels and value labels.

    Examples
    --------
    >>> with open("visits.csv", "w") as file:
    ...     print("site;weight", "006;70,5", "012;81,25", sep="\\n", file=file)
    >>> pybridge.read_table("visits.csv")
      site  weight
    0  006   70.50
    1  012   81.25
    """
    spec = Spec("") if spec is None else as_spec(spec)
    formats.check_input(Path(path))
    with located(path):
        table = _the_table(Path(path), spec.file, spec.named if spec.arm else ())
    return _cleaned(table, spec, range(table.shape[1]), strict=False)


def read_like(path: str | Path, real: Trial, synthetic: bool = True) -> pd.DataFrame:
    """A synthetic or held-out table, for `align`.

    A synthetic one is in UTF-8, and one of real people in the real file's encoding. Either may be
    laid out as pybridge writes tables, or else as the real file's [file] options say.
    """
    spec = spec_like(real.schema, real.spec)
    plain = FileOptions(encoding=None if synthetic else spec.file.encoding)
    stated = replace(spec.file, encoding=plain.encoding)

    def read(options: FileOptions) -> pd.DataFrame:
        table = _the_table(Path(path), options, spec.named)
        places = find_columns(
            table, [name for name in spec.columns if not spec.columns[name].levels]
        )
        return _cleaned(table, replace(spec, file=options), chain(*places.values()), strict=True)

    formats.check_input(Path(path))
    with located(path):
        if stated != plain:
            with suppress(InputError):
                return read(plain)
        return read(stated)


def check_table_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, a name that `write_table` would refuse."""
    check_output(path, inputs)
    with located(path):
        formats.check_writable(path)


@checked
def write_table(
    table: pd.DataFrame, path: str | Path, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Write a table in the format that the path's suffix names, whole or not at all.

    Parameters
    ----------
    table : DataFrame
        Its index is not written. Labels in `attrs` are, where the format has them.
    path : path
        A name that ends in .csv, .tsv, .txt, .xlsx, .parquet, .json, .ndjson, .xpt, .dta, .sav,
        .zsav, .rds, .rda or .rdata.
    inputs : list of paths, optional
        Files that must not be replaced, such as a trial's `sources`.

    Examples
    --------
    >>> pybridge.write_table(pd.DataFrame({"dose": [2.5, None]}), "doses.parquet")
    >>> pybridge.read_table("doses.parquet")
       dose
    0   2.5
    1   NaN
    """
    path = Path(path)
    with replacing(path, inputs) as scratch, located(path):
        formats.write(table, scratch, path.stem)


def tables_with(path: Path, options: FileOptions, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    """A file's tables by sheet: its only one, the stated one, or those with most of the columns."""
    tables = formats.read(path, options)
    found = {
        sheet: sum(map(bool, find_columns(table, names).values()))
        for sheet, table in tables.items()
    }
    return {sheet: tables[sheet] for sheet in tables if found[sheet] == max(found.values())}


def _the_table(path: Path, options: FileOptions, names: Sequence[str]) -> pd.DataFrame:
    tables = tables_with(path, options, names)
    if len(tables) > 1:
        raise InputError(
            f"The trial could be in {listing(tables)}. State which as `sheet` under [file]."
        )
    return next(iter(tables.values()))


def _cleaned(table: pd.DataFrame, spec: Spec, places: Iterable[int], strict: bool) -> pd.DataFrame:
    log = ReadingLog()
    cleaner, clean = spec.cleaner(table, log), table.copy(deep=False)
    for place in places:
        cells = table.iloc[:, place]
        with log.collecting():
            values = cleaner.clean(cells, spec.column(cells.name))
            # The substitutes of `read_like` are the real trial's. Others would mean nothing.
            if strict or not cleaner.spellings[cells.name].limits:
                clean.isetitem(place, values)
    if strict:
        log.raise_problems()
        return clean
    return clean.reset_index(drop=True)
