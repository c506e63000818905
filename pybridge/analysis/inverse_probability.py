"""The weights that let an analysis's complete cases stand in for everyone."""

import numpy as np

from pybridge.analysis.context import AnalysisContext, AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.inverse_probability_weights import inverse_probability_weights
from pybridge.missingness.response_models import (
    ResponseModel,
    fit_response_model,
    observation_order,
)
from pybridge.regression.forward_selection import FOR_WEIGHTS
from pybridge.regression.regressor import Regressor
from pybridge.table.design import design
from pybridge.trial.trial import Trial

_HEAVY = 10  # times the mean weight
_HOPELESS, _MANY = 20, 0.05


def weighted_for_gaps(question: AnalysisContext, sample: AnalysisSet) -> AnalysisSet:
    """The complete cases, with their weights and the scores of the models behind those."""
    seen = imputation_inputs(question.trial, question.informative)
    models = _observation_models(question, seen)
    weights = inverse_probability_weights(seen, models, [model.variable for model in models])
    if np.mean(weights > _HOPELESS) > _MANY:
        question.note(
            f"over {_MANY:.0%} of people had under one chance in {_HOPELESS} of being observed; "
            "weights cannot stand in for them, so expect bias"
        )
    weights = weights[sample.rows] / weights[sample.rows].mean()
    if weights.max() > _HEAVY:
        question.note(f"a weight is over {_HEAVY} times the mean; the interval may be too narrow")
    scores = [_scores(seen, model) for model in models if model.regression is not None]
    return sample.weighted(weights, np.hstack(scores)) if scores else sample


def _observation_models(question: AnalysisContext, seen: Trial) -> list[ResponseModel]:
    """The models of the analysis's incomplete variables, and of the gaps that imply theirs.

    Each sees the variables that everybody has, and those whose gaps arise before its own. A weak
    prior keeps the weights finite where those separate the observed from the rest.
    """
    incomplete = seen.missing.any(axis=0)
    regressor = Regressor(seen.schema, question.engine, penalize=True, people_per_term=FOR_WEIGHTS)
    if (question.trial.missing.any(axis=0) & ~incomplete)[question.outcomes].any():
        raise MethodError("The outcome has gaps, so the weights must use the outcome.")
    order = sorted(observation_order(seen), key=lambda j: incomplete[j])
    wanted, models = set(question.needed), []
    for rank, j in reversed(list(enumerate(order))):
        if j in wanted and incomplete[j]:
            history = [k for k in sorted(order[:rank]) if not _constant(seen.values[:, k])]
            models.append(fit_response_model(regressor, seen, j, history, "weights"))
            wanted |= set(models[-1].monotone_parents)
    question.notes += regressor.notes
    return models


def _constant(cells: np.ndarray) -> bool:
    return bool((cells == cells[0]).all())


def _scores(trial: Trial, model: ResponseModel) -> np.ndarray:
    """Each person's share of a model's score."""
    assert model.regression is not None
    asked = model.at_risk(trial.missing) & ~trial.absent[:, model.variable]
    residuals = asked * (~trial.missing[:, model.variable] - model.probability(trial.values))
    x = design(model.regression.terms, trial.values)
    x[:, 1:] -= x[asked, 1:].mean(axis=0)
    return x * residuals[:, None]
