"""Marginal distributions: one minus the Kolmogorov–Smirnov or total variation distance.

Each variable is compared on its observed values.
"""

import numpy as np

from pybridge.metrics.kernels import ks_distance
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import Metric, MetricValues

_NOTHING = "empty in a table, or the same constant in both"


def _ks_complement(real: Profile, other: Profile, seed: int) -> MetricValues:
    return _complement(real, other, np.flatnonzero(~real.discrete))


def _tvd_complement(real: Profile, other: Profile, seed: int) -> MetricValues:
    return _complement(real, other, np.flatnonzero(real.discrete))


def _complement(real: Profile, other: Profile, variables: np.ndarray) -> MetricValues:
    values = np.full(len(variables), np.nan)
    for at, j in enumerate(variables):
        a, b = real.ordered[j], other.ordered[j]
        if len(a) and len(b) and not a[0] == a[-1] == b[0] == b[-1]:
            values[at] = 1 - (_total_variation(a, b) if real.discrete[j] else ks_distance(a, b))
    return MetricValues(real.names(variables), values, _NOTHING, variables[:, None])


def _total_variation(a: np.ndarray, b: np.ndarray) -> float:
    edges = np.arange(max(a[-1], b[-1]) + 2)
    apart = a.searchsorted(edges) / len(a) - b.searchsorted(edges) / len(b)
    return float(np.abs(apart[1:] - apart[:-1]).sum()) / 2


KS = Metric("ks_complement", _ks_complement)
TVD = Metric("tvd_complement", _tvd_complement)
