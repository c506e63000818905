"""Proportional-odds logistic regression (McCullagh 1980), by maximum likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.protocol import Fit
from pybridge.engines.python.newton import as_fit, estimable, maximize


class OrdinalDerivatives(NamedTuple):
    """The likelihood at one value of the parameters: the coefficients, then the cut points."""

    loglik: float
    scores: np.ndarray  # (people, parameters)
    information: np.ndarray  # observed
    slopes: np.ndarray  # each person's score for their linear predictor
    curvatures: np.ndarray  # and their information on it


def proportional_odds(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> Fit:
    """`MASS::polr`, on a design without an intercept and codes 0, 1, ... that all occur."""
    weights = np.ones(len(y)) if weights is None else weights
    kept = estimable(np.column_stack([np.ones(len(y)), x]), weights)[1:]
    x, size = x[:, kept], int(kept.sum())
    cuts = logit(np.cumsum(np.bincount(y.astype(int), weights))[:-1] / weights.sum())

    def likelihood(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        found = ordinal_derivatives(x, y, weights, parameters)
        return found.loglik, found.scores.sum(axis=0), found.information

    best, iterations, converged = maximize(likelihood, np.append(np.zeros(size), cuts))
    loglik, _, information = likelihood(best)
    covariance = solve_scaled(information, np.eye(len(best)))[:size, :size]
    df, stopped = len(y) - len(best), (iterations, converged)
    return as_fit(kept, best[:size], covariance, -2 * loglik, df, stopped, best[size:])


def ordinal_derivatives(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, parameters: np.ndarray
) -> OrdinalDerivatives:
    """Of the model logit P(Y <= k) = cut k - x'b."""
    size, codes = x.shape[1], y.astype(int)
    cuts, predictor = np.r_[-np.inf, parameters[size:], np.inf], x @ parameters[:size]
    upper, lower = expit(cuts[codes + 1] - predictor), expit(cuts[codes] - predictor)
    probability, which = upper - lower, np.arange(len(cuts) - 2)
    designs = [np.hstack([-x, codes[:, None] - step == which]) for step in (0, 1)]
    rise, fall = (side * (1 - side) / probability for side in (upper, lower))
    scores = designs[0] * rise[:, None] - designs[1] * fall[:, None]
    bends = weights * rise * (1 - 2 * upper), -weights * fall * (1 - 2 * lower)
    information = weighted_gram(scores, weights)
    for design, bend in zip(designs, bends, strict=True):
        information -= (design.T * bend) @ design
    return OrdinalDerivatives(
        float(weights @ np.log(probability)),
        scores * weights[:, None],
        information,
        weights * (upper + lower - 1),
        weights * (upper * (1 - upper) + lower * (1 - lower)),
    )
