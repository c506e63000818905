"""The largest input that pybridge takes. docs/reference/files.md states the same figures."""

from pybridge.base.errors import InputError
from pybridge.base.resources import require_memory

_LIMITS = {
    "bytes": 2_000_000_000,
    "tables": 100,
    "rows": 10_000_000,
    "columns": 10_000,
    "cells": 250_000_000,
    "variables": 2_000,
    "visits": 200,
    "arms": 50,
    "levels": 1_000,
}
_CELL_BYTES = 64  # of memory at the peak of reading, beside the length of any text
_SMALLER = "Save the part that you need as its own file."


def most(what: str) -> int:
    """The limit on rows, columns, levels and so on."""
    return _LIMITS[what]


def check_limit(what: str, count: int, remedy: str, holder: str = "The table") -> None:
    """Refuse `count` rows, columns, levels and so on, if that is past the limit."""
    if count > most(what):
        raise InputError(f"{holder} has {count:,} {what}; the limit is {most(what):,}. {remedy}")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table that is past a limit, or that the memory could not hold."""
    for what, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        check_limit(what, count, _SMALLER)
    require_memory(rows * columns * _CELL_BYTES, f"Reading {rows * columns:,} cells", _SMALLER)


def check_unpacked(size: int, memory: float) -> None:
    """Refuse a file that unpacks to `size` bytes or more, and takes this much more `memory`."""
    check_limit("bytes", size, _SMALLER, "Unpacked, it")
    require_memory(memory, "Reading it", _SMALLER)
