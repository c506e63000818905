"""Similarity of missingness: its proportions, its patterns, and what it depends on.

A value that cannot exist, as after death, is absent and not missing.
"""

import numpy as np

from pybridge.base.matrices import correlations
from pybridge.metrics.design_effects import of_missingness
from pybridge.metrics.features import one_hot, one_hot_plan
from pybridge.metrics.measurements import measurements
from pybridge.metrics.null_distribution import ALPHA, proportion_test
from pybridge.metrics.profile import Pairs, Profile
from pybridge.metrics.score import ALL, GradedScore, Metric, MetricValues
from pybridge.metrics.similarity.pairs import correlation_similarity, ranks

_FEWEST = 5  # people who miss a variable, and people who have it, for its dependence to be measured
_PERMUTATIONS = 60
_NO_MISSING = "a table has no such gaps, or the other variable is constant"


def missing_counts(table: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Per variable, the people who miss it and the people for whom it exists."""
    missing = table.trial.missing.sum(axis=0)
    return missing, missing + table.seen.sum(axis=1)


def _missing_proportion(real: Profile, other: Profile, seed: int) -> MetricValues:
    missing, possible = other[missing_counts]
    kept = np.flatnonzero(real[missing_counts][0] + missing)
    with np.errstate(invalid="ignore"):
        shares = missing[kept] / possible[kept]
    return MetricValues(real.names(kept), shares, "it exists for nobody", kept[:, None])


def row_keys(rows: np.ndarray) -> np.ndarray:
    """One sortable value per row, equal where the rows' bytes are."""
    rows = np.ascontiguousarray(rows)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def pattern_counts(real: Profile, other: Profile) -> tuple[np.ndarray, np.ndarray]:
    """(patterns, variables): the missing-data patterns; and (2, patterns): each table's counts."""
    missing = np.concatenate([real.trial.missing, other.trial.missing])
    keys = row_keys(np.packbits(missing, axis=1))
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    counts = [np.bincount(part, minlength=len(first)) for part in np.split(which, [len(real)])]
    return missing[first], np.array(counts)


def _pattern_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    patterns, (ours, theirs) = pattern_counts(real, other)
    apart = np.abs(ours / len(real) - theirs / len(other)).sum() / 2
    value = 1 - apart if patterns.any() else np.nan
    return MetricValues([ALL], np.array([value]), "neither table has a gap")


def _pattern_null(real: Profile, other: Profile, seed: int) -> tuple[float, np.ndarray]:
    """A second sample's distance, and the distances under permutation, at the tables' own sizes.

    Where many patterns are rare, the distance falls more slowly than 1/√n. So a second sample's
    follows the power law that leads from quarters of the real table to its halves.
    """
    counts, rng, n = pattern_counts(real, other)[1], np.random.default_rng(seed), len(real)

    def distances(counts: np.ndarray, first: int, second: int) -> np.ndarray:
        both = rng.multivariate_hypergeometric(counts, first + second, _PERMUTATIONS)
        ours = np.array([rng.multivariate_hypergeometric(drawn, first) for drawn in both])
        return np.abs(ours / first - (both - ours) / second).sum(axis=1) / 2

    sizes = max(n // 4, 1), max(n // 2, 1)
    quarters, halves = (distances(counts[0], k, k).mean() + 1e-12 for k in sizes)
    power = np.clip(np.log2(quarters / halves), 0, 0.5)
    expected = halves * (sizes[1] / 2 * (1 / n + 1 / len(other))) ** power
    return min(float(expected), 1.0), distances(counts.sum(axis=0), n, len(other))


def _missing_indicators(table: Profile, variables: np.ndarray | list[int]) -> np.ndarray:
    return np.where(table.trial.absent.T[variables], np.nan, ~table.seen[variables])


def _incomplete(real: Profile) -> np.ndarray:
    missing, possible = real[missing_counts]
    return np.flatnonzero((np.minimum(missing, possible - missing) >= _FEWEST) & real.paired)


def _paired_features(real: Profile) -> np.ndarray:
    return np.flatnonzero(real.paired[real[one_hot_plan][0]])


def _by_feature(table: Profile) -> np.ndarray:
    """(incomplete variables, features): correlations of missingness with ranks and indicators."""
    features = one_hot(table.real, table[ranks])[table.real[_paired_features]]
    return correlations(_missing_indicators(table, table.real[_incomplete]), features)


def missingness_correlations(real: Profile, other: Profile) -> np.ndarray:
    """[table, j, k]: the correlation of variable j's missingness with variable k's rank.

    Unordered levels stand as the one on which the two tables differ most.
    """
    matrices = np.full((2, len(real.columns), len(real.columns)), np.nan)
    incomplete = real.real[_incomplete]
    if len(incomplete):
        both = np.array([real[_by_feature], other[_by_feature]])
        apart = np.nan_to_num(np.abs(both[0] - both[1]), nan=-1)
        variable_of = real.real[one_hot_plan][0][real.real[_paired_features]]
        variables, starts = np.unique(variable_of, return_index=True)
        chosen = np.tile(starts, (len(incomplete), 1))
        for at in np.flatnonzero(real.real.nominal[variables]):
            chosen[:, at] += apart[:, variable_of == variables[at]].argmax(axis=1)
        matrices[:, incomplete[:, None], variables] = np.take_along_axis(both, chosen[None], axis=2)
    return matrices


def _dependent_pairs(real: Profile) -> Pairs:
    return real.pairs(~np.isnan(missingness_correlations(real, real)[0]))


def _dependence_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    ours, theirs = missingness_correlations(real, other)
    return correlation_similarity(ours, theirs, real.real[_dependent_pairs], _NO_MISSING)


def _series_with_dropout(real: Profile) -> dict[str, list[int]]:
    """The ordered measurements with missing values at two or more visits after their first."""
    missing = real[missing_counts][0]
    return {
        name: list(visits)
        for name, visits, _ in measurements(real.schema)
        if np.count_nonzero(missing[list(visits[1:])]) > 1 and not real.nominal[list(visits)].any()
    }


def _lagged_correlations(table: Profile) -> np.ndarray:
    """Per measurement, the correlation of missingness with the rank at the previous visit."""
    found = []
    for visits in table.real[_series_with_dropout].values():
        counts = np.maximum(table.seen[visits[:-1]].sum(axis=1, keepdims=True), 1)
        before, missing = table[ranks][visits[:-1]] / counts, _missing_indicators(table, visits[1:])
        found.append(correlations(missing.reshape(1, -1), before.reshape(1, -1)).item())
    return np.array(found)


def _dropout_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    apart = np.abs(real[_lagged_correlations] - other[_lagged_correlations])
    return MetricValues(list(real.real[_series_with_dropout]), 1 - apart / 2, _NO_MISSING)


def intermittent_count(table: Profile) -> int:
    """The people whose missingness is not monotone: they have a value after a missed visit.

    Visits that no real person missed are ignored.
    """
    visits: dict[int | None, list[int]] = {}
    for j in table.schema.having("visit", "outcome"):
        if table.real[missing_counts][0][j]:
            visits.setdefault(table.schema.variables[j].visit, []).append(j)
    gone, returned = np.zeros((2, len(table)), dtype=bool)
    for visit in visits.values():
        attended = table.seen[visit].any(axis=0)
        returned |= gone & attended
        gone |= ~attended & table.trial.missing[:, visit].any(axis=1)
    return int(returned.sum())


def missing_proportions(real: Profile, other: Profile) -> list[GradedScore]:
    """Grade each variable's proportion missing, and the proportion who return after a miss."""
    ours, theirs = (np.array(table[missing_counts]).T.tolist() for table in (real, other))
    incomplete = np.flatnonzero(real[missing_counts][0] + other[missing_counts][0]).tolist()
    scores = [
        proportion_test(
            MISSING.name,
            ours[j],
            theirs[j],
            variable=real.schema.variables[j].name,
            involves=(j,),
            alpha=ALPHA / len(incomplete),
            design_effect=real[of_missingness].critical([j]),
        )
        for j in incomplete
    ]
    if incomplete:
        counts = [(intermittent_count(table), len(table)) for table in (real, other)]
        effect = real[of_missingness].critical(incomplete)
        scores.append(proportion_test("broken_dropout", *counts, design_effect=effect))
    return scores


MISSING = Metric("missing_proportion", _missing_proportion, averaged=False)
PATTERN = Metric("pattern_score", _pattern_score, of_missingness=True, null=_pattern_null)
MISSINGNESS_DEPENDENCE = Metric("gap_dependence_score", _dependence_score, of_missingness=True)
DROPOUT = Metric("dropout_score", _dropout_score, averaged=False, of_missingness=True)
