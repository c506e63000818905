"""The unadjusted effect by the measure that suits each outcome, and its intervals' overlap."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from pybridge.analysis.effects import Effect, effects
from pybridge.analysis.measures import Interval
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.engines.protocol import Engine
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import GradedScore

SUFFIXES = ("", "_lower", "_upper")  # of a measure, for its estimate and limits
_NORMAL = ndtri((np.arange(400) + 0.5) / 400)  # evenly spread draws, to average over


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The shared length of two intervals (lower, upper), as a mean share of their own lengths.

    It is 1 for equal intervals and negative for disjoint ones (Karr and others, 2006).
    """
    shared = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])
    return (shared / (a[1] - a[0]) + shared / (b[1] - b[0])) / 2


def effect_readings(
    real: Profile, other: Profile, engine: Engine, comparison: str
) -> list[GradedScore]:
    """Each synthetic estimate and limit, with the real one as its yardstick, and their overlap.

    A contrast that would rest on under three real people is withheld.
    """
    readings = []
    for ours, theirs in zip(effects(real.trial, engine), effects(other.trial, engine), strict=True):
        if not _common(real, ours):
            continue
        ours, theirs = _withheld(real, ours), _withheld(other, theirs)
        subject, reason = f"{ours.endpoint.name}: {ours.contrast}", theirs.interval.reason
        measure, at = ours.endpoint.measure, (ours.endpoint.variable,)
        readings += [
            GradedScore(
                comparison, measure + suffix, subject, float(v), reason, float(y), involves=at
            )
            for suffix, v, y in zip(SUFFIXES, theirs.interval[:3], ours.interval[:3], strict=True)
        ]
        readings.append(_overlap_reading(comparison, subject, ours, theirs, len(real) / len(other)))
    return readings


def _common(real: Profile, effect: Effect) -> bool:
    """Whether the arm, and a level that is compared with the rest, have a label to show."""
    counts, endpoint = real[level_counts], effect.endpoint
    if effect.arm is not None and counts[real.schema.arm][effect.arm] < MIN_CELL_SIZE:
        return False
    if real.schema.variables[endpoint.variable].kind != "categorical":
        return True
    return bool(counts[endpoint.variable][endpoint.levels] >= MIN_CELL_SIZE)


def _withheld(table: Profile, effect: Effect) -> Effect:
    arm = table.columns[table.schema.arm, table.seen[effect.endpoint.variable]]
    controls = np.count_nonzero(arm == table.schema.control)
    if effect.interval.reason or min(controls, effect.people - controls) >= MIN_CELL_SIZE:
        return effect
    return replace(effect, interval=Interval(reason="under 3 people in an arm have the outcome"))


def _overlap_reading(
    comparison: str, subject: str, ours: Effect, theirs: Effect, sizes: float
) -> GradedScore:
    score = (comparison, "interval_overlap", subject)
    for table, effect in (("real", ours), ("synthetic", theirs)):
        if effect.interval.reason:
            return GradedScore(*score, math.nan, f"in the {table} table, {effect.interval.reason}")
        if effect.interval.lower == effect.interval.upper:
            return GradedScore(*score, math.nan, f"in the {table} table, the interval has no width")
    a, b = (np.array(effect.interval[:3], dtype=float) for effect in (ours, theirs))
    if ours.endpoint.ratio:
        a, b = np.log(a), np.log(b)
    # A second sample's interval has the real one's shape, scaled to its size, about a new estimate.
    error = ours.interval.standard_error
    second = a[0] + (a[1:, None] - a[0]) * math.sqrt(sizes) + _NORMAL * error * math.sqrt(1 + sizes)
    value, yardstick = float(overlap(a[1:], b[1:])), float(overlap(a[1:], second).mean())
    return GradedScore(*score, value, "", yardstick, involves=(ours.endpoint.variable,))
