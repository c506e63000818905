"""Fitting one series: its normal scores, its regressions, and their calibration to raw values."""

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtr, ndtri

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.synth.linked.measures.scales import Scale
from pybridge.synth.linked.measures.series import Index, Rows, Series, Targets
from pybridge.synth.linked.measures.trees import people_in
from pybridge.synth.margins import tie_shares
from pybridge.table.rule_search.sparse_fit import forward_selection, standardized

_PRIOR = 20.0  # rows that a visit's slopes and SD borrow from the other visits
_ENTER = 6.0  # the F statistic of a feature
_PEOPLE_PER_TERM, _MAX_TERMS, _MAX_LEVERAGE = 15, 8, 0.4
_SWEEPS = 20  # of the Gibbs sampler
_SIMULATED = 1000  # people, at least, on whom a series is calibrated


def fit_series(
    scale: Scale,
    values: np.ndarray,
    rows: Rows,
    times: np.ndarray,
    baseline: int,
    anchored: bool,
    rng: np.random.Generator,
) -> tuple[Series, np.ndarray, np.ndarray]:
    """A series, and its standardized residuals by row and at each person's baseline.

    `times` are the periods' typical times. The first feature is always a predictor.
    """
    first, people = rows.period == baseline, len(rows.arm)
    usable = np.isin(rows.person, rows.person[first]) | (baseline < 0)
    groups = _groups(rows.take(usable), len(times), baseline)
    group = np.where(usable, groups[rows.period, rows.arm[rows.person]], -1)
    scores = _normal_scores(values, rows.person, group, rng)
    base, raw = np.zeros((2, people))
    base[rows.person[first]], raw[rows.person[first]] = scores[first], values[first]
    means, sds = np.full(groups.shape, np.nan), np.ones(groups.shape)
    slopes, loadings = np.zeros((2, len(times)))
    later, at_baseline = np.full(len(values), np.nan), np.full(people, np.nan)
    indices = []
    for part, given in ((~first, base), (first, 0 * base)):
        if not (own := part & (group >= 0)).any():
            indices.append(Index())
            continue
        index, fit = _regression(scores[own], rows.take(own), given, group[own], groups)
        periods = (np.arange(len(times)) == baseline) == first[own][0]
        for whole, found in zip((means, sds, slopes, loadings), fit, strict=False):
            whole[periods] = found[periods]
        later[own] = fit[-1]
        indices.append(index)
    at_baseline[rows.person[first]], later[first] = np.nan if anchored else later[first], np.nan
    changes = values - raw[rows.person] * ~first
    targets = _targets(changes, raw[rows.person], group, groups, rows.person)
    means = _interpolated(means, times, baseline)
    series = Series(scale, means, sds, slopes, loadings, indices[0], targets, baseline, indices[1])
    spread = _centred(changes, group)[~first & (group >= 0)]
    return _calibrated(series, rows.take(usable), spread, anchored, rng), later, at_baseline


def _groups(rows: Rows, periods: int, baseline: int) -> np.ndarray:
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


def _means(y: np.ndarray, group: np.ndarray, size: int = 0) -> np.ndarray:
    return np.bincount(group, y, size) / np.bincount(group, minlength=size).clip(1)


def _centred(y: np.ndarray, group: np.ndarray) -> np.ndarray:
    return y - _means(y, group + 1)[group + 1]


def _normal_scores(
    values: np.ndarray, person: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Normal scores. Tied ones are drawn within their interval, given the person's other values.

    This is a Gibbs sampler on the rank likelihood (Hoff 2007), under a random intercept. Midranks
    would make a coarse score seem less stable over time than it is.
    """
    below, through = tie_shares(values, np.ones(len(values)))
    if np.mean(through - below) < 0.02:
        return ndtri((below + through) / 2)
    person = np.unique(person, return_inverse=True)[1]
    counts, ends = np.bincount(person), ndtri([below, through])
    scores = ndtri(below + (through - below) * rng.uniform(0.01, 0.99, len(counts))[person])
    if (np.abs(_centred(values, person)) < 1e-9).all():
        return scores
    for _ in range(_SWEEPS):
        rest = _centred(scores, group)
        within = (_centred(rest, person) ** 2).sum() / (len(rest) - len(counts)) + 1e-4
        between = max(rest.var() - within, 0.01)
        variance = 1 / (1 / between + counts / within)
        effects = rng.normal(variance * np.bincount(person, rest) / within, np.sqrt(variance))
        centre = scores - rest + effects[person]
        low, high = ndtr((ends - centre) / np.sqrt(within))
        shares = (low + (high - low) * rng.random(len(rest))).clip(1e-9, 1 - 1e-9)
        scores = np.clip(centre + np.sqrt(within) * ndtri(shares), *ends)
    return scores


def _regression(
    scores: np.ndarray, rows: Rows, base: np.ndarray, group: np.ndarray, groups: np.ndarray
) -> tuple[Index, list[np.ndarray]]:
    """The index; and the means, SDs, slopes and loadings, with the standardized residuals.

    Each period's slope, loading and SD are shrunk towards those of all periods.
    """
    y, period, periods = _centred(scores, group), rows.period, len(groups)
    features = _selected(y, rows, base)
    terms = np.column_stack([base, rows.x[:, features]])[rows.person]
    x = np.column_stack([_centred(term, group) for term in terms.T])
    pooled = np.linalg.lstsq(x, y, rcond=1e-6)[0]
    terms, x = (np.column_stack([m[:, 0], m[:, 1:] @ pooled[1:]]) for m in (terms, x))
    prior = _PRIOR * np.diag(x.var(axis=0) + 1e-9)
    large = people_in(period, rows.person, periods)[period] >= MIN_SUMMARY_SIZE
    own = x * large[:, None]
    gram = np.array([[np.bincount(period, a * b, periods) for a in own.T] for b in x.T]).T
    right = np.array([np.bincount(period, a * (y - x @ [pooled[0], 1]), periods) for a in own.T]).T
    slopes = [pooled[0], 1] + np.linalg.solve(gram + prior, right[..., None])[..., 0]
    rest = scores - (terms * slopes[period]).sum(axis=1)
    size = groups.max() + 1
    means = np.r_[_means(rest, group, size), np.nan]
    rest -= means[group]
    free = (np.bincount(group, minlength=size) - 1).clip(0)
    variance = rest @ rest / max(free.sum(), 1)
    near = np.bincount(period, rest**2 * large, periods) + _PRIOR * variance
    near /= np.bincount(period, large * free[group] / (free[group] + 1), periods) + _PRIOR
    squares = np.r_[np.bincount(group, rest**2, size), 0][groups]
    sds = np.sqrt((squares + _PRIOR * near[:, None]) / (np.r_[free, 0][groups] + _PRIOR))
    residuals = rest / sds[period, rows.arm[rows.person]].clip(1e-6)
    index = Index(tuple(features), tuple(pooled[1:].tolist()))
    return index, [means[groups], sds, *slopes.T, residuals]


def _selected(y: np.ndarray, rows: Rows, base: np.ndarray) -> list[int]:
    """Forward selection of the features that tell a person's mean, beside arm and baseline.

    It stops at a feature that is weak, nearly aliased, or that singles a person out.
    """
    people, which = np.unique(rows.person, return_inverse=True)
    most = min(len(people) // _PEOPLE_PER_TERM, _MAX_TERMS)
    x = rows.x[people]
    apart = np.minimum((x != x.min(axis=0)).sum(axis=0), (x != x.max(axis=0)).sum(axis=0))
    x = standardized(x * (apart >= MIN_SUMMARY_SIZE))
    forced = [0] * bool(most and x[:, 0].any())
    known = np.column_stack(
        [np.eye(rows.arm.max() + 1)[rows.arm[people]], base[people], x[:, forced]]
    )
    both = np.column_stack([_means(y, which), x])
    both -= known @ np.linalg.lstsq(known, both, rcond=1e-6)[0]
    y, x = both[:, 0], both[:, 1:] * ((both[:, 1:] ** 2).sum(axis=0) > 0.1)
    chosen = forward_selection(standardized(x), y, max(most - 1, 0))[0]
    basis, upper = np.linalg.qr(x[:, chosen])
    gains = (y @ basis) ** 2
    good = gains * (len(y) - known.shape[1] - len(chosen)) > _ENTER * (y @ y - np.cumsum(gains))
    good &= (np.diag(upper) ** 2 > 0.1) & (np.cumsum(basis**2, axis=1).max(axis=0) < _MAX_LEVERAGE)
    return forced + chosen[: int(np.cumprod(good).sum())]


def _targets(
    changes: np.ndarray, base: np.ndarray, group: np.ndarray, groups: np.ndarray, person: np.ndarray
) -> Targets:
    size, own = groups.max() + 1, group >= 0
    people = people_in(group[own], person[own], size).clip(1)
    grid = base[own].std() * np.maximum(0.25 / np.sqrt(people), 2 / people) if own.any() else 0
    baselines = np.round(_means(base[own], group[own], size) / (grid + 1e-12)) * (grid + 1e-12)
    return Targets(groups * 1.0, _means(changes[own], group[own], size), baselines)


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


def _calibrated(
    series: Series, rows: Rows, changes: np.ndarray, anchored: bool, rng: np.random.Generator
) -> Series:
    """The series with the real SD of changes and the real means, on the scale of the values.

    They are matched on copies of the real people, whose residuals are antithetic pairs.
    """
    people = len(rows.arm)
    copies = 2 * -(-_SIMULATED // (2 * len(np.unique(rows.person))))
    person = (rows.person + people * np.arange(copies)[:, None]).ravel()
    used = sorted({*series.index.features, *series.baseline_index.features})
    x = np.zeros((copies * people, rows.x.shape[1]))
    x[:, used] = np.tile(rows.x[:, used], (copies, 1))
    rows = Rows(person, np.tile(rows.period, copies), np.tile(rows.arm, copies), x)
    halves = (rng.standard_normal(count // 2) for count in (len(person), len(x)))
    noise = (*(np.r_[half, -half] for half in halves), np.full(len(x), np.nan))
    first, group = rows.period == series.baseline, series.groups(rows)
    later, before = ~first & (group >= 0), np.zeros(len(x))
    if series.baseline >= 0:
        scores = series.scores(rows, *noise)[0]
        if not anchored:
            series = series.shifted(series.shifts(scores[first], group[first], 0.0))
        scores, base = series.scores(rows, *noise)
        before = series.scale(base)
        for _ in range(2 * bool(changes.any())):
            drawn = _centred(series.scale(scores) - before[person], group)[later].std()
            free = 1 - len(np.unique(group[later])) / len(changes)
            ratio = np.clip(changes.std() / np.sqrt(free) / (drawn + 1e-12), 0.75, 1.25)
            series = _with_changes_scaled(series, ratio)
            scores = series.scores(rows, *noise)[0]
    scores = series.scores(rows, *noise)[0]
    return series.shifted(series.shifts(scores[later], group[later], before[person[later]]))


def _with_changes_scaled(series: Series, ratio: float) -> Series:
    """Changes of the score are scaled by about this ratio, and its variance is nearly kept."""
    ratios = np.where(np.arange(len(series.slopes)) == series.baseline, 1, ratio)
    slopes = np.maximum(1 - ratios**2 * (1 - series.slopes), np.minimum(series.slopes, 0))
    return replace(series, slopes=slopes, sds=series.sds * ratios[:, None])
