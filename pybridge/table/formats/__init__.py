"""The file formats. Each module has `read` and `write`, and is imported only when it is used.

A reader returns a file's tables by name, as saved. Rows are numbered as the user sees them.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

import pandas as pd

from pybridge.base.errors import InputError, suggest
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import FileOptions

_MODULES = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "text"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    ".parquet": "parquet",
    **dict.fromkeys([".json", ".ndjson"], "dataset_json"),
    **dict.fromkeys([".xpt", ".sas7bdat", ".dta", ".sav", ".zsav"], "labelled"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "r"),
}
_READ_ONLY = {".sas7bdat": ".xpt", ".xlsm": ".xlsx"}  # with the nearest format that is written


def check_input(path: Path) -> None:
    """Refuse what is not a file of a known format and a size within the limit."""
    if path.is_dir():
        raise InputError(
            f"{path} is a folder, not a file. Name one table in it. Only init, generate, fit and "
            "evaluate take linked tables, which read_linked reads in Python."
        )
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.suffix.lower() not in _MODULES:
        raise InputError(f"{path}: pybridge reads {', '.join(_MODULES)}. Save it as one of these.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Export the table again.")
    check_limit("bytes", path.stat().st_size, "Save the part that you need.", str(path))


def check_writable(path: str | Path) -> None:
    """Refuse a suffix that names no format that pybridge writes."""
    known = [suffix for suffix in _MODULES if suffix not in _READ_ONLY]
    if Path(path).suffix.lower() not in known:
        raise InputError(f"The output's name must end in one of {', '.join(known)}.")


def writable_name(name: str) -> str:
    """A file's name, with the nearest format's suffix if its own cannot be written."""
    suffix = Path(name).suffix
    return name.removesuffix(suffix) + _READ_ONLY.get(suffix.lower(), suffix)


def is_table(path: Path) -> bool:
    """Whether it is a file of a known format, and neither hidden nor Excel's lock."""
    return path.suffix.lower() in _MODULES and path.name[0] not in ".~" and path.is_file()


def is_text(path: Path) -> bool:
    """Whether the suffix names a CSV or TSV file."""
    return _MODULES.get(path.suffix.lower()) == "text"


def read(path: Path, options: FileOptions) -> dict[str, pd.DataFrame]:
    """The file's tables, or the one that the options name."""
    try:
        tables: dict[str, pd.DataFrame] = _module(path).read(path, options)
    except (InputError, MemoryError):
        raise
    except PermissionError:
        raise InputError("You have no permission to read it.") from None
    except Exception as error:  # the libraries share no type of error for a damaged file
        raise InputError(
            f"Cannot read it as {path.suffix.lower()}: {str(error)[:200].rstrip('.')}. It may be "
            "damaged, or in another format. If its text is not UTF-8, save it as that, or for a "
            'real table state encoding = "utf-16" or the like under [file].'
        ) from None
    if not tables:
        raise InputError("It holds no table.")
    return tables


def write(table: pd.DataFrame, path: Path, name: str) -> None:
    """Write a table. `name` is its name inside the file, where the format has one.

    A table that stands for a real `file` of this format has that file's inner name instead.
    """
    check_writable(path)
    if writable_name(table.attrs.get("file", "")).lower().endswith(path.suffix.lower()):
        name = table.attrs.get("name") or name
    _module(path).write(table.rename(columns=str).reset_index(drop=True), path, name)


def chosen(sheets: list[str], options: FileOptions) -> list[str]:
    """The stated sheet or object of a file, or else all."""
    if options.sheet is not None and options.sheet not in sheets:
        raise InputError(f"There is no sheet {options.sheet!r}. {suggest(options.sheet, sheets)}")
    return sheets if options.sheet is None else [options.sheet]


def numbered(table: pd.DataFrame, first: int = 1) -> pd.DataFrame:
    """The table with its rows numbered from `first`."""
    return table.set_axis(pd.RangeIndex(first, first + len(table)))


def _module(path: Path) -> ModuleType:
    return import_module(f"{__name__}.{_MODULES[path.suffix.lower()]}")
