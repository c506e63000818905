"""What chance alone would do: the yardsticks, and the limits past which a score is flagged.

A score is flagged only if it is both beyond chance and further off than a stated margin. Without
the first a small trial would raise false alarms, and without the second a large one would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, erf, erfinv, ndtri

from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.trial.trial import Trial

ALPHA = 0.001  # the chance of a false alarm from one metric, shared among all of its subjects
ALPHA_SERIOUS = ALPHA / 10
MARGIN = 0.05
_LOST = 0.25  # a relation that keeps under this share of its strength is lost whole
_BUDGET = 1_500_000  # people times pairs in one side of a split
_SIDE = (300, 600)  # but never fewer, or more, people than these


class Split(NamedTuple):
    """Two disjoint samples, and the factor from their sampling error to that of the real sizes."""

    first: Profile
    second: Profile
    factor: float


def splits(real: Profile, other: Profile, count: int, seed: int, pooled: bool) -> Iterator[Split]:
    """Random halves of the real table or, if `pooled`, random deals of both tables' people.

    The first says what a second sample would get. The second is a permutation test, which stays
    true for a level or an event so rare that halves of the real table say little about it.
    """
    rng = np.random.default_rng(seed)
    values, sizes = real.trial.values, np.array([len(real) // 2, (len(real) + 1) // 2])
    if pooled:
        values, sizes = (
            np.concatenate([values, other.trial.values]),
            np.array([len(real), len(other)]),
        )
    sizes = np.minimum(sizes, np.clip(2 * _BUDGET // real.paired.sum() ** 2, *_SIDE))
    factor = np.sqrt((1 / len(real) + 1 / len(other)) / (1 / sizes).sum())
    for _ in range(count):
        rows = np.split(rng.choice(len(values), sizes.sum(), replace=False), sizes[:1])
        trials = (Trial.from_values(real.schema, values[r]) for r in rows)
        first, second = (Profile(trial, real, is_split=True) for trial in trials)
        yield Split(first, second, factor)


def resized(distances: np.ndarray, factor: float) -> np.ndarray:
    """Distances between samples, carried to other sizes.

    A small one is proportional to the sampling error. One near 1, as of 300 sites, hardly moves.
    The distance between two shifted normal curves, erf, does both.
    """
    return erf(erfinv(distances.clip(0, 1)) * factor)


class Moments:
    """The running mean and spread of each subject's distance over splits, skipping NaN."""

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
        """The distance that is passed with a chance of at most about `alpha`.

        Its tail is taken to be a half-normal's, as for one difference. That also fits the KS
        distance, and errs on the safe side for a sum over many cells.
        """
        half_mean = np.sqrt(2 / np.pi)
        deviations = (-ndtri(alpha / 2) - half_mean) / np.sqrt(1 - half_mean**2)
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = np.sqrt(np.maximum(self._squares / self._count - self.mean() ** 2, 0))
            spread *= 1 + 0.7 / np.sqrt(self._count)  # as it is itself an estimate
        tail = np.fmax(self.mean() + deviations * spread, self._largest)
        return np.where(self._count >= 10, tail, np.nan)


def lost_whole(real: np.ndarray, other: np.ndarray, least: float, reach: np.ndarray) -> np.ndarray:
    """Whether a correlation of at least this size has all but vanished, or changed its sign.

    `reach` is the difference that chance allows between two tables. The real correlation must be
    beyond what it allows one, or two chance values of opposite signs would count.
    """
    return (np.abs(real) >= np.maximum(least, reach / np.sqrt(2))) & (
        other * np.sign(real) < _LOST * np.abs(real)
    )


def most_by_chance(hits: float, misses: float, draws: int, alpha: float = ALPHA) -> int:
    """The most hits that `draws` new people plausibly have, after these among the real ones.

    It is a beta-binomial quantile. With `hits` one above the count, it is Fisher's exact test.
    """
    k = np.arange(draws + 1)
    log = betaln(k + hits, draws - k + max(misses, 1e-9)) - betaln(k + 1, draws - k + 1)
    mass = np.exp(log - log.max())
    at_least = np.cumsum(mass[::-1])[::-1] / mass.sum()
    return int(np.count_nonzero(at_least >= alpha)) - 1


def share_reading(
    metric: str,
    ours: tuple[int, int],
    theirs: tuple[int, int],
    *,
    variable: str = ALL,
    involves: tuple[int, ...] = (),
    alpha: float = ALPHA,
    margin: float = MARGIN,
) -> GradedScore:
    """The synthetic share of people (count, total), judged on either side of the real one."""
    (x, n), (k, m) = ours, theirs
    if not (n and m):
        return GradedScore("observed", metric, variable, np.nan, "in a table it applies to nobody")
    expected, value = x / n, k / m
    side, hits = (1, x) if value >= expected else (-1, n - x)

    def room(alpha: float, least: float) -> float:
        return max(most_by_chance(hits + 1, n - hits, m, alpha / 2) / m - hits / n, least)

    apart, allowed = abs(value - expected) - 1e-12, room(alpha, margin)
    large = apart > allowed and apart > room(alpha * ALPHA_SERIOUS / ALPHA, 2 * margin)
    flag, limit = grade(apart > allowed, large), float(np.clip(expected + side * allowed, 0, 1))
    return GradedScore("observed", metric, variable, value, "", expected, limit, flag, involves)
