"""Compiled kernels for ranks, contingency tables and distances. Tables are (variables, people)."""

import numpy as np
from numba import uint64  # an unsigned index is never negative, so its loop vectorizes

from pybridge.base.compiled import compiled, summing

_TILE = 2048  # rows of a pool that stay in the processor's cache while each query visits them
_RUN = 64  # distances that are passed over at once if none is among the least
_LANES = 32  # interleaved groups of distances, whose minima bound the kth least


@compiled
def ks_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The Kolmogorov–Smirnov distance of two sorted samples."""
    # scipy.stats.ks_2samp takes 0.45 ms for this 0.006, and each variable is scored 81 times.
    i = j = largest = 0
    while i < len(a) and j < len(b):
        at = min(a[i], b[j])
        while i < len(a) and a[i] <= at:
            i += 1
        while j < len(b) and b[j] <= at:
            j += 1
        largest = max(largest, abs(i * len(b) - j * len(a)))
    return largest / (len(a) * len(b))


def tie_groups(columns: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Dense ranks: each cell's place among its variable's distinct values, from 1; 0 if empty.

    `order` sorts each variable, with its empty cells last.
    """
    groups = np.zeros(columns.shape, np.uint32)
    _number_ties(columns, order, groups)
    return groups


@compiled
def _number_ties(columns: np.ndarray, order: np.ndarray, groups: np.ndarray) -> None:
    for j in range(len(columns)):
        group, last = 0, np.nan
        for k in range(order.shape[1]):
            i = uint64(order[j, k])
            if np.isnan(columns[j, i]):
                break
            group += columns[j, i] != last
            groups[j, i], last = group, columns[j, i]


@compiled
def centred_ranks(groups: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Write the centred midranks of the wanted values to `out`, and 0 for every other cell."""
    most = np.uint32(0)
    for group in groups:
        most = max(most, group)
    tied, ranks = np.empty(np.int64(most) + 1, np.int32), np.empty(np.int64(most) + 1)
    for group in range(len(tied)):
        tied[group] = 0
    below, count, ranks[0] = 0, 0, 0
    for i in range(len(groups)):
        tied[groups[i]] += wanted[i]
        count += wanted[i]
    count -= tied[0]
    for group in range(1, len(tied)):
        ranks[group] = below + (tied[group] - count) / 2
        below += tied[group]
    for i in range(len(groups)):
        out[i] = ranks[groups[i]] * wanted[i]


@summing
def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    ab = aa = bb = 0.0
    for i in range(len(a)):
        ab += a[i] * b[i]
        aa += a[i] * a[i]
        bb += b[i] * b[i]
    return ab / np.sqrt(aa * bb) if aa * bb > 0 else np.nan


@compiled
def rank_correlations(groups: np.ndarray, seen: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Spearman's matrix, each pair ranked afresh on the `shared` people, who have both."""
    # pandas' corr("spearman") takes five times as long.
    p, n = groups.shape
    own, result, fresh = np.empty((p, n)), np.empty((p, p)), np.empty((2, n))
    for j in range(p):
        centred_ranks(groups[j], seen[j], own[j])
        for k in range(j + 1):
            a, b = own[j], own[k]
            if shared[j, k] < shared[j, j]:
                a = fresh[0]
                centred_ranks(groups[j], seen[k], a)
            if shared[j, k] < shared[k, k]:
                b = fresh[1]
                centred_ranks(groups[k], seen[j], b)
            result[j, k] = result[k, j] = _cosine(a, b)
    return result


@compiled
def contingency_distances(
    a: np.ndarray, b: np.ndarray, sizes: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Per pair of variables, the total variation distance of its two-way tables in `a` and `b`.

    Variable j has codes below `sizes[j]`, and `sizes[j]` itself for an empty cell.
    """
    result = np.empty(len(pairs))
    for pair in range(len(pairs)):
        j, k = pairs[pair, 0], pairs[pair, 1]
        shape = sizes[j] + 1, sizes[k] + 1
        in_a, in_b = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for i in range(max(a.shape[1], b.shape[1])):  # together, as each count waits for the last
            if i < a.shape[1]:
                in_a[a[j, i], a[k, i]] += 1
            if i < b.shape[1]:
                in_b[b[j, i], b[k, i]] += 1
        n = m = total = 0
        for row in range(sizes[j]):
            for column in range(sizes[k]):
                n, m = n + in_a[row, column], m + in_b[row, column]
        for row in range(sizes[j]):
            for column in range(sizes[k]):
                total += abs(in_a[row, column] * m - in_b[row, column] * n)
        result[pair] = total / (2 * n * m)  # NaN if a table has nobody
    return result


@compiled
def capped_distances(queries: np.ndarray, pool: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(queries, pool): weighted Manhattan distances, with each variable's part capped at 1."""
    result = np.empty((queries.shape[1], pool.shape[1]), np.float32)
    for start in range(0, pool.shape[1], _TILE):
        for i in range(queries.shape[1]):
            total = result[i, start : start + _TILE]
            for k in range(len(total)):
                total[k] = 0
            for j in range(len(queries)):
                value, weight, cells = queries[j, i], weights[j, i], pool[j, start : start + _TILE]
                if weight:
                    for k in range(len(cells)):
                        difference = abs(cells[k] - value)
                        total[k] += weight * (
                            difference if difference < np.float32(1) else np.float32(1)
                        )
    return result


@compiled
def k_smallest(distances: np.ndarray, rows: np.ndarray, extra: np.ndarray, k: int) -> np.ndarray:
    """For each of `rows`, the k columns where `distances + extra` is least, in order.

    The kth least of some groups' minima is a bound that few columns pass. The loops that find it,
    and that pass over the other columns, have no branch and so vectorize.
    """
    found, size = np.empty((len(rows), k), np.int64), distances.shape[1]
    best, minima = np.empty(k, np.float32), np.empty(_LANES, np.float32)
    infinity = np.float32(np.inf)
    for i in range(len(rows)):
        row, worst = uint64(rows[i]), infinity
        for lane in range(_LANES):
            minima[lane] = infinity
        for start in range(0, min(size, _TILE) - _LANES + 1, _LANES):
            for lane in range(_LANES):
                place = uint64(start + lane)
                value = distances[row, place] + extra[place]
                minima[lane] = value if value < minima[lane] else minima[lane]
        for lane in range(_LANES):
            within = 0
            for other in range(_LANES):
                within += minima[other] <= minima[lane]
            if within >= k and minima[lane] < worst:
                worst = minima[lane]
        worst = np.nextafter(worst, infinity)
        for at in range(k):
            best[at], found[i, at] = worst, 0
        for start in range(0, size, _RUN):
            first, last, passed = uint64(start), uint64(min(start + _RUN, size)), False
            for column in range(first, last):
                passed |= distances[row, column] + extra[column] < worst
            for column in range(first, last if passed else first):
                value = distances[row, column] + extra[column]
                if value < worst:
                    at = k - 1
                    while at and best[at - 1] > value:
                        best[at], found[i, at] = best[at - 1], found[i, at - 1]
                        at -= 1
                    best[at], found[i, at] = value, column
                    worst = best[k - 1]
    return found


def nearest_without(distances: np.ndarray, queries: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """(variables, queries): the nearest row of the pool when each variable is left out in turn."""
    found = np.zeros(queries.shape, np.int64)
    _find_without(distances, distances.min(axis=1), queries, pool, found)
    return found


@compiled
def _find_without(
    distances: np.ndarray,
    least: np.ndarray,
    queries: np.ndarray,
    pool: np.ndarray,
    found: np.ndarray,
) -> None:
    best = np.empty(len(queries))
    for i in range(queries.shape[1]):
        for j in range(len(queries)):
            best[j] = np.inf
        for k in range(pool.shape[1]):
            if distances[i, k] <= least[i] + 1:  # one variable cannot make up for more
                for j in range(len(queries)):
                    rest = distances[i, k] - min(abs(pool[j, k] - queries[j, i]), 1)
                    if rest < best[j] - 1e-5:  # or rounding would break a tie by the part left out
                        best[j], found[j, i] = rest, k


@compiled
def isolates(
    queries: np.ndarray, pool: np.ndarray, own: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """Per query, whether exactly one row of the pool, other than its `own`, fits its description.

    That is the variables that it has `used`, each to within less than 1.
    """
    found, fits = np.empty(queries.shape[1], np.bool_), np.empty(pool.shape[1], np.bool_)
    for i in range(queries.shape[1]):
        for k in range(len(fits)):
            fits[k] = True
        if own[i] >= 0:
            fits[own[i]] = False
        for j in range(len(queries)):
            if used[j, i]:
                value, cells = queries[j, i], pool[j]
                for k in range(len(cells)):
                    fits[k] &= abs(cells[k] - value) < 1
        count = 0
        for k in range(len(fits)):
            count += fits[k]
        found[i] = count == 1
    return found
