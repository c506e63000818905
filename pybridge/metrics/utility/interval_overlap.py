"""Confidence-interval overlap (Karr and others 2006) of each arm's unadjusted effect."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from pybridge.analysis.effects import arm_effects, pooled_effect
from pybridge.analysis.endpoints import Endpoint, endpoints
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.estimators import estimators_by_measure
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.engines.protocol import Engine
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import GradedScore
from pybridge.metrics.utility.analyses import has_common_level

SUFFIXES = ("", "_lower", "_upper")  # of a measure, for its estimate and limits
_NORMAL = ndtri((np.arange(400) + 0.5) / 400)  # evenly spread draws, to average over


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The shared length of two intervals (lower, upper), as a mean share of their own lengths.

    It is 1 for equal intervals and negative for disjoint ones.
    """
    shared = np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])
    return (shared / (a[1] - a[0]) + shared / (b[1] - b[0])) / 2


def effect_readings(
    real: Profile, other: Profile, engine: Engine, comparison: str
) -> list[GradedScore]:
    """Each synthetic estimate and limit, with the real one as its yardstick, and their overlap.

    The overlap is of the measure that `estimate` gives by default. A count's rate ratio and a
    rating's win odds are listed too.
    """
    scores = []
    for endpoint in (one for one in endpoints(real.schema) if has_common_level(real, one)):
        default, at = next(iter(estimators_by_measure(endpoint.kind))), (endpoint.variable,)
        for measure in dict.fromkeys([default, endpoint.measure]):
            both = (_effects(real, table, endpoint, measure, engine) for table in (real, other))
            for ours, theirs in zip(*both, strict=True):
                subject, reason = f"{endpoint.name}: {ours.arm}", theirs.reason
                scores += [
                    GradedScore(comparison, measure + suffix, subject, v, reason, y, involves=at)
                    for suffix, v, y in zip(
                        SUFFIXES, theirs.reported(), ours.reported(), strict=True
                    )
                ]
                if measure == default:
                    found = _overlap(ours, theirs, len(real) / len(other))
                    scores.append(
                        GradedScore(comparison, "interval_overlap", subject, *found, involves=at)
                    )
    return scores


def _effects(
    real: Profile, table: Profile, endpoint: Endpoint, measure: Measure, engine: Engine
) -> Iterator[EffectEstimate]:
    """Of each arm that may be named, and of all together. One on too few people is withheld."""
    schema, counts = real.schema, real[level_counts][real.schema.arm]
    each = arm_effects(table.trial, endpoint, engine, measure)
    shown = [([k], effect) for k, effect in each.items() if counts[k] >= MIN_CELL_SIZE]
    if len(each) > 1:
        shown.append((list(each), pooled_effect(table.trial, endpoint, engine, measure)))
    arm = table.columns[schema.arm, ~np.isnan(endpoint.columns(table.trial)).any(axis=0)]
    for codes, effect in shown:
        fewest = min(np.isin(arm, codes).sum(), (arm == schema.control).sum())
        if fewest < MIN_CELL_SIZE and not effect.reason:
            reason = f"under {MIN_CELL_SIZE} people in an arm have the outcome"
            effect = EffectEstimate(effect.arm, measure=measure, reason=reason)
        yield effect


def _overlap(
    ours: EffectEstimate, theirs: EffectEstimate, size_ratio: float
) -> tuple[float, str, float]:
    """The overlap, why there is none, and the overlap to expect of a second real sample."""
    for table, effect in (("real", ours), ("synthetic", theirs)):
        if effect.reason:
            return math.nan, f"in the {table} table, {effect.reason}", math.nan
    a, b = np.array(ours.limits()), np.array(theirs.limits())
    # A second sample's interval is the real one, scaled to its size, about a new estimate.
    estimates = ours.estimate + _NORMAL * ours.standard_error * math.sqrt(1 + size_ratio)
    second = estimates + (a[:, None] - ours.estimate) * math.sqrt(size_ratio)
    return float(overlap(a, b)), "", float(overlap(a, second).mean())
