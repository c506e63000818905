"""The regression estimators: the outcome on the covariates and the arm.

Each has its model's own variance, or the sandwich if people are weighted or in clusters.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import EVENTS_PER_TERM
from pybridge.analysis.estimates import DIVERGED, EffectEstimate
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.sandwich import (
    Sandwich,
    WorkingModel,
    effective_df,
    last_terms,
    robust_variances,
    sandwich,
)
from pybridge.base.errors import InputError, MethodError
from pybridge.base.matrices import solve_scaled
from pybridge.engines.protocol import Fit
from pybridge.engines.python.cox import score_residuals
from pybridge.engines.python.proportional_odds import ordinal_derivatives

_FEWER = "Adjust for fewer columns."
_MOST_CUTS = 200


def linear(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """ANCOVA: differences in means. With a binary outcome the variance is always the sandwich."""
    x, (y,) = arm_design(context, analysis_set), analysis_set.outcome
    context.check_varies(y)
    fit = checked_fit(context, context.engine.glm(x, y, "gaussian", analysis_set.weights))
    if fit.deviance <= 1e-20 * len(y) * y.var():
        raise MethodError(f"The model fits {context.endpoint.name!r} exactly. {_FEWER}")
    robust = None
    if not analysis_set.simple or context.endpoint.kind == "binary":
        robust = _glm_sandwich(context, analysis_set, x, fit, lambda mean: (1, y - mean))
    return _estimates(context, fit, robust)


def logistic(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Logistic regression: log odds ratios with Wald intervals."""
    x, (y,) = arm_design(context, analysis_set), analysis_set.outcome
    estimable = _arms_with(context, analysis_set, y, "events") & _arms_with(
        context, analysis_set, 1 - y, "people without the event"
    )
    fit = checked_fit(context, context.engine.glm(x, y, "binomial", analysis_set.weights))
    note_sparse(context, analysis_set, x.shape[1] - 1)

    def working(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = expit(logits)
        return p * (1 - p), y - p

    robust = None if analysis_set.simple else _glm_sandwich(context, analysis_set, x, fit, working)
    return _estimates(context, fit, robust, estimable)


def negative_binomial(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Negative binomial regression: log rate ratios, with the log of any exposure as an offset."""
    variables, j = context.trial.schema.variables, context.exposure
    x = arm_design(context, analysis_set)
    y = _counts(context, analysis_set)
    exposure = np.ones(len(y)) if j is None else variables[j].numbers(analysis_set.values[:, j])
    if not (exposure > 0).all():
        raise MethodError("An imputed exposure is not above 0. Impute it by pmm.")
    offset, estimable = np.log(exposure), _arms_with(context, analysis_set, y, "events")
    fit = checked_fit(context, context.engine.negative_binomial(x, y, offset, analysis_set.weights))
    (theta,) = fit.nuisance
    if np.isinf(theta):
        context.note("the counts are not overdispersed, so the model is Poisson's")

    def working(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = np.exp(predictor + offset)
        return means / (1 + means / theta), (y - means) / (1 + means / theta)

    robust = None if analysis_set.simple else _glm_sandwich(context, analysis_set, x, fit, working)
    return _estimates(context, fit, robust, estimable)


def _counts(context: AnalysisContext, analysis_set: AnalysisSet) -> np.ndarray:
    """The outcome, whatever type it was read as. A δ or a normal imputer can give one below 0."""
    j = context.endpoint.variable
    variable = context.trial.schema.variables[j]
    seen = variable.numbers(context.trial.values[:, j])
    if (variable.discrete and not variable.numbered) or ((seen < 0) | (seen % 1 > 0)).any():
        raise InputError(
            f"The negative_binomial estimator needs counts, and {variable.name!r} has other values."
        )
    cells = analysis_set.outcome[0]
    if variable.discrete:
        return np.interp(cells, range(len(variable.levels)), np.array(variable.levels, float))
    return cells.clip(min=0)


def proportional_odds(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Proportional-odds regression: the log odds ratio of a higher level, at every cut alike."""
    x = arm_design(context, analysis_set)
    levels, y = np.unique(analysis_set.outcome[0], return_inverse=True)
    if not 2 <= len(levels) <= _MOST_CUTS:
        raise MethodError(
            f"Proportional odds take from 2 to {_MOST_CUTS} levels, and the people analysed have "
            f"{len(levels)}."
        )
    above, below = y > 0, y < len(levels) - 1
    estimable = _arms_with(context, analysis_set, above, "people above the lowest level")
    estimable &= _arms_with(context, analysis_set, below, "people below the highest level")
    x[:, 1:] = (x[:, 1:] - x[:, 1:].mean(axis=0)) / _spreads(x[:, 1:], len(context.arms))
    fit = checked_fit(context, context.engine.proportional_odds(x[:, 1:], y, analysis_set.weights))
    robust = None
    if not analysis_set.simple:
        x, beta = without_aliased(x[:, 1:], fit)
        at = ordinal_derivatives(x, y, analysis_set.case_weights, np.append(beta, fit.nuisance))
        influence = solve_scaled(at.information, at.scores.T).T[:, : len(beta)]
        robust = _sandwich(context, analysis_set, x, at.curvatures, at.slopes, influence)
    return _estimates(context, fit, robust, estimable)


def cox(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Cox regression with Efron's ties: log hazard ratios, with a baseline hazard per stratum."""
    x, (time, event) = arm_design(context, analysis_set)[:, 1:], analysis_set.outcome
    estimable, strata = _arms_with(context, analysis_set, event, "events"), None
    if context.strata:
        cells = np.nan_to_num(analysis_set.values[:, context.strata], nan=-1)
        strata = np.unique(cells, axis=0, return_inverse=True)[1].ravel().astype(float)
    fit = context.engine.cox(x, time, event, analysis_set.weights, strata=strata)
    note_sparse(context, analysis_set, len(checked_fit(context, fit).coefficients))
    robust = None
    if not analysis_set.simple:
        (x, beta), weights = without_aliased(x, fit), analysis_set.case_weights
        scores, expected = score_residuals(x, time, event, weights, beta, strata)
        kept = ~np.isnan(fit.coefficients)
        influence = scores @ fit.covariance[np.ix_(kept, kept)]
        if analysis_set.clusters is None:
            robust = Sandwich(robust_variances(analysis_set, influence[:, -len(context.arms) :]))
        else:  # the leverages are those of the Poisson model that has the same likelihood
            martingale = weights * event - expected
            robust = _sandwich(context, analysis_set, x, expected, martingale, influence)
    return _estimates(context, fit, robust, estimable)


def arm_design(context: AnalysisContext, analysis_set: AnalysisSet) -> np.ndarray:
    """The covariates and then the arms, so that an arm is what goes if the others determine it."""
    _arms_with(context, analysis_set, None, "people left to analyse", every=True)
    arms = analysis_set.arm == np.array(context.arms)[:, None]
    return np.concatenate([analysis_set.covariates.T, arms]).T


def _spreads(x: np.ndarray, arms: int) -> np.ndarray:
    """What puts the covariates on one scale, as R's optimizer needs, and leaves the arms alone."""
    spreads = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    spreads[-arms:] = 1
    return spreads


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


def checked_fit(context: AnalysisContext, fit: Fit) -> Fit:
    """Refuse a fit that gives the arms no effect, and note what else happened in it."""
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


def note_sparse(context: AnalysisContext, analysis_set: AnalysisSet, terms: int) -> None:
    """Warn of a model that breaks the events-per-variable rule."""
    if context.endpoint.information(analysis_set.outcome) < EVENTS_PER_TERM * terms:
        context.note(f"under {EVENTS_PER_TERM} events per term, which exaggerates a ratio")


def without_aliased(x: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The columns that have a coefficient, and those coefficients."""
    kept = ~np.isnan(fit.coefficients)
    return x[:, kept], fit.coefficients[kept]


def _glm_sandwich(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    x: np.ndarray,
    fit: Fit,
    working: Callable[[np.ndarray], tuple[np.ndarray | float, np.ndarray]],
) -> Sandwich:
    """`working` gives each person's information and score, from their linear predictor."""
    x, beta = without_aliased(x, fit)
    information, scores = (analysis_set.case_weights * part for part in working(x @ beta))
    model = WorkingModel(x, information, scores, last_terms(x, len(context.arms)))
    found = sandwich(analysis_set, model)
    if analysis_set.scores is None or found.df is not None or context.options.published:
        return found
    return found._replace(df=effective_df(analysis_set, model))


def _sandwich(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    x: np.ndarray,
    information: np.ndarray,
    scores: np.ndarray,
    influence: np.ndarray,
) -> Sandwich:
    """Of a model whose design has no intercept, from the influence on its coefficients."""
    x, arms = np.column_stack([np.ones(len(x)), x]), len(context.arms)
    model = WorkingModel(x, information, scores, last_terms(x, arms), influence[:, -arms:])
    return sandwich(analysis_set, model)


def _estimates(
    context: AnalysisContext, fit: Fit, robust: Sandwich | None, estimable: np.ndarray | None = None
) -> EstimatorFit:
    """The arms' coefficients. A model of a ratio says which are `estimable`, and has no t test."""
    arms, linear = slice(-len(context.arms), None), estimable is None
    variances = fit.covariance.diagonal()[arms]
    if estimable is None:
        estimable = np.ones(len(variances), dtype=bool)
    elif not (variances[estimable] <= DIVERGED**2).all():
        raise MethodError(f"The arm and the covariates separate the outcome. {_FEWER}")
    labels, found = [context.arm_labels[k] for k in context.arms], robust or Sandwich(variances)
    rows = found.estimates(labels, fit.coefficients[arms], fit.residual_df, student=linear)
    lacking = "everyone in the arm has the same outcome"
    return EstimatorFit(
        [
            one if finite else EffectEstimate(one.arm, reason=lacking)
            for one, finite in zip(rows, estimable, strict=True)
        ],
        by_cluster=found.by_cluster,
    )
