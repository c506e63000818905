"""Cox regression with Efron's (1977) ties, strata, weights and Lin and Wei's (1989) variance.

It is written out for parity with R: the start, the stopping rule and the aliasing are `coxph`'s.
"""

from typing import NamedTuple

import numpy as np

from pybridge.base.matrices import not_aliased
from pybridge.engines.protocol import INFINITE, NOT_CONVERGED, Fit

_EPSILON = float(np.finfo(float).eps)
_MAX_ITERATIONS = 20
_CONVERGED = 1e-9  # relative change of the log partial likelihood
_SINGULAR = _EPSILON**0.75  # a pivot, relative to the largest diagonal of the information
_SAME_TIME = _EPSILON**0.5  # times this close differ by rounding alone


class _Point(NamedTuple):
    """The partial likelihood at one value of the coefficients."""

    loglik: float
    score: np.ndarray  # (p,)
    information: np.ndarray  # (p, p)
    risk: np.ndarray  # (n,) relative hazards
    hazard: np.ndarray  # (events,) the baseline hazard's step at each event
    means: np.ndarray  # (events, p) the mean of x in each event's risk set
    expected: np.ndarray  # (n,) weighted events


class _RiskSets:
    """A stratum in time order. Each of d tied events takes a further 1/d of them out of its set."""

    def __init__(
        self,
        x: np.ndarray,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray,
        offset: np.ndarray,
    ):
        order = np.argsort(time, kind="stable")
        self.offset = offset[order]
        self.x, self.weights, self.events = x[order], weights[order], np.flatnonzero(event[order])
        waits = np.diff(time[order], prepend=-np.inf)
        new = waits > _SAME_TIME * max(1.0, float(np.abs(np.unique(time)).mean()))
        first_at_time = np.flatnonzero(new)[np.cumsum(new) - 1]
        self.entry = first_at_time[self.events]  # each event's risk set is the rows from here on
        _, self.starts, self.tie, self.sizes = np.unique(
            self.entry, return_index=True, return_inverse=True, return_counts=True
        )
        self.ties = self.sizes[self.tie, None]
        self.gone = (np.arange(len(self.events)) - self.starts[self.tie])[:, None] / self.ties
        self.seen = np.searchsorted(self.entry, first_at_time, side="right")  # events up to a row
        self.event_weight = (self._tied(self.weights[self.events, None]) / self.ties)[:, 0]

    def _tied(self, values: np.ndarray) -> np.ndarray:
        """For each event, the sum of `values` (events, k) over the events at its time."""
        if len(self.starts) == len(values):
            return values
        return np.add.reduceat(values, self.starts)[self.tie]

    def _accumulated(self, steps: np.ndarray) -> np.ndarray:
        """For each row, the sum of `steps` (events, k) over the risk sets that it is in."""
        totals = np.vstack([np.zeros(steps.shape[1]), np.cumsum(steps, axis=0)])[self.seen]
        totals[self.events] -= self._tied(self.gone * steps)
        return totals

    def at(self, coefficients: np.ndarray) -> _Point:
        x, weights, events = self.x, self.weights, self.events
        predictor = x @ coefficients + self.offset
        risk = np.exp(predictor)
        terms = np.column_stack([np.ones(len(x)), x]) * (weights * risk)[:, None]
        sums = np.cumsum(terms[::-1], axis=0)[::-1][self.entry]
        sums -= self.gone * self._tied(terms[events])
        hazard, means = self.event_weight / sums[:, 0], sums[:, 1:] / sums[:, :1]
        expected = terms[:, 0] * self._accumulated(hazard[:, None])[:, 0]
        loglik = weights[events] @ predictor[events] - self.event_weight @ np.log(sums[:, 0])
        score = weights[events] @ x[events] - self.event_weight @ means
        information = (x.T * expected) @ x - (means.T * self.event_weight) @ means
        return _Point(float(loglik), score, information, risk, hazard, means, expected)

    def scores(self, point: _Point) -> np.ndarray:
        """Each row's weighted share of the score."""
        hazard = point.hazard[:, None]
        shares = self._accumulated(hazard * point.means) - self.x * self._accumulated(hazard)
        shares *= point.risk[:, None]
        shares[self.events] += self.x[self.events] - self._tied(point.means) / self.ties
        return shares * self.weights[:, None]


class _Total(NamedTuple):
    """The partial likelihood, summed over the strata."""

    loglik: float
    score: np.ndarray
    information: np.ndarray

    @classmethod
    def at(cls, strata: list[_RiskSets], coefficients: np.ndarray) -> "_Total":
        points = [sets.at(coefficients)[:3] for sets in strata]
        loglik, score, information = (np.sum(part, axis=0) for part in zip(*points, strict=True))
        return cls(float(loglik), score, information)


def cox(
    x: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    weights: np.ndarray | None = None,
    robust: bool = False,
    strata: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> Fit:
    """R's `coxph` with Efron's ties, on a design without an intercept."""
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=float)
    strata, offset = (np.zeros(len(x)) if a is None else a for a in (strata, offset))
    x, time, event, strata, offset, weights = (
        np.asarray(a, float)[weights > 0] for a in (x, time, event, strata, offset, weights)
    )
    size = x.shape[1]
    if not event.any():
        return Fit(np.full(size, np.nan), np.full((size, size), np.nan), 0.0, 0, 0, True)
    x = x - x[0]  # so that a constant column is exactly 0
    x -= np.average(x, axis=0, weights=weights)
    scale = np.average(np.abs(x), axis=0, weights=weights)
    scale[scale == 0] = 1
    order, offset = np.argsort(strata, kind="stable"), offset - offset.mean()
    sets = [
        _RiskSets(x[rows] / scale, time[rows], event[rows], weights[rows], offset[rows])
        for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
        if event[rows].any()
    ]
    coefficients, point, iterations, converged = _maximize(sets)

    covariance = _inverse(point.information)
    aliased = covariance.diagonal() == 0
    pending = np.abs(covariance @ point.score / scale)  # the step that another iteration would take
    scaled, coefficients = coefficients, coefficients / scale
    infinite = (pending > _CONVERGED) & (pending > np.sqrt(_CONVERGED) * np.abs(coefficients))
    warnings = (NOT_CONVERGED,) if not converged else (INFINITE,) if infinite.any() else ()
    if robust:
        influence = np.vstack([one.scores(one.at(scaled)) for one in sets]) @ covariance
        covariance = influence.T @ influence
    covariance /= np.outer(scale, scale)
    coefficients[aliased] = covariance[aliased] = covariance[:, aliased] = np.nan
    df = int(np.count_nonzero(event)) - int((~aliased).sum())
    return Fit(coefficients, covariance, -2 * point.loglik, df, iterations, converged, warnings)


def score_residuals(
    x: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
    weights: np.ndarray,
    at: np.ndarray,
    strata: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weighted share of the score and its expected events, at these coefficients."""
    x, shares, expected = x - x.mean(axis=0), np.zeros(x.shape), np.zeros(len(x))
    strata = np.zeros(len(x)) if strata is None else strata
    for stratum in np.unique(strata[event > 0]):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(time[rows], kind="stable")]
        sets = _RiskSets(x[rows], time[rows], event[rows], weights[rows], np.zeros(len(rows)))
        point = sets.at(at)
        shares[rows], expected[rows] = sets.scores(point), point.expected
    return shares, expected


def _maximize(strata: list[_RiskSets]) -> tuple[np.ndarray, _Total, int, bool]:
    """Newton's method from 0, which shortens a step that does not raise the likelihood."""
    coefficients = np.zeros(strata[0].x.shape[1])
    point, shortened = _Total.at(strata, coefficients), 0
    for iteration in range(1, _MAX_ITERATIONS + 1):
        if not shortened:
            step = _inverse(point.information) @ point.score
        with np.errstate(all="ignore"):
            new = _Total.at(strata, coefficients + step)
        finite = np.isfinite(new.loglik) and np.isfinite(new.information).all()
        if finite and abs(new.loglik - point.loglik) <= _CONVERGED * abs(new.loglik):
            return coefficients + step, new, iteration, True
        if finite and new.loglik >= point.loglik:
            coefficients, point, shortened = coefficients + step, new, 0
        else:
            shortened += 1
            step = step / (shortened + 1)
    return coefficients, point, _MAX_ITERATIONS, False


def _inverse(information: np.ndarray) -> np.ndarray:
    """Invert over the columns that earlier ones do not determine, with 0 for the others."""
    kept = not_aliased(information, _SINGULAR * (information.diagonal().max(initial=0) or 1))
    inverse = np.zeros_like(information)
    inverse[np.ix_(kept, kept)] = np.linalg.inv(information[np.ix_(kept, kept)])
    return inverse
