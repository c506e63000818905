"""The software that a study's results depend on."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata

import pybridge
from pybridge.engines import get_engine

# Only some studies use these: see `Study.libraries`.
DETECTION = ("xgboost",)
_ALWAYS = ("numpy", "pyvinecopulib", "scipy", "numba", "pandas", "pyarrow")
_IN_R = ("mice", "survival", "nnet", "MASS", "rpart", "ranger")  # the last four for mice's imputers
_RECORDED_ONLY = ("python", "pyarrow")  # they compute no result
_DISTRIBUTIONS = {"xgboost": ("xgboost-cpu", "xgboost")}


def versions(engine: str) -> dict[str, str]:
    """The software that is installed here. Raises `SetupError` if the engine cannot run."""
    found = {"pybridge": pybridge.__version__, "python": platform.python_version()}
    for name in (*_ALWAYS, *DETECTION):
        for distribution in _DISTRIBUTIONS.get(name, [name]):
            with suppress(metadata.PackageNotFoundError):
                found.setdefault(name, metadata.version(distribution))
    if get_engine(engine).name == "r":
        from pybridge.engines.r import REngine

        r = REngine()
        found["R"] = str(r.version())
        found |= {name: version for name in _IN_R if (version := r.version(name))}
    return found


def decisive(found: Mapping[str, str]) -> list[str]:
    """The libraries whose next release may give other numbers from the same seed."""
    return [name for name in found if name not in _RECORDED_ONLY]


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """The decisive versions that differ. What one side lacks, it cannot have used."""
    for name in decisive(before):
        if now.get(name, before[name]) != before[name]:
            yield f"`versions.{name}` was {before[name]!r} and is now {now[name]!r}"
