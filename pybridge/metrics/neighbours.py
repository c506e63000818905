"""Nearest rows, found a block at a time so that memory stays linear."""

from collections.abc import Iterator

import numpy as np

from pybridge.metrics.kernels import capped_distances, smallest
from pybridge.metrics.profile import Profile

_BLOCK = 2**17  # distances held at once: half a megabyte, which stays in the processor's cache
_EMPTY = -1000  # a full step from any value, and none from another empty cell


def _ranges(real: Profile) -> tuple[np.ndarray, np.ndarray]:
    low = np.nan_to_num(np.fmin.reduce(real.columns, axis=1))
    span = np.fmax.reduce(real.columns, axis=1) - low
    coded = np.array(
        [variable.kind in ("binary", "categorical") for variable in real.schema.variables]
    )
    return low[:, None], np.where(coded | real.constant, 1, span)[:, None]


def unit_columns(table: Profile) -> np.ndarray:
    """Numbers as shares of the real range, and unordered levels a full step apart."""
    low, span = table.real[_ranges]
    return steps((table.columns - low) / span)


def steps(scaled: np.ndarray) -> np.ndarray:
    """Scaled columns as the distance loops take them."""
    return np.where(np.isnan(scaled), _EMPTY, scaled.clip(_EMPTY + 1, 1e30)).astype(np.float32, "C")


def standard_deviations(real: Profile) -> np.ndarray:
    """Per variable, the SD of its values, or 1 if they do not vary."""
    return np.array([(cells.std() if len(cells) else 0) or 1.0 for cells in real.ordered])


def in_widths(table: Profile, width: float) -> np.ndarray:
    """Numbers in units of `width` real SDs, and levels a full step apart."""
    low, _ = table.real[_ranges]
    units = np.where(table.discrete, 1, width * table.real[standard_deviations])
    return (table.columns - low) / units[:, None]


def shares_within(asked: np.ndarray, known: np.ndarray, reach: float, own: bool) -> np.ndarray:
    """Per cell, the share of known rows within `reach` of it. It counts itself once, as a row."""
    counts = [
        cells.searchsorted(values + reach, "left") - cells.searchsorted(values - reach, "right")
        for values, cells in zip(asked.astype(float), np.sort(known).astype(float), strict=True)
    ]
    return (np.array(counts) + (not own)) / (known.shape[1] + (not own))


def _blocks(queries: int, pool: int) -> Iterator[slice]:
    step = max(16, _BLOCK // pool)
    return (slice(start, start + step) for start in range(0, queries, step))


def distance_blocks(
    asked: np.ndarray,
    known: np.ndarray,
    own: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of queries, with their capped distances to the known rows.

    `own` is each query's place among those rows, or -1. Its distance to itself is infinite.
    """
    weights = np.ones(asked.shape) if weights is None else weights
    for block in _blocks(asked.shape[1], known.shape[1]):
        part, heavy = (np.ascontiguousarray(x[:, block], np.float32) for x in (asked, weights))
        distances = capped_distances(part, np.ascontiguousarray(known), heavy)
        if own is not None:
            among = np.flatnonzero(own[block] >= 0)
            distances[among, own[block][among]] = np.inf
        yield block, distances


def least(distances: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(queries, k), twice: the places of each query's k least distances, and those distances."""
    places = smallest(distances, np.arange(len(distances)), np.zeros(distances.shape[1], "f4"), k)
    return places, np.take_along_axis(distances, places, axis=1)


def nearest(
    asked: np.ndarray,
    known: np.ndarray,
    k: int,
    own: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`least` of every query, with the arguments of `distance_blocks`."""
    found = [least(distances, k) for _, distances in distance_blocks(asked, known, own, weights)]
    return np.vstack([places for places, _ in found]), np.vstack([d for _, d in found], dtype=float)


def gower_nearest(queries: Profile, pool: Profile, k: int = 1) -> np.ndarray:
    """(queries, k): Gower's distance to the k nearest rows of the pool.

    Two empty cells agree, and an empty cell is a full step from a value.
    """
    return nearest(queries[unit_columns], pool[unit_columns], k)[1] / len(pool.columns)


def share_nearest(queries: Profile, first: Profile, second: Profile) -> np.ndarray:
    """Per query, the share of its nearest rows, of both tables together, that are in the first."""
    known, shares = np.hstack([first[unit_columns], second[unit_columns]]), np.empty(len(queries))
    for block, distances in distance_blocks(queries[unit_columns], known):
        tied = distances == distances.min(axis=1, keepdims=True)
        shares[block] = tied[:, : len(first)].sum(axis=1) / tied.sum(axis=1)
    return shares


def euclidean_nearest(queries: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
    """(queries, k): the indices of the k nearest rows of the pool."""
    norms, opposite = np.einsum("ij,ij->i", pool, pool), np.ascontiguousarray(-2 * pool.T)
    found = []
    for block in _blocks(len(queries), len(pool)):
        products = queries[block] @ opposite
        found.append(smallest(products, np.arange(len(products)), norms, k))
    return np.concatenate(found)


def knn_imputed(table: Profile, k: int = 5) -> np.ndarray:
    """The columns with each gap filled from the k nearest people of the table who have a value.

    A number is their median, and a level their commonest. An empty column stays empty.
    """
    filled, known = table.columns.copy(), table[unit_columns]
    gappy = np.flatnonzero(table.seen.any(axis=1) & ~table.seen.all(axis=1))
    people = np.flatnonzero(~table.seen[gappy].all(axis=0))
    seen = table.seen[:, people]
    barred = np.where(table.seen[gappy], np.float32(0), np.float32(np.inf))
    counts = np.minimum(k, table.seen[gappy].sum(axis=1))
    donors: list[list[np.ndarray]] = [[] for _ in gappy]
    for block, distances in distance_blocks(known[:, people], known, weights=seen):
        for at, j in enumerate(gappy):
            rows = np.flatnonzero(~seen[j, block])
            donors[at].append(smallest(distances, rows, barred[at], counts[at]))
    for j, found in zip(gappy, donors, strict=True):
        given = table.columns[j, np.concatenate(found)]
        if table.real.discrete[j]:
            votes = (given[:, :, None] == given[:, None, :]).sum(axis=2)
            filled[j, ~table.seen[j]] = given[np.arange(len(given)), votes.argmax(axis=1)]
        else:
            filled[j, ~table.seen[j]] = np.median(given, axis=1)
    return filled
