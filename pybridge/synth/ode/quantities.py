"""What a counterfactual predicts, and at which times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from pybridge.base.errors import choose, refuse
from pybridge.synth.ode.coding import Channel, ChannelCoding, feature_slices
from pybridge.table.spec import Label
from pybridge.trial.trial import Trial


class Quantity(NamedTuple):
    """What is predicted: a number, or the probability of one level of a category."""

    channel: Channel
    rank: int  # the channel's
    feature: int
    level: Label | None
    bounds: tuple[float | None, float | None]  # as stated; 0 below, if nobody is negative
    # From its first measurement to its last; and on, if it was followed to the trial's end.
    period: tuple[float, float]

    @property
    def name(self) -> str:
        """As tables show it."""
        return self.channel.name + ("" if self.level is None else f"={self.level}")

    def covers(self, times: Sequence[float]) -> np.ndarray:
        """Which of these times it can be predicted at. At others, nothing trained the network."""
        return np.clip(times, *self.period) == times

    def to_original_scale(self, scores: np.ndarray) -> np.ndarray:
        """The number in its own units, or the probability with these log odds."""
        if self.level is not None:
            return expit(scores)
        return np.clip(self.channel.to_original_scale(scores), *self.bounds)

    def values(self, trial: Trial, coding: ChannelCoding) -> np.ndarray:
        """What a table holds, by person and time of the grid: the number, or 1 for the level."""
        found = np.full((len(trial), len(coding.times)), np.nan)
        for j, step in zip(self.channel.variables, self.channel.steps, strict=True):
            cells = trial.values[:, j]
            if self.level is not None:
                levels = trial.schema.variables[j].levels
                code = levels.index(self.level) if self.level in levels else -1
                cells = np.where(np.isnan(cells), np.nan, cells == code)
            found[:, step] = cells
        return found


def quantities(
    coding: ChannelCoding, trial: Trial, columns: Sequence[str] | str | None = None
) -> list[Quantity]:
    """Each repeated number, the second of two levels, and each of more; or those of `columns`.

    A series of a wide table answers to the name of any of its columns.
    """
    variables = trial.schema.variables
    known = {variables[j].column: c.name for c in coding.repeated for j in c.variables}
    known |= {channel.name: channel.name for channel in coding.repeated}
    asked = [columns] if isinstance(columns, str) else columns or known
    names, found = {choose("repeated column", name, known) for name in asked}, []
    for rank, (channel, span) in enumerate(
        zip(coding.repeated, feature_slices(coding.repeated), strict=True)
    ):
        low, high = (
            variables[channel.variables[-1]].minimum,
            variables[channel.variables[-1]].maximum,
        )
        if low is None and not (trial.values[:, channel.variables] < 0).any():
            low = 0.0
        first, final = (coding.times[step] for step in (channel.steps[0], channel.steps[-1]))
        period = first, np.inf if first < final == coding.times[-1] else final
        found += [
            Quantity(channel, rank, span.start + k, level, (low, high), period)
            for k, level in enumerate(channel.levels or [None])
            if channel.name in names and (k or len(channel.levels) != 2)
        ]
    return found


def checked_times(
    coding: ChannelCoding, times: ArrayLike | None, wanted: Sequence[Quantity]
) -> tuple[float, ...]:
    """The times that were asked for, in order; by default the visits."""
    first, last = coding.times[0], 2 * coding.times[-1] - coding.times[0]
    asked = coding.times if times is None else np.atleast_1d(times).tolist()
    problems = [
        f"The time {time!r} is not a number from {first:g}, the start, to {last:g}, twice the "
        "trial's follow-up."
        for time in asked
        if not (isinstance(time, int | float) and first <= time <= last)
    ]
    refuse(problems if asked else ["Give at least one time."])
    if not any(quantity.covers(asked).any() for quantity in wanted):
        name, (begin, end) = wanted[0].channel.name, wanted[0].period
        when = f"at time {begin:g} only" if begin == end else f"from time {begin:g}"
        when += f" to {end:g}" * (begin < end < np.inf)
        refuse([f"Nothing can be predicted at those times: {name!r} was measured {when}."])
    return tuple(sorted(set(map(float, asked))))
