"""Bivariate similarity on pairwise complete cases: Spearman, Pearson and contingency tables."""

import numpy as np

from pybridge.base.matrices import correlations
from pybridge.metrics.kernels import (
    centred_ranks,
    contingency_distances,
    rank_correlations,
    tie_groups,
)
from pybridge.metrics.profile import Pairs, Profile
from pybridge.metrics.score import Metric, MetricValues

_NO_CORRELATION = "in a table, one of the two is constant among the people who have both"
_NO_TABLE = "in a table nobody has both, or one of the two is constant in both tables"


def _groups(table: Profile) -> np.ndarray:
    """Per cell, a number from 1 that orders it among its variable's values; 0 if it is empty."""
    numbers, groups = ~table.discrete, np.zeros(table.columns.shape, np.uint32)
    groups[~numbers] = np.fmax(table.columns[~numbers] + 1, 0)
    columns = table.columns[numbers]
    order = np.argsort(np.fmin(columns, np.inf))  # NaN would take the slow sort
    groups[numbers] = tie_groups(columns, order)
    return groups


def ranks(table: Profile) -> np.ndarray:
    """The columns as centred ranks, with NaN where missing. Unordered levels keep their codes."""
    ranked, groups = table.columns.copy(), table[_groups]
    for j in np.flatnonzero(~table.real.nominal):
        centred_ranks(groups[j], table.seen[j], ranked[j])
    return np.where(table.seen, ranked, np.nan)


def spearman(table: Profile) -> np.ndarray:
    """The matrix of rank correlations. A variable with unordered levels has NaN."""
    kept = np.flatnonzero(~table.real.nominal & table.real.paired)
    matrix = np.full((len(table.columns),) * 2, np.nan)
    if table.is_split:  # each pair is not ranked afresh on the people who have both
        ranked = table[ranks][kept]
        matrix[np.ix_(kept, kept)] = correlations(ranked, ranked)
        return matrix
    seen = table.seen[kept]
    shared = (have := seen.astype(np.float32)) @ have.T
    matrix[np.ix_(kept, kept)] = rank_correlations(table[_groups][kept], seen, shared)
    return matrix


def pearson(table: Profile) -> np.ndarray:
    """The matrix of correlations. A variable with levels has NaN."""
    kept = np.flatnonzero(~table.real.discrete & table.real.paired)
    matrix = np.full((len(table.columns),) * 2, np.nan)
    columns = table.columns[kept]
    matrix[np.ix_(kept, kept)] = correlations(columns, columns)
    return matrix


def _numeric_pairs(real: Profile) -> Pairs:
    return real.pairs(np.triu(np.outer(~real.discrete, ~real.discrete), 1))


def _discrete_pairs(real: Profile) -> Pairs:
    return real.pairs(np.triu(~np.outer(~real.discrete, ~real.discrete), 1))


def _ordered_discrete_pairs(real: Profile) -> Pairs:
    ordered = np.outer(~real.nominal, ~real.nominal)
    return real.pairs(np.triu(ordered & ~np.outer(~real.discrete, ~real.discrete), 1))


def correlation_similarity(
    a: np.ndarray, b: np.ndarray, pairs: Pairs, reason: str = _NO_CORRELATION
) -> MetricValues:
    """One minus half the difference of two matrices of correlations, at these pairs."""
    at = tuple(pairs.indices.T)
    return MetricValues(pairs.names, 1 - np.abs(a[at] - b[at]) / 2, reason, pairs.indices)


def _spearman_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    return correlation_similarity(real[spearman], other[spearman], real.real[_numeric_pairs])


def _pearson_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    return correlation_similarity(real[pearson], other[pearson], real.real[_numeric_pairs])


def _association_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    return correlation_similarity(
        real[spearman], other[spearman], real.real[_ordered_discrete_pairs]
    )


def _quartiles(real: Profile) -> list[np.ndarray | None]:
    return [
        None if discrete else np.unique(np.quantile(cells, [0.25, 0.5, 0.75]) if len(cells) else [])
        for cells, discrete in zip(real.ordered, real.discrete, strict=True)
    ]


def _cuts(real: Profile) -> np.ndarray:
    """(3, variables): the distinct quartiles, and infinity in place of the rest."""
    cuts = np.full((3, len(real.columns)), np.inf)
    for j, quartiles in enumerate(real[_quartiles]):
        if quartiles is not None:
            cuts[: len(quartiles), j] = quartiles
    return cuts


def _cell_counts(real: Profile) -> np.ndarray:
    both = zip(real.schema.variables, real[_quartiles], strict=True)
    return np.array([len(v.levels) if cuts is None else len(cuts) + 1 for v, cuts in both])


def _cells(table: Profile) -> np.ndarray:
    """Levels as they are, and numbers in right-closed bins at the real table's quartiles."""
    binned = sum(table.columns > cuts[:, None] for cuts in table.real[_cuts])
    codes = np.where(table.real.discrete[:, None], table.columns, binned)
    return np.where(table.seen, codes, table.real[_cell_counts][:, None]).astype(np.uint32)


def _contingency_score(real: Profile, other: Profile, seed: int) -> MetricValues:
    pairs, names = real.real[_discrete_pairs]
    apart = contingency_distances(real[_cells], other[_cells], real.real[_cell_counts], pairs)
    apart[(real.constant & other.constant)[pairs].any(axis=1)] = np.nan
    return MetricValues(names, 1 - apart, _NO_TABLE, pairs)


SPEARMAN = Metric("spearman_score", _spearman_score)
PEARSON = Metric("pearson_score", _pearson_score)
CONTINGENCY = Metric("contingency_score", _contingency_score)
# Spearman's score for the pairs with a binary or ordinal variable, which the paper leaves to the
# contingency score. It sees a lost association sooner, as it has one degree of freedom.
ASSOCIATION = Metric("association_score", _association_score)
