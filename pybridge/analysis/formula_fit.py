"""The regression that a model formula states: linear, logistic or Cox, by its response."""

from contextlib import suppress

import numpy as np
from scipy.special import expit

from pybridge.analysis.estimates import DIVERGED, EffectEstimate, Measure
from pybridge.analysis.protocol import AnalysisSet
from pybridge.analysis.regressions import without_aliased
from pybridge.analysis.sandwich import WorkingModel, sandwich
from pybridge.base.errors import InputError, MethodError
from pybridge.engines.protocol import Engine, Fit
from pybridge.engines.python.cox import score_residuals
from pybridge.table.formula import Formula
from pybridge.trial.schema import Schema


def formula_measure(schema: Schema, formula: Formula) -> Measure:
    """What its coefficients measure, which decides the model."""
    response = formula.response
    variable = schema.variables[response.variable]
    if response.variable in schema.times_to_event and response.name == variable.name:
        return Measure.HAZARD_RATIO
    if response.categorical and variable.kind == "binary":
        return Measure.ODDS_RATIO
    if variable.kind == "categorical" and response.categorical:
        raise InputError(
            f"The response of {formula.text!r} is a category of more than two levels. Use a "
            "number, a rating, a binary column or the time to the event."
        )
    return Measure.COEFFICIENT


def formula_response(schema: Schema, formula: Formula, values: np.ndarray) -> np.ndarray:
    """(1, people), or the time and the event. NaN where it is missing."""
    j, measure = formula.response.variable, formula_measure(schema, formula)
    cells = formula.response.cells(schema.variables, values)
    if measure == Measure.HAZARD_RATIO:
        return np.array([cells, schema.happened(values, j)])
    if measure == Measure.ODDS_RATIO:
        return np.where(np.isnan(cells), np.nan, np.isin(cells, schema.event_codes(j)))[None]
    if formula.response.categorical:
        cells = schema.variables[j].numbers(values[:, j])
    return cells[None]


def fit_formula(
    x: np.ndarray,
    response: np.ndarray,
    measure: Measure,
    names: list[str],
    engine: Engine,
    clusters: np.ndarray | None = None,
) -> list[EffectEstimate]:
    """The coefficient of each column of a complete design but its first, which is the intercept.

    With `clusters`, the variances are cluster-robust, as an arm's effect has them.
    """
    if len(x) <= x.shape[1] or (np.ptp(response[-1]) == 0 and measure != Measure.HAZARD_RATIO):
        raise MethodError("There are too few people, or the response does not vary.")
    if measure != Measure.HAZARD_RATIO:
        fit = engine.glm(
            x, response[0], "binomial" if measure == Measure.ODDS_RATIO else "gaussian"
        )
    elif response[1].any():
        fit = engine.cox(x[:, 1:], *response)
    else:
        raise MethodError("There are no events.")
    if not fit.converged:
        raise MethodError("The model did not converge: its terms separate the outcome.")
    errors, df = np.sqrt(fit.covariance.diagonal())[-len(names) :], float(fit.residual_df)
    if measure != Measure.COEFFICIENT:
        spreads = np.ptp(x[:, 1:], axis=0)
        errors, df = np.where(errors * spreads < 10 * DIVERGED, errors, np.nan), np.inf
    elif fit.deviance <= 1e-20 * len(x) * response[0].var():
        raise MethodError("The model fits the response exactly.")
    dfs = np.full(len(names), df)
    if clusters is not None:
        robust, dfs = _cluster_robust(x, response, measure, fit, clusters)
        errors = np.where(errors > 0, robust, np.nan)
    rows = zip(
        names, *np.array([fit.coefficients[-len(names) :], errors, dfs]).tolist(), strict=True
    )
    return [
        EffectEstimate(name, b, se, df, measure, people=len(x))
        if se > 0
        else EffectEstimate(name, measure=measure, reason="the data do not determine this term")
        for name, b, se, df in rows
    ]


def _cluster_robust(
    x: np.ndarray, response: np.ndarray, measure: Measure, fit: Fit, clusters: np.ndarray
) -> np.ndarray:
    """(2, terms): CR2 standard errors and degrees of freedom; NaN where one cluster decides."""
    cox, y, ones = measure == Measure.HAZARD_RATIO, response[-1], np.ones(len(x))
    found, kept = np.full((2, x.shape[1] - 1), np.nan), ~np.isnan(fit.coefficients)
    terms = np.flatnonzero(kept[-found.shape[1] :])
    (x, beta), influence = without_aliased(x[:, 1:] if cox else x, fit), None
    if cox:  # the leverages are those of the Poisson model that has the same likelihood
        scores, means = score_residuals(x, response[0], y, ones, beta, None)
        x, weights, influence = np.c_[ones, x], means, scores @ fit.covariance[np.ix_(kept, kept)]
    elif measure == Measure.ODDS_RATIO:
        means = expit(x @ beta)
        weights = means * (1 - means)
    else:
        means, weights = x @ beta, ones
    people = AnalysisSet(ones > 0, x, ones, response, x, (), clusters=clusters)
    for k, term in enumerate(terms):
        own = None if influence is None else influence[:, [k]]
        with suppress(MethodError):
            contrast = np.eye(x.shape[1])[:, [k + 1]]
            robust = sandwich(people, WorkingModel(x, weights, y - means, contrast, own))
            assert robust.df is not None
            found[:, term] = np.sqrt(robust.variances[0]), robust.df[0]
    return found
