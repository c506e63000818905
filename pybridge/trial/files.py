"""Tables in and out of files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError, listing
from pybridge.base.outputs import check_output, replacing
from pybridge.table import formats
from pybridge.table.reading_log import ReadingLog
from pybridge.table.spec import FileOptions
from pybridge.trial.encode import spec_like
from pybridge.trial.rows import find_columns
from pybridge.trial.spec import Spec, read_spec
from pybridge.trial.trial import Trial


def read_trial(path: str | Path, spec: Spec | str | Path | None = None) -> Trial:
    """Read a trial. The spec defaults to the .toml file of the same name beside it."""
    sources = [Path(path)]
    formats.check_input(Path(path))
    if not isinstance(spec, Spec):
        sources.append(Path(spec or Path(path).with_suffix(".toml")))
        if spec is None and not sources[-1].exists():
            raise InputError(
                f"{path} has no spec {sources[-1].name} beside it. Name one with --spec, or "
                f"draft one: pybridge init {path} --arm COLUMN --out {sources[-1]}"
            )
        spec = read_spec(sources[-1])
    with about(path):
        trial = Trial(_the_table(Path(path), spec.file, spec.named), spec)
    trial.sources, trial.origin = tuple(sources), trial.origin and trial.origin.numbered()
    return trial


def read_table(path: str | Path, spec: Spec | None = None) -> pd.DataFrame:
    """Every row and column of a file. A column that cannot be cleaned stays as it was saved."""
    spec = spec or Spec("")
    formats.check_input(Path(path))
    with about(path):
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
    with about(path):
        if stated != plain:
            with suppress(InputError):
                return read(plain)
        return read(stated)


def check_table_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, a name that `write_table` would refuse."""
    check_output(path, inputs)
    with about(path):
        formats.check_writable(path)


def write_table(
    table: pd.DataFrame, path: str | Path, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Write a table in the format that the path's suffix names, whole and never over an input."""
    path = Path(path)
    with replacing(path, inputs) as scratch, about(path):
        formats.write(table, scratch, path.stem)


@contextmanager
def about(path: str | Path) -> Iterator[None]:
    """Name the file in any `InputError` of the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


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
        with log.checking():
            values = cleaner.clean(cells, spec.column(cells.name))
            # The substitutes of `read_like` are the real trial's. Others would mean nothing.
            if strict or not cleaner.spellings[cells.name].limits:
                clean.isetitem(place, values)
    if strict:
        log.settle()
        return clean
    return clean.reset_index(drop=True)
