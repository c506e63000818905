"""The compiled loop of greedy matching."""

import numpy as np

from pybridge.engines.python.algebra import compiled


@compiled
def greedy_pairs(
    scores: np.ndarray, choosers: np.ndarray, controls: np.ndarray, reach: float
) -> np.ndarray:
    """Each chooser with the nearest control left within `reach`; of two as near, the lower.

    The choosers' scores fall and the controls' rise. So the controls that are left make two
    stacks, one on each side of the chooser, which grow from the two ends of `left`.
    """
    left, pairs = controls.copy(), np.empty((len(choosers), 2), dtype=np.int64)
    below, above, count = len(left) - 1, len(left), 0
    for row in choosers:
        while below >= 0 and scores[left[below]] >= scores[row]:
            left[above - 1] = left[below]
            below, above = below - 1, above - 1
        down = scores[row] - scores[left[below]] if below >= 0 else np.inf
        up = scores[left[above]] - scores[row] if above < len(left) else np.inf
        if min(down, up) <= reach:
            pairs[count, 0], pairs[count, 1] = row, left[below if down <= up else above]
            below, above, count = below - (down <= up), above + (down > up), count + 1
    return pairs[:count]
