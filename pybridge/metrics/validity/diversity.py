"""Diversity: mode collapse, lost or new labels, coarsened values and repeated rows."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.special import gammaln, ndtri

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.design_effects import of_means
from pybridge.metrics.disclosure.copies import joint_counts, row_values
from pybridge.metrics.null_distribution import (
    ALPHA,
    ALPHA_SERIOUS,
    MARGIN,
    proportion_test,
    upper_prediction_limit,
)
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade

_COLLAPSED = 0.25  # of the real share of values off the commonest
_WHOLE_MARGIN = 0.25
_COARSE_COLUMN, _COARSE_ROWS = 0.5, 0.9  # of the real number of distinct values, and of rows


def diversity(real: Profile, other: Profile) -> list[GradedScore]:
    """The scores of every variable that both tables have values of, and of whole rows."""
    counts = {
        j: joint_counts(a.round(decimals), b.round(decimals))
        for j, (a, b) in enumerate(zip(real.ordered, other.ordered, strict=True))
        if len(a) and len(b)
        for decimals in [min(real.schema.variables[j].decimals, 9)]
    }
    scores = [
        _distinct("distinct_rows", ALL, (), *joint_counts(real[row_values], other[row_values]))
    ]
    for j, (a, b) in counts.items():
        name = real.schema.variables[j].name
        scores.append(_off_commonest(name, j, a, b, len(counts)))
        if real.discrete[j]:
            scores += _labels(name, j, a, b, len(counts), real[of_means].critical([j]))
        else:
            scores.append(_distinct("distinct_values", name, (j,), a, b, len(counts)))
            scores += _whole_numbers(real, other, j, len(counts))
    return scores


def _lower_prediction_limit(hits: int, total: int, draws: int, alpha: float) -> int:
    return draws - upper_prediction_limit(total - hits + 1, hits, draws, alpha)


def _off_commonest(name: str, j: int, a: np.ndarray, b: np.ndarray, tests: int) -> GradedScore:
    """The share of values other than the synthetic table's mode. In a collapse it is near 0."""
    n, m, top = int(a.sum()), int(b.sum()), b.argmax()
    ours, theirs = n - int(a[top]), m - int(b[top])
    required = (
        ours - int(a[a < MIN_CELL_SIZE].sum()) if len(a) < n / MIN_CELL_SIZE else ours
    )  # less the rare labels
    limit = _COLLAPSED * max(required, 0) / n
    if theirs / m < limit:
        limit = min(limit, _lower_prediction_limit(required, n, m, ALPHA / tests) / m)
    flag = grade(theirs / m < limit, True)
    return GradedScore(
        "observed", "off_commonest", name, theirs / m, "", ours / n, limit, flag, (j,)
    )


def _rarefied(counts: np.ndarray, draws: int) -> float:
    """Rarefaction (Hurlbert 1971): the distinct values expected in a subsample of this size."""
    sizes, values = np.unique(counts[counts > 0], return_counts=True)
    total, rest = counts.sum(), counts.sum() - sizes
    missed = gammaln(rest + 1) - gammaln(np.maximum(rest - draws + 1, 0))
    return float(values @ (1 - np.exp(missed - gammaln(total + 1) + gammaln(total - draws + 1))))


def _distinct(
    metric: str, name: str, involves: tuple[int, ...], a: np.ndarray, b: np.ndarray, tests: int = 1
) -> GradedScore:
    """The number of distinct values over the real number, among equally many people."""
    draws = int(min(a.sum(), b.sum()))
    ours, theirs = _rarefied(a, draws), _rarefied(b, draws)
    # Such a count's variance is below that of the people who repeat a value, and below its mean.
    error = np.sqrt(min(ours + theirs, 2 * draws - ours - theirs + 1)) / ours
    most = _COARSE_COLUMN if involves else _COARSE_ROWS
    limit, far = (
        max(min(1 + float(ndtri(alpha / tests)) * error, share), 0)
        for alpha, share in ((ALPHA, most), (ALPHA_SERIOUS, most / 2))
    )
    flag = grade(theirs / ours < limit, theirs / ours < far)
    return GradedScore("observed", metric, name, theirs / ours, "", 1.0, limit, flag, involves)


def _whole_numbers(real: Profile, other: Profile, j: int, tests: int) -> Iterator[GradedScore]:
    """Of a column with decimals. It shows rounding, or a precision that real values lack."""
    variable = real.schema.variables[j]
    if variable.decimals:
        a, b = ((int((t.ordered[j] % 1 == 0).sum()), len(t.ordered[j])) for t in (real, other))
        score = proportion_test(
            "whole_numbers",
            a,
            b,
            variable=variable.name,
            involves=(j,),
            alpha=ALPHA / tests,
            margin=_WHOLE_MARGIN,
        )
        yield replace(score, flag=grade(bool(score.flag), False))


def _labels(
    name: str, j: int, a: np.ndarray, b: np.ndarray, tests: int, design_effect: float
) -> Iterator[GradedScore]:
    """The real share of the commonest label that is gone, and the share of labels that are new."""
    n, m = int(a.sum()), int(b.sum())
    if (lost := int(a[b == 0].max(initial=0))) >= MIN_CELL_SIZE:
        # Each of a label's people is in the real table with a chance of n / (n + m).
        fewest = design_effect * np.log(ALPHA / tests / len(a)) / np.log(n / (n + m))
        limit = min(max(float(fewest) / n, MARGIN / 5), 1)
        flag = grade(lost / n > limit, lost / n > max(1.25 * limit, MARGIN))
        yield GradedScore("observed", "lost_label", name, lost / n, "", 0.0, limit, flag, (j,))
    if new := int(b[a == 0].sum()):
        singletons = int((a == 1).sum())  # by Good and Turing, as many are new in a second sample
        limit = upper_prediction_limit(singletons + 1, n - singletons, m, ALPHA / tests) / m
        flag = grade(new / m > limit, new / m > limit + MARGIN)
        yield GradedScore(
            "observed", "new_labels", name, new / m, "", singletons / n, limit, flag, (j,)
        )
