"""The intercept at which a logistic model has a given rate."""

import numpy as np

_FARTHEST = 30.0  # log odds; a shift this large makes an event certain, or rules it out


def shift_for_rate(eta: np.ndarray, mass: np.ndarray, rate: float) -> float:
    """The amount to add to these log odds so that their weighted mean probability is `rate`.

    It takes Newton's steps, and halves the bracket where one would leave it.
    """
    low, high, shift = -_FARTHEST - eta.max(), _FARTHEST - eta.min(), 0.0
    mass = mass / mass.sum()
    for _ in range(200):
        p = (1 + np.tanh((eta + shift) / 2)) / 2
        excess = mass @ p - rate
        if abs(excess) < 1e-10:
            break
        low, high = (low, shift) if excess > 0 else (shift, high)
        shift -= excess / max(mass @ (p * (1 - p)), 1e-12)
        if not low < shift < high:
            shift = (low + high) / 2
    return float(shift)
