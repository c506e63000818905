"""Fitting one series: a regression at every visit, shrunk towards that of all visits."""

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.synth.linked.measures.calibration import calibrated, semivariance
from pybridge.synth.linked.measures.covariance import Residuals
from pybridge.synth.linked.measures.ranks import centred_by, latent_scores, means_by
from pybridge.synth.linked.measures.scales import Scale
from pybridge.synth.linked.measures.selection import pooled_regression
from pybridge.synth.linked.measures.series import CellMeans, Course, Index, Series, SeriesRows
from pybridge.trial.linked.derive.cells import people_in

_PRIOR = 20.0  # rows that a visit's slopes and SD borrow from the other visits
_UNRELIABLE = 0.5  # the least reliability for which correlations are corrected
_EVIDENCE = 10  # people who go one way, for the other way to be ruled out
_LEAST_SD = 0.05


def fit_series(
    scale: Scale,
    values: np.ndarray,
    rows: SeriesRows,
    times: np.ndarray,
    baseline: int,
    anchored: bool,
    rng: np.random.Generator,
) -> tuple[Series, Residuals]:
    """A series, and its standardized residuals by row and at each person's baseline.

    `times` are the periods' typical times.
    """
    first, people = rows.period == baseline, len(rows.arm)
    usable = np.isin(rows.person, rows.person[first]) | (baseline < 0)
    groups = _groups(rows.take(usable), len(times), baseline)
    group = np.where(usable, groups[rows.period, rows.arm[rows.person]], -1)
    scores, unknown = latent_scores(values, rows.person, group, rng)
    base, raw = np.zeros((2, people))
    base[rows.person[first]], raw[rows.person[first]] = scores[first], values[first]
    means, sds = np.full(groups.shape, np.nan), np.ones(groups.shape)
    slopes, loadings = np.zeros((2, len(times)))
    later, at_baseline = np.full(len(values), np.nan), np.full(people, np.nan)
    indices, explained = [Index(), Index()], np.zeros((2, people))
    for k, (part, given) in enumerate(((~first, base), (first, 0 * base))):
        if not (own := part & (group >= 0)).any():
            continue
        indices[k], fit = _regression(scores[own], rows.take(own), given, group[own], groups)
        periods = (np.arange(len(times)) == baseline) == first[own][0]
        for whole, found in zip((means, sds, slopes, loadings), fit, strict=False):
            whole[periods] = found[periods]
        later[own] = fit[-1]
        explained[k] = indices[k](rows.x) / max(fit[1][rows.period[own]].mean(), _LEAST_SD)
    explained[1] *= not anchored
    at_baseline[rows.person[first]], later[first] = np.nan if anchored else later[first], np.nan
    changes = values - raw[rows.person] * ~first
    targets = _targets(changes, raw[rows.person], group, groups, rows, first)
    means = _interpolated(means, times, baseline)
    series = Series(scale, means, sds, slopes, loadings, indices[0], targets, baseline, indices[1])
    series = replace(series, course=_course(values, rows.person))
    series = replace(series, terminal=_terminal(values, rows))
    spread = centred_by(changes, group)[~first & (group >= 0)]
    variance = np.mean(sds[rows.period, rows.arm[rows.person]] ** 2)
    series = calibrated(series, rows := rows.take(usable), spread, anchored, rng)
    reliability = max(1 - unknown / (variance + 1e-9), _UNRELIABLE)
    step = semivariance(series, rows, values[usable], rng)
    return series, Residuals(later, at_baseline, explained, reliability, step)


def _course(values: np.ndarray, person: np.ndarray) -> Course:
    """Whether people's values never fall, as a stage or a cumulative dose, or never change."""
    steps, who = np.diff(values)[same := np.diff(person) == 0], person[1:][same]
    rising, falling = (len(np.unique(who[sign * steps > 0])) for sign in (1, -1))
    if min(rising, falling) > 0.02 * max(rising, falling) or 0 < rising + falling < _EVIDENCE:
        return "free"
    if not rising + falling:
        return "fixed" if len(np.unique(who)) >= _EVIDENCE else "free"
    return "rising" if rising > falling else "falling"


def _terminal(values: np.ndarray, rows: SeriesRows) -> float | None:
    """A value that nobody has before their last row, though chance would give it to many."""
    last = np.diff(rows.person, append=-1) != 0
    going_on = means_by(1.0 * ~last, rows.period)[rows.period]
    distinct, which = np.unique(values, return_inverse=True)
    expected = np.bincount(which, going_on) * (np.bincount(which, ~last) == 0)
    return float(distinct[expected.argmax()]) if expected.max() >= _EVIDENCE else None


def _groups(rows: SeriesRows, periods: int, baseline: int) -> np.ndarray:
    """The group of each period and arm, or -1 if it has too few people for a mean.

    If that leaves out many rows, arms are pooled, and then periods too.
    """
    arms = rows.arm.max() + 1
    period, arm = np.indices((periods, arms))
    for groups in (period * arms + arm, period, (period == baseline) * 1):
        own = groups[rows.period, rows.arm[rows.person]]
        large = people_in(own, rows.person, groups.max() + 1) >= MIN_SUMMARY_SIZE
        if large[own].mean() > 0.7 and (baseline < 0 or large[groups[baseline]].any()):
            break
    return np.where(large, np.cumsum(large) - 1, -1)[groups]


def _regression(
    scores: np.ndarray,
    rows: SeriesRows,
    base: np.ndarray,
    group: np.ndarray,
    groups: np.ndarray,
) -> tuple[Index, list[np.ndarray]]:
    """The index; and the means, SDs, slopes and loadings, with the standardized residuals.

    Each period's slope, loading and SD are shrunk towards those of all periods.
    """
    y, period, periods = centred_by(scores, group), rows.period, len(groups)
    slope, index = pooled_regression(y, rows, base, group)
    terms = np.column_stack([base[rows.person], index.by_row(rows)])
    x = np.column_stack([centred_by(term, group) for term in terms.T])
    prior = _PRIOR * np.diag(x.var(axis=0) + 1e-9)
    large = people_in(period, rows.person, periods)[period] >= MIN_SUMMARY_SIZE
    own = x * large[:, None]
    gram = np.array([[np.bincount(period, a * b, periods) for a in own.T] for b in x.T]).T
    right = np.array([np.bincount(period, a * (y - x @ [slope, 1]), periods) for a in own.T]).T
    slopes = [slope, 1] + np.linalg.solve(gram + prior, right[..., None])[..., 0]
    rest = scores - (terms * slopes[period]).sum(axis=1)
    size = groups.max() + 1
    means = np.r_[means_by(rest, group, size), np.nan]
    rest -= means[group]
    free = (np.bincount(group, minlength=size) - 1).clip(0)
    variance = rest @ rest / max(free.sum(), 1)
    near = np.bincount(period, rest**2 * large, periods) + _PRIOR * variance
    near /= np.bincount(period, large * free[group] / (free[group] + 1), periods) + _PRIOR
    squares = np.r_[np.bincount(group, rest**2, size), 0][groups]
    sds = np.sqrt((squares + _PRIOR * near[:, None]) / (np.r_[free, 0][groups] + _PRIOR))
    residuals = rest / sds[period, rows.arm[rows.person]].clip(1e-6)
    return index, [means[groups], sds, *slopes.T, residuals]


def _targets(
    changes: np.ndarray,
    base: np.ndarray,
    group: np.ndarray,
    groups: np.ndarray,
    rows: SeriesRows,
    first: np.ndarray,
) -> CellMeans:
    size, own, arm = groups.max() + 1, group >= 0, rows.arm[rows.person]
    people = people_in(group[own], rows.person[own], size).clip(1)
    grid = base[own].std() * np.maximum(0.25 / np.sqrt(people), 2 / people) if own.any() else 0
    baselines = _rounded(means_by(base[own], group[own], size), grid)
    final = int(np.bincount(rows.period[rows.ending == 1], minlength=1).argmax())
    left = own & (rows.ending == 1) & (rows.period != final) & ~first
    people = people_in(arm[left], rows.person[left], groups.shape[1])
    large = people >= 2 * MIN_SUMMARY_SIZE
    last = means_by(changes[left], arm[left], len(people))[large]
    last = _rounded(last, 2 * changes[own & ~first].std() / people[large]) if large.any() else last
    means = np.r_[means_by(changes[own], group[own], size), last]
    leaving = np.where(large, size + np.cumsum(large) - 1, -1.0)
    return CellMeans(groups * 1.0, means, leaving, final, np.r_[baselines, 0 * last])


def _rounded(means: np.ndarray, grid: np.ndarray | float) -> np.ndarray:
    """Means so coarse that their difference from a mean of nearly the same people tells nothing."""
    return np.round(means / np.where(grid, grid, 1)) * grid


def _interpolated(means: np.ndarray, times: np.ndarray, baseline: int) -> np.ndarray:
    """Means for the cells that have none: from the arm's nearest visits, or from other arms."""
    means, order = means.copy(), np.argsort(times, kind="stable")
    for part in (order[order != baseline], order[order == baseline]):
        known = ~np.isnan(means[part])
        overall = np.nan_to_num(means[part]).sum(axis=1) / known.sum(axis=1).clip(1)
        for arm, own in enumerate(known.T):
            rows, y = (own, means[part, arm]) if own.any() else (known.any(axis=1), overall)
            filled = np.interp(times[part], times[part][rows], y[rows]) if rows.any() else 0.0
            means[part, arm] = np.where(own, means[part, arm], filled)
    return means
