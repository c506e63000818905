"""What each real patient would show in each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.api.synthesize import fit
from pybridge.base import seeds
from pybridge.base.errors import InputError, choose, listing, refuse
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.base.results import Result, records
from pybridge.report.page import Page
from pybridge.report.trajectories import trajectories_page
from pybridge.synth.model import Model, load_model
from pybridge.synth.ode import cohort as outside
from pybridge.synth.ode.coding import Coding, learn_coding
from pybridge.synth.ode.counterfactuals import Prediction, Quantity, predict, quantities
from pybridge.synth.ode.fitting import learn, whole
from pybridge.synth.ode.learned import Learned, Runner
from pybridge.synth.release import pull_in
from pybridge.trial.files import about, read_like, write_table
from pybridge.trial.trial import Trial

MOST_ROWS = 20_000_000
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
    prediction: Prediction
    overlap: pd.DataFrame | None  # of a cohort with the trial, per baseline variable
    seed: int
    sources: tuple[Path, ...]
    notes: tuple[Note, ...] = ()

    def headline(self) -> str:
        whose = "the trial" if self.overlap is None else "an outside cohort"
        lines = [f"{len(self.people):,} people of {whose}, each in every arm", REAL_PEOPLE]
        if self.overlap is not None and (poor := _poor(self.overlap)):
            lines.append(f"Poor overlap with the trial in {listing(poor)}: see the notes.")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """A row per person, arm, time and quantity. docs/neural-ode.md describes the columns."""
        found, schema = self.prediction, self.people.schema
        person, arm, time, quantity = np.indices(found.estimate.shape, np.int32).reshape(4, -1)
        columns: dict[str, Any] = self._keys(arm, time, quantity)
        lower, upper = (self._bounded(limit) for limit in (found.lower, found.upper))
        values = {"estimate": self._bounded(found.estimate), "lower": lower, "upper": upper}
        values |= _effects(found.effect, found.effect_reach)
        columns |= {name: cells.ravel() for name, cells in values.items()}
        if self.overlap is None:
            columns["factual"] = self.people.values[person, schema.arm] == arm
            observed = self._observed()[person, time, quantity]
            columns["observed"] = np.where(columns["factual"], observed, np.nan)
        ids = self.people.ids
        ids = pd.DataFrame({"row": np.arange(1, len(self.people) + 1)}) if ids is None else ids
        named = {"id_" * (name in columns) + name: ids[name].array[person] for name in ids}
        return pd.DataFrame(named | columns)

    def means(self) -> pd.DataFrame:
        """The mean over people, and the mean effect against control, by arm, time and quantity."""
        found = self.prediction
        values = {"estimate": self._bounded(found.estimate).mean(axis=0)}
        values |= _effects(found.effect.mean(axis=0), found.mean_effect_reach)
        keys = self._keys(*np.indices(found.effect.shape[1:]).reshape(3, -1))
        return pd.DataFrame(keys | {name: cells.ravel() for name, cells in values.items()})

    def summary(self) -> pd.DataFrame:
        """The means at the last time."""
        means = self.means()
        return means[means.time == means.time.max()].sort_values(["quantity", "arm"])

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

    def _bounded(self, values: np.ndarray) -> np.ndarray:
        """Numbers within the bounds that the spec states."""
        variables = [self.trial.schema.variables[q.channel.variables[-1]] for q in self.wanted]
        low = [-np.inf if v.discrete or v.minimum is None else v.minimum for v in variables]
        high = [np.inf if v.discrete or v.maximum is None else v.maximum for v in variables]
        return np.clip(values, low, high)

    def _observed(self) -> np.ndarray:
        coding = self.runner.coding
        seen = np.stack([q.values(self.people, coding) for q in self.wanted], axis=-1)
        steps = [coding.times.index(t) if t in coding.times else -1 for t in self.times]
        return np.where(np.less(steps, 0)[:, None], np.nan, seen[:, steps])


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
    trial.require_fixed_arm("a counterfactual")
    seed, sources = seeds.settle(seed), [*trial.sources]
    if isinstance(model, str | Path):
        model = load_model(model)
    if model is not None:
        _check_model(model, trial, settings)
        sources += model.sources
    coding = learn_coding(pull_in(trial))[0] if model is None else whole(model.parts).coding
    people, overlap, notes = trial, None, [*trial.notes]
    if cohort is not None:
        sources += [] if isinstance(cohort, pd.DataFrame) else [Path(cohort)]
        people, partners = _cohort(cohort, trial), None
        if match:
            people, partners = outside.matched(trial, people)
        overlap = outside.overlap(trial, people, partners)
        notes += [*people.notes, *_overlap_notes(overlap, match)]
    elif match:
        raise InputError("Matching is for an outside cohort. Give one, or leave matching out.")
    wanted, at = _wanted(coding, columns), _times(coding, times)
    _check_size(len(people) * coding.arms * len(at) * len(wanted), refits)

    model = model or fit(trial, "neural_ode", seed=seed, **settings)
    learned = whole(model.parts)
    runner, others = Runner(learned), _refits(learned, trial, refits, seed)
    prediction = predict(runner, coding.tensors(people), at, wanted, seed, others)
    notes += [note for note in model.notes if note.step == "network"] + _caveats(trial, coding, at)
    result = Counterfactuals(
        trial, model, runner, people, at, wanted, prediction, overlap, seed, tuple(sources)
    )
    result.notes = tuple(notes)
    return result


def _check_model(model: Model, trial: Trial, settings: dict[str, Any]) -> None:
    designs = [(s.names, s.variables[s.arm].levels) for s in (model.schema, trial.schema)]
    if designs[0] != designs[1]:
        raise InputError(
            "The model has other columns, visits or arms than this trial. Give the data and the "
            "spec that it was fitted on. Other people go in as a cohort."
        )
    if any(value is not None for value in settings.values()):
        raise InputError("The model is already trained, so it takes no training settings.")


def _cohort(cohort: pd.DataFrame | str | Path, trial: Trial) -> Trial:
    if isinstance(cohort, pd.DataFrame):
        return outside.read_cohort(cohort, trial)
    table = read_like(cohort, trial)
    with about(cohort):
        return outside.read_cohort(table, trial)


def _poor(overlap: pd.DataFrame) -> list[str]:
    return list(overlap.variable[overlap.difference.abs() > outside.POOR_OVERLAP])


def _overlap_notes(overlap: pd.DataFrame, matched: bool) -> list[Note]:
    remedy = "" if matched else "; --match keeps the people who are like the trial's"
    notes = []
    for name, difference, beyond, missing in overlap.itertuples(index=False):
        if abs(difference) > outside.POOR_OVERLAP:
            message = f"poor overlap: a standardized difference of {difference:.2f}{remedy}"
            notes.append(Note("overlap", name, message))
        if beyond > 0.05:
            notes.append(Note("overlap", name, f"{beyond:.0%} are beyond all that the trial has"))
        if missing > 0.5:
            notes.append(Note("overlap", name, f"{missing:.0%} of the cohort lack it"))
    return notes


def _wanted(coding: Coding, columns: Sequence[str] | None) -> list[Quantity]:
    known = {channel.name: channel.name for channel in coding.repeated}
    asked = [columns] if isinstance(columns, str) else columns or known
    names = {choose("repeated column", name, known) for name in asked}
    return [quantity for quantity in quantities(coding) if quantity.channel.name in names]


def _times(coding: Coding, times: Sequence[float] | None) -> tuple[float, ...]:
    first, last = coding.times[0], 2 * coding.times[-1] - coding.times[0]
    asked = coding.times if times is None else np.atleast_1d(times).tolist()
    problems = [
        f"The time {time!r} is not a number from {first:g}, the start, to {last:g}, twice the "
        "trial's follow-up."
        for time in asked
        if not (isinstance(time, int | float) and first <= time <= last)
    ]
    refuse(problems if asked else ["Give at least one time."])
    return tuple(sorted(set(map(float, asked))))


def _check_size(rows: int, refits: int) -> None:
    if refits and refits not in range(FEWEST_REFITS, MOST_REFITS + 1):
        raise InputError(f"Refits must be 0, or {FEWEST_REFITS} to {MOST_REFITS}, not {refits}.")
    if rows > MOST_ROWS:
        raise InputError(
            f"That would be {rows:,} rows; the limit is {MOST_ROWS:,}. Name fewer times or columns."
        )


def _refits(learned: Learned, trial: Trial, count: int, seed: int) -> list[Runner]:
    """Networks trained on bootstrap samples, drawn within each arm."""
    people, runners = learned.coding.tensors(pull_in(trial)), []
    arms = [np.flatnonzero(column) for column in people.arm.T]
    with progress("Refitting", count) as advance:
        for k in range(count):
            rng = np.random.default_rng(own := seeds.derive(seed, "refit", k))
            sample = people.rows(np.concatenate([rng.choice(rows, len(rows)) for rows in arms]))
            runners.append(
                Runner(learn(learned.coding, learned.options, sample, own, rehearse=False))
            )
            advance(1)
    return runners


def _effects(effect: np.ndarray, reach: np.ndarray | None) -> dict[str, np.ndarray]:
    if reach is None:
        return {"effect": effect}
    return {"effect": effect, "effect_lower": effect - reach, "effect_upper": effect + reach}


def _caveats(trial: Trial, coding: Coding, times: Sequence[float]) -> list[Note]:
    schema, modelled = trial.schema, set(coding.variables)
    others = {v.column for j, v in enumerate(schema.variables) if v.follow_up and j not in modelled}
    caveats = {
        f"times after {coding.times[-1]:g} are beyond the trial: nothing checks them": (
            max(times) > coding.times[-1]
        ),
        "values are as if follow-up went on: the terminal event is not predicted": schema.terminal,
        "the arms were not randomized, so effects hold only if baseline has every confounder": (
            not schema.randomized
        ),
        f"not predicted, as the network does not model them: {listing(sorted(others))}": others,
    }
    return [Note("counterfactual", "", message) for message, holds in caveats.items() if holds]
