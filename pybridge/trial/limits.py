"""The largest input that pybridge takes. docs/files.md states the same figures."""

from pybridge.base.errors import InputError

_LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 10_000_000,
    "columns": 10_000,
    "cells": 250_000_000,
    "variables": 2_000,
    "visits": 200,
    "arms": 50,
    "levels": 1_000,
}


def most(what: str) -> int:
    """The limit on rows, columns, levels and so on."""
    return _LIMITS[what]


def check_limit(what: str, count: int, remedy: str, holder: str = "The table") -> None:
    """Refuse `count` rows, columns, levels and so on, if that is past the limit."""
    if count > most(what):
        raise InputError(f"{holder} has {count:,} {what}; the limit is {most(what):,}. {remedy}")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table that is too large."""
    for what, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        check_limit(what, count, "Save the part that you need as its own file.")
