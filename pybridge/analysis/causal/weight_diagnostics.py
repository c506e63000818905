"""What shows whether weights or matches did their job: their spread, balance and overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BINS = 25  # of propensity scores, from 0 to 1


class WeightDiagnostics(NamedTuple):
    """The people behind one contrast. It holds nobody's own values."""

    weights: np.ndarray  # see `describe_weights`
    visit: str = ""  # of a marginal structural model
    terms: tuple[str, ...] = ()
    balance: np.ndarray = np.empty((2, 0))  # per term, standardized differences before and after
    scores: np.ndarray = np.empty((2, 0))  # controls, then the treated, per bin of the score

    def columns(self) -> dict[str, object]:
        """What a table of effects shows of it."""
        people, mean, largest, effective = self.weights.tolist()
        return ({"visit": self.visit} if self.visit else {}) | {
            "people": round(people),
            "mean_weight": mean,
            "max_weight": largest,
            "effective_size": effective,
        }


def describe_weights(weights: np.ndarray) -> np.ndarray:
    """The number of positive weights, their mean, their maximum and Kish's effective size."""
    weights = weights[weights > 0]
    if not len(weights):
        return np.array([0, np.nan, np.nan, 0])
    effective = weights.sum() ** 2 / (weights @ weights)
    return np.array([len(weights), weights.mean(), weights.max(), effective])


def averaged(checks: Sequence[WeightDiagnostics]) -> WeightDiagnostics:
    """The mean of one contrast's checks over the completed tables."""
    fields = ("weights", "balance", "scores")
    weights, balance, scores = (np.mean([getattr(c, f) for c in checks], axis=0) for f in fields)
    return checks[0]._replace(weights=weights, balance=balance, scores=scores)
