"""Classification and regression trees (Breiman et al. 1984), grown only to say who shares a leaf.

A category is treated as its indicators, whose squared error is Gini's impurity, so one rule splits
both kinds of target. They are written out for speed: scikit-learn takes 3 to 6 times as long for
ten trees on 300 to 2,000 rows, after an import of 0.7 s.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import uint64  # an unsigned index is not tested for being negative

from pybridge.base.compiled import compiled

_FEW = 64  # ranks that are sorted by insertion
_DECIMALS = 12  # a factor's contrasts differ by rounding beyond these, which is nothing to split on


class Growth(NamedTuple):
    """How a tree is grown."""

    tried: int  # the predictors drawn as candidates at each split
    least_split: int  # people in a node, for it to be split
    least_leaf: int
    complexity: float  # a split is pruned unless it removes this share of the root's error


class Forest:
    """One target and its predictors, on which any number of trees can be grown."""

    def __init__(self, x: np.ndarray, donors: np.ndarray, values: np.ndarray, levels: int) -> None:
        """`x` is (predictors, people). `values` are the donors', as codes if there are `levels`."""
        self.x = np.ascontiguousarray(x).round(_DECIMALS)
        self.donors, self.levels = donors, levels
        known = self.x.take(donors, axis=1)
        order = np.argsort(known, axis=1, stable=known.itemsize <= 2)  # bins take a radix sort
        self._ranks, self._distinct = _ranked(known, order)
        self._slots = (values if levels else np.zeros(len(values))).astype(np.uint32)
        self._amounts = np.ones(len(values)) if levels else values - values.mean()

    def leaves(self, growth: Growth, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each person's leaf, in a tree on which each donor counts this many times."""
        target = self._slots, self._amounts, max(self.levels, 1)
        tree = _grow(self._ranks, self._distinct, *target, counts, growth, rng)
        return _descend(self.x, *tree)

    def forest(
        self, trees: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per tree of a random forest with ranger's defaults, the leaves and the donors' counts."""
        size = len(self.donors)
        growth = Growth(int(np.sqrt(len(self.x))), 2 if self.levels else 6, 1, 0.0)
        for _ in range(trees):
            counts = np.bincount(rng.integers(size, size=size), minlength=size).astype(float)
            yield self.leaves(growth, counts, rng), counts

    def votes(
        self, responses: np.ndarray, asked: np.ndarray, trees: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Per row of the donors' `responses` and person `asked`, the sum of their leaves' means."""
        total = np.zeros((len(responses), len(asked)))
        for leaves, counts in self.forest(trees, rng):
            home, theirs = leaves[self.donors], leaves[asked]
            people = np.bincount(home, counts)[theirs]
            for sums, response in zip(total, responses, strict=True):
                sums += np.bincount(home, counts * response)[theirs] / people
        return total


@compiled
def _ranked(x: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per predictor, each value's rank among the distinct values, and those values."""
    ranks, distinct = np.empty(x.shape, np.uint32), np.empty(x.shape)
    for f in range(len(x)):
        rank = -1
        for i in order[f]:
            if rank < 0 or x[f, i] > distinct[f, rank]:
                rank += 1
                distinct[f, rank] = x[f, i]
            ranks[f, i] = rank
    return ranks, distinct


@compiled
def _grow(
    ranks: np.ndarray,
    distinct: np.ndarray,
    slots: np.ndarray,
    amounts: np.ndarray,
    width: int,
    counts: np.ndarray,
    growth: Growth,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per node: its predictor, its cut, and its left child (0 for a leaf). The right is the next.

    Donor i adds `amounts[i]` to place `slots[i]` of a node's `width` sums.
    """
    tried, least_split, least_leaf, complexity = growth
    people, weighed = np.flatnonzero(counts).astype(np.uint32), counts * amounts
    most = 2 * len(people)
    features, cuts, children = np.zeros(most, np.int64), np.zeros(most), np.zeros(most, np.int64)
    spans, errors = np.zeros((most, 2), np.int64), np.zeros(most)
    totals, left, candidates = np.empty(width), np.empty(width), np.arange(len(ranks))
    sums, sizes = np.zeros((len(counts), width)), np.zeros(len(counts))
    present = np.empty(len(counts) + 1, np.uint32)
    spans[0, 1], node, nodes = len(people), -1, 1
    while node + 1 < nodes:
        node += 1
        start, end = uint64(spans[node, 0]), uint64(spans[node, 1])
        totals[:], size, squares = 0.0, 0.0, 0.0
        for k in range(start, end):
            i = people[k]
            totals[slots[i]] += weighed[i]
            size += counts[i]
            squares += weighed[i] * amounts[i]
        best = 0.0
        for total in totals:
            best += total * total / size
        errors[node] = squares - best if width == 1 else size - totals.max()
        if size < least_split or errors[node] <= 1e-12 * squares:
            continue

        chosen, below, above = -1, 0, 0
        for turn in range(tried):
            if tried < len(ranks):
                other = turn + int(rng.random() * (len(ranks) - turn))
                candidates[turn], candidates[other] = candidates[other], candidates[turn]
            f, found = candidates[turn], 0
            for k in range(start, end):
                i = people[k]
                present[uint64(found)] = rank = ranks[uint64(f), i]
                found += sizes[rank] == 0
                sizes[rank] += counts[i]
                sums[rank, slots[i]] += weighed[i]
            if found > 2:
                _sort(present, found, sizes)
            elif found == 2:  # as for every indicator; the call would cost more than the work
                present[0], present[1] = min(present[0], present[1]), max(present[0], present[1])
            left[:], few = 0.0, 0.0
            for k in range(found):
                rank, first, second = present[k], 0.0, 0.0
                few += sizes[rank]
                for s in range(width):
                    left[s] += sums[rank, s]
                    first += left[s] * left[s]
                    second += (totals[s] - left[s]) ** 2
                    sums[rank, s] = 0
                sizes[rank] = 0
                if least_leaf <= few <= size - least_leaf:
                    score = (first * (size - few) + second * few) / (few * (size - few))
                    if score > best * (1 + 1e-12):
                        best, chosen, below, above = score, f, rank, present[k + 1]
        if chosen < 0:
            continue

        middle = start
        for k in range(start, end):
            i = people[k]
            people[k], people[middle] = people[middle], i
            middle += uint64(ranks[uint64(chosen), i] <= below)
        features[node], children[node] = chosen, nodes
        low, high = distinct[chosen, below], distinct[chosen, above]
        cuts[node] = max((low + high) / 2, np.nextafter(low, high))
        spans[nodes, 0], spans[nodes, 1] = start, middle
        spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, end
        nodes += 2
    if complexity > 0:
        _prune(children[:nodes], errors, complexity * errors[0])
    return features, cuts, children


@compiled
def _sort(ranks: np.ndarray, count: int, sizes: np.ndarray) -> None:
    """Put the first `count` ranks in order. They are those whose size is not 0."""
    low = high = ranks[0]
    for k in range(count):
        low, high = min(low, ranks[k]), max(high, ranks[k])
    if high - low < count * min(count, _FEW):  # then looking at each possible rank is quicker
        k = 0
        for rank in range(low, high + 1):
            ranks[k] = rank
            k += sizes[rank] > 0
        return
    if count > _FEW:
        ranks[:count].sort()
    for k in range(1, count):
        rank, place = ranks[k], k
        while place and ranks[place - 1] > rank:
            ranks[place] = ranks[place - 1]
            place -= 1
        ranks[place] = rank


@compiled
def _prune(children: np.ndarray, errors: np.ndarray, price: float) -> None:
    """Keep the subtree with the least error plus a price per split."""
    for node in range(len(children) - 1, -1, -1):
        child = children[node]
        if child > 0:
            split = errors[child] + errors[child + 1] + price
            if split < errors[node]:
                errors[node] = split
            else:
                children[node] = 0


@compiled
def _descend(
    x: np.ndarray, features: np.ndarray, cuts: np.ndarray, children: np.ndarray
) -> np.ndarray:
    """Everyone goes down one level at a time, so that no step waits for the one before."""
    nodes, moving, count = np.zeros(x.shape[1], np.int64), np.arange(x.shape[1]), x.shape[1]
    while count and children[0]:
        kept = 0
        for k in range(count):
            moving[uint64(kept)] = i = uint64(moving[k])
            node = uint64(nodes[i])
            nodes[i] = child = children[node] + (x[uint64(features[node]), i] >= cuts[node])
            kept += children[uint64(child)] > 0
        count = kept
    return nodes


@compiled
def draw_donors(
    leaves: np.ndarray, donors: np.ndarray, recipients: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each recipient, the place among `donors` of one in its leaf, and how many there were."""
    ends = np.zeros(leaves.max() + 2, np.int64)
    for i in donors:
        ends[leaves[i] + 1] += 1
    starts = np.cumsum(ends)
    ends, grouped = starts.copy(), np.empty(len(donors), np.int64)
    for k in range(len(donors)):
        leaf = leaves[donors[k]]
        grouped[ends[leaf]] = k
        ends[leaf] += 1
    picks, sizes = np.empty(len(recipients), np.int64), np.empty(len(recipients), np.int64)
    for k in range(len(recipients)):
        leaf = leaves[recipients[k]]
        sizes[k] = ends[leaf] - starts[leaf]
        picks[k] = grouped[starts[leaf] + int(uniform[k] * sizes[k])]
    return picks, sizes
