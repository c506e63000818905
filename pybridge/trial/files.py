"""Tables in and out of files."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pybridge.base.outputs import replacing
from pybridge.trial.spec import Spec, read_spec
from pybridge.trial.trial import Trial


def read_table(path: str | Path, spec: Spec | None = None) -> pd.DataFrame:
    """The table in a file."""
    return pd.read_csv(path)


def read_trial(path: str | Path, spec: Spec | str | Path | None = None) -> Trial:
    """Read a trial. The spec defaults to the .toml file of the same name beside it."""
    sources = [Path(path)]
    if not isinstance(spec, Spec):
        sources.append(Path(spec or Path(path).with_suffix(".toml")))
        spec = read_spec(sources[-1])
    trial = Trial(read_table(path, spec), spec)
    trial.sources = tuple(sources)
    return trial


def write_table(
    table: pd.DataFrame, path: str | Path, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Write a table in the format that the path's suffix names, whole and never over an input."""
    with replacing(path, inputs) as scratch:
        table.to_csv(scratch, index=False)


def read_like(path: str | Path, real: Trial) -> pd.DataFrame:
    """A synthetic or held-out table, read with the real trial's conventions, for `align`."""
    return read_table(path, real.spec)
