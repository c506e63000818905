"""The folders that sit beside the package in a checkout and inside it in a wheel."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(name: Literal["R", "scenarios"]) -> Path:
    """The folder of R functions, or of bundled studies."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parent / name
