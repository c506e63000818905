"""Sandwich (robust, Huber-White) variances, from influence functions."""

import math

import numpy as np

from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.protocol import Engine

_MOST_LEVERAGE = 0.75  # so that one person who alone decides a term has a finite influence


def glm_influence(x: np.ndarray, working_weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The one-step dfbeta of each person on each coefficient. Its squares sum to HC3.

    See MacKinnon and White (1985). `working_weights` are the fit's, and `scores` the weighted
    residuals.
    """
    x = np.column_stack([x[:, 0], x[:, 1:] - x[:, 1:].mean(axis=0)])
    solved = solve_scaled(weighted_gram(x, working_weights), x.T).T
    leverage = working_weights * np.einsum("ij,ij->i", solved, x)
    return solved * (scores / (1 - np.minimum(leverage, _MOST_LEVERAGE)))[:, None]


def summed_coefficients(
    engine: Engine, x: np.ndarray, y: np.ndarray, weights: np.ndarray, last: int
) -> tuple[float, float, float]:
    """The sum of a weighted regression's `last` coefficients, its HC0 variance and the df.

    The weights are taken as known. Earlier columns that others determine are left out.
    """
    fit = engine.glm(x, y, "gaussian", weights)
    beta, direction = fit.coefficients, fit.covariance[-last:].sum(axis=0)
    if math.isnan(effect := sum(beta[-last:].tolist())):
        raise MethodError("The design is singular: its other terms determine the treatment.")
    if fit.residual_df < 1 or fit.deviance <= 1e-20 * (weights @ (y * y)):
        raise MethodError("The model fits the outcome exactly. Adjust for fewer columns.")
    aliased = np.isnan(beta)
    beta[aliased] = direction[aliased] = 0
    influence = (x @ direction) * weights * (y - x @ beta)
    return effect, influence @ influence * (fit.residual_df / fit.deviance) ** 2, fit.residual_df


def robust_variances(analysis_set: AnalysisSet, influence: np.ndarray) -> np.ndarray:
    """The variances of estimates, from the (people, estimates) influence on them.

    Estimated weights correct for chance imbalance, so the part of the influence that their models'
    scores explain is taken out (Robins, Rotnitzky and Zhao 1994). What is left is scaled up by
    its leverage, since a model with many terms also explains noise.
    """
    if analysis_set.scores is None:
        return np.square(influence).sum(axis=0)
    everyone, scores = np.zeros((len(analysis_set.rows), influence.shape[1])), analysis_set.scores
    everyone[analysis_set.rows] = influence
    solved = solve_scaled(scores.T @ scores, scores.T).T
    leverage = np.minimum(np.einsum("ij,ij->i", solved, scores), _MOST_LEVERAGE)
    return 1 / (1 - leverage) @ np.square(everyone - solved @ (scores.T @ everyone))
