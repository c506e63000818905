"""What is installed, which R is used, and the remedy for what is absent."""

import platform
import sys
from dataclasses import dataclass
from importlib import metadata
from typing import Any, NamedTuple

import pandas as pd

from pybridge import __version__
from pybridge.base.errors import SetupError
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.engines.r import REngine
from pybridge.engines.r.install import find_home, release
from pybridge.imputation.imputers import BUNDLED_IMPUTERS

# The oldest and newest releases that the Python engine is checked against.
_CHECKED = {"R": ("4.3", "4.5"), "mice": ("3.16", "3.19")}


class Component(NamedTuple):
    """One thing that pybridge runs on."""

    part: str
    version: str
    place: str = ""


@dataclass(repr=False)
class Checkup(Result):
    """The parts that were found. Each problem is a note, with its remedy."""

    parts: list[Component]
    r_ready: bool
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        if self.r_ready:
            return "Both engines are ready: python and r."
        return "The python engine is ready. The r engine is not: the notes give the remedy."

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.parts)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"engines": {"python": True, "r": self.r_ready}}


def doctor() -> Checkup:
    """Check the installation of both engines. R is optional, so its absence is no error.

    Returns
    -------
    Checkup
        The versions found. Its notes give the remedy for each problem.

    Examples
    --------
    >>> pybridge.doctor().to_frame().part[:2].tolist()
    ['pybridge', 'Python']
    """
    parts = [
        Component("pybridge", __version__),
        Component("Python", platform.python_version(), sys.prefix),
    ]
    parts += [Component(name, metadata.version(name)) for name in ("numpy", "pandas", "numba")]
    try:
        r = REngine()
    except SetupError as error:
        return Checkup(parts, False, (Note("R", "", str(error)),))

    parts.append(Component("R", str(r.version()), str(find_home())))
    parts.append(Component("rpy2", metadata.version("rpy2")))
    problems: list[Note] = []
    cautions: list[Note] = []
    optional = {one.r_package: one.name for one in BUNDLED_IMPUTERS if one.r_package}
    for package in ("mice", "survival", *optional):
        try:
            parts.append(Component(package, r.require(package)))
        except SetupError as error:
            if package in optional:
                cautions.append(Note("R", "", f"for the imputer {optional[package]} only: {error}"))
            else:
                problems.append(Note("R", "", str(error)))
    for name, version, _ in (part for part in parts if part.part in _CHECKED):
        oldest, newest = _CHECKED[name]
        if not release(oldest) <= release(version) <= release(newest):
            checked = f"the python engine is checked against {name} {oldest} to {newest}"
            cautions.append(Note("R", "", f"{checked}; for {version}, run `pybridge crosscheck`"))
    return Checkup(parts, not problems, (*problems, *cautions))
