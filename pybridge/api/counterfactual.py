"""What each real patient would show in each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.api.synthesize import fit
from pybridge.base import seeds
from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.words import counted
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.report.page import Page
from pybridge.report.trajectories import trajectories_page
from pybridge.synth.model import Model, load_model
from pybridge.synth.ode import cohort as outside
from pybridge.synth.ode.coding import ChannelCoding, learn_coding
from pybridge.synth.ode.counterfactuals import CounterfactualPrediction, predict
from pybridge.synth.ode.fitting import bootstrapped, whole
from pybridge.synth.ode.learned import Runner
from pybridge.synth.ode.quantities import Quantity, checked_times, quantities
from pybridge.trial.files import about, read_like, write_table
from pybridge.trial.trial import Trial, check_trial

MOST_ROWS = 20_000_000
_ROW_BYTES = 200  # of the predictions, their table and its file
_FEWER = "Name fewer times or columns."
FEWEST_REFITS, MOST_REFITS = 3, 200
REAL_PEOPLE = "These rows describe real people. Protect them as you do the trial's own data."


@dataclass(repr=False)
class Counterfactuals(Result):
    """Predictions for real people. They are as confidential as the records they come from."""

    trial: Trial
    model: Model
    runner: Runner
    people: Trial  # the trial's, or the cohort's
    times: tuple[float, ...]
    wanted: list[Quantity]
    prediction: CounterfactualPrediction
    overlap: pd.DataFrame | None  # of a cohort with the trial, per baseline variable
    seed: int
    sources: tuple[Path, ...]
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        whose = "the trial" if self.overlap is None else "an outside cohort"
        people = counted(len(self.people), "person", "people")
        lines = [f"{people} of {whose}, each in every arm", REAL_PEOPLE]
        if self.overlap is not None and (poor := [*self.overlap.loc[outside.poor].variable]):
            lines.append(f"Poor overlap with the trial in {listing(poor)}: see the notes.")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """A row per person, arm, time and quantity. docs/counterfactuals.md has the columns."""
        found, schema = self.prediction, self.people.schema
        person, arm, time, quantity = np.indices(found.estimate.shape, np.int32).reshape(4, -1)
        columns: dict[str, Any] = self._keys(arm, time, quantity)
        values = {"estimate": found.estimate, "lower": found.lower, "upper": found.upper}
        values |= _effects(found.effect, found.effect_reach)
        columns |= {name: cells.ravel() for name, cells in values.items()}
        if self.overlap is None:
            columns["factual"] = self.people.values[person, schema.arm] == arm
            seen, times = self._observed()
            columns["observed"] = np.where(columns["factual"], seen[person, time, quantity], np.nan)
            if self.people.times is not None:
                columns["observed_time"] = times[person, time] + 0 * columns["observed"]
        ids, origin = self.people.ids, self.people.origin
        if ids is None:
            rows = np.arange(len(self.people)) if origin is None else origin.rows
            ids = pd.DataFrame({"row": rows + 1})
        named = {"id_" * (name in columns) + name: ids[name].array[person] for name in ids}
        return _predicted(named | columns)

    def means(self) -> pd.DataFrame:
        """The mean over people, and the mean effect against control, by arm, time and quantity."""
        found = self.prediction
        values = {"estimate": found.estimate.mean(axis=0)}
        values |= _effects(found.effect.mean(axis=0), found.mean_effect_reach)
        keys = self._keys(*np.indices(found.effect.shape[1:]).reshape(3, -1))
        return _predicted(keys | {name: cells.ravel() for name, cells in values.items()})

    def summary(self) -> pd.DataFrame:
        """The means at each quantity's last time."""
        last = self.means().drop_duplicates(["quantity", "arm"], keep="last")
        return last.sort_values(["quantity", "arm"])

    def to_dict(self) -> dict[str, Any]:
        """The means and the overlap. People's own rows go to a file only."""
        overlap = None if self.overlap is None else records(self.overlap)
        table = records(self.means())
        return {"headline": self.headline(), "table": table, "notes": self.notes} | {
            "overlap": overlap
        }

    def save(self, path: str | Path) -> None:
        """Write the people's rows, in the format that the path's suffix names."""
        write_table(self.to_frame(), path, self.sources)

    def page(self) -> Page:
        """Plots over time of observed, reconstructed, counterfactual and synthetic values."""
        return trajectories_page(
            trial=self.trial,
            people=self.people,
            synthetic=self.model.draw(max(len(self.trial), 2000), self.seed).observed,
            runner=self.runner,
            wanted=self.wanted,
            until=max(self.times),
            seed=self.seed,
            headline=self.headline().splitlines(),
            means=self.summary(),
            overlap=self.overlap,
            notes=self.notes,
        )

    def _keys(self, arm: np.ndarray, time: np.ndarray, quantity: np.ndarray) -> dict[str, Any]:
        arms = self.trial.schema.variables[self.trial.schema.arm].levels
        return {
            "arm": pd.Categorical.from_codes(arm, list(arms)),
            "time": np.take(self.times, time),
            "quantity": pd.Categorical.from_codes(quantity, [q.name for q in self.wanted]),
        }

    def _observed(self) -> tuple[np.ndarray, np.ndarray]:
        """What was measured at those of the times that are visits, and when it really was."""
        coding = self.runner.coding
        seen = np.stack([q.values(self.people, coding) for q in self.wanted], axis=-1)
        steps = [coding.times.index(t) if t in coding.times else -1 for t in self.times]
        seen = np.where(np.less(steps, 0)[:, None], np.nan, seen[:, steps])
        return seen, coding.actual_times(self.people)[:, steps]


def counterfactual(
    trial: Trial,
    model: Model | str | Path | None = None,
    *,
    cohort: pd.DataFrame | str | Path | None = None,
    match: bool = False,
    times: Sequence[float] | None = None,
    columns: Sequence[str] | None = None,
    refits: int = 0,
    seed: int | None = None,
    **settings: Any,
) -> Counterfactuals:
    """Predict the repeated columns of each patient in each arm, at `times` or at the visits.

    `model` is a neural_ode model of this trial; without it one is fitted, with `settings`. With a
    `cohort`, its people are predicted instead, from their baseline, and `match` keeps those who
    match someone in the trial. `refits` on bootstrap samples give the effects intervals.
    """
    check_trial(trial)
    trial.require_fixed_arm("a counterfactual")
    seed, sources = seeds.settle(seed), [*trial.sources]
    if isinstance(model, str | Path):
        model = load_model(model)
    if model is not None:
        _check_model(model, trial, settings)
        sources += model.sources
    coding = (
        learn_coding(apply_disclosure_control(trial))[0]
        if model is None
        else whole(model.parts).coding
    )
    people, overlap, notes = trial, None, list[Note]()
    if cohort is not None:
        sources += [] if isinstance(cohort, pd.DataFrame) else [Path(cohort)]
        people, partners = _cohort(cohort, trial), None
        if match:
            people, partners = outside.matched(trial, people)
        overlap = outside.overlap(trial, people, partners)
        notes += [*people.notes, *outside.overlap_notes(overlap, match)]
    elif match:
        raise InputError("Matching is for an outside cohort. Give one, or leave matching out.")
    wanted = quantities(coding, trial, columns)
    at = checked_times(coding, times, wanted)
    _check_size(len(people) * coding.arms * len(at) * len(wanted), refits)

    model = model or fit(trial, "neural_ode", seed=seed, **settings)
    learned = whole(model.parts)
    runner = Runner(learned)
    others = (
        bootstrapped(learned, coding.tensors(apply_disclosure_control(trial)), refits, seed)
        if refits
        else []
    )
    prediction = predict(runner, coding.tensors(people), at, wanted, seed, others)
    notes += [note for note in model.notes if note.step == "network"]
    notes += _caveats(trial, coding, at, wanted)
    result = Counterfactuals(
        trial, model, runner, people, at, wanted, prediction, overlap, seed, tuple(sources)
    )
    result.notes = tuple(notes)
    return result


def _check_model(model: Model, trial: Trial, settings: dict[str, Any]) -> None:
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
    if any(value is not None for value in settings.values()):
        raise InputError("The model is already trained, so it takes no training settings.")


def _cohort(cohort: pd.DataFrame | str | Path, trial: Trial) -> Trial:
    if isinstance(cohort, pd.DataFrame):
        return outside.read_cohort(cohort, trial)
    table = read_like(cohort, trial, synthetic=False)
    with about(cohort):
        return outside.read_cohort(table, trial)


def _check_size(rows: int, refits: int) -> None:
    if refits and refits not in range(FEWEST_REFITS, MOST_REFITS + 1):
        raise InputError(f"Refits must be 0, or {FEWEST_REFITS} to {MOST_REFITS}, not {refits}.")
    if rows > MOST_ROWS:
        raise InputError(f"That would be {rows:,} rows; the limit is {MOST_ROWS:,}. {_FEWER}")
    require_memory(rows * (_ROW_BYTES + 8 * refits), f"Predicting {rows:,} rows", _FEWER)


def _predicted(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False).dropna(subset="estimate", ignore_index=True)


def _effects(effect: np.ndarray, reach: np.ndarray | None) -> dict[str, np.ndarray]:
    if reach is None:
        return {"effect": effect}
    return {"effect": effect, "effect_lower": effect - reach, "effect_upper": effect + reach}


def _caveats(
    trial: Trial, coding: ChannelCoding, times: Sequence[float], wanted: Sequence[Quantity]
) -> list[Note]:
    schema, modelled = trial.schema, set(coding.variables)
    others = {v.column for j, v in enumerate(schema.variables) if v.follow_up and j not in modelled}
    brief = dict.fromkeys(q.channel.name for q in wanted if not q.spans(times).all())
    caveats = {
        f"predicted only over the period in which they were measured: {listing(brief)}": brief,
        f"times after {coding.times[-1]:g} are beyond the trial: nothing checks them": (
            max(times) > coding.times[-1]
        ),
        "values are as if follow-up went on: the terminal event is not predicted": schema.terminal,
        "the arms were not randomized, so effects hold only if baseline has every confounder": (
            not schema.randomized
        ),
        f"not predicted: {listing(sorted(others))}; the network takes the columns in `visits` that "
        "do not follow from others and exist in every arm": others,
    }
    return [Note("counterfactual", "", message) for message, holds in caveats.items() if holds]
