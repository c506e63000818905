"""Nearest rows, found a block at a time so that memory stays linear."""

from collections.abc import Iterator

import numpy as np

from pybridge.metrics.loops import capped_distances, smallest
from pybridge.metrics.profile import Profile

_BLOCK = 2**17  # distances held at once: half a megabyte, which stays in the processor's cache
_EMPTY = -1000  # a full step from any value, and none from another empty cell


def _ranges(real: Profile) -> tuple[np.ndarray, np.ndarray]:
    low = np.nan_to_num(np.fmin.reduce(real.columns, axis=1))
    span = np.fmax.reduce(real.columns, axis=1) - low
    steps = np.array(
        [variable.kind in ("binary", "categorical") for variable in real.schema.variables]
    )
    return low[:, None], np.where(steps | real.constant, 1, span)[:, None]


def _unit_columns(table: Profile) -> np.ndarray:
    """Numbers as shares of the real range, and unordered levels a full step apart."""
    low, span = table.real[_ranges]
    return np.where(table.seen, (table.columns - low) / span, _EMPTY).astype(np.float32)


def _blocks(queries: int, pool: int) -> Iterator[slice]:
    step = max(16, _BLOCK // pool)
    return (slice(start, start + step) for start in range(0, queries, step))


def gower_nearest(queries: Profile, pool: Profile, k: int = 1) -> np.ndarray:
    """(queries, k): Gower's distance to the k nearest rows of the pool.

    Two empty cells agree, and an empty cell is a full step from a value.
    """
    asked, known = queries[_unit_columns], pool[_unit_columns]
    result, nothing = np.empty((len(queries), k)), np.zeros(len(pool), np.float32)
    for block in _blocks(len(queries), len(pool)):
        distances = capped_distances(np.ascontiguousarray(asked[:, block]), known)
        nearest = smallest(distances, np.arange(len(distances)), nothing, k)
        result[block] = np.take_along_axis(distances, nearest, axis=1)
    return result / len(known)


def share_nearest(queries: Profile, first: Profile, second: Profile) -> np.ndarray:
    """Per query, the share of its nearest rows, of both tables together, that are in the first."""
    asked, known = queries[_unit_columns], np.hstack([first[_unit_columns], second[_unit_columns]])
    shares = np.empty(len(queries))
    for block in _blocks(len(queries), known.shape[1]):
        distances = capped_distances(np.ascontiguousarray(asked[:, block]), known)
        nearest = distances == distances.min(axis=1, keepdims=True)
        shares[block] = nearest[:, : len(first)].sum(axis=1) / nearest.sum(axis=1)
    return shares


def euclidean_nearest(queries: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
    """(queries, k): the indices of the k nearest rows of the pool."""
    norms, opposite = np.einsum("ij,ij->i", pool, pool), np.ascontiguousarray(-2 * pool.T)
    found = []
    for block in _blocks(len(queries), len(pool)):
        products = queries[block] @ opposite
        found.append(smallest(products, np.arange(len(products)), norms, k))
    return np.concatenate(found)


def imputed(table: Profile, k: int = 5) -> np.ndarray:
    """The columns with each gap filled from the k nearest people of the table who have a value.

    A number is their median, and a level their commonest. An empty column stays empty.
    """
    filled, known = table.columns.copy(), table[_unit_columns]
    gappy = np.flatnonzero(table.seen.any(axis=1) & ~table.seen.all(axis=1))
    people = np.flatnonzero(~table.seen[gappy].all(axis=0))
    asked = np.where(table.seen[:, people], known[:, people], np.float32(np.nan))
    barred = np.where(table.seen[gappy], np.float32(0), np.float32(np.inf))
    counts = np.minimum(k, table.seen[gappy].sum(axis=1))
    donors: list[list[np.ndarray]] = [[] for _ in gappy]
    for block in _blocks(len(people), len(table)):
        distances = capped_distances(np.ascontiguousarray(asked[:, block]), known)
        for at, j in enumerate(gappy):
            rows = np.flatnonzero(np.isnan(asked[j, block]))
            donors[at].append(smallest(distances, rows, barred[at], counts[at]))
    for j, found in zip(gappy, donors, strict=True):
        given = table.columns[j, np.concatenate(found)]
        if table.real.discrete[j]:
            votes = (given[:, :, None] == given[:, None, :]).sum(axis=2)
            filled[j, ~table.seen[j]] = given[np.arange(len(given)), votes.argmax(axis=1)]
        else:
            filled[j, ~table.seen[j]] = np.median(given, axis=1)
    return filled
