"""Whether the two tables give the same treatment effect."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from pybridge.engines.protocol import Engine
from pybridge.estimate.effects import Effect, effects
from pybridge.estimate.measures import Interval
from pybridge.metrics.chance import ALPHA
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import Reading, grade
from pybridge.synth.release import CROWD

SUFFIXES = ("", "_lower", "_upper")  # of a measure, for its estimate and limits
_NORMAL = ndtri((np.arange(400) + 0.5) / 400)  # evenly spread draws, to average over
_ALPHA = 3 * ALPHA  # the effect matters most, so it gets more of the chance of a false alarm


class EffectPair(NamedTuple):
    """One contrast in both tables, and how far their intervals overlap."""

    real: Effect
    synthetic: Effect
    overlap: Reading

    def readings(self) -> list[Reading]:
        """The synthetic estimate and limits, each with the real one as its yardstick."""
        comparison, subject = self.overlap.comparison, self.overlap.variable
        measure, reason = self.real.endpoint.measure, self.synthetic.interval.reason
        parts = zip(SUFFIXES, self.synthetic.interval[:3], self.real.interval[:3], strict=True)
        return [
            *(
                Reading(comparison, measure + s, subject, float(v), reason, float(y))
                for s, v, y in parts
            ),
            self.overlap,
        ]


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The shared length of two intervals (lower, upper), as a mean share of their own lengths.

    It is 1 for equal intervals and negative for disjoint ones (Karr and others, 2006).
    """
    shared = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])
    return (shared / (a[1] - a[0]) + shared / (b[1] - b[0])) / 2


def compare_effects(
    real: Profile, other: Profile, engine: Engine, comparison: str
) -> list[EffectPair]:
    """Each contrast in both tables. One that would rest on under three real people is withheld."""
    both = zip(effects(real.trial, engine), effects(other.trial, engine), strict=True)
    pairs = [(_withheld(real, a), _withheld(other, b)) for a, b in both if _common(real, a)]
    alpha = _ALPHA / max(len(pairs), 1)
    sizes = len(real) / len(other)
    return [EffectPair(a, b, _overlap_reading(comparison, a, b, sizes, alpha)) for a, b in pairs]


def _common(real: Profile, effect: Effect) -> bool:
    """Whether the arm, and a level that is compared with the rest, have a label to show."""
    counts, endpoint = real[level_counts], effect.endpoint
    if effect.arm is not None and counts[real.schema.arm][effect.arm] < CROWD:
        return False
    if real.schema.variables[endpoint.variable].kind != "categorical":
        return True
    return bool(counts[endpoint.variable][endpoint.levels] >= CROWD)


def _withheld(table: Profile, effect: Effect) -> Effect:
    arm = table.columns[table.schema.arm, table.seen[effect.endpoint.variable]]
    controls = np.count_nonzero(arm == table.schema.control)
    if effect.interval.reason or min(controls, effect.people - controls) >= CROWD:
        return effect
    return replace(effect, interval=Interval(reason="under 3 people in an arm have the outcome"))


def _overlap_reading(
    comparison: str, ours: Effect, theirs: Effect, sizes: float, alpha: float
) -> Reading:
    score = (comparison, "interval_overlap", f"{ours.endpoint.name}: {ours.contrast}")
    for table, effect in (("real", ours), ("synthetic", theirs)):
        if effect.interval.reason:
            return Reading(*score, math.nan, f"in the {table} table, {effect.interval.reason}")
    a, b = (np.array(effect.interval[:3], dtype=float) for effect in (ours, theirs))
    if ours.endpoint.ratio:
        a, b = np.log(a), np.log(b)
    # A second sample's interval has the real one's shape, scaled to its size, about a new estimate.
    error = ours.interval.standard_error
    second = a[0] + (a[1:, None] - a[0]) * math.sqrt(sizes) + _NORMAL * error * math.sqrt(1 + sizes)
    yardstick = overlap(a[1:], second).mean()
    degrees = max(min(ours.people, theirs.people) - 2, 1)
    reach = -stdtrit(degrees, alpha / 2) * math.hypot(error, theirs.interval.standard_error)
    limit = overlap(a[1:], b[1:] - b[0] + a[0] + math.copysign(reach, b[0] - a[0]))
    flag = grade(abs(b[0] - a[0]) > reach, True)
    value, involves = float(overlap(a[1:], b[1:])), (ours.endpoint.variable,)
    return Reading(*score, value, "", float(yardstick), float(limit), flag, involves)
