"""R's default random stream, the Mersenne Twister, as `set.seed` starts it.

This module needs no numba. `variates` draws R's other distributions from the same state.
"""

from typing import Any

import numpy as np

WORDS = 624  # of the twister's state
# R scrambles a seed by x -> 69069 x + 1, 50 times and then once for each element of the state.
_MULTIPLIERS = np.full(51 + WORDS, 69069).cumprod(dtype=np.uint32)
_INCREMENTS = np.r_[1, _MULTIPLIERS[:-1]].cumsum(dtype=np.uint32)


def seeded(seed: int) -> np.ndarray:
    """R's `.Random.seed[-1]` after `set.seed(seed)`: the position, then the state's words."""
    state = (_MULTIPLIERS * np.uint32(seed) + _INCREMENTS)[-WORDS - 1 :]
    state[0] = WORDS
    return state


class Stream:
    """The uniforms that R draws after `set.seed(seed)`."""

    def __init__(self, seed: int) -> None:
        state: Any = {"key": seeded(seed)[1:].tolist(), "pos": WORDS}
        self._twister = np.random.MT19937(0)
        self._twister.state = {"bit_generator": "MT19937", "state": state}

    def uniform(self, count: int) -> np.ndarray:
        """`runif(count)`."""
        return np.maximum(self._twister.random_raw(count), 0.5) / 2**32  # never 0
