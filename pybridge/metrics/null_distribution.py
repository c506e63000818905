"""Null distributions, which give a score's yardstick and the limit past which it is flagged.

A score is flagged only if it is both statistically significant and further off than a stated
margin. Without the first a small trial would raise false alarms, and without the second a large one
would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, erf, erfinv, ndtri

from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.trial.trial import Trial

ALPHA = 0.001  # one metric's false-alarm rate, divided among its subjects (Bonferroni)
ALPHA_SERIOUS = ALPHA / 10
MARGIN = 0.05
_LOST = 0.25  # a relation that keeps under this share of its strength is lost
_BUDGET = 1_500_000  # people times pairs in one side of a split
_SPLIT_SIZES = (300, 600)  # but never fewer, or more, people than these


class Split(NamedTuple):
    """Two disjoint samples, and the factor from their sampling error to that of the real sizes."""

    first: Profile
    second: Profile
    factor: float


def random_splits(
    real: Profile, other: Profile, count: int, seed: int, pooled: bool
) -> Iterator[Split]:
    """Random halves of the real table or, if `pooled`, permutations of both tables' people.

    Halves estimate what a second sample would score. Permutations give a permutation test, which
    stays valid for a level or an event so rare that halves of the real table say little about it.
    """
    rng = np.random.default_rng(seed)
    values, sizes = real.trial.values, np.array([len(real) // 2, (len(real) + 1) // 2])
    if pooled:
        values, sizes = (
            np.concatenate([values, other.trial.values]),
            np.array([len(real), len(other)]),
        )
    sizes = np.minimum(sizes, np.clip(2 * _BUDGET // real.paired.sum() ** 2, *_SPLIT_SIZES))
    factor = np.sqrt((1 / len(real) + 1 / len(other)) / (1 / sizes).sum())
    for _ in range(count):
        rows = np.split(rng.choice(len(values), sizes.sum(), replace=False), sizes[:1])
        trials = (Trial.from_values(real.schema, values[r]) for r in rows)
        first, second = (Profile(trial, real, is_split=True) for trial in trials)
        yield Split(first, second, factor)


def rescale_distances(distances: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
    """Rescale distances between samples to sizes whose sampling error is `factor` times theirs.

    A small distance is proportional to the sampling error, and one near 1, as of 300 sites, hardly
    moves. The total variation distance between two shifted normal curves, erf, does both.
    """
    return erf(erfinv(distances.clip(0, 1)) * factor)


class NullMoments:
    """The running mean and SD of each subject's distance over splits, skipping NaN."""

    def __init__(self, subjects: int) -> None:
        self._count, self._sum, self._squares, self._largest = np.zeros((4, subjects))

    def add(self, distances: np.ndarray) -> None:
        """Take in one split."""
        known = np.fmax(distances, 0)
        self._count += ~np.isnan(distances)
        self._sum += known
        self._squares += known**2
        self._largest = np.maximum(self._largest, known)

    def mean(self) -> np.ndarray:
        """NaN for a subject that no split could score."""
        with np.errstate(invalid="ignore"):
            return self._sum / self._count

    def upper(self, alpha: float) -> np.ndarray:
        """The critical value: the distance that is exceeded with probability about `alpha`.

        The tail is extrapolated as a half-normal's, as for one absolute difference. That also fits
        the KS distance, and is conservative for a sum over many cells.
        """
        half_mean = np.sqrt(2 / np.pi)
        deviations = (-ndtri(alpha / 2) - half_mean) / np.sqrt(1 - half_mean**2)
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = np.sqrt(np.maximum(self._squares / self._count - self.mean() ** 2, 0))
            spread *= 1 + 0.7 / np.sqrt(self._count)  # as it is itself an estimate
        tail = np.fmax(self.mean() + deviations * spread, self._largest)
        return np.where(self._count >= 10, tail, np.nan)


def correlation_lost(
    real: np.ndarray, other: np.ndarray, least: float, critical: np.ndarray
) -> np.ndarray:
    """Whether a correlation of at least `least` has all but vanished, or changed its sign.

    `critical` is the critical difference between two tables. The real correlation must itself be
    significant, or two chance values of opposite signs would count.
    """
    return (np.abs(real) >= np.maximum(least, critical / np.sqrt(2))) & (
        other * np.sign(real) < _LOST * np.abs(real)
    )


def upper_prediction_limit(
    successes: float, failures: float, draws: int, alpha: float = ALPHA
) -> int:
    """The upper prediction limit of the successes among `draws` new people, at level `alpha`.

    It is a beta-binomial quantile. With `successes` one above the real count, it is the critical
    value of Fisher's exact test.
    """
    # Not scipy.stats.betabinom.isf, which takes three times as long for each of many calls.
    k = np.arange(draws + 1)
    log = betaln(k + successes, draws - k + max(failures, 1e-9)) - betaln(k + 1, draws - k + 1)
    weights = np.exp(log - log.max())
    at_least = np.cumsum(weights[::-1])[::-1] / weights.sum()
    return int(np.count_nonzero(at_least >= alpha)) - 1


def proportion_test(
    metric: str,
    ours: tuple[int, int],
    theirs: tuple[int, int],
    *,
    variable: str = ALL,
    involves: tuple[int, ...] = (),
    alpha: float = ALPHA,
    margin: float = MARGIN,
    design_effect: float = 1.0,
) -> GradedScore:
    """Grade a synthetic proportion against the real one, by a two-sided Fisher's exact test.

    `ours` is the real table's (count, total), and `theirs` the synthetic table's. With
    clusters, the test is of the effective numbers of people.
    """
    (x, n), (k, m) = ours, theirs
    if not (n and m):
        return GradedScore("observed", metric, variable, np.nan, "in a table it applies to nobody")
    expected, value = x / n, k / m
    side, successes = (1, x) if value >= expected else (-1, n - x)

    def allowance(alpha: float, least: float) -> float:
        hits, misses = successes / design_effect, (n - successes) / design_effect
        draws = max(round(m / design_effect), 1)
        most = upper_prediction_limit(hits + 1, misses, draws, alpha / 2) / draws
        return max(most - successes / n, least)

    difference, allowed = abs(value - expected) - 1e-12, allowance(alpha, margin)
    large = difference > allowed and difference > allowance(
        alpha * ALPHA_SERIOUS / ALPHA, 2 * margin
    )
    flag, limit = (
        grade(difference > allowed, large),
        float(np.clip(expected + side * allowed, 0, 1)),
    )
    return GradedScore("observed", metric, variable, value, "", expected, limit, flag, involves)
