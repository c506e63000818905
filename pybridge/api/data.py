"""The bundled tables, as trials and as files."""

from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, SetupError, choose
from pybridge.base.notes import Note
from pybridge.base.outputs import replacing
from pybridge.trial.bundled import BUNDLED, Bundled
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

_IN_ADAM = {"simulated-adam": True, "simulated-linked": False}


@checked
def data(name: str, out: str | Path | None = None, *, engine: str = "python") -> Any:
    """A bundled public trial or cohort, or a simulated trial in linked tables, to try things on.

    Parameters
    ----------
    name
        "actg175", "actg175-complete", "pbcseq", "rotterdam" or "lalonde"; or, in linked tables,
        "simulated-adam" or "simulated-linked", which has the same people under ordinary names.
    out
        A file to write the table to. Its spec is written beside it. Linked tables are
        written to a folder, without a spec.
    engine
        "r" takes the table from the R package that publishes it, where that is installed, and
        checks it against the bundled copy.

    Returns
    -------
    Trial, or for linked tables a dict of DataFrame

    Examples
    --------
    >>> len(pybridge.data("actg175"))
    2139
    >>> list(pybridge.data("simulated-adam"))
    ['adsl', 'adqs', 'adlb', 'adae', 'adtte']
    """
    source = choose("bundled table", name, {**BUNDLED, **_IN_ADAM})
    if not isinstance(source, Bundled):
        return _simulated(bool(source), out)
    whole, notes = source.whole(), []
    if choose("engine", engine.lower(), {"python": False, "r": True}):
        whole, origin = _from_r(source, whole)
        notes.append(Note("data", "", origin))
    table = source.part(whole)
    trial = Trial(table, source.spec())
    trial.notes += tuple(notes)
    if out is not None:
        _write(table, source, Path(out))
    return trial


def _simulated(adam: bool, out: str | Path | None) -> dict[str, pd.DataFrame]:
    from pybridge.trial.linked.folder import write_tables
    from pybridge.trial.linked.simulated import simulated_trial

    tables = simulated_trial(adam=adam)
    for name, table in tables.items():
        table.attrs["file"] = f"{name}.{'xpt' if adam else 'csv'}"
    if out is not None:
        write_tables(tables, out)
    return tables


def _from_r(source: Bundled, bundled: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    from pybridge.engines.r import REngine

    r = REngine()
    if not r.has_package(source.package):
        return bundled, f"the R package {source.package} is not installed; this is the bundled copy"
    table = r.package_table(source.package, source.item)
    try:
        pd.testing.assert_frame_equal(
            table.astype(bundled.dtypes.to_dict()), bundled, rtol=1e-12, atol=0
        )
    except (AssertionError, KeyError, TypeError, ValueError):
        raise SetupError(
            f"{source.item} in the R package {source.package} differs from the bundled copy. "
            "Reinstall that package, or use --engine python for the bundled copy."
        ) from None
    return table, f"taken from the R package {source.package}; it equals the bundled copy"


def _write(table: pd.DataFrame, source: Bundled, out: Path) -> None:
    spec, text = out.with_suffix(".toml"), source.spec_file.read_bytes()
    if spec.is_file() and spec.read_bytes() != text:
        raise InputError(f"{spec} holds another spec. Move it, or choose another name than {out}.")
    with replacing(spec) as scratch:
        scratch.write_bytes(text)
        write_table(table, out)
