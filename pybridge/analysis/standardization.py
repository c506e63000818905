"""Standardization (g-computation): marginal effects on a binary outcome, from a logistic model.

Everybody's risk is predicted under each arm, and averaged. In a randomized trial the variance is
that of Ye, Shao, Yi and Zhao (2023), which holds even if the model is wrong.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.regressions import arm_design, checked_fit, note_sparse, without_aliased
from pybridge.analysis.sandwich import Sandwich, WorkingModel, sandwich
from pybridge.base.errors import MethodError
from pybridge.base.matrices import solve_scaled, weighted_gram

# The scale on which two risks are subtracted, and its derivative.
_SCALES: dict[Measure, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    Measure.RISK_DIFFERENCE: (lambda p: p, np.ones_like),
    Measure.RISK_RATIO: (np.log, lambda p: 1 / p),
    Measure.ODDS_RATIO: (logit, lambda p: 1 / (p * (1 - p))),
}
_CERTAIN = 1e-6  # a risk this near 0 or 1 is that of an arm with one outcome only


def standardized(
    measure: Measure, context: AnalysisContext, analysis_set: AnalysisSet
) -> EstimatorFit:
    """Each arm's standardized risk against control's, and the risks themselves."""
    x, (y,) = arm_design(context, analysis_set), analysis_set.outcome
    context.check_varies(y)
    fit = checked_fit(context, context.engine.glm(x, y, "binomial", analysis_set.weights))
    note_sparse(context, analysis_set, x.shape[1] - 1)
    x, beta = without_aliased(x, fit)
    count, arms = len(context.arms), [context.trial.schema.control, *context.arms]
    predicted = expit((x[:, :-count] @ beta[:-count])[:, None] + np.append(0, beta[-count:]))
    risks = np.average(predicted, axis=0, weights=analysis_set.weights)

    scale, derivative = _SCALES[measure]
    slopes = derivative(risks.clip(_CERTAIN, 1 - _CERTAIN))
    effects = np.vstack([np.full(count, -slopes[0]), np.diag(slopes[1:])])
    gradients = np.hstack([effects, np.eye(len(arms))])  # of the effects and the risks, by risk
    if analysis_set.simple and context.trial.schema.randomized:
        covariance = _ye_covariance(y, analysis_set.arm[:, None] == arms, predicted)
        found = Sandwich(np.einsum("ak,ab,bk->k", gradients, covariance, gradients))
    else:
        found = sandwich(analysis_set, _working_model(analysis_set, x, beta, predicted, gradients))

    labels = [context.arm_labels[k] for k in arms]
    values = np.append(scale(risks[1:]) - scale(risks[0]), risks)
    rows = found.estimates(labels[1:] + labels, values, fit.residual_df, student=False)
    inside = (risks > _CERTAIN) & ((risks < 1 - _CERTAIN) | (measure == Measure.RISK_RATIO))
    for k in range(count):
        if (measure.ratio and not inside[[0, k + 1]].all()) or rows[k].standard_error < _CERTAIN:
            rows[k] = EffectEstimate(rows[k].arm, reason="everyone in an arm has the same outcome")
    if all(one.reason for one in rows[:count]):
        raise MethodError(f"There is no estimate, as {rows[0].reason}.")
    by_cluster = None if found.by_cluster is None else found.by_cluster[:, :count]
    return EstimatorFit(rows[:count], by_cluster=by_cluster, risks=rows[count:])


def _ye_covariance(y: np.ndarray, members: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Of the arms' standardized risks. `members` and `predicted` are (people, arms)."""
    if members.sum(axis=0).min() < 2:
        raise MethodError("There is no estimate, as an arm has under two people.")
    within = np.array([np.cov(y[rows], predicted[rows].T)[0] for rows in members.T])
    cross, overall = within[:, 1:], np.cov(predicted.T)
    residual = (within[:, 0] - 2 * cross.diagonal() + overall.diagonal()) / members.mean(axis=0)
    return (cross + cross.T - overall + np.diag(residual)) / len(y)


def _working_model(
    analysis_set: AnalysisSet,
    x: np.ndarray,
    beta: np.ndarray,
    predicted: np.ndarray,
    gradients: np.ndarray,
) -> WorkingModel:
    """The delta method on the coefficients, plus the sampling of the covariates."""
    (y,), count, p = analysis_set.outcome, predicted.shape[1] - 1, expit(x @ beta)
    weights = analysis_set.case_weights
    shares = (weights / weights.sum())[:, None]
    slopes = shares * predicted * (1 - predicted)
    by_term = np.vstack([x[:, :-count].T @ slopes, np.diag(slopes.sum(axis=0))[1:]]) @ gradients
    working, residuals = weights * p * (1 - p), weights * (y - p)
    influence = x @ solve_scaled(weighted_gram(x, working), by_term) * residuals[:, None]
    influence += shares * (predicted - (shares * predicted).sum(axis=0)) @ gradients
    return WorkingModel(x, working, residuals, by_term, influence)
