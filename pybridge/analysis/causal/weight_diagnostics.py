"""Diagnostics of weights and matches: effective sample size, covariate balance and overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pybridge.analysis.causal.balance import IMBALANCE
from pybridge.base.errors import listing

BINS = 25  # of propensity scores, from 0 to 1


class WeightDiagnostics(NamedTuple):
    """The diagnostics of one estimate. They hold nobody's own values."""

    weights: np.ndarray  # see `describe_weights`
    terms: tuple[str, ...] = ()
    balance: np.ndarray = np.empty((2, 0))  # per term, standardized differences before and after
    scores: np.ndarray = np.empty((2, 0))  # controls, then the treated, per bin of the score

    def imbalance(self) -> str:
        """A warning that names the terms in which the arms still differ, if there are any."""
        terms = [t for t, d in zip(self.terms, self.balance[1], strict=True) if abs(d) > IMBALANCE]
        return (
            f"the arms still differ by over {IMBALANCE} SD in {listing(terms, 4)}" if terms else ""
        )

    def columns(self) -> dict[str, object]:
        """What a table of effects shows of it."""
        people, mean, largest, effective = self.weights.tolist()
        return {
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


def averaged(diagnostics: Sequence[WeightDiagnostics]) -> WeightDiagnostics:
    """The mean of one estimate's diagnostics over the completed tables."""
    fields = ("weights", "balance", "scores")
    weights, balance, scores = (
        np.mean([getattr(c, f) for c in diagnostics], axis=0) for f in fields
    )
    return diagnostics[0]._replace(weights=weights, balance=balance, scores=scores)
