"""Quasi-Poisson regression of each person's number of events on their arm and predictors."""

from typing import Self

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.regression.forward_selection import PEOPLE_PER_TERM, Stepwise
from pybridge.regression.likelihoods import Binomial, Likelihood, Poisson, Working
from pybridge.synth.linked.events.numbers import blurred, capped

_LEAST_PEOPLE = 15  # with an event, for any slope


class _Cloglog(Binomial):
    """Shares of trials with an event, under the complementary log-log link."""

    def at(self, eta: np.ndarray) -> Working:
        hazard = np.exp(eta.clip(-30, 5))
        p = -np.expm1(-hazard)
        total = float(self.weights @ (self.y * np.log(p) - (1 - self.y) * hazard))
        ratio = self.weights * hazard / p
        return Working(total, ratio * (self.y - p), ratio * hazard * (1 - p))

    def effective_size(self, frequencies: np.ndarray) -> float:
        return float(frequencies.sum())


class Rate(Document):
    """A log-linear rate."""

    by_arm: np.ndarray
    slopes: dict[str, float] = {}  # noqa: RUF012

    @classmethod
    def fit(
        cls,
        counts: np.ndarray,
        exposure: np.ndarray,
        arm: np.ndarray,
        predictors: pd.DataFrame,
        kept: tuple[str, ...] = (),
        terms: float = 0,
    ) -> Self:
        """Predictors but those `kept` enter by forward selection, and the rest under a ridge.

        With `terms`, the counts are of how many among so many a person has at all.
        """
        arms, counts, slopes = arm.max() + 1, capped(counts), dict[str, float]()
        used, having = exposure > 0, int(np.count_nonzero(counts))
        if having >= _LEAST_PEOPLE:
            y, time, x = counts[used], exposure[used], predictors[used]
            means = (
                time * (np.bincount(arm, counts) / (np.bincount(arm, exposure) + 1e-9))[arm[used]]
            )
            dispersion = max(np.sum((y - means) ** 2) / means.sum(), 1)
            likelihood: Likelihood = Poisson(y / time, time / dispersion)
            if terms := terms and max(terms, y.max()):
                likelihood = _Cloglog(y / terms, time * terms / dispersion)
            fixed = np.column_stack([arm[used, None] == np.arange(1, arms), x[list(kept)]])
            model = Stepwise(likelihood, np.ones(len(y)), fixed.astype(float), MIN_CELL_SIZE)
            varies = (x != x.median()).sum() >= MIN_CELL_SIZE
            names, others = list(kept), [name for name in x if name not in kept and varies[name]]
            most = having // PEOPLE_PER_TERM - 2
            if others:
                names += [others[k] for k in model.forward(x[others].to_numpy(float), most)]
                others = [name for name in others if name not in names]
            if others and model.add_ridge(x[others].to_numpy(float), most):
                names += others
            slopes = dict(zip(names, model.coefficients[arms:].round(3).tolist(), strict=True))
        expected = np.bincount(arm, exposure * np.exp(cls(np.ones(arms), slopes).score(predictors)))
        people = np.bincount(arm, counts > 0)
        totals = np.where(people < MIN_CELL_SIZE, blurred(people), np.bincount(arm, counts))
        return cls(totals / np.maximum(expected, 1e-9), slopes)

    def score(self, predictors: pd.DataFrame) -> np.ndarray:
        """The log rate ratio from the predictors."""
        slopes = np.array(list(self.slopes.values()))
        return (predictors[list(self.slopes)].to_numpy(float) @ slopes).clip(-30, 30)

    def predict(self, arm: np.ndarray, predictors: pd.DataFrame) -> np.ndarray:
        """Each person's events per unit of exposure."""
        return self.by_arm[arm] * np.exp(self.score(predictors))
