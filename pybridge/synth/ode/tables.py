"""Counterfactual predictions as long tables, and the limits of what they can say."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.synth.ode.coding import ChannelCoding
from pybridge.synth.ode.counterfactuals import CounterfactualPrediction
from pybridge.synth.ode.quantities import Quantity
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class PredictionTables:
    """A prediction, with the people, times and quantities along its axes."""

    prediction: CounterfactualPrediction
    people: Trial  # the trial's, or an external cohort's
    times: tuple[float, ...]
    quantities: Sequence[Quantity]
    coding: ChannelCoding

    def individual(self, observed: bool) -> pd.DataFrame:
        """Individual predictions and treatment effects; with `observed`, also the real values."""
        found, people = self.prediction, self.people
        person, arm, time, quantity = np.indices(found.estimate.shape, np.int32).reshape(4, -1)
        values = {"estimate": found.estimate, "lower": found.lower, "upper": found.upper}
        values |= _effect_columns(found.effect, found.effect_half_width)
        columns = self._columns(arm, time, quantity, values)
        if observed:
            columns["factual"] = people.values[person, people.schema.arm] == arm
            seen, times = self._observed()
            columns["observed"] = np.where(columns["factual"], seen[person, time, quantity], np.nan)
            if people.times is not None:
                columns["observed_time"] = times[person, time] + 0 * columns["observed"]
        ids, origin = people.ids, people.origin
        if ids is None:
            rows = np.arange(len(people)) if origin is None else origin.rows
            ids = pd.DataFrame({"row": rows + 1})
        named = {"id_" * (name in columns) + name: ids[name].array[person] for name in ids}
        return _frame(named | columns)

    def means(self) -> pd.DataFrame:
        """Marginal means and average treatment effects, by arm, time and quantity."""
        found = self.prediction
        values = {"estimate": found.estimate.mean(axis=0)}
        values |= _effect_columns(found.effect.mean(axis=0), found.mean_effect_half_width)
        arm, time, quantity = np.indices(found.effect.shape[1:]).reshape(3, -1)
        return _frame(self._columns(arm, time, quantity, values))

    def _columns(
        self, arm: np.ndarray, time: np.ndarray, quantity: np.ndarray, values: dict[str, np.ndarray]
    ) -> dict[str, Any]:
        schema = self.people.schema
        return {
            "arm": pd.Categorical.from_codes(arm, list(schema.variables[schema.arm].levels)),
            "time": np.take(self.times, time),
            "quantity": pd.Categorical.from_codes(quantity, [q.name for q in self.quantities]),
        } | {name: cells.ravel() for name, cells in values.items()}

    def _observed(self) -> tuple[np.ndarray, np.ndarray]:
        """What was measured at those of the times that are visits, and when it really was."""
        coding = self.coding
        seen = np.stack([q.values(self.people, coding) for q in self.quantities], axis=-1)
        steps = [coding.times.index(t) if t in coding.times else -1 for t in self.times]
        seen = np.where(np.less(steps, 0)[:, None], np.nan, seen[:, steps])
        return seen, coding.actual_times(self.people)[:, steps]


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False).dropna(subset="estimate", ignore_index=True)


def _effect_columns(effect: np.ndarray, half_width: np.ndarray | None) -> dict[str, np.ndarray]:
    if half_width is None:
        return {"effect": effect}
    lower, upper = effect - half_width, effect + half_width
    return {"effect": effect, "effect_lower": lower, "effect_upper": upper}


def caveats(
    trial: Trial, coding: ChannelCoding, times: Sequence[float], wanted: Sequence[Quantity]
) -> list[Note]:
    """Notes on what is extrapolated, assumed or left out of these predictions."""
    schema, modelled = trial.schema, set(coding.variables)
    others = {v.column for j, v in enumerate(schema.variables) if v.follow_up and j not in modelled}
    brief = dict.fromkeys(q.channel.name for q in wanted if not q.covers(times).all())
    messages = {
        f"predicted only over the period in which they were measured: {listing(brief)}": brief,
        f"times after {coding.times[-1]:g} are beyond the trial: nothing checks them": (
            max(times) > coding.times[-1]
        ),
        "values are as if follow-up went on: the terminal event is not predicted": schema.terminal,
        "the arms were not randomized, so effects hold only if baseline has every confounder": (
            not schema.randomized
        ),
        f"not predicted: {listing(sorted(others))}; the network takes the columns in `visits` that "
        "have no formula in the spec and exist for everybody": others,
    }
    return [Note("counterfactual", "", message) for message, holds in messages.items() if holds]
