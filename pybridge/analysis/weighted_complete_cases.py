"""Inverse-probability weighting (IPW) of complete cases (Seaman and White 2013).

This applies the weights of `pybridge.missingness.inverse_probability_weights` to an analysis.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.imputations import permitted_variables
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import MethodError, listing
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.inverse_probability_weights import inverse_probability_weights
from pybridge.missingness.response_models import (
    ResponseModel,
    fit_response_model,
    observation_order,
)
from pybridge.regression.forward_selection import PEOPLE_PER_WEIGHT_TERM, TermSearch
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.regressor import Regression
from pybridge.regression.stepwise import Stepwise
from pybridge.table.design import design, interactions, main_effects
from pybridge.trial.regressor import trial_regressor
from pybridge.trial.trial import Trial

_HEAVY = 10  # times the mean weight
_EXTREME_WEIGHT, _EXTREME_SHARE = 20, 0.05


def with_ipw(context: AnalysisContext, analysis_set: AnalysisSet) -> AnalysisSet:
    """The complete cases, with their weights and the response models' score contributions."""
    response = response_models(context)
    variables = [model.variable for model in response.models]
    weights = inverse_probability_weights(response.inputs, response.models, variables)
    scores = [_scores(response.inputs, m) for m in response.models if m.regression is not None]
    if not scores:
        return analysis_set
    return analysis_set.weighted(normalized(context, weights, analysis_set.rows), np.hstack(scores))


def normalized(context: AnalysisContext, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows of everyone's weights, with a mean of 1. Extreme weights get a note."""
    if np.mean(weights > _EXTREME_WEIGHT) > _EXTREME_SHARE:
        context.note(
            f"over {_EXTREME_SHARE:.0%} of people had under one chance in {_EXTREME_WEIGHT} of "
            "being observed; weights cannot stand in for them, so expect bias"
        )
    weights = weights[rows] / weights[rows].mean()
    if weights.max() > _HEAVY:
        context.note(f"a weight is over {_HEAVY} times the mean; the interval may be too narrow")
    return weights


class ResponseModels(NamedTuple):
    """An analysis's response models, the latest first, and the table that they were fitted to."""

    inputs: Trial
    models: list[ResponseModel]
    histories: list[list[int]]  # each model's predictors


def response_models(context: AnalysisContext) -> ResponseModels:
    """The response models of the analysis's incomplete variables, and of their monotone parents.

    Each has as predictors the complete variables and those that go missing before its own. A weak
    prior keeps the weights finite under separation.
    """
    inputs = imputation_inputs(context.trial, permitted_variables(context))
    incomplete = inputs.missing.any(axis=0)
    regressor = trial_regressor(inputs.schema, context.engine).copy(
        penalize=True, people_per_term=PEOPLE_PER_WEIGHT_TERM
    )
    if (context.trial.missing.any(axis=0) & ~incomplete)[context.outcomes].any():
        raise MethodError("The outcome has gaps, so the weights must use the outcome.")
    order = sorted(observation_order(inputs), key=lambda j: incomplete[j])
    wanted, models, histories = set(context.model_variables), [], []
    for rank, j in reversed(list(enumerate(order))):
        if j in wanted and incomplete[j]:
            history = [k for k in sorted(order[:rank]) if not _constant(inputs.values[:, k])]
            model = fit_response_model(regressor, inputs, j, history, "weights")
            as_published = context.options.published
            models.append(model if as_published else _by_arm(context, inputs, model, history))
            histories.append(history)
            wanted |= set(models[-1].monotone_parents)
    context.notes += regressor.notes
    return ResponseModels(inputs, models, histories)


def _by_arm(
    context: AnalysisContext, trial: Trial, model: ResponseModel, history: list[int]
) -> ResponseModel:
    """The model with a slope per arm for the predictors that need one, by the extended BIC.

    People may leave one arm for lack of effect, and another because they are well. The products are
    centred, so that they are found even where such slopes cancel, and the main effect is left out.
    """
    schema = trial.schema
    if model.regression is None:
        return model
    rows = model.risk_set(trial)
    values, ones = trial.values[rows], np.ones(rows.sum())
    predictors = [k for k in history if schema.variables[k].derived is None]
    effects = main_effects(schema.variables, values, predictors)
    arms = [term for term in effects if term.variable == schema.arm and not term.seen]
    others = [t for t in effects if t.variable not in (schema.arm, schema.cluster) and not t.seen]
    if not (arms and others):
        return model
    likelihood = Binomial((~trial.missing[rows, model.variable]).astype(float), ones)
    a, x = design(arms, values)[:, 1:], design(others, values)[:, 1:]
    centres = x.mean(axis=0)
    products = ((x - centres)[:, :, None] * (a - a.mean(axis=0))[:, None]).reshape(len(x), -1)
    search = Stepwise(likelihood, ones, np.column_stack([a, model.regression.predict(values)]))
    most = max(int(likelihood.effective_size(ones) / PEOPLE_PER_WEIGHT_TERM), 1)
    if not (found := sorted({k // len(arms) for k in search.forward(products, most)})):
        return model

    modifiers = [others[k].variable for k in found]
    centred = [replace(others[k], shift=float(centres[k])) for k in found]
    added = interactions([*arms, *centred], schema.arm, modifiers)
    kept = {*arms, *added, *(others[k] for k in found)}
    terms = [*effects, *added]
    fit = TermSearch(
        likelihood, values, ones, terms, kept, people_per_term=PEOPLE_PER_WEIGHT_TERM
    ).linear
    names = listing(dict.fromkeys(schema.names[k] for k in modifiers))
    context.note(f"its weights depend on {names} differently by arm", schema.names[model.variable])
    return replace(model, regression=Regression(fit.terms, fit.coefficients[None]))


def _constant(cells: np.ndarray) -> bool:
    return bool((cells == cells[0]).all())


def _scores(trial: Trial, model: ResponseModel) -> np.ndarray:
    """Each person's contribution to a response model's score function."""
    assert model.regression is not None
    at_risk = model.risk_set(trial)
    residuals = at_risk * (~trial.missing[:, model.variable] - model.probability(trial.values))
    x = design(model.regression.terms, trial.values)
    x[:, 1:] -= x[at_risk, 1:].mean(axis=0)
    return x * residuals[:, None]
