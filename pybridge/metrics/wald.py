"""Wald tests of one statistic in two tables, for the scores whose standard error has a formula."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pybridge.metrics.design_effects import DesignEffects
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS, correlation_lost
from pybridge.metrics.score import GradedScore, grade


class WaldStatistic(NamedTuple):
    """Per subject, an estimate on a scale on which it is about normal. NaN where there is none."""

    value: np.ndarray
    variance: np.ndarray
    people: np.ndarray
    df: np.ndarray  # of the variance, which is itself an estimate

    def at(self, subjects: np.ndarray | tuple[np.ndarray, ...]) -> "WaldStatistic":
        """Of the subjects that an index or a mask picks."""
        return WaldStatistic(*(part[subjects] for part in self))


def joined(pairs: Iterable[Sequence[WaldStatistic]]) -> list[WaldStatistic]:
    """Several pairs of a real and a synthetic statistic, as one pair with all their subjects."""
    return [WaldStatistic(*np.hstack(side)) for side in zip(*pairs, strict=True)]


def from_influence(influence: np.ndarray, value: np.ndarray) -> WaldStatistic:
    """A statistic with its variance from the influence function (the delta method).

    `influence` is (subjects, people), centred, with NaN for no value. The degrees of freedom are
    Satterthwaite's, so they are few where a few people decide the statistic.
    """
    people, squares = (~np.isnan(influence)).sum(axis=1), np.nan_to_num(influence) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        total = squares.sum(axis=1)
        kurtosis = people * (squares**2).sum(axis=1) / total**2
        df = np.fmin(2 * people / np.fmax(kurtosis - 1, 0), people - 1)
        return WaldStatistic(value, total / people / (people - 1), people, df)


def difference_standard_error(
    ours: WaldStatistic, theirs: WaldStatistic
) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of the difference, and its degrees of freedom.

    It is the larger of Welch's and the pooled one. A small table can lack the tail that a large
    one shows, or be decided by one person in it, and each error is too small in one of these cases.
    """
    (_, a, n, a_df), (_, b, m, b_df) = ours, theirs
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = np.maximum(a + b, a * n / m + b * m / n)
        return np.sqrt(variance), np.fmax((a + b) ** 2 / (a**2 / a_df + b**2 / b_df), 1)


def wald_tests(
    metric: str,
    subjects: Callable[[int], tuple[str, tuple[int, ...]]],
    *both: WaldStatistic,
    margin: float,
    shown: Callable[[np.ndarray], np.ndarray] = np.asarray,
    groups: Sequence[int] | np.ndarray | None = None,
    relation: bool = False,
    falls_only: bool = False,
    design: DesignEffects | None = None,
) -> list[GradedScore]:
    """Two-sample Wald tests with Bonferroni's correction: a score per subject, or per group.

    `both` is the real statistic and the synthetic one. `subjects` gives an index's name and
    variables. `shown` transforms an estimate into the score, on whose scale the margin lies. Of
    `groups`, each is reported by its worst subject. A `relation` is a correlation, whose loss is
    serious. `falls_only` makes the test one-sided. `design` allows for clusters.
    """
    ours, theirs = both
    error, df = difference_standard_error(ours, theirs)
    if design is not None and design.estimates is not None:
        error *= np.sqrt([design.critical(subjects(k)[1]) for k in range(len(error))])
    kept = np.flatnonzero(np.isfinite(theirs.value - ours.value + error))
    if not len(kept):
        return []
    tests, real, synthetic = len(kept), ours.value[kept], theirs.value[kept]
    if groups is not None:
        z = (real - synthetic if falls_only else np.abs(synthetic - real)) / np.fmax(
            error[kept], 1e-12
        )
        order = np.lexsort((-z, np.abs(shown(synthetic) - shown(real)) <= margin))
        worst = order[np.unique(np.asarray(groups)[kept][order], return_index=True)[1]]
        kept, real, synthetic = kept[worst], real[worst], synthetic[worst]
    value, yardstick = shown(synthetic), shown(real)
    side = -1 if falls_only else np.where(synthetic < real, -1, 1)

    def allowance(alpha: float, least: float) -> np.ndarray:
        critical = -stdtrit(df[kept], alpha / tests / 2) * error[kept]
        return np.maximum(np.abs(shown(real + side * critical) - yardstick), least)

    off, allowed = side * (value - yardstick), allowance(ALPHA, margin)
    large = off > allowance(ALPHA_SERIOUS, 2 * margin)
    if relation:
        large |= correlation_lost(yardstick, value, 2 * margin, allowed)
    rows = np.c_[value, yardstick, yardstick + side * allowed].tolist()
    flags = map(grade, off > allowed, large)
    return [
        GradedScore("observed", metric, name, found, "", expected, limit, flag, involves)
        for (name, involves), (found, expected, limit), flag in zip(
            map(subjects, kept.tolist()), rows, flags, strict=True
        )
    ]
