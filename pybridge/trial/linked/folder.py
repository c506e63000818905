"""Linked tables in and out of a folder, which has a file for each."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing, located
from pybridge.base.outputs import check_folder, check_output, filling
from pybridge.table import formats
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import FileOptions
from pybridge.trial.files import required_spec, write_table
from pybridge.trial.linked.spec import LinkedSpec, as_linked_spec
from pybridge.trial.linked.trial import LinkedTrial


def table_files(folder: Path, names: Iterable[str] | None = None) -> dict[str, Path]:
    """The folder's files of a known format by their stems: all, or those of these `names`."""
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    wanted = None if names is None else {name.casefold() for name in names}
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        stem = path.stem.casefold()
        if formats.is_table(path) and (wanted is None or stem in wanted):
            if stem in files:
                both = listing([files[stem].name, path.name])
                raise InputError(f"{folder} has two files for one table: {both}. Keep one.")
            files[stem] = path
    if not files:
        which = "of the spec's tables" if wanted else "file that pybridge reads"
        raise InputError(f"{folder} holds {'none' if wanted else 'no'} {which}.")
    check_limit("tables", len(files), "Put the ones that you need in a folder.", str(folder))
    return {path.stem: path for path in files.values()}


def read_file(path: Path, options: FileOptions) -> pd.DataFrame:
    """A file's one table as it was saved, with the file's name in its `attrs`."""
    formats.check_input(path)
    with located(path):
        tables = formats.read(path, options)
        if len(tables) > 1:
            raise InputError(
                f"It holds the tables {listing(tables)}. Save each as its own file, or state one "
                "as `sheet` in the table's `file`."
            )
    ((name, table),) = tables.items()
    table.attrs |= {"file": path.name} | ({"name": name} if name else {})
    return table


def read_folder(folder: Path, spec: LinkedSpec) -> dict[str, pd.DataFrame]:
    """Those of the spec's tables that the folder has, as they were saved."""
    options = {name.casefold(): table.file for name, table in spec.tables.items()}
    files = table_files(folder, spec.tables)
    return {name: read_file(path, options[name.casefold()]) for name, path in files.items()}


@checked
def read_linked(
    folder: str | Path, spec: LinkedSpec | Mapping[str, Any] | str | Path | None = None
) -> LinkedTrial:
    """Read a trial from a folder of linked tables, such as CDISC ADaM data sets.

    Parameters
    ----------
    folder : path
        It has a file for each table, in any format that `read_trial` takes.
    spec : path, dict or LinkedSpec, optional
        Their spec, which `init` drafts. By default, FOLDER.toml beside the folder.

    Returns
    -------
    LinkedTrial
        The tables, cleaned and checked against each other.

    Examples
    --------
    >>> pybridge.write_tables({"dm": pd.DataFrame({"id": [1, 2], "arm": [0, 1]})}, "trial")
    >>> spec = {"id": "id", "arm": "arm", "tables": {"dm": {"kind": "people"}}}
    >>> len(pybridge.read_linked("trial", spec))
    2
    """
    spec = required_spec(Path(folder)) if spec is None else spec
    sources = [Path(spec)] if isinstance(spec, str | PathLike) else []
    folder, spec = Path(folder), as_linked_spec(spec)
    tables = read_folder(folder, spec)
    with located(folder):
        trial = LinkedTrial(tables, spec)
    trial.sources = (*sources, *(folder / table.attrs["file"] for table in tables.values()))
    return trial


def output_files(
    folder: str | Path, attrs: Mapping[str, Mapping[str, Any]], inputs: Iterable[str | Path | None]
) -> dict[str, Path]:
    """Each table's file in the folder. It refuses, before any long work, what cannot be written."""
    folder, inputs, paths = Path(folder), list(inputs), {}
    check_folder(folder)
    for name, about in attrs.items():
        file = str(about.get("file", f"{name}.csv"))
        if Path(file).name != file or file.startswith("."):
            raise InputError(f"{file!r} cannot be the name of a file in {folder}.")
        paths[name] = folder / formats.writable_name(file)
        with located(paths[name]):
            formats.check_writable(paths[name])
        if folder.exists():
            check_output(folder / file, inputs)
            check_output(paths[name], inputs)
    return paths


@checked
def write_tables(
    tables: Mapping[str, pd.DataFrame],
    folder: str | Path,
    inputs: Iterable[str | Path | None] = (),
) -> None:
    """Write linked tables to a folder: all of them, or none.

    Parameters
    ----------
    tables : dict of DataFrame
        The tables by name. A synthetic one gets the real one's file name and format, and any other
        becomes NAME.csv.
    folder : path
        It is made if need be.
    inputs : list of paths, optional
        Files that must not be replaced, such as a trial's `sources`.

    Examples
    --------
    >>> pybridge.write_tables({"doses": pd.DataFrame({"id": [1], "mg": [2.5]})}, "tables")
    >>> pybridge.read_table("tables/doses.csv").mg.tolist()
    [2.5]
    """
    inputs = list(inputs)
    paths = output_files(folder, {name: table.attrs for name, table in tables.items()}, inputs)
    with filling(folder):
        for name, table in tables.items():
            write_table(table, paths[name], inputs)
