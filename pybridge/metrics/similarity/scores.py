"""The scores of likeness, each beside its yardstick."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np
from msgspec.structs import astuple

from pybridge.base.registry import offered
from pybridge.base.seeds import derive
from pybridge.metrics import similarity
from pybridge.metrics.null_distribution import (
    ALPHA,
    ALPHA_SERIOUS,
    MARGIN,
    Moments,
    lost_whole,
    resized,
    share_reading,
    splits,
)
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import unreleased_shares
from pybridge.metrics.score import ALL, GradedScore, Metric, MetricValues, grade, known_mean
from pybridge.metrics.similarity import missingness as gaps
from pybridge.metrics.similarity.detection import KNN, XGBOOST
from pybridge.metrics.similarity.pairs import ASSOCIATION, PEARSON, SPEARMAN, pearson, spearman
from pybridge.metrics.similarity.pca import VARIANCE_SHARE

OF_VALUES: tuple[Metric, ...] = offered(similarity.__name__, "OF_VALUES")
OF_GAPS: tuple[Metric, ...] = offered(similarity.__name__, "OF_GAPS")
_MEAN_MARGIN = 0.02
_HALVINGS, _DEALS = 20, 60
_CORRELATIONS = {SPEARMAN: spearman, ASSOCIATION: spearman, PEARSON: pearson}
_WEAKEST_LOST = 0.2  # the least real correlation whose loss is serious


def similarity_scores(
    real: Profile, other: Profile, seed: int, comparison: str
) -> list[GradedScore]:
    """The scores of margins, pairs and components, and of gaps if the tables have theirs."""
    metrics = OF_VALUES + OF_GAPS * (comparison == "observed")
    measured = {metric: metric.measure(real, other, seed) for metric in metrics}
    halves = _chance(measured, real, other, _HALVINGS, derive(seed, "halves"), pooled=False)
    deals = _chance(measured, real, other, _DEALS, derive(seed, "deals"), pooled=True)
    readings = []
    for metric, dealt in deals.items():
        expected = halves[metric].mean()[:-1]
        expected = np.where(np.isnan(expected), dealt.mean()[:-1], expected)
        readings += _readings(comparison, metric, measured[metric], expected, dealt, real, other)
    own = VARIANCE_SHARE.measure(real, real, seed).values
    return readings + _beside(VARIANCE_SHARE, comparison, real, other, seed, own)


def _chance(
    measured: dict[Metric, MetricValues],
    real: Profile,
    other: Profile,
    count: int,
    seed: int,
    pooled: bool,
) -> dict[Metric, Moments]:
    """Per metric, the distances of its subjects, and last their mean."""
    moments = {m: Moments(len(f.values) + 1) for m, f in measured.items() if len(f.values)}
    for first, second, factor in splits(real, other, count, seed, pooled):
        for metric, so_far in moments.items():
            apart = resized(1 - metric.measure(first, second, seed).values, factor)
            so_far.add(np.append(apart, known_mean(apart[~np.isnan(measured[metric].values)])))
    return moments


def _readings(
    comparison: str,
    metric: Metric,
    found: MetricValues,
    expected: np.ndarray,
    dealt: Moments,
    real: Profile,
    other: Profile,
) -> list[GradedScore]:
    """`expected` is a second sample's mean distances, and `dealt` has those of random deals.

    Its last is for the mean over subjects, which shows many small faults together.
    """
    involves = np.empty((len(expected), 0), int) if found.involves is None else found.involves
    excused = real[unreleased_shares][involves].sum(axis=1)
    most, far = (dealt.upper(alpha / len(expected))[:-1] for alpha in (ALPHA, ALPHA_SERIOUS))
    limits = (1 - np.maximum(most, expected + MARGIN) - excused).clip(0)
    large = 1 - found.values > np.maximum(far, expected + 2 * MARGIN) + excused
    if metric in _CORRELATIONS:
        ours, theirs = (table[_CORRELATIONS[metric]][tuple(involves.T)] for table in (real, other))
        large |= lost_whole(ours, theirs, _WEAKEST_LOST, 2 * most)
    columns = (found.values, 1 - expected, limits, large, involves)
    rows = zip(found.subjects, *(column.tolist() for column in columns), strict=True)
    readings = []
    for subject, value, yardstick, limit, serious, variables in rows:
        reason, flag = found.reason * math.isnan(value), grade(value < limit - 1e-9, serious)
        score = (comparison, metric.name, subject, value, reason)
        readings.append(GradedScore(*score, yardstick, limit, flag, tuple(variables)))
    if metric.averaged:
        value = known_mean(found.values)
        yardstick = 1 - known_mean(expected[~np.isnan(found.values)])
        limit = float(
            np.minimum(1 - dealt.upper(ALPHA)[-1], yardstick - _MEAN_MARGIN) - excused.mean()
        )
        score = (comparison, metric.name, ALL, value, found.reason * math.isnan(value))
        readings.append(GradedScore(*score, yardstick, limit, grade(value < limit, False)))
    return readings


def _beside(
    metric: Metric, comparison: str, real: Profile, other: Profile, seed: int, own: Iterable[float]
) -> list[GradedScore]:
    """A metric that is not judged, with these yardsticks."""
    both = zip(metric.scores(comparison, real, other, seed), own, strict=False)
    return [GradedScore(*astuple(score), float(yardstick)) for score, yardstick in both]  # type: ignore[call-arg]


def paper_detection(real: Profile, other: Profile, seed: int) -> list[GradedScore]:
    """The paper's two classifiers. On alike tables they can only guess, which scores a half."""
    return [
        reading
        for metric in (XGBOOST, KNN)
        for reading in _beside(metric, "observed", real, other, seed, repeat(0.5))
    ]


def gap_shares(real: Profile, other: Profile) -> Sequence[GradedScore]:
    """The share missing of each incomplete variable, and of people who break a dropout pattern."""
    ours, theirs = (np.array(table[gaps.missing_counts]).T.tolist() for table in (real, other))
    incomplete = np.flatnonzero(
        real[gaps.missing_counts][0] + other[gaps.missing_counts][0]
    ).tolist()
    readings = [
        share_reading(
            gaps.MISSING.name,
            ours[j],
            theirs[j],
            variable=real.schema.variables[j].name,
            involves=(j,),
            alpha=ALPHA / len(incomplete),
        )
        for j in incomplete
    ]
    if incomplete:
        counts = [(gaps.broken_dropout(table), len(table)) for table in (real, other)]
        readings.append(share_reading("broken_dropout", *counts))
    return readings
