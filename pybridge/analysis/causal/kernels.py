"""The compiled loops of the estimators that weight or match.

A study calls each tens of times a replicate on a few thousand numbers, where NumPy would spend most
of its time between operations. Import this where it is used, as it loads Numba.
"""

import numpy as np

from pybridge.base.compiled import compiled, summing


@summing
def mean_contrast(y: np.ndarray, treated: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean of the treated less the others', and its HC0 variance."""
    difference = variance = 0.0
    for side in (False, True):
        total = weighted = squares = 0.0
        for r in range(len(y)):
            weight = weights[r] * (treated[r] == side)
            total, weighted = total + weight, weighted + weight * y[r]
        mean = weighted / total
        for r in range(len(y)):
            squares += (weights[r] * (treated[r] == side) * (y[r] - mean)) ** 2
        difference, variance = mean - difference, variance + squares / total**2
    return difference, variance


@compiled
def common_support(logits: np.ndarray, treated: np.ndarray) -> tuple[float, float]:
    """The share of each group whose scores are not beyond the other's extreme."""
    highest, lowest, count = -np.inf, np.inf, 0
    for r in range(len(logits)):
        highest = max(highest, -np.inf if treated[r] else logits[r])
        lowest = min(lowest, logits[r] if treated[r] else np.inf)
        count += treated[r]
    below = above = 0
    for r in range(len(logits)):
        below += treated[r] & (logits[r] <= highest)
        above += ~treated[r] & (logits[r] >= lowest)
    return below / count, above / (len(logits) - count)


@summing
def pair_contrast(y: np.ndarray, pairs: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The mean difference within pairs, its variance, and a 1 for each person who is in one."""
    matched, first = np.zeros(len(y)), y[pairs[0, 0]] - y[pairs[0, 1]]
    total = squares = 0.0  # of the distances from the first, so that equal differences give 0
    for k in range(len(pairs)):
        matched[pairs[k, 0]] = matched[pairs[k, 1]] = 1
        distance = y[pairs[k, 0]] - y[pairs[k, 1]] - first
        total, squares = total + distance, squares + distance**2
    shift = total / len(pairs)
    return first + shift, (squares / len(pairs) - shift**2) / (len(pairs) - 1), matched


@compiled
def greedy_pairs(
    scores: np.ndarray, order: np.ndarray, treated: np.ndarray, caliper: float
) -> np.ndarray:
    """Greedy nearest-neighbour matching within a caliper; of two controls as near, the lower.

    `order` ranks the people by rising score, and the treated choose from the top. So the controls
    that are left make two stacks, one on each side of the chooser, which grow from the two ends
    of `left`.
    """
    width = caliper * scores.std() * np.sqrt(len(scores) / (len(scores) - 1))
    left, size = np.empty_like(order), 0
    for row in order:
        left[size] = row
        size += not treated[row]
    left, pairs = left[:size], np.empty((size, 2), dtype=np.int64)
    below, above, count = size - 1, size, 0
    for row in order[::-1]:
        if not treated[row]:
            continue
        while below >= 0 and scores[left[below]] >= scores[row]:
            left[above - 1] = left[below]
            below, above = below - 1, above - 1
        down = scores[row] - scores[left[below]] if below >= 0 else np.inf
        up = scores[left[above]] - scores[row] if above < len(left) else np.inf
        if min(down, up) <= width:
            pairs[count, 0], pairs[count, 1] = row, left[below if down <= up else above]
            below, above, count = below - (down <= up), above + (down > up), count + 1
    return pairs[:count]
