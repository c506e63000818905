"""A trial as the network sees it: static channels, and repeated ones on a grid of times."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.synth.order import baseline_order, conditional_variables, follow_up_order
from pybridge.table.spec import Label
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.series import find_series
from pybridge.trial.trial import Trial

_MAX_Z = 8.0  # SDs; a value further out is read as this
_MIN_LOG_GAIN = 0.02  # per value, in log likelihood: what a log scale must add to be used


class Channel(Document):
    """One column: a standardized number, or a category with a feature per level."""

    name: str
    variables: tuple[VariableIndex, ...]  # in time order
    steps: tuple[int, ...]  # where each of them is on the grid
    levels: tuple[Label, ...] = ()
    centre: float = 0.0
    scale: float = 1.0
    shift: float | None = None  # if given, the number is log(value + shift)

    def standardized(self, cells: np.ndarray) -> np.ndarray:
        """Numbers on the network's scale."""
        if self.shift is not None:
            cells = np.log(np.maximum(cells + self.shift, 1e-300))
        return np.clip((cells - self.centre) / self.scale, -_MAX_Z, _MAX_Z)

    def to_original_scale(self, scores: np.ndarray) -> np.ndarray:
        """Numbers in the column's own units."""
        cells = self.centre + self.scale * scores.astype(float)
        return cells if self.shift is None else np.exp(cells) - self.shift

    def level_indices(self, variable: Variable) -> np.ndarray:
        """For each of a variable's levels, its index among the channel's, or -1."""
        place = {label: k for k, label in enumerate(self.levels)}
        return np.array([place.get(label, -1) for label in variable.levels], dtype=int)


class Tensors(NamedTuple):
    """People as arrays. A missing value is 0 in the features, and 0 in the mask of its channel."""

    static: np.ndarray  # (people, features)
    static_seen: np.ndarray  # (people, channels)
    repeated: np.ndarray  # (people, times, features)
    repeated_seen: np.ndarray  # (people, times, channels)
    arm: np.ndarray  # (people, arms): a 1 for the arm
    clock: np.ndarray  # (people, times): when each visit really was, in scaled time

    def rows(self, rows: np.ndarray | slice) -> "Tensors":
        """Some of the people."""
        return Tensors(*(part[rows] for part in self))

    def at_baseline(self, followed: np.ndarray | bool = False) -> "Tensors":
        """The same people with their follow-up masked, except for those who are `followed`."""
        shown = np.reshape(followed, (-1, 1, 1)) | (np.arange(self.clock.shape[1]) == 0)[:, None]
        return self._replace(
            repeated=self.repeated * shown, repeated_seen=self.repeated_seen * shown
        )


class ChannelCoding(Document):
    """The channels, numbers before categories, and the times of the baseline and the visits."""

    static: tuple[Channel, ...]
    repeated: tuple[Channel, ...]
    times: tuple[float, ...]
    arms: int
    control: int
    # Learned, so that they can be predicted, but drawn by the ordinary stages, which keep rules.
    undrawn: tuple[VariableIndex, ...] = ()

    @property
    def variables(self) -> list[int]:
        """Every variable that the network learns."""
        return sorted(j for channel in self.static + self.repeated for j in channel.variables)

    def scaled(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """Times rescaled so that the trial runs from 0 to 1."""
        return (np.array(times, dtype=float) - self.times[0]) / (self.times[-1] - self.times[0])

    def grid(self, beyond: float = 0) -> np.ndarray:
        """The solver's steps, which go on `beyond` the last visit at the size of the longest."""
        grid = self.scaled(self.times)
        step = np.diff(grid).max()
        return np.r_[grid, 1 + step * np.arange(1, np.ceil(beyond / step - 1e-9) + 1)]

    def actual_times(self, trial: Trial) -> np.ndarray:
        """When each person was seen at each time of the grid: as planned, if that is not recorded.

        The baseline counts as taken at the start, before any arm could act.
        """
        times = np.tile(self.times, (len(trial), 1))
        long = trial.schema.layout.long
        if trial.times is not None and long is not None:
            for planned, actual in zip(long.schedule, trial.times.T, strict=True):
                if planned in self.times[1:]:
                    times[:, self.times.index(planned)] = np.where(
                        np.isnan(actual), planned, actual
                    )
        return times

    def tensors(self, trial: Trial) -> Tensors:
        """Encode a table with the trial's variables. An unknown label counts as missing."""
        static, static_seen = _features(self.static, 1, trial)
        arm = trial.values[:, [trial.schema.arm]] == np.arange(self.arms)
        repeated = _features(self.repeated, len(self.times), trial)
        # A visit is read off the step before its planned time, or the step after.
        grid = self.grid(beyond=1e-6)
        clock = np.clip(self.scaled(self.actual_times(trial)), np.r_[0, grid[:-2]], grid[1:])
        parts = static[:, 0], static_seen[:, 0], *repeated, arm, clock
        return Tensors(*(part.astype(np.float32, copy=False) for part in parts))

    def on_schedule(self, people: Tensors) -> bool:
        """Whether every visit was at its planned time."""
        return bool((people.clock == self.grid().astype(np.float32)).all())


def feature_slices(channels: Sequence[Channel]) -> list[slice]:
    """Each channel's slice of the features: one for a number, and one per level of a category."""
    ends = list(accumulate((len(channel.levels) or 1 for channel in channels), initial=0))
    return [slice(*pair) for pair in pairwise(ends)]


def _features(
    channels: Sequence[Channel], times: int, trial: Trial
) -> tuple[np.ndarray, np.ndarray]:
    slices = feature_slices(channels)
    features = np.zeros((len(trial), times, slices[-1].stop if slices else 0), np.float32)
    seen = np.zeros((len(trial), times, len(channels)), np.float32)
    for k, (channel, span) in enumerate(zip(channels, slices, strict=True)):
        for j, step in zip(channel.variables, channel.steps, strict=True):
            rows = np.flatnonzero(~np.isnan(trial.values[:, j]))
            cells = trial.values[rows, j]
            if channel.levels:
                codes = channel.level_indices(trial.schema.variables[j])[cells.astype(int)]
                rows = rows[codes >= 0]
                features[rows, step, span.start + codes[codes >= 0]] = 1
            else:
                features[rows, step, span.start] = channel.standardized(cells)
            seen[rows, step, k] = 1
    return features, seen


def learn_coding(trial: Trial) -> tuple[ChannelCoding, list[Note]]:
    """The coding of a trial's baseline and visits.

    A column that is derived, kept to some people or bound to others by a rule is left
    to the ordinary stages, as an outcome is unless it is the last value of a repeated column.
    A repeated one is still learned, unless the spec states its formula or who has it.
    """
    schema = trial.schema
    learned = [
        j
        for j, v in enumerate(schema.variables)
        if (v.role == "baseline" or v.visit is not None) and v.arms is None
        if all(rule is None or rule.found for rule in (v.derived, v.when))
    ]
    free = [j for j in learned if not (schema.variables[j].derived or schema.variables[j].when)]
    order = [*baseline_order(schema), schema.arm, *follow_up_order(schema)[1]]
    bound = conditional_variables(schema, order)
    bound |= {*schema.having("baseline")} - {*baseline_order(schema)}
    if any(schema.variables[j].visit is not None for j in {*free} - bound):
        free = [j for j in free if j not in bound]
    visits = [schema.variables[j].visit for j in free]
    if all(visit is None for visit in visits):
        raise MethodError(
            "neural_ode models repeated measurements, and this trial has none. Name them in the "
            "spec's `visits`, or use the method calibrated."
        )
    times, first, notes = _times(schema)
    series = find_series(schema, learned, baseline=first > 0)
    notes += [
        Note("network", name, f"took these {len(members)} columns as one series")
        for name, members in series.items()
        if len(members) > 1 and not schema.layout.long
    ]
    repeated = {j for members in series.values() for j in members}

    def channels(groups: dict[str, list[int]]) -> tuple[Channel, ...]:
        found = [_channel(trial, name, members, first) for name, members in groups.items()]
        return tuple(sorted(found, key=lambda channel: bool(channel.levels)))

    static = channels({schema.variables[j].name: [j] for j in free if j not in repeated})
    arms = len(schema.variables[schema.arm].levels)
    undrawn = tuple(sorted(repeated - {*free}))
    return ChannelCoding(static, channels(series), times, arms, schema.control, undrawn), notes


def _times(schema: Schema) -> tuple[tuple[float, ...], int, list[Note]]:
    """The grid, and the first visit's step on it: 0 if that visit is at the very start."""
    count = 1 + max(v.visit for v in schema.variables if v.visit is not None)
    long = schema.layout.long
    labels = long.schedule if long else ()
    numbers = [float(x) for x in labels if not isinstance(x, str)]
    if len(numbers) < len(labels) or numbers != sorted(numbers):
        numbers = []
    at_baseline = any(v.slot is not None and v.role == "baseline" for v in schema.variables)
    visits, notes = list(schema.visit_times or numbers[at_baseline:])[:count], []
    if not visits:
        visits = [float(k + 1) for k in range(count)]
        message = "the spec gives no `visit_times`, so the visits are taken to be at 1, 2, …"
        notes.append(Note("network", "", message))
    start = numbers[0] if at_baseline and numbers[1 : count + 1] == visits else 0.0
    if visits[0] > start:
        return (start, *visits), 1, notes
    if at_baseline or count == 1:
        return (visits[0] - min(np.diff(visits), default=1.0), *visits), 1, notes
    return tuple(visits), 0, notes


def _channel(trial: Trial, name: str, members: list[int], first: int) -> Channel:
    variables = [trial.schema.variables[j] for j in members]
    where = tuple(members), tuple(0 if v.visit is None else v.visit + first for v in variables)
    if variables[0].discrete:
        fullest = sorted(variables, key=lambda v: -len(v.levels))
        return Channel(name, *where, tuple(dict.fromkeys(x for v in fullest for x in v.levels)))
    cells = trial.values[:, members].ravel()
    cells = cells[~np.isnan(cells)]
    shift = _log_shift(cells)
    cells = cells if shift is None else np.log(cells + shift)
    return Channel(name, *where, (), float(cells.mean()), float(cells.std()) or 1.0, shift)


def _log_shift(cells: np.ndarray) -> float | None:
    """The shift for a log transformation, or None unless that clearly improves normality."""
    if cells.min() < 0 or cells.min() == cells.max():
        return None
    shift = 0.0 if cells.min() > 0 else float(cells.mean()) / 10
    logs = np.log(cells + shift)
    return shift if np.log(cells.std() / logs.std()) - logs.mean() > _MIN_LOG_GAIN else None
