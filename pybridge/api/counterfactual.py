"""What each real patient would show in each arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from pybridge.api.synthesize import fit
from pybridge.base import seeds
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.words import counted
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.report.counterfactual import counterfactual_page
from pybridge.report.page import Page
from pybridge.synth.model import Model, read_model
from pybridge.synth.ode import cohort as outside
from pybridge.synth.ode.coding import learn_coding
from pybridge.synth.ode.counterfactuals import predict
from pybridge.synth.ode.curves import one_per_column, trajectory_curves
from pybridge.synth.ode.fitting import bootstrap_networks, trained_network
from pybridge.synth.ode.quantities import checked_times, quantities
from pybridge.synth.ode.tables import PredictionTables, caveats
from pybridge.synth.ode.trained import NetworkRunner
from pybridge.trial.files import read_like, write_table
from pybridge.trial.trial import Trial

MAX_ROWS = 20_000_000
_ROW_BYTES = 200  # of the predictions, their table and its file
_FEWER = "Name fewer times or columns."
MIN_REFITS, MAX_REFITS = 3, 200
REAL_PEOPLE = "These rows describe real people. Protect them as you do the trial's own data."


@dataclass(repr=False)
class Counterfactuals(Result):
    """Each real person's predicted values in every arm, as `counterfactual` returns them.

    They are as confidential as the records that they come from.

    Attributes
    ----------
    trial : Trial
        The trial that the network learned.
    model : Model
        Its neural_ode model, which can be saved and used again.
    overlap : DataFrame or None
        With a cohort: per baseline variable, its standardized difference from the trial, and the
        shares outside the trial's range and missing.
    """

    trial: Trial
    model: Model
    overlap: pd.DataFrame | None
    seed: int
    sources: tuple[Path, ...]
    _runner: NetworkRunner
    _tables: PredictionTables
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        """Whose predictions these are, and any warning of poor overlap."""
        whose = "the trial" if self.overlap is None else "an outside cohort"
        people = counted(len(self._tables.people), "person", "people")
        lines = [f"{people} of {whose}, each in every arm", REAL_PEOPLE]
        if self.overlap is not None and (
            poor := [*self.overlap.loc[outside.poor_overlap].variable]
        ):
            lines.append(f"Poor overlap with the trial in {listing(poor)}: see the notes.")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """A row per person, arm, time and quantity. See docs/reference/counterfactuals.md."""
        return self._tables.individual(observed=self.overlap is None)

    def means(self) -> pd.DataFrame:
        """The mean over people, and the mean effect against control, by arm, time and quantity."""
        return self._tables.means()

    def summary(self) -> pd.DataFrame:
        """The means at each quantity's last time."""
        last = self.means().drop_duplicates(["quantity", "arm"], keep="last")
        return last.sort_values(["quantity", "arm"])

    def to_dict(self) -> dict[str, Any]:
        """The means and the overlap. People's own rows go to a file only."""
        overlap = None if self.overlap is None else records(self.overlap)
        table = records(self.means())
        headline = self.headline()
        return {"headline": headline, "table": table, "notes": self.notes, "overlap": overlap}

    def save(self, path: str | Path) -> None:
        """Write the people's rows, in the format that the path's suffix names."""
        write_table(self.to_frame(), path, self.sources)

    def page(self) -> Page:
        """Plots over time of observed, reconstructed, counterfactual and synthetic values."""
        curves = partial(trajectory_curves, self._runner, max(self._tables.times), self.seed)
        return counterfactual_page(
            trial=self.trial,
            cohort=None if self.overlap is None else self._tables.people,
            synthetic=self.model.draw(max(len(self.trial), 2000), self.seed).observed,
            quantities=one_per_column(self._tables.quantities, self.trial, self._runner.coding),
            curves=curves,
            headline=self.headline().splitlines(),
            means=self.summary(),
            overlap=self.overlap,
            notes=self.notes,
        )


@checked
def counterfactual(
    trial: Trial,
    model: Model | str | Path | None = None,
    *,
    cohort: pd.DataFrame | str | Path | None = None,
    match: bool = False,
    times: float | Sequence[float] | np.ndarray | None = None,
    columns: str | Sequence[str] | None = None,
    refits: int = 0,
    seed: int | None = None,
    network: Mapping[str, Any] | None = None,
) -> Counterfactuals:
    """Predict each patient's repeated measurements in every arm, by a neural ODE.

    Each patient is encoded as they were observed, and the ODE is solved under each arm. The
    result describes real people.

    Parameters
    ----------
    trial : Trial
        A trial with repeated measurements.
    model : Model or path, optional
        A neural_ode model of this trial. Without it, one is fitted.
    cohort : DataFrame or path, optional
        Predict these people instead, from their baseline alone.
    match : bool, default False
        Keep only the cohort's people who have a propensity-score match in the trial.
    times : float or sequence of float, optional
        Any times up to twice the trial's follow-up. By default, the visits.
    columns : str or sequence of str, optional
        The repeated columns to predict. By default, all.
    refits : int, default 0
        Bootstrap refits of the network, from 3 to 200, which give the effects intervals.
    seed : int, optional
        Fixes the training and the draws.
    network : dict, optional
        The options of a network that is fitted here, such as ``{"epochs": 200}``.

    Returns
    -------
    Counterfactuals
        With `to_frame()` for people, `means()` for arms, and `page()` for plots.

    Examples
    --------
    A tiny network, so that this is quick; leave `network` out for real use.

    >>> visits = pybridge.data("pbcseq").to_frame()
    >>> long = {"time": "day", "schedule": [0, 365, 730]}
    >>> trial = pybridge.Trial(visits, id="id", arm="trt", visits=["albumin"], long=long)
    >>> found = pybridge.counterfactual(trial, network={"epochs": 2, "width": 4}, seed=1)
    >>> len(found.means())  # two arms at three times
    6
    """
    trial.require_fixed_arm("a counterfactual")
    seed, sources = seeds.settle(seed), [*trial.sources]
    if isinstance(model, str | Path):
        model = read_model(model)
    if model is not None:
        _check_model(model, trial, network)
        sources += model.sources
    protected = cache(partial(apply_disclosure_control, trial))
    coding = learn_coding(protected())[0] if model is None else trained_network(model.fitted).coding
    people, overlap, notes = trial, None, list[Note]()
    if cohort is not None:
        sources += [] if isinstance(cohort, pd.DataFrame) else [Path(cohort)]
        people, partners = _cohort(cohort, trial), None
        if match:
            people, partners = outside.match_cohort(trial, people)
        overlap = outside.overlap(trial, people, partners)
        notes += [*people.notes, *outside.overlap_notes(overlap, match)]
    elif match:
        raise InputError("Matching is for an outside cohort. Give one, or leave matching out.")
    wanted = quantities(coding, trial, columns)
    at = checked_times(coding, times, wanted)
    _check_size(len(people) * coding.arms * len(at) * len(wanted), refits)

    model = model or cast(Model, fit(trial, "neural_ode", seed=seed, network=network))
    learned = trained_network(model.fitted)
    runner, coding = NetworkRunner(learned), learned.coding  # the first one only served the checks
    wanted = quantities(coding, trial, columns)
    others = (
        bootstrap_networks(learned, coding.tensors(protected()), refits, seed) if refits else []
    )
    prediction = predict(runner, coding.tensors(people), at, wanted, seed, others)
    notes += [note for note in model.notes if note.step == "network"]
    notes += caveats(trial, coding, at, wanted)
    tables = PredictionTables(prediction, people, at, wanted, coding)
    return Counterfactuals(trial, model, overlap, seed, (*sources,), runner, tables, (*notes,))


def _check_model(model: Model, trial: Trial, network: Mapping[str, Any] | None) -> None:
    designs = [
        (
            [(v.name, v.discrete) for v in s.variables],
            s.visit_times,
            s.variables[s.arm].levels,
            s.control,
        )
        for s in (model.schema, trial.schema)
    ]
    if designs[0] != designs[1]:
        raise InputError(
            "The model has other columns, types, visits or arms than this trial. Give the data and "
            "the spec that it was fitted on. Other people go in as a cohort."
        )
    if network is not None:
        raise InputError("The model is already trained, so it takes no training settings.")


def _cohort(cohort: pd.DataFrame | str | Path, trial: Trial) -> Trial:
    if isinstance(cohort, pd.DataFrame):
        return outside.read_cohort(cohort, trial)
    table = read_like(cohort, trial, synthetic=False)
    with located(cohort):
        return outside.read_cohort(table, trial)


def _check_size(rows: int, refits: int) -> None:
    if refits and refits not in range(MIN_REFITS, MAX_REFITS + 1):
        raise InputError(f"Refits must be 0, or {MIN_REFITS} to {MAX_REFITS}, not {refits}.")
    if rows > MAX_ROWS:
        raise InputError(f"That would be {rows:,} rows; the limit is {MAX_ROWS:,}. {_FEWER}")
    require_memory(rows * (_ROW_BYTES + 8 * refits), f"Predicting {rows:,} rows", _FEWER)
