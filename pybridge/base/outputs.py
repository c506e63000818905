"""Outputs are written whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pybridge.base.errors import InputError


def check_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> Path:
    """Refuse an output that could not be written, or that is one of the inputs under any name."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it first.")
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Name a file to write.")
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input. Choose another name for the output.")
    return path


@contextmanager
def replacing(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that becomes `path` if the block succeeds."""
    path = check_output(path, inputs)
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}.") from None
    finally:
        scratch.unlink(missing_ok=True)
