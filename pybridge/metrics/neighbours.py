"""Nearest-neighbour search and imputation, a block at a time so that memory stays linear.

scikit-learn has no Gower distance, nor one in which each query weights its own variables.
"""

from collections.abc import Iterator

import numpy as np

from pybridge.metrics.kernels import capped_distances, k_smallest
from pybridge.metrics.profile import Profile

_BLOCK = 2**17  # distances held at once: half a megabyte, which stays in the processor's cache
_EMPTY = -1000  # at distance 1 from any value, and 0 from another empty cell


def _ranges(real: Profile) -> tuple[np.ndarray, np.ndarray]:
    low = np.nan_to_num(np.fmin.reduce(real.columns, axis=1))
    span = np.fmax.reduce(real.columns, axis=1) - low
    coded = np.array(
        [variable.kind in ("binary", "categorical") for variable in real.schema.variables]
    )
    return low[:, None], np.where(coded | real.constant, 1, span)[:, None]


def gower_scaled(table: Profile) -> np.ndarray:
    """Gower's scaling: numbers as shares of the real range, unordered levels 1 or more apart."""
    low, span = table.real[_ranges]
    return distance_input((table.columns - low) / span)


def distance_input(scaled: np.ndarray) -> np.ndarray:
    """Scaled columns as the kernels take them: in single precision, with a code for NaN."""
    return np.where(np.isnan(scaled), _EMPTY, scaled.clip(_EMPTY + 1, 1e30)).astype(np.float32, "C")


def standard_deviations(real: Profile) -> np.ndarray:
    """Per variable, the SD of its values, or 1 if they do not vary."""
    return np.array([(cells.std() if len(cells) else 0) or 1.0 for cells in real.ordered])


def in_sd_units(table: Profile, width: float) -> np.ndarray:
    """Numbers in units of `width` real SDs, and levels 1 or more apart."""
    low, _ = table.real[_ranges]
    units = np.where(table.discrete, 1, width * table.real[standard_deviations])
    return (table.columns - low) / units[:, None]


def shares_within(
    query_columns: np.ndarray, pool_columns: np.ndarray, radius: float, own: bool
) -> np.ndarray:
    """Per query cell, the share of the pool within `radius` of it. It counts itself once.

    `own` says that the queries are rows of the pool already.
    """
    counts = [
        cells.searchsorted(values + radius, "left") - cells.searchsorted(values - radius, "right")
        for values, cells in zip(
            query_columns.astype(float), np.sort(pool_columns).astype(float), strict=True
        )
    ]
    return (np.array(counts) + (not own)) / (pool_columns.shape[1] + (not own))


def _blocks(queries: int, pool: int) -> Iterator[slice]:
    step = max(16, _BLOCK // pool)
    return (slice(start, start + step) for start in range(0, queries, step))


def distance_blocks(
    query_columns: np.ndarray,
    pool_columns: np.ndarray,
    own: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of queries, with their `capped_distances` to the pool.

    `own` is each query's row in the pool, or -1. Its distance to that row is infinite.
    """
    weights = np.ones(query_columns.shape) if weights is None else weights
    for block in _blocks(query_columns.shape[1], pool_columns.shape[1]):
        part, weight = (
            np.ascontiguousarray(x[:, block], np.float32) for x in (query_columns, weights)
        )
        distances = capped_distances(part, np.ascontiguousarray(pool_columns), weight)
        if own is not None:
            among = np.flatnonzero(own[block] >= 0)
            distances[among, own[block][among]] = np.inf
        yield block, distances


def k_least(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(queries, k), twice: the places of each query's k least distances, and those distances."""
    places = k_smallest(distances, np.arange(len(distances)), np.zeros(distances.shape[1], "f4"), k)
    return places, np.take_along_axis(distances, places, axis=1)


def nearest(
    query_columns: np.ndarray,
    pool_columns: np.ndarray,
    k: int,
    own: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest rows of the pool and their distances. See `distance_blocks`."""
    found = [
        k_least(distances, k)
        for _, distances in distance_blocks(query_columns, pool_columns, own, weights)
    ]
    return np.vstack([places for places, _ in found]), np.vstack([d for _, d in found], dtype=float)


def gower_nearest(queries: Profile, pool: Profile, k: int = 1) -> np.ndarray:
    """(queries, k): Gower's (1971) distance to the k nearest rows of the pool.

    Two empty cells agree, and an empty cell is at distance 1 from a value.
    """
    return nearest(queries[gower_scaled], pool[gower_scaled], k)[1] / len(pool.columns)


def share_nearest(queries: Profile, first: Profile, second: Profile) -> np.ndarray:
    """Per query, the share of its nearest rows, of both tables together, that are in the first."""
    pool_columns, shares = (
        np.hstack([first[gower_scaled], second[gower_scaled]]),
        np.empty(len(queries)),
    )
    for block, distances in distance_blocks(queries[gower_scaled], pool_columns):
        tied = distances == distances.min(axis=1, keepdims=True)
        shares[block] = tied[:, : len(first)].sum(axis=1) / tied.sum(axis=1)
    return shares


def euclidean_nearest(queries: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
    """(queries, k): the indices of the k nearest rows of the pool."""
    # NearestNeighbors takes 6.7 ms for this 4.5: a tenth of the published study's scores.
    norms, opposite = np.einsum("ij,ij->i", pool, pool), np.ascontiguousarray(-2 * pool.T)
    found = []
    for block in _blocks(len(queries), len(pool)):
        products = queries[block] @ opposite
        found.append(k_smallest(products, np.arange(len(products)), norms, k))
    return np.concatenate(found)


def knn_imputed(table: Profile, k: int = 5) -> np.ndarray:
    """k-nearest-neighbour imputation by Gower's distance, within the table.

    A number gets the median of the k nearest people who have it, and a level their mode. An empty
    column stays empty.
    """
    filled, pool_columns = table.columns.copy(), table[gower_scaled]
    incomplete = np.flatnonzero(table.seen.any(axis=1) & ~table.seen.all(axis=1))
    people = np.flatnonzero(~table.seen[incomplete].all(axis=0))
    seen = table.seen[:, people]
    barred = np.where(table.seen[incomplete], np.float32(0), np.float32(np.inf))
    counts = np.minimum(k, table.seen[incomplete].sum(axis=1))
    donors: list[list[np.ndarray]] = [[] for _ in incomplete]
    for block, distances in distance_blocks(pool_columns[:, people], pool_columns, weights=seen):
        for at, j in enumerate(incomplete):
            rows = np.flatnonzero(~seen[j, block])
            donors[at].append(k_smallest(distances, rows, barred[at], counts[at]))
    for j, found in zip(incomplete, donors, strict=True):
        given = table.columns[j, np.concatenate(found)]
        if table.real.discrete[j]:
            votes = (given[:, :, None] == given[:, None, :]).sum(axis=2)
            filled[j, ~table.seen[j]] = given[np.arange(len(given)), votes.argmax(axis=1)]
        else:
            filled[j, ~table.seen[j]] = np.median(given, axis=1)
    return filled
