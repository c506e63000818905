"""Means and standard deviations: of each number, within each arm, and of changes between visits."""

from collections.abc import Iterator

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.matrices import correlations
from pybridge.metrics.design_effects import of_means, of_second_moments
from pybridge.metrics.measurements import measurements
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.score import GradedScore
from pybridge.metrics.wald import WaldStatistic, from_influence, joined, wald_tests

_FEWEST = 10
_MEAN_MARGIN, SD_MARGIN = 0.125, 0.125  # in real SDs, and as a share of the real SD
_SMALLEST_RATIO = 1e-3  # of SDs; it stands for that of a constant
_ALIKE = 0.5  # the correlation from which a baseline is taken for a measurement's first value


def _deviations(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean, deviations and variance. NaN for a row with too few values."""
    people = (~np.isnan(cells)).sum(axis=1)
    people = np.where(people >= _FEWEST, people, np.nan)
    means = np.nansum(cells, axis=1) / people
    deviations = cells - means[:, None]
    return means, deviations, np.nansum(deviations**2, axis=1) / (people - 1)


def _varies(cells: np.ndarray) -> np.ndarray:
    """Per row, whether three or more values lie off each end, so that its SD discloses none."""
    low, high = (
        end.reduce(cells, axis=1, keepdims=True, initial=np.nan) for end in (np.fmin, np.fmax)
    )
    noise = 1e-9 * np.fmax(np.abs(low), np.abs(high))
    return np.minimum((cells > low + noise).sum(1), (cells < high - noise).sum(1)) >= MIN_CELL_SIZE


def log_sd_ratio(ours: np.ndarray, theirs: np.ndarray) -> tuple[WaldStatistic, WaldStatistic]:
    """Per row of each table, the logarithm of its SD over the real one.

    Its variance is at least Bonett's (2006), from the pooled kurtosis: one table may lack the
    other's tail.
    """
    scale = np.where(_varies(ours), _deviations(ours)[2], np.nan)
    (_, a, a_variance), (_, b, b_variance) = _deviations(ours), _deviations(theirs)
    squares, found = np.c_[a, b] ** 2, []
    with np.errstate(invalid="ignore", divide="ignore"):
        people = (~np.isnan(squares)).sum(axis=1)
        kurtosis = people * np.nansum(squares**2, axis=1) / np.nansum(squares, axis=1) ** 2
        for deviations, variance in ((a, a_variance), (b, b_variance)):
            variance = np.maximum(variance, _SMALLEST_RATIO**2 * scale)
            own = from_influence(
                (deviations**2 / variance[:, None] - 1) / 2, np.log(variance / scale) / 2
            )
            least = (kurtosis - 1) / (own.people - 1) / 4
            found.append(own._replace(variance=np.maximum(own.variance, least), df=own.people - 1))
    return found[0], found[1]


def means(real: Profile, other: Profile) -> list[GradedScore]:
    """Standardized mean differences: each number's mean less the real one, in real SDs."""
    numbers = np.flatnonzero(~real.discrete)
    centre, _, variance = _deviations(real.columns[numbers])
    scale = np.where(_varies(real.columns[numbers]), np.sqrt(variance), np.nan)
    found = []
    for table in (real, other):
        mean, deviations, _ = _deviations(table.columns[numbers])
        found.append(from_influence(deviations / scale[:, None], (mean - centre) / scale))
    subjects = [(real.schema.variables[j].name, (j,)) for j in numbers.tolist()]
    return wald_tests(
        "mean_shift", subjects.__getitem__, *found, margin=_MEAN_MARGIN, design=real[of_means]
    )


def spreads(real: Profile, other: Profile) -> list[GradedScore]:
    """SD ratios, synthetic over real: overall, in each arm, and of each change between visits."""
    numbers, tables = np.flatnonzero(~real.discrete).tolist(), (real, other)
    names, arm = real.schema.names, real.schema.arm
    scores = _ratios(
        real,
        "sd_ratio",
        [(names[j], (j,)) for j in numbers],
        [log_sd_ratio(*(table.columns[numbers] for table in tables))],
    )
    arms = common_arms(real)
    scores += _ratios(
        real,
        "arm_sd_ratio",
        [(f"{names[j]} in arm {label}", (j,)) for _, label in arms for j in numbers],
        [
            log_sd_ratio(*(t.columns[np.ix_(numbers, t.columns[arm] == code)] for t in tables))
            for code, _ in arms
        ],
    )
    if changes := list(dict.fromkeys(_changes(real))):
        later, earlier = np.array(changes).T
        scores += _ratios(
            real,
            "change_sd_ratio",
            [(f"{names[j]} − {names[k]}", (j, k)) for j, k in changes],
            [log_sd_ratio(*(table.columns[later] - table.columns[earlier] for table in tables))],
        )
    return scores


def _ratios(
    real: Profile,
    metric: str,
    subjects: list[tuple[str, tuple[int, ...]]],
    parts: list[tuple[WaldStatistic, WaldStatistic]],
) -> list[GradedScore]:
    if not subjects:
        return []
    design = real[of_second_moments]
    return wald_tests(
        metric, subjects.__getitem__, *joined(parts), margin=SD_MARGIN, shown=np.exp, design=design
    )


def _changes(real: Profile) -> Iterator[tuple[int, int]]:
    """Each number after baseline with its value one visit before, and with its baseline."""
    schema, numbers = real.schema, ~real.discrete & ~real.constant
    series = [(m.baseline, m.visits) for m in measurements(schema)]
    listed = {j for _, visits in series for j in visits}
    series += [(None, (j,)) for j in schema.having("outcome") if j not in listed]
    for start, visits in series:
        if not numbers[list(visits)].all():
            continue
        start = _likely_baseline(real, visits[0]) if start is None else start
        yield from zip(visits[1:], visits, strict=False)
        if start is not None and numbers[start]:
            yield from ((j, start) for j in visits)


def _likely_baseline(real: Profile, j: int) -> int | None:
    """Where names do not match: the baseline variable on a like scale that correlates most."""
    early = [k for k in real.schema.having("baseline") if not real.discrete[k]]
    if not early:
        return None
    variances = real[_variances]
    r = np.nan_to_num(correlations(real.columns[[j]], real.columns[early])[0])
    r *= (variances[early] < 4 * variances[j]) & (variances[j] < 4 * variances[early])
    return early[int(r.argmax())] if r.max() >= _ALIKE else None


def _variances(table: Profile) -> np.ndarray:
    return _deviations(table.columns)[2]
