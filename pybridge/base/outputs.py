"""Outputs are written whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pybridge.base.errors import InputError


class Batch:
    """The outputs of one `together` block, until they take their names."""

    def __init__(self) -> None:
        self.written: dict[Path, Path] = {}  # scratch file -> output
        self.scratch: list[Path] = []
        self.folders: list[Path] = []  # made for the outputs; outermost first

    def discard(self) -> None:
        """Remove what is left of the scratch files, and the new folders that are still empty."""
        for path in self.scratch:
            path.unlink(missing_ok=True)
        for folder in reversed(self.folders):
            with suppress(OSError):
                folder.rmdir()


unfinished: set[Batch] = set()  # for a process that must end without leaving its blocks
_current: ContextVar[Batch] = ContextVar("batch of outputs")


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


def check_folder(folder: Path | None) -> None:
    """Refuse a file where a folder is to be written into."""
    if folder is not None and folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder to write into.")


@contextmanager
def together() -> Iterator[Batch]:
    """The outputs written in this block all appear at its end, or none does if it fails."""
    if outer := _current.get(None):
        yield outer
        return
    batch = Batch()
    token = _current.set(batch)
    try:
        unfinished.add(batch)
        yield batch
        for scratch, path in batch.written.items():
            with _writing(path):
                scratch.replace(path)
    finally:
        _current.reset(token)
        batch.discard()
        unfinished.discard(batch)


@contextmanager
def replacing(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that becomes `path` if the block succeeds."""
    path = check_output(path, inputs)
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial{path.suffix}")
    with together() as batch, _writing(path):
        batch.scratch.append(scratch)
        try:
            yield scratch
        except Exception:
            if scratch.exists():
                _confirm(scratch)  # a full disk is then the cause, whatever the writer calls it
            raise
        _confirm(scratch)
        batch.written[scratch] = path


@contextmanager
def filling(folder: str | Path) -> Iterator[Path]:
    """Yield a folder, made if need be, whose outputs are written `together`."""
    folder = Path(folder)
    with together() as batch:
        batch.folders += [path for path in (*folder.parents[::-1], folder) if not path.exists()]
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        yield folder


def _confirm(scratch: Path) -> None:
    """Raise an `OSError` if the file may have been cut short, whatever its writer reported.

    A write that met a full disk, a quota or `ulimit -f` filled all the room that there was. So a
    file that can take one more byte was not stopped by any of them.
    """
    with scratch.open("rb+", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        os.fsync(file.fileno())  # a network drive reports a full disk only now
        file.truncate(size)
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}.") from None
