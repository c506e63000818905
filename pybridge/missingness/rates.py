"""Intercept calibration: the shift at which a logistic model has a given marginal rate."""

import numpy as np
from scipy.special import logit

from pybridge.base.roots import find_root

_RAREST = 1e-10  # stands for a rate of 0, which no finite intercept gives


def shift_for_rate(log_odds: np.ndarray, weights: np.ndarray, rate: float) -> float:
    """The amount to add to these log odds so that their weighted mean probability is `rate`."""
    weights, wanted = weights / weights.sum(), logit(min(max(rate, _RAREST), 1 - _RAREST))

    def excess(shift: float) -> float:  # on the logit scale, where it is nearly a straight line
        return logit((1 + min(max(weights @ np.tanh((log_odds + shift) / 2), -1), 1)) / 2) - wanted

    return find_root(excess, wanted - log_odds.max(), wanted - log_odds.min(), 1e-10)
