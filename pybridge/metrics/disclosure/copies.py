"""Exact copies, replicated uniques, and the distance to the closest record (DCR).

These detect memorization. They are no formal guarantee of privacy.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pybridge.metrics.features import one_hot_plan
from pybridge.metrics.neighbours import gower_nearest, share_nearest
from pybridge.metrics.null_distribution import ALPHA, MARGIN, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.metrics.similarity.detection import MOST_PEOPLE
from pybridge.metrics.similarity.missingness import row_keys

_CLOSE = 0.05  # the share of real people who count as close to another
_PERMUTATIONS = 60
_DEPENDENCE = 10  # how many times likelier correlated columns are to agree than independent ones


class Distances(NamedTuple):
    """Gower's distance to the nearest real row."""

    synthetic: np.ndarray
    reference: np.ndarray  # of held-out people or, without them, of each real person to another
    held_out: bool


def row_values(table: Profile, leaving: tuple[int, ...] = ()) -> np.ndarray:
    """Rows as comparable values. Extra decimals, a sign of zero or a kind of NaN do not count."""
    variables = table.schema.variables
    kept = [j for j, v in enumerate(variables) if j not in leaving and v.derived is None]
    cells = np.array([table.columns[j].round(min(variables[j].decimals, 9)) for j in kept])
    return row_keys(np.where(np.isnan(cells), np.inf, cells + 0.0).T)


def joint_counts(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each distinct value occurs in each of two samples."""
    distinct, which = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
    a, b = (np.bincount(part, minlength=len(distinct)) for part in np.split(which, [len(ours)]))
    return a, b


def _pairs_expected(real: Profile) -> float:
    """Where no two real rows are equal, roughly how many pairs could have been.

    It is the pairs that agree but for the most distinctive variables, plus one, times the chance
    of agreeing on those as well.
    """
    agree = [
        np.sum((np.unique(cells, return_counts=True)[1] / len(real)) ** 2) for cells in real.columns
    ]
    free = [j for j in np.argsort(agree).tolist() if real.underived[j]]
    expected = 1.0
    for leaving in (tuple(free[:1]), tuple(free[:2]))[: len(free) - 1]:
        near = len(real) - len(np.unique(row_values(real, leaving)))
        expected = min((near + 1) * math.prod(agree[j] for j in leaving), 1)
        if near:
            break
    return expected


def _sparse_rows(real: Profile) -> np.ndarray:
    """Per person, whether they have so few values that a new person could match them by chance."""
    counts = [np.unique(cells, return_counts=True)[1] for cells in real.ordered]
    log_agree = np.log([(c @ (c - 1) + 1) / (c.sum() ** 2 + 1) for c in counts]) * real.underived
    _, pattern, alike = np.unique(row_keys(real.seen.T), return_inverse=True, return_counts=True)
    pairs = alike[pattern] ** 2.0 * np.exp(log_agree @ real.seen)
    return (pairs * _DEPENDENCE > ALPHA) & ~real.seen.all(axis=0)


def unique_hits(a: np.ndarray, b: np.ndarray, prior: float, alpha: float) -> tuple[float, ...]:
    """Replicated uniques: the share of `b` on values seen once in `a`, its mean and its limit.

    The mean is the Good–Turing estimate (Good 1953): a new person has such a value as often as a
    real person shares theirs with exactly one other.
    """
    n, m, doubletons = a.sum(), int(b.sum()), np.count_nonzero(a == 2)
    # Several new people can land on one value, which spreads the count as if they were fewer.
    overdispersion = 1 + 3 * m * np.count_nonzero(a == 3) / ((n + 2 * m) * (doubletons + 1))
    draws = max(round(m / overdispersion), 1)
    most = (
        upper_prediction_limit(
            doubletons / overdispersion + prior, (n / 2 - doubletons) / overdispersion, draws, alpha
        )
        / draws
    )
    return float(b[a == 1].sum() / m), float(2 * doubletons / n), most if (a == 1).any() else 1.0


def exact_copies(real: Profile, other: Profile, seed: int) -> list[GradedScore]:
    """Rows equal to a real row, to one that a single person has, and matched one to one."""
    a, b = joint_counts(real[row_values], other[row_values])
    share, expected = float(b[a > 0].sum() / len(other)), float(a[a > 1].sum() / len(real))
    prior = 1.0 if (a > 1).any() else _pairs_expected(real)
    unique, yardstick, limit = unique_hits(a, b, prior, ALPHA)
    if prior < 1 and unique > limit and (sparse := _sparse_rows(real)).any():
        # Early dropouts can be equal by chance, though no two real ones happen to be.
        full = np.isin(other[row_values], real[row_values][~sparse]).mean()
        limit = limit if full > limit else unique_hits(a, b, 1.0, ALPHA)[2]
    flag = grade(unique > limit, not yardstick or unique > 2 * yardstick)
    return [
        GradedScore("observed", "copied_rows", ALL, share, "", expected),
        GradedScore("observed", "copied_unique_rows", ALL, unique, "", yardstick, limit, flag),
        _matched(a, b, len(real[one_hot_plan][0]), seed),
    ]


def _matched(a: np.ndarray, b: np.ndarray, features: int, seed: int) -> GradedScore:
    """The share of the smaller table in a one-to-one exact match, by a permutation test.

    It finds a copy of coarse data. A table that is made to match means and correlations has more
    matches than chance gives. The limit allows for that, and there is none where those moments fix
    most cells.
    """
    rng, smaller = np.random.default_rng(seed), min(a.sum(), b.sum())
    pooled = (a + b)[a + b > 1]
    pooled = np.append(pooled, a.sum() + b.sum() - pooled.sum())  # and those who match nobody
    permuted = rng.multivariate_hypergeometric(pooled, a.sum(), _PERMUTATIONS, method="marginals")
    null = np.minimum(permuted, pooled - permuted)[:, :-1].sum(axis=1) / smaller
    value, yardstick = float(np.minimum(a, b).sum() / smaller), float(null.mean())
    limit = min(yardstick + max(-float(ndtri(ALPHA)) * float(null.std()), MARGIN), 1)
    moments = min(features * (features + 1) / 2, a.sum() / 4)
    limit = max(limit, (1 + yardstick) / 2 if yardstick > 0.5 else 1.5 * yardstick)
    limit = limit if len(a) > 2 * moments else 1.0
    flag = grade(value > limit, True)
    return GradedScore("observed", "matched_rows", ALL, value, "", yardstick, limit, flag)


def unique_values(real: Profile, other: Profile) -> list[GradedScore]:
    """Per variable, the share of synthetic values that exactly one real person has."""
    counts = {}
    for j, variable in enumerate(real.schema.variables):
        ours, theirs = (
            table.ordered[j].round(min(variable.decimals, 9)) for table in (real, other)
        )
        a, b = joint_counts(ours, theirs)
        if (a == 1).any() and b.any():
            counts[j] = a, b
    scores = []
    for j, (a, b) in counts.items():
        value, yardstick, most = unique_hits(a, b, 1, ALPHA / len(counts))
        limit = min(max(most, yardstick + MARGIN), 1)
        fields = ("observed", "unique_values", real.schema.variables[j].name, value, "")
        scores.append(GradedScore(*fields, yardstick, limit, grade(value > limit, False), (j,)))
    if scores:
        value, yardstick = np.mean([(r.value, r.yardstick) for r in scores], axis=0).tolist()
        scores.append(GradedScore("observed", "unique_values", ALL, value, "", yardstick))
    return scores


def distance_to_closest_record(
    real: Profile, other: Profile, holdout: Profile | None, seed: int
) -> tuple[list[GradedScore], Distances]:
    """Gower's distance from synthetic rows to real ones, against that from other real people."""
    rng = np.random.default_rng(seed)
    sample = other.at_most(MOST_PEOPLE, rng)
    found = gower_nearest(sample, real)[:, 0]
    if holdout is None:  # the nearest of all is oneself
        reference = gower_nearest(real.at_most(MOST_PEOPLE, rng), real, 2)[:, 1]
    else:
        reference = gower_nearest(holdout.at_most(MOST_PEOPLE, rng), real)[:, 0]
    medians = (float(np.median(distances)) for distances in (found, reference))
    median = GradedScore("observed", "nearest_distance", ALL, next(medians), "", next(medians))
    scores = [median, _close_rows(found, reference, paired=holdout is None)]
    if holdout is not None:
        scores.append(_holdout_share(sample, real, holdout))
    return scores, Distances(found, reference, holdout is not None)


def _close_rows(found: np.ndarray, reference: np.ndarray, paired: bool) -> GradedScore:
    """The share of synthetic rows nearer to a real one than all but 5% of the reference are."""
    near = np.quantile(reference, _CLOSE, method="higher")
    if near == 0:
        reason = "many real people have a twin, so nothing can be nearer"
        return GradedScore("observed", "close_rows", ALL, math.nan, reason)
    value, share = float(np.mean(found < near)), float(np.mean(reference < near))
    people = len(reference) / (2 if paired else 1)  # the nearest people are each other's nearest
    most = upper_prediction_limit(share * people + 1, (1 - share) * people, len(found)) / len(found)
    limit = max(most, share + MARGIN)
    flag = grade(value > limit, value > share + 4 * MARGIN)
    yardstick = (share * people + 1) / (people + 1)  # the mean share below an order statistic
    return GradedScore("observed", "close_rows", ALL, value, "", yardstick, limit, flag)


def _holdout_share(other: Profile, real: Profile, holdout: Profile) -> GradedScore:
    """The share of synthetic rows whose nearest real person is in training, not in the holdout."""
    people = len(real) + len(holdout)
    fair = len(real) / people
    value = float(share_nearest(other, real, holdout).mean())
    # Sampling error enters twice: in the synthetic rows, and in which people were held out.
    error = math.sqrt(fair * (1 - fair) * (1 / len(other) + 1 / people))
    limit = min(fair + max(-float(ndtri(ALPHA)) * error, (1 - fair) / 5), 1)
    flag = grade(value > limit, value > (1 + fair) / 2)
    return GradedScore("observed", "holdout_share", ALL, value, "", fair, limit, flag)
