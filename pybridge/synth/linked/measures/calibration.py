"""Calibration: a series that is fitted to normal scores gets the real moments of its values."""

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtr

from pybridge.synth.linked.measures.ranks import centred_by
from pybridge.synth.linked.measures.series import Rows, Series

# Wider changes than the scores imply come from a few spikes, and are not to loosen everybody's.
_RATIOS = 0.75, 1.08
_SIMULATED = 1000  # people, at least, on whom a series is calibrated


def calibrated(
    series: Series, rows: Rows, changes: np.ndarray, anchored: bool, rng: np.random.Generator
) -> Series:
    """The series with the real SD of changes and the real means, on the scale of the values.

    They are matched on copies of the real people, whose residuals are antithetic pairs.
    """
    people = len(rows.arm)
    copies = 2 * -(-_SIMULATED // (2 * len(np.unique(rows.person))))
    person = (rows.person + people * np.arange(copies)[:, None]).ravel()
    used = sorted(
        {
            j
            for x in (series.index, series.index.ending, series.baseline_index)
            if x
            for j in x.features
        }
    )
    x = np.zeros((copies * people, rows.x.shape[1]))
    x[:, used] = np.tile(rows.x[:, used], (copies, 1))
    rows = Rows(
        person,
        np.tile(rows.period, copies),
        np.tile(rows.ending, copies),
        np.tile(rows.arm, copies),
        x,
    )
    halves = (rng.standard_normal(count // 2) for count in (len(person), len(x)))
    noise = (*(np.r_[half, -half] for half in halves), np.full(len(x), np.nan))
    first, group = rows.period == series.baseline, series.groups(rows)
    later, before = ~first & (group >= 0), np.zeros(len(x))
    series = _with_margin_kept(series, series.scores(rows, *noise)[0])
    if series.baseline >= 0:
        scores = series.scores(rows, *noise)[0]
        if not anchored:
            series = series.shifted(series.shifts(scores[first], group[first], 0.0))
        scores, base = series.scores(rows, *noise)
        before = series.scale(base)
        for _ in range(2 * bool(changes.any())):
            drawn = centred_by(series.scale(scores) - before[person], group)[later].std()
            free = 1 - len(np.unique(group[later])) / len(changes)
            ratio = np.clip(changes.std() / np.sqrt(free) / (drawn + 1e-12), *_RATIOS)
            series = _with_changes_scaled(series, ratio)
            scores = series.scores(rows, *noise)[0]
    scores = series.scores(rows, *noise)[0]
    return series.shifted(series.shifts(scores[later], group[later], before[person[later]]))


def _with_margin_kept(series: Series, scores: np.ndarray) -> Series:
    """The series with its scale on the quantiles of these scores, a mixture over visits."""
    curve, normal = series.scale.curve, np.linspace(-2.5, 2.5, 11)
    bends = np.interp(curve.x, normal, np.quantile(scores, ndtr(normal)) - normal)
    curve = replace(curve, x=np.maximum.accumulate(curve.x + bends))
    return replace(series, scale=replace(series.scale, curve=curve))


def _with_changes_scaled(series: Series, ratio: float) -> Series:
    """Changes of the score are scaled by about this ratio, and its variance is nearly kept."""
    ratios = np.where(np.arange(len(series.slopes)) == series.baseline, 1, ratio)
    slopes = np.maximum(1 - ratios**2 * (1 - series.slopes), np.minimum(series.slopes, 0))
    return replace(series, slopes=slopes, sds=series.sds * ratios[:, None])
