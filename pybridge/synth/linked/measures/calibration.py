"""Calibration: a series that is fitted to normal scores gets the real moments of its values."""

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtr

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_SUMMARY_SIZE
from pybridge.synth.linked.measures.ranks import centred_by
from pybridge.synth.linked.measures.series import Series, SeriesRows
from pybridge.trial.linked.derive.cells import people_in

# Wider changes than the scores imply come from a few spikes, and are not to loosen everybody's.
_RATIOS = 0.75, 1.08
_FAR = 99.0  # a score that nobody passes
_SIMULATED = 1000  # people, at least, on whom a series is calibrated
_STEPS, _PAIRS = 30, 4000  # between visits: the fewest real ones, and the most that are simulated
_SEMIVARIANCES = np.array([0.02, 0.1, 0.35, 1.0])


def calibrated(
    series: Series, rows: SeriesRows, changes: np.ndarray, anchored: bool, rng: np.random.Generator
) -> Series:
    """The series with the real SD of changes and the real means, on the scale of the values."""
    rows, noise = _copies(series, rows, rng)
    person = rows.person
    first, group = rows.period == series.baseline, series.groups(rows)
    later, before = ~first & (group >= 0), np.zeros(len(rows.arm))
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


def semivariance(
    series: Series, rows: SeriesRows, values: np.ndarray, rng: np.random.Generator
) -> float:
    """That of successive residuals at which values move between visits as much as the real ones.

    It is found by simulation, on the values' ranks. The real residuals' own would be too great, as
    they also undo the steps of the fitted means. NaN if there are too few steps.
    """

    def steps(rows: SeriesRows) -> np.ndarray:
        later = rows.period != series.baseline
        return np.flatnonzero((np.diff(rows.person) == 0) & later[:-1] & later[1:])

    if len(real := steps(rows)) < _STEPS or len(np.unique(rows.person[real])) < MIN_SUMMARY_SIZE:
        return np.nan
    levels, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - counts / 2
    rows, (noise, *at_baseline) = _copies(series, rows, rng)
    means, k = series.scores(rows, 0 * noise, *at_baseline)[0], steps(rows)
    sds, k = series.sds[rows.period, rows.arm[rows.person]], k[:: -(-len(k) // _PAIRS)]

    def rank(k: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return np.interp(series.scale(means[k] + sds[k] * residuals), levels, ranks)

    before, kept = rank(k, noise[k]), 1 - _SEMIVARIANCES
    after = [rank(k + 1, r * noise[k] + np.sqrt(1 - r * r) * noise[k + 1]) for r in kept]
    moves = np.maximum.accumulate(np.mean((after - before) ** 2, axis=1))
    return float(np.interp(np.mean(np.diff(ranks[which])[real] ** 2), moves, _SEMIVARIANCES))


def with_label_shares(
    series: Series, rows: SeriesRows, codes: np.ndarray, rng: np.random.Generator
) -> Series:
    """The series with thresholds that give each group of rows its real share of each label.

    A mean score cannot, if a label such as progression belongs to one visit. The groups in which
    too few people have a label share one rate of it.
    """
    size, levels = len(series.targets.means) + 1, int(codes.max()) + 1
    cell = series.groups(rows) % size * levels + codes.astype(int)
    counts = np.bincount(cell, minlength=size * levels).reshape(size, levels)
    small = people_in(cell, rows.person, size * levels).reshape(size, levels) < MIN_CELL_SIZE
    totals = counts.sum(axis=1, keepdims=True)
    rates = (counts * small).sum(axis=0) / (totals * small).sum(axis=0).clip(1)
    shares = np.where(small, rates, counts / totals.clip(1))
    shares[small.all(axis=1)] = counts.sum(axis=0)
    through = (np.cumsum(shares, axis=1) / shares.sum(axis=1, keepdims=True))[:, :-1].round(9)
    rows, noise = _copies(series, rows, rng)
    scores, group = series.scores(rows, *noise)[0], series.groups(rows) % size
    cuts = [np.quantile(scores[(group == g) | (g not in group)], through[g]) for g in range(size)]
    return replace(series, cuts=np.select([through == 0, through == 1], [-_FAR, _FAR], cuts))


def _copies(
    series: Series, rows: SeriesRows, rng: np.random.Generator
) -> tuple[SeriesRows, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Copies of the real people, with residuals in antithetic pairs and no anchors."""
    people, copies = len(rows.arm), 2 * -(-_SIMULATED // (2 * len(np.unique(rows.person))))
    person = (rows.person + people * np.arange(copies)[:, None]).ravel()
    indices = series.index, series.index.ending, series.baseline_index
    used = sorted({j for index in indices if index for j in index.features})
    x = np.zeros((copies * people, rows.x.shape[1]))
    x[:, used] = np.tile(rows.x[:, used], (copies, 1))
    period, ending, arm = (np.tile(a, copies) for a in (rows.period, rows.ending, rows.arm))
    later, first = (rng.standard_normal(count // 2) for count in (len(person), len(x)))
    noise = np.r_[later, -later], np.r_[first, -first], np.full(len(x), np.nan)
    return SeriesRows(person, period, ending, arm, x), noise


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
