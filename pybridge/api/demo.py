"""ACTG 175 from data to report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis.effects import pooled_effect
from pybridge.analysis.endpoints import endpoints
from pybridge.api.data import data
from pybridge.api.doctor import doctor
from pybridge.api.evaluate import evaluate
from pybridge.api.synthesize import fit, generate
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.base.outputs import filling
from pybridge.base.results import Result
from pybridge.engines import get_engine
from pybridge.synth.methods import DEFAULT
from pybridge.trial.align import align
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

_MADE = ("synthetic.csv", "model.json", "report.html")


@dataclass(repr=False)
class Demo(Result):
    """The real trial beside the synthetic one, and the files that were written."""

    folder: Path
    lines: list[str]
    table: pd.DataFrame
    differing_cells: dict[str, int]  # between the engines, by method; empty without R
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        return "\n".join(self.lines)

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def to_dict(self) -> dict[str, Any]:
        files = [self.folder / name for name in ("actg175.csv", "actg175.toml", *_MADE)]
        return super().to_dict() | {"differing_cells": self.differing_cells, "files": files}


@checked
def demo(out: str | Path = "pybridge-demo", *, engine: str | None = None, seed: int = 0) -> Demo:
    """Write ACTG 175, a model of it, a synthetic version and its report into a folder.

    Parameters
    ----------
    out
        The folder, which is made if need be.
    engine
        "python" or "r". By default R where it is present, and then the two engines' synthetic
        tables are compared.
    seed
        Fixes every random number.

    Returns
    -------
    Demo
        The real trial's summaries beside the synthetic one's.

    Examples
    --------
    >>> shown = pybridge.demo("demo", engine="python")
    >>> (shown.folder / "report.html").exists()
    True
    """
    with filling(out) as folder:
        taken = [name for name in _MADE if (folder / name).exists()]
        if taken and not (folder / "actg175.toml").exists():
            raise InputError(f"{folder / taken[0]} is not the demo's. Choose another folder.")
        return _demo(folder, engine, seed)


def _demo(folder: Path, engine: str | None, seed: int) -> Demo:
    engine = get_engine(engine or ("r" if doctor().r_ready else "python")).name
    trial = data("actg175", folder / "actg175.csv", engine=engine)
    model = fit(trial, engine=engine, seed=seed)
    synthetic = model.sample(seed=seed, replica=True)
    lines = [f"ACTG 175: {len(trial):,} people with HIV, in four arms.", f"{model.headline()}."]
    differing = {}
    if engine == "r":
        for method in (DEFAULT, "mi"):
            r, python = (
                pd.DataFrame(generate(trial, method, engine=name, seed=seed, baseline="chain"))
                for name in ("r", "python")
            )
            ours, theirs = (table.astype(str).fillna("") for table in (python, r))
            differing[method] = int((ours != theirs).to_numpy().sum())
            lines.append(
                f"R and Python engines, {method}, seed {seed}: {differing[method]:,} of "
                f"{r.size:,} cells differ."
            )
    else:
        lines.append("R was not used, so the engines were not compared. See `pybridge doctor`.")
    evaluation = evaluate(trial, synthetic, seed=seed)
    write_table(synthetic, folder / "synthetic.csv")
    model.save(folder / "model.json")
    evaluation.save(folder / "report.html")
    real, made = map(_describe, align(trial, synthetic))
    table = pd.DataFrame({"real": real, "synthetic": made}).reset_index(names="measure")
    return Demo(folder, lines, table, differing, trial.notes + model.notes)


def _describe(trial: Trial) -> dict[str, str]:
    columns = dict(zip(trial.schema.names, trial.values.T, strict=True))
    rows = {"people": f"{len(trial):,}"}
    for name in ("age", "wtkg", "cd40", "cd420", "cd496"):
        cells = columns[name]
        rows[f"{name}, mean (SD)"] = f"{np.nanmean(cells):.1f} ({np.nanstd(cells, ddof=1):.1f})"
    rows["cd496 missing"] = f"{np.isnan(columns['cd496']).mean():.1%}"
    rows["event"] = f"{columns['cens'].mean():.1%}"
    odds, lower, upper = pooled_effect(
        trial, endpoints(trial.schema)[0], get_engine("python")
    ).reported()
    rows["odds ratio, active arms"] = f"{odds:.2f} ({lower:.2f} to {upper:.2f})"
    return rows
