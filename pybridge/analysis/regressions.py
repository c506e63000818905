"""The linear, logistic and Cox estimators: the outcome on the covariates and the arm."""

import numpy as np
from scipy.special import expit

from pybridge.analysis.context import AnalysisContext, AnalysisSet, Estimates
from pybridge.analysis.measures import DIVERGED
from pybridge.analysis.sandwich import glm_influence, robust_variances
from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Fit
from pybridge.engines.python.cox import score_residuals
from pybridge.table.design import main_effects

_EVENTS_PER_TERM = 5
_FEWER = "Adjust for fewer columns."


def linear(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """Differences in means. With weights or a binary outcome the variance is robust."""
    x, (y,), weights = _design(question, sample), sample.outcome, sample.weights
    if np.ptp(y) == 0:
        raise MethodError(f"{question.endpoint.name!r} does not vary among the people analysed.")
    fit = _checked(question, question.engine.glm(x, y, "gaussian", weights))
    if fit.deviance <= 1e-20 * len(y) * y.var():
        raise MethodError(f"The model fits {question.endpoint.name!r} exactly. {_FEWER}")
    influence = None
    if weights is not None or question.endpoint.measure == "odds_ratio":
        x, beta = _kept(x, fit)
        weights = np.ones(len(y)) if weights is None else weights
        influence = glm_influence(x, weights, weights * (y - x @ beta))
    return _estimates(question, sample, fit, influence, student=True)


def logistic(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """Log odds ratios."""
    x, (y,), weights = _design(question, sample), sample.outcome, sample.weights
    usable = _arms_with(question, sample, y, "events") & _arms_with(
        question, sample, 1 - y, "people without the event"
    )
    fit = _checked(question, question.engine.glm(x, y, "binomial", weights))
    _note_sparse(question, sample, x.shape[1] - 1)
    influence = None
    if weights is not None:
        x, beta = _kept(x, fit)
        p = expit(x @ beta)
        influence = glm_influence(x, weights * p * (1 - p), weights * (y - p))
    return _finite(question, _estimates(question, sample, fit, influence), fit, usable)


def cox(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """Log hazard ratios, with Efron's ties."""
    x, (time, event), weights = _design(question, sample)[:, 1:], sample.outcome, sample.weights
    usable = _arms_with(question, sample, event, "events")
    fit = _checked(question, question.engine.cox(x, time, event, weights))
    _note_sparse(question, sample, x.shape[1])
    influence = None
    if weights is not None:
        kept = ~np.isnan(fit.coefficients)
        residuals = score_residuals(x[:, kept], time, event, weights, fit.coefficients[kept])
        influence = residuals @ fit.covariance[np.ix_(kept, kept)]
    return _finite(question, _estimates(question, sample, fit, influence), fit, usable)


def _design(question: AnalysisContext, sample: AnalysisSet) -> np.ndarray:
    """The arm comes last, so that it is what goes if the covariates determine it."""
    _arms_with(question, sample, None, "people left to analyse", every=True)
    arms = sample.arm == np.array(question.arms)[:, None]
    return np.concatenate([sample.covariates.T, arms]).T


def _arms_with(
    question: AnalysisContext,
    sample: AnalysisSet,
    marks: np.ndarray | None,
    what: str,
    every: bool = False,
) -> np.ndarray:
    """Which compared arms have anyone marked. Control must, and one other or `every` other."""
    schema = question.trial.schema
    labels = schema.variables[schema.arm].levels
    having = np.bincount(sample.arm, marks, len(labels)) > 0
    for k in (schema.control, *question.arms):
        if not having[k]:
            lack = f"arm {str(labels[k])!r} has no {what}"
            if every or k == schema.control or not having[question.arms].any():
                raise MethodError(f"There is no estimate, as {lack}.")
            question.note(f"{lack}, and so no estimate")
    return having[question.arms]


def _checked(question: AnalysisContext, fit: Fit) -> Fit:
    if fit.residual_df < 1:
        raise MethodError(f"There are too few people or events for the model's terms. {_FEWER}")
    if not fit.converged:
        raise MethodError(f"The model did not converge: its terms separate the outcome. {_FEWER}")
    if np.isnan(fit.coefficients[-len(question.arms) :]).any():
        raise MethodError(f"The covariates determine the arm, so it has no effect apart. {_FEWER}")
    if np.isnan(fit.coefficients).any():
        question.note("left out terms that are constant, or that others determine")
    for warning in fit.warnings:
        question.note(warning)
    return fit


def bears_covariates(question: AnalysisContext) -> bool:
    """Whether the trial has enough events, or people, for each term. It is blind to the arms."""
    trial, outcome = question.trial, question.endpoint.columns(question.trial)
    information = question.endpoint.information(outcome[:, ~np.isnan(outcome).any(axis=0)])
    terms = main_effects(trial.schema.variables, trial.values, question.covariates)
    size = sum(not term.seen for term in terms) + len(question.arms)
    return information >= _EVENTS_PER_TERM * size


def _note_sparse(question: AnalysisContext, sample: AnalysisSet, terms: int) -> None:
    if question.endpoint.information(sample.outcome) < _EVENTS_PER_TERM * terms:
        question.note(f"under {_EVENTS_PER_TERM} events per term, which exaggerates a ratio")


def _kept(x: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    kept = ~np.isnan(fit.coefficients)
    return x[:, kept], fit.coefficients[kept]


def _estimates(
    question: AnalysisContext,
    sample: AnalysisSet,
    fit: Fit,
    influence: np.ndarray | None,
    student: bool = False,
) -> Estimates:
    arms = slice(-len(question.arms), None)
    if influence is None:
        variances = fit.covariance.diagonal()[arms]
    else:
        variances = robust_variances(sample, influence[:, arms])
    return Estimates(fit.coefficients[arms], variances, fit.residual_df, student)


def _finite(question: AnalysisContext, found: Estimates, fit: Fit, usable: np.ndarray) -> Estimates:
    """Blank the log ratios that have no finite estimate."""
    if (fit.covariance.diagonal()[-len(usable) :] > DIVERGED**2)[usable].any():
        raise MethodError(f"The arm and the covariates separate the outcome. {_FEWER}")
    return found._replace(effects=np.where(usable, found.effects, np.nan))
