"""Penalized maximum likelihood for linear, logistic, Poisson and Cox regression.

Written by hand, for what scikit-learn's models lack: a prior per coefficient, offsets, score tests
and Cox's model. They run in Python whatever the engine.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pybridge.base.matrices import solve_scaled, weighted_gram

_PRIOR_SD = 2.5  # of a log ratio, per SD of a number or per half of an indicator's step
_MAX_DRIFT = 0.3  # the information is recomputed once the linear predictor has moved this far


class Working(NamedTuple):
    """The log likelihood at a linear predictor, with each row's score and IRLS working weight."""

    log_likelihood: float
    scores: np.ndarray
    weights: np.ndarray


@dataclass
class Likelihood(ABC):
    """The likelihood of a response `y` with case `weights`, as a function of a linear predictor."""

    y: np.ndarray
    weights: np.ndarray
    linear = False  # one Newton step finds the maximum, which is always finite

    @abstractmethod
    def at(self, eta: np.ndarray) -> Working:
        """The log likelihood and its derivatives at this linear predictor."""

    @abstractmethod
    def intercept(self) -> float:
        """The intercept of the null model."""

    @abstractmethod
    def effective_size(self, frequencies: np.ndarray) -> float:
        """The effective sample size: the people, or less where events are rare."""

    def information(self, x: np.ndarray, eta: np.ndarray, working: np.ndarray) -> np.ndarray:
        """Fisher's information about the coefficients of design x."""
        return weighted_gram(x, working)

    def score_residuals(self, x: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Score residuals: each row's contribution to the score, before its case weight."""
        return x * replace(self, weights=np.ones(len(x))).at(eta).scores[:, None]

    def prior(self, x: np.ndarray) -> np.ndarray:
        """The precisions of a weakly informative normal prior, after Gelman et al. (2008).

        It keeps the estimates finite under separation.
        """
        if self.linear:
            return np.zeros(x.shape[1])
        low, high, means = x.min(axis=0), x.max(axis=0), x.mean(axis=0)
        variances = np.maximum(np.einsum("ij,ij->j", x, x) / len(x) - means**2, 0)
        indicator = variances >= (high - means) * (means - low) * (1 - 1e-9)  # Bhatia and Davis
        scale = np.where(indicator, (high - low) / 2, np.sqrt(variances))
        return np.maximum(scale / _PRIOR_SD, 1e-8) ** 2


class Gaussian(Likelihood):
    """Least squares, with the variance profiled out."""

    linear = True

    @cached_property
    def _least_variance(self) -> float:
        return max(1e-12 * float(self.y.var()), 1e-200)

    def at(self, eta: np.ndarray) -> Working:
        residuals, total = self.y - eta, self.weights.sum()
        weighted = self.weights * residuals
        variance = max(weighted @ residuals / total, self._least_variance)
        return Working(-total / 2 * np.log(variance), weighted / variance, self.weights / variance)

    def intercept(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    def effective_size(self, frequencies: np.ndarray) -> float:
        return float(frequencies.sum())


class Binomial(Likelihood):
    """Logistic regression of a response that is 0 or 1."""

    def at(self, eta: np.ndarray) -> Working:
        p, softplus = expit(eta), np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))
        total = float(self.weights @ (self.y * eta - softplus))
        return Working(total, self.weights * (self.y - p), self.weights * p * (1 - p))

    def intercept(self) -> float:
        return float(np.log((self.weights @ self.y + 0.5) / (self.weights @ (1 - self.y) + 0.5)))

    def effective_size(self, frequencies: np.ndarray) -> float:
        return float(4 * (frequencies @ self.y) * (frequencies @ (1 - self.y)) / frequencies.sum())


class Poisson(Likelihood):
    """Poisson (log-linear) regression, as a quasi-likelihood for any response of 0 or more."""

    def at(self, eta: np.ndarray) -> Working:
        mean = np.exp(np.minimum(eta, 200))
        total = float(self.weights @ (self.y * eta - mean))
        return Working(total, self.weights * (self.y - mean), self.weights * mean)

    def intercept(self) -> float:
        return float(np.log(np.average(self.y, weights=self.weights) + 1e-12))

    def effective_size(self, frequencies: np.ndarray) -> float:
        return float(min(frequencies.sum(), 4 * frequencies @ (self.y > 0)))


class Survival(Likelihood):
    """A proportional hazards model of events y, with its baseline hazard profiled out."""

    def intercept(self) -> float:
        return 0.0

    def effective_size(self, frequencies: np.ndarray) -> float:
        return float(min(frequencies.sum(), 4 * frequencies @ self.y))

    def prior(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(super().prior(x), np.ptp(x, axis=0) == 0)  # nothing fixes an intercept


@dataclass
class Cox(Survival):
    """Cox's partial likelihood with Breslow's ties. Unlike the engines' fit, it takes a prior."""

    time: np.ndarray

    @cached_property
    def _times(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows from the latest time back, each distinct time's last place, and each row's."""
        order, (_, at, counts) = np.argsort(-self.time), np.unique(self.time, False, True, True)
        return order, np.cumsum(counts[::-1])[::-1] - 1, at

    def _at_risk(self, columns: np.ndarray) -> np.ndarray:
        order, last, _ = self._times
        return np.cumsum(columns[order], axis=0)[last]

    def _hazards(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The relative risks, their total at each time, and the baseline hazard then."""
        risk = np.exp(np.maximum(eta - eta.max(), -200))
        total = self._at_risk(self.weights * risk) + 1e-300
        return risk, total, np.bincount(self._times[2], self.weights * self.y) / total

    def at(self, eta: np.ndarray) -> Working:
        (risk, total, hazards), at = self._hazards(eta), self._times[2]
        expected, events = self.weights * risk * np.cumsum(hazards)[at], self.weights * self.y
        return Working(float(events @ np.log(risk / total[at])), events - expected, expected)

    def information(self, x: np.ndarray, eta: np.ndarray, working: np.ndarray) -> np.ndarray:
        risk, total, hazards = self._hazards(eta)
        sums = self._at_risk(x * (self.weights * risk)[:, None])
        return super().information(x, eta, working) - weighted_gram(sums, hazards / total)

    def score_residuals(self, x: np.ndarray, eta: np.ndarray) -> np.ndarray:
        (risk, total, hazards), at = self._hazards(eta), self._times[2]
        means = self._at_risk(x * (self.weights * risk)[:, None]) / total[:, None]
        exposed = x * np.cumsum(hazards)[at, None] - np.cumsum(means * hazards[:, None], axis=0)[at]
        return self.y[:, None] * (x - means[at]) - risk[:, None] * exposed


def maximize(
    likelihood: Likelihood,
    x: np.ndarray,
    precision: np.ndarray | None = None,
    start: np.ndarray | None = None,
    offset: np.ndarray | float = 0.0,
    information: np.ndarray | None = None,
) -> np.ndarray:
    """The posterior mode, by Newton's method with step halving. Column 0 is the intercept.

    `precision` is that of each coefficient's normal prior; by default the likelihood's weak one.
    `information` is the likelihood's at the start, where the caller has it.
    """
    precision = likelihood.prior(x) if precision is None else precision
    beta = np.r_[likelihood.intercept(), np.zeros(x.shape[1] - 1)] if start is None else start
    eta = x @ beta + offset
    now, drift = likelihood.at(eta), 0.0
    for _ in range(50):
        gradient = now.scores @ x - precision * beta
        if information is None or drift > _MAX_DRIFT:
            information, drift = likelihood.information(x, eta, now.weights), 0
        step = solve_scaled(information + np.diag(precision), gradient)
        if likelihood.linear or gradient @ step < (1e-7 if drift else 1e-4):
            return beta + step
        change, current = x @ step, now.log_likelihood - precision @ beta**2 / 2
        for _ in range(14):
            now = likelihood.at(eta + change)
            if now.log_likelihood - precision @ (beta + step) ** 2 / 2 >= current:
                break
            step, change = step / 2, change / 2
        else:
            break
        beta, eta = beta + step, eta + change
        drift += np.sqrt(now.weights @ change**2 / (now.weights.sum() + 1e-300)) + _MAX_DRIFT / 4
    return beta
