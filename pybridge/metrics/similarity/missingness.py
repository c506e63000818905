"""The gaps: how many, in which patterns, and what they depend on. An absent cell is no gap."""

import numpy as np

from pybridge.base.matrices import correlations
from pybridge.metrics.features import expand, feature_plan
from pybridge.metrics.measurements import measurements
from pybridge.metrics.null_distribution import ALPHA, share_reading
from pybridge.metrics.profile import Pairs, Profile
from pybridge.metrics.score import ALL, GradedScore, Metric, MetricValues
from pybridge.metrics.similarity.pairs import closeness, ranks

_FEWEST = 5  # people with a gap, and people without, for its dependence to be measured
_NO_GAPS = "a table has no such gaps, or the other variable is constant"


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
    """(patterns, variables): the patterns of gaps; and (2, patterns): each table's people."""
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


def _gap_indicators(table: Profile, variables: np.ndarray | list[int]) -> np.ndarray:
    return np.where(table.trial.absent.T[variables], np.nan, ~table.seen[variables])


def _gappy(real: Profile) -> np.ndarray:
    missing, possible = real[missing_counts]
    return np.flatnonzero((np.minimum(missing, possible - missing) >= _FEWEST) & real.paired)


def _paired_features(real: Profile) -> np.ndarray:
    return np.flatnonzero(real.paired[real[feature_plan][0]])


def _by_feature(table: Profile) -> np.ndarray:
    """(gappy variables, features): the correlation of a gap with each rank or indicator."""
    features = expand(table.real, table[ranks])[table.real[_paired_features]]
    return correlations(_gap_indicators(table, table.real[_gappy]), features)


def missingness_correlations(real: Profile, other: Profile) -> np.ndarray:
    """[table, j, k]: the correlation of a gap in variable j with variable k's rank.

    Unordered levels stand as the one on which the two tables differ most.
    """
    matrices = np.full((2, len(real.columns), len(real.columns)), np.nan)
    gappy = real.real[_gappy]
    if len(gappy):
        both = np.array([real[_by_feature], other[_by_feature]])
        apart = np.nan_to_num(np.abs(both[0] - both[1]), nan=-1)
        owners = real.real[feature_plan][0][real.real[_paired_features]]
        variables, starts = np.unique(owners, return_index=True)
        chosen = np.tile(starts, (len(gappy), 1))
        for at in np.flatnonzero(real.real.nominal[variables]):
            chosen[:, at] += apart[:, owners == variables[at]].argmax(axis=1)
        matrices[:, gappy[:, None], variables] = np.take_along_axis(both, chosen[None], axis=2)
    return matrices


def _dependent_pairs(real: Profile) -> Pairs:
    return real.pairs(~np.isnan(missingness_correlations(real, real)[0]))


def _gap_dependence_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    ours, theirs = missingness_correlations(real, other)
    return closeness(ours, theirs, real.real[_dependent_pairs], _NO_GAPS)


def _followed(real: Profile) -> dict[str, list[int]]:
    """The ordered measurements with gaps at two or more visits after their first."""
    gaps = real[missing_counts][0]
    return {
        name: list(visits)
        for name, visits, _ in measurements(real.schema)
        if np.count_nonzero(gaps[list(visits[1:])]) > 1 and not real.nominal[list(visits)].any()
    }


def _after_last_value(table: Profile) -> np.ndarray:
    """Per measurement, the correlation of a gap with the rank one visit before, over all visits."""
    found = []
    for visits in table.real[_followed].values():
        counts = np.maximum(table.seen[visits[:-1]].sum(axis=1, keepdims=True), 1)
        before, gaps = table[ranks][visits[:-1]] / counts, _gap_indicators(table, visits[1:])
        found.append(correlations(gaps.reshape(1, -1), before.reshape(1, -1)).item())
    return np.array(found)


def _dropout_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    apart = np.abs(real[_after_last_value] - other[_after_last_value])
    return MetricValues(list(real.real[_followed]), 1 - apart / 2, _NO_GAPS)


def broken_dropout(table: Profile) -> int:
    """The people with a value after a missed visit. A step that no real person missed is none."""
    steps: dict[int | None, list[int]] = {}
    for j in table.schema.having("visit", "outcome"):
        if table.real[missing_counts][0][j]:
            steps.setdefault(table.schema.variables[j].visit, []).append(j)
    gone, broken = np.zeros((2, len(table)), dtype=bool)
    for step in steps.values():
        attended = table.seen[step].any(axis=0)
        broken |= gone & attended
        gone |= ~attended & table.trial.missing[:, step].any(axis=1)
    return int(broken.sum())


def missing_proportions(real: Profile, other: Profile) -> list[GradedScore]:
    """The share missing of each incomplete variable, and of people who break a dropout pattern."""
    ours, theirs = (np.array(table[missing_counts]).T.tolist() for table in (real, other))
    incomplete = np.flatnonzero(real[missing_counts][0] + other[missing_counts][0]).tolist()
    readings = [
        share_reading(
            MISSING.name,
            ours[j],
            theirs[j],
            variable=real.schema.variables[j].name,
            involves=(j,),
            alpha=ALPHA / len(incomplete),
        )
        for j in incomplete
    ]
    if incomplete:
        counts = [(broken_dropout(table), len(table)) for table in (real, other)]
        readings.append(share_reading("broken_dropout", *counts))
    return readings


MISSING = Metric("missing_proportion", _missing_proportion, averaged=False)
PATTERN = Metric("pattern_score", _pattern_score, of_missingness=True)
MISSINGNESS_DEPENDENCE = Metric("gap_dependence_score", _gap_dependence_score, of_missingness=True)
DROPOUT = Metric("dropout_score", _dropout_score, averaged=False, of_missingness=True)
