"""The intraclass correlation (ICC) within arms, by analysis of variance (Donner and Klar 2000)."""

from collections.abc import Sequence

import numpy as np

from pybridge.analysis.endpoints import endpoints
from pybridge.table.design import MOST_LEVELS
from pybridge.trial.schema import Schema


def variance_components(y: np.ndarray, clusters: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """The variance between the clusters of an arm, which may be negative, and within them."""
    seen = ~np.isnan(y + clusters + arms)
    y, arms = y[seen], arms[seen].astype(int)
    # By cluster and arm, as another generator's table may have a cluster in several arms.
    keys = clusters[seen].astype(int) * (arms.max(initial=0) + 1) + arms
    _, first, codes, sizes = np.unique(keys, True, True, True)
    people = np.bincount(arms)
    df = len(sizes) - np.count_nonzero(people)
    if df < 1 or len(y) == len(sizes):
        return np.array([0.0, y.var() if len(y) else 0.0])
    y = y - (np.bincount(arms, y) / np.maximum(people, 1))[arms]
    means = np.bincount(codes, y) / sizes
    within = ((y - means[codes]) ** 2).sum() / (len(y) - len(sizes))
    size = (len(y) - (sizes**2 / people[arms[first]]).sum()) / df
    return np.array([(sizes @ means**2 / df - within) / size, within])


def intraclass_correlation(schema: Schema, values: np.ndarray, variables: Sequence[int]) -> float:
    """The mean ICC of these variables, and 0 at least. A category's is pooled over its levels."""
    assert schema.cluster is not None
    found = []
    for j in variables:
        variable, cells = schema.variables[j], values[:, j]
        columns = [variable.numbers(cells)]
        if variable.kind == "categorical":
            levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            common = levels[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
            columns = [(cells == level) + 0 * cells for level in common]
        groups = values[:, schema.cluster], values[:, schema.arm]
        parts = sum((variance_components(y, *groups) for y in columns), np.zeros(2))
        found.append(parts[0] / parts.sum() if parts.sum() > 0 else 0.0)
    return max(float(np.mean(found)), 0.0)


def outcome_icc(schema: Schema, values: np.ndarray) -> float:
    """The ICC of the first endpoint, or 0 if there is none."""
    found = endpoints(schema)
    return intraclass_correlation(schema, values, found[0].variables(schema)) if found else 0.0
