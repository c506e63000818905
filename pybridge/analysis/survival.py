"""Survival curves."""

import numpy as np


def kaplan_meier(time: np.ndarray, event: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The Kaplan-Meier (1958) estimate of survival, at the given times."""
    times, events = np.unique(time[event == 1], return_counts=True)
    at_risk = len(time) - np.sort(time).searchsorted(times)
    return np.r_[1, np.cumprod(1 - events / at_risk)][times.searchsorted(at, "right")]
