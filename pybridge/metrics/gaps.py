"""The gaps: how many, in which patterns, and what they depend on. An absent cell is no gap."""

import numpy as np

from pybridge.metrics.profile import Profile
from pybridge.metrics.score import Measured, Metric


def missing_shares(table: Profile) -> np.ndarray:
    """Per variable, the share missing among the people for whom it exists."""
    missing = table.trial.missing.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return missing / (missing + table.seen.sum(axis=1))


def _incomplete(real: Profile, other: Profile) -> np.ndarray:
    return np.flatnonzero((real[missing_shares] > 0) | (other[missing_shares] > 0))


def _missing_proportion(real: Profile, other: Profile, seed: int) -> Measured:
    kept = _incomplete(real, other)
    return Measured(real.names(kept), other[missing_shares][kept], "it exists for nobody")


MISSING = Metric("missing_proportion", _missing_proportion, averaged=False)
