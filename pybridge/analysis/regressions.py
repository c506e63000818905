"""The linear, logistic and Cox estimators: the outcome on the covariates and the arm."""

import numpy as np
from scipy.special import expit

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import EVENTS_PER_TERM
from pybridge.analysis.estimates import DIVERGED, EffectEstimate
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.sandwich import glm_influence, robust_variances
from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Fit
from pybridge.engines.python.cox import score_residuals

_FEWER = "Adjust for fewer columns."


def linear(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """ANCOVA: differences in means. With weights or a binary outcome the variance is HC3."""
    x, (y,), weights = _design(context, analysis_set), analysis_set.outcome, analysis_set.weights
    if np.ptp(y) == 0:
        raise MethodError(f"{context.endpoint.name!r} does not vary among the people analysed.")
    fit = _checked(context, context.engine.glm(x, y, "gaussian", weights))
    if fit.deviance <= 1e-20 * len(y) * y.var():
        raise MethodError(f"The model fits {context.endpoint.name!r} exactly. {_FEWER}")
    influence = None
    if weights is not None or context.endpoint.kind == "binary":
        x, beta = _without_aliased(x, fit)
        weights = np.ones(len(y)) if weights is None else weights
        influence = glm_influence(x, weights, weights * (y - x @ beta))
    return _estimates(context, analysis_set, fit, influence)


def logistic(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Logistic regression: log odds ratios with Wald intervals, by the sandwich if weighted."""
    x, (y,), weights = _design(context, analysis_set), analysis_set.outcome, analysis_set.weights
    estimable = _arms_with(context, analysis_set, y, "events") & _arms_with(
        context, analysis_set, 1 - y, "people without the event"
    )
    fit = _checked(context, context.engine.glm(x, y, "binomial", weights))
    _note_sparse(context, analysis_set, x.shape[1] - 1)
    influence = None
    if weights is not None:
        x, beta = _without_aliased(x, fit)
        p = expit(x @ beta)
        influence = glm_influence(x, weights * p * (1 - p), weights * (y - p))
    return _estimates(context, analysis_set, fit, influence, estimable)


def cox(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Cox regression with Efron's ties: log hazard ratios, by the sandwich if weighted."""
    x, (time, event), weights = (
        _design(context, analysis_set)[:, 1:],
        analysis_set.outcome,
        analysis_set.weights,
    )
    estimable = _arms_with(context, analysis_set, event, "events")
    fit = _checked(context, context.engine.cox(x, time, event, weights))
    _note_sparse(context, analysis_set, x.shape[1])
    influence = None
    if weights is not None:
        kept = ~np.isnan(fit.coefficients)
        residuals = score_residuals(x[:, kept], time, event, weights, fit.coefficients[kept])
        influence = residuals @ fit.covariance[np.ix_(kept, kept)]
    return _estimates(context, analysis_set, fit, influence, estimable)


def _design(context: AnalysisContext, analysis_set: AnalysisSet) -> np.ndarray:
    """The arm comes last, so that it is what goes if the covariates determine it."""
    _arms_with(context, analysis_set, None, "people left to analyse", every=True)
    arms = analysis_set.arm == np.array(context.arms)[:, None]
    return np.concatenate([analysis_set.covariates.T, arms]).T


def _arms_with(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    marks: np.ndarray | None,
    what: str,
    every: bool = False,
) -> np.ndarray:
    """Per active arm, whether it has anyone with a mark, such as an event.

    Control must have some, and so must one active arm, or `every` one.
    """
    schema = context.trial.schema
    labels = context.arm_labels
    having = np.bincount(analysis_set.arm, marks, len(labels)) > 0
    if having[schema.control] and len(context.arms) > 1 and not having[context.arms].any():
        raise MethodError(f"There is no estimate, as only the control arm has {what}.")
    for k in (schema.control, *context.arms):
        if not having[k]:
            lack = f"arm {labels[k]!r} has no {what}"
            if every or k == schema.control or len(context.arms) == 1:
                raise MethodError(f"There is no estimate, as {lack}.")
            context.note(f"{lack}, and so no estimate")
    return having[context.arms]


def _checked(context: AnalysisContext, fit: Fit) -> Fit:
    if fit.residual_df < 1:
        raise MethodError(f"There are too few people or events for the model's terms. {_FEWER}")
    if not fit.converged:
        raise MethodError(f"The model did not converge: its terms separate the outcome. {_FEWER}")
    if np.isnan(fit.coefficients[-len(context.arms) :]).any():
        raise MethodError(f"The covariates determine the arm, so it has no effect apart. {_FEWER}")
    if np.isnan(fit.coefficients).any():
        context.note("left out terms that are constant, or that others determine")
    for warning in fit.warnings:
        context.note(warning)
    return fit


def _note_sparse(context: AnalysisContext, analysis_set: AnalysisSet, terms: int) -> None:
    if context.endpoint.information(analysis_set.outcome) < EVENTS_PER_TERM * terms:
        context.note(f"under {EVENTS_PER_TERM} events per term, which exaggerates a ratio")


def _without_aliased(x: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    kept = ~np.isnan(fit.coefficients)
    return x[:, kept], fit.coefficients[kept]


def _estimates(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    fit: Fit,
    influence: np.ndarray | None,
    estimable: np.ndarray | None = None,
) -> EstimatorFit:
    """The arms' coefficients. A model of a ratio says which are `estimable`, and has no t test."""
    arms, linear = slice(-len(context.arms), None), estimable is None
    variances = fit.covariance.diagonal()[arms]
    if estimable is None:
        estimable = np.ones(len(variances), dtype=bool)
    elif (variances[estimable] > DIVERGED**2).any():
        raise MethodError(f"The arm and the covariates separate the outcome. {_FEWER}")
    if influence is not None:
        variances = robust_variances(analysis_set, influence[:, arms])
    labels = [context.arm_labels[k] for k in context.arms]
    rows = zip(labels, fit.coefficients[arms], variances, estimable, strict=True)
    return EstimatorFit(
        [
            EffectEstimate.of(label, coefficient, variance, fit.residual_df, student=linear)
            if finite
            else EffectEstimate(label, reason="everyone in the arm has the same outcome")
            for label, coefficient, variance, finite in rows
        ]
    )
