"""Missing-data patterns, shares missing, and the strongest correlates of missingness."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.descriptive.distributions import is_releasable
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.missingness import (
    missing_counts,
    missingness_correlations,
    pattern_counts,
)
from pybridge.privacy.summaries import is_disclosive


class PatternTable(NamedTuple):
    """The commonest missing-data patterns, as in mice's `md.pattern`."""

    patterns: np.ndarray  # (patterns, variables): True where missing
    shares: np.ndarray  # (2, patterns), and one more column for all others if those may be shown
    groups: list[list[int]]  # the incomplete variables; those of a visit that go together are one


def common_patterns(real: Profile, other: Profile, most: int, most_groups: int) -> PatternTable:
    """The `most` commonest patterns that may be shown, and each table's share with them."""
    patterns, counts = pattern_counts(real, other)
    shares, common = counts / counts.sum(axis=1, keepdims=True), is_releasable(counts)
    top = [k for k in np.argsort(-shares.max(axis=0), kind="stable") if common[k]][:most]
    shown, shares = patterns[top], shares[:, top]
    if counts[0].sum() - counts[0, top].sum() >= MIN_CELL_SIZE or not top:
        shares = np.c_[shares, 1 - shares.sum(axis=1)]
    groups: dict[tuple[object, bytes], list[int]] = {}
    for j in np.flatnonzero(patterns.any(axis=0)).tolist():
        groups.setdefault((_occasion(real, j), shown[:, j].tobytes()), []).append(j)
    emptiest = sorted(groups.values(), key=lambda group: -shown[:, group[0]].sum())
    return PatternTable(shown, shares, sorted(emptiest[:most_groups]))


def largest_shares_missing(
    real: Profile, other: Profile, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` variables that either table misses most; and (2, those): the shares missing."""
    counts = real[missing_counts], other[missing_counts]
    shares = np.array([missing / np.maximum(people, 1) for missing, people in counts])
    largest = shares.max(axis=0)
    top = np.sort(np.argsort(-largest, kind="stable")[: min(most, np.count_nonzero(largest))])
    return top, shares[:, top]


def strongest_correlates(
    real: Profile, other: Profile, candidates: Iterable[tuple[int, ...]], most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` pairs (j, k) in which missing j correlates most with the value of k.

    Each visit stands once for each k. The second result is (2, pairs): each table's correlations.
    """
    safe = [pair for pair in candidates if not is_disclosive(real.ordered[pair[1]])]
    pairs = np.array(safe, dtype=int).reshape(-1, 2)
    correlations = missingness_correlations(real, other)[:, pairs[:, 0], pairs[:, 1]]
    strongest: dict[tuple[object, int], int] = {}
    for at in np.argsort(-np.fmax(*np.abs(correlations)), kind="stable"):
        strongest.setdefault((_occasion(real, pairs[at, 0]), pairs[at, 1]), at)
    top = list(strongest.values())[:most]
    return pairs[top], correlations[:, top]


def _occasion(real: Profile, j: int) -> object:
    """When a variable is measured: at its visit or, without one, on its own."""
    variable = real.schema.variables[j]
    return variable.name if variable.visit is None else variable.visit
