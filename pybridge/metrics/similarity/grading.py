"""Similarity scores, graded against their null distributions by resampling.

The yardstick is the mean score over random halves of the real table. The limit comes from a
permutation test, in which the participants of both tables are pooled and reassigned.
"""

import math
from collections.abc import Sequence

import numpy as np

from pybridge.base.seeds import derive
from pybridge.metrics.design_effects import of_means, of_missingness, of_second_moments
from pybridge.metrics.null_distribution import (
    ALPHA,
    ALPHA_SERIOUS,
    MARGIN,
    NullMoments,
    correlation_lost,
    random_splits,
    rescale_distances,
)
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import rare_label_shares
from pybridge.metrics.score import ALL, GradedScore, Metric, MetricValues, grade, mean_of_known
from pybridge.metrics.similarity.pairs import ASSOCIATION, PEARSON, SPEARMAN, pearson, spearman

_MEAN_MARGIN = 0.02
_HALVINGS, _PERMUTATIONS = 20, 60
_CORRELATIONS = {SPEARMAN: spearman, ASSOCIATION: spearman, PEARSON: pearson}
_WEAKEST_LOST = 0.2  # the smallest real correlation whose loss is serious


def similarity_scores(
    metrics: Sequence[Metric], real: Profile, other: Profile, seed: int, comparison: str
) -> list[GradedScore]:
    """Grade the metrics. Those of missingness are skipped where complete tables are compared."""
    metrics = [m for m in metrics if comparison == "observed" or not m.of_missingness]
    measured = {metric: metric.measure(real, other, seed) for metric in metrics}
    split = {metric: values for metric, values in measured.items() if not metric.null}
    halves = _null_moments(split, real, other, _HALVINGS, derive(seed, "halves"), pooled=False)
    nulls = _null_moments(split, real, other, _PERMUTATIONS, derive(seed, "deals"), pooled=True)
    scores = []
    for metric, actual in measured.items():
        if metric.null:
            mean, distances = metric.null(real, other, derive(seed, "deals"))
            expected, null = mean + 0 * actual.values, NullMoments(2)
            for distance in distances:
                null.add(np.repeat(distance + 0 * actual.values, 2))
        elif metric in nulls:
            expected, null = halves[metric].mean()[:-1], nulls[metric]
            expected = np.where(np.isnan(expected), null.mean()[:-1], expected)
        else:
            continue
        scores += _graded(comparison, metric, actual, expected, null, real, other)
    return scores


def _null_moments(
    measured: dict[Metric, MetricValues],
    real: Profile,
    other: Profile,
    count: int,
    seed: int,
    pooled: bool,
) -> dict[Metric, NullMoments]:
    """Per metric, the moments of 1 − score over splits: of each subject, and last of their mean."""
    moments = {m: NullMoments(len(f.values) + 1) for m, f in measured.items() if len(f.values)}
    for first, second, factor in random_splits(real, other, count, seed, pooled):
        for metric, running in moments.items():
            actual = measured[metric]
            values = metric.measure(first, second, seed).of(actual.subjects)
            distances = rescale_distances(1 - values, factor)
            running.add(np.append(distances, mean_of_known(distances[~np.isnan(actual.values)])))
    return moments


def _cluster_factors(
    metric: Metric, involved: Sequence[Sequence[int]], real: Profile
) -> np.ndarray:
    """(2, subjects): by how much clusters widen a second sample's distance, and its limit."""
    design = real[of_missingness if metric.of_missingness else of_means]
    if metric in _CORRELATIONS:  # one with the arm is a difference between means
        arm, moments = real.schema.arm, real[of_second_moments]
        designs = [design if arm in pair else moments for pair in involved]
    else:
        designs = [design] * len(involved)
    both = zip(designs, involved, strict=True)
    return np.sqrt([(own.expected(at), own.critical(at)) for own, at in both]).T


def _graded(
    comparison: str,
    metric: Metric,
    actual: MetricValues,
    expected: np.ndarray,
    null: NullMoments,
    real: Profile,
    other: Profile,
) -> list[GradedScore]:
    """Grade each subject, with Bonferroni's correction, and their mean.

    `expected` is a second sample's mean distances, and `null` the permutation distribution. The
    mean shows many small faults together. Limits allow for rare labels that a generator omits.
    """
    involves = actual.involves if len(actual.involves) else [()] * len(expected)
    involved = involves.tolist() if isinstance(involves, np.ndarray) else involves
    rare = real[rare_label_shares].tolist()
    allowance = np.array([sum(rare[j] for j in variables) for variables in involved])
    critical, far = (null.upper(alpha / len(expected))[:-1] for alpha in (ALPHA, ALPHA_SERIOUS))
    critical_mean = null.upper(ALPHA)[-1]
    if real.clusters is not None:
        usual, tested = _cluster_factors(metric, involved, real)
        expected = rescale_distances(expected, usual)
        critical, far = rescale_distances(critical, tested), rescale_distances(far, tested)
        critical_mean = rescale_distances(critical_mean, tested.mean())
    limits = (1 - np.maximum(critical, expected + MARGIN) - allowance).clip(0)
    large = 1 - actual.values > np.maximum(far, expected + 2 * MARGIN) + allowance
    if metric in _CORRELATIONS:
        pairs = tuple(np.transpose(involves))
        ours, theirs = (table[_CORRELATIONS[metric]][pairs] for table in (real, other))
        large |= correlation_lost(ours, theirs, _WEAKEST_LOST, 2 * critical)
    columns = (column.tolist() for column in (actual.values, 1 - expected, limits, large))
    scores = []
    for subject, variables, value, yardstick, limit, serious in zip(
        actual.subjects, involved, *columns, strict=True
    ):
        reason, flag = actual.reason * math.isnan(value), grade(value < limit - 1e-9, serious)
        fields = (comparison, metric.name, subject, value, reason)
        scores.append(GradedScore(*fields, yardstick, limit, flag, tuple(variables)))
    if metric.has_mean(actual):
        value = mean_of_known(actual.values)
        yardstick = 1 - mean_of_known(expected[~np.isnan(actual.values)])
        limit = np.minimum(1 - critical_mean, yardstick - _MEAN_MARGIN) - allowance.mean()
        fields = (comparison, metric.name, ALL, value, actual.reason * math.isnan(value))
        scores.append(GradedScore(*fields, yardstick, float(limit), grade(value < limit, False)))
    return scores
