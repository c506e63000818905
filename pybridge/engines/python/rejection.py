"""R's `sample.int`, which draws whole numbers by rejection; written out for parity with R."""

import numpy as np

from pybridge.base.compiled import compiled


@compiled
def sample(words: np.ndarray, size: int, count: int, replace: bool) -> tuple[np.ndarray, int]:
    """The picks and the number of words used, which is -1 if there were too few.

    A try takes 16 bits from each word, keeps just enough of them, and fails if it is too large.
    """
    picks = np.empty(count, dtype=np.int64)
    left, done, used, span = size, 0, 0, 1 << 31
    while done < count:
        while span >= 2 * left:
            span //= 2
        step = 2 if span >= 1 << 16 else 1
        # Until this many are done the span holds, so the loop within needs no branch.
        stop = count if replace else min(count, done + left - span // 2)
        while done < stop:
            if used + step > len(words):
                return picks, -1
            bits = np.int64(words[np.uint64(used)]) >> 16
            if step == 2:
                bits = bits << 16 | np.int64(words[np.uint64(used + 1)]) >> 16
            picks[np.uint64(done)] = pick = bits & (span - 1)
            fits = int(pick < left)
            used, done, left = used + step, done + fits, left - (0 if replace else fits)
    if not replace:  # the last of the pool takes the place of each pick
        pool = np.arange(size)
        for k in range(count):
            place = np.uint64(picks[k])
            picks[k], pool[place] = pool[place], pool[size - 1 - k]
    return picks, used
