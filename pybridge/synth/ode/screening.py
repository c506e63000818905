"""Correlation screening of predictors, for the regressions beside the network in a wide trial."""

import dataclasses
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from pybridge.base.matrices import centred
from pybridge.base.notes import Note
from pybridge.missingness.response_models import (
    ResponseModel,
    fit_response_model,
    observation_order,
)
from pybridge.synth.plan import TrainingData
from pybridge.table.dependencies import Dependencies
from pybridge.table.rules import without_rules
from pybridge.trial.trial import Trial

_MAX_UNSCREENED = 100  # variables; with more, predictors are screened
_RESPONSE_PREDICTORS = 8  # so many by their missingness, and as many by their values
_STAGE_PREDICTORS = 40  # of the network's variables, for the stages after it


def screened_response_models(
    source: TrainingData,
) -> tuple[tuple[ResponseModel, ...], tuple[Note, ...]]:
    """The usual response models; in a very wide trial, each on its most correlated predictors."""
    trial, regressor = source.trial, source.regressor.copy(penalize=True)
    if len(trial.schema.variables) <= _MAX_UNSCREENED:
        return source.response_models
    flags = _unit_columns(1.0 * ~np.isnan(trial.values))
    correlations = [np.abs(flags.T @ columns) for columns in (flags, _unit_columns(trial.values))]
    order, models = observation_order(trial), []
    for rank, j in enumerate(order):
        if trial.missing[:, j].any():
            earlier = np.array(order[:rank], dtype=int)
            history = {trial.schema.arm} & {*order[:rank]}
            for strength in correlations:
                history.update(
                    earlier[np.argsort(-strength[j, earlier])[:_RESPONSE_PREDICTORS]].tolist()
                )
            models.append(fit_response_model(regressor, trial, j, sorted(history)))
    most = 2 * _RESPONSE_PREDICTORS
    message = f"each model of gaps takes at most {most} earlier variables, and the arm"
    return tuple(models), (Note("observe", "", message), *regressor.notes)


def screen_predictors(
    source: TrainingData, left: Collection[int]
) -> tuple[TrainingData, list[Note]]:
    """The training data for the variables that the network `left`, with their best predictors.

    The other variables keep their places, but are absent in every arm, so nothing imputes or uses
    them.
    """
    schema, values = source.trial.schema, source.trial.values
    if not left or len(schema.variables) <= _MAX_UNSCREENED:
        return source, []
    columns = _unit_columns(values)
    # Each of those variables names its best predictor, then its second best, and so on.
    ranks = np.argsort(-np.abs(columns.T @ columns[:, sorted(left)]), axis=0).ravel().tolist()
    free = [j for j in dict.fromkeys(ranks) if j not in left and not schema.variables[j].derived]
    kept = {*left, *free[:_STAGE_PREDICTORS], schema.arm, *schema.modifiers}
    if not all(schema.variables[j].follow_up for j in left):  # any of it may confound the arm
        kept.update(schema.having("baseline"))
    graph, size = Dependencies(schema.variables), 0
    while size < (size := len(kept)):  # and all that their rules read
        rules = (rule for j in kept for rule in schema.variables[j].rules)
        kept.update(graph.closure([*kept, *(k for x in rules for k in graph.places(x.parents))]))
        kept.update(*(rule.reads for rule in schema.constraints if rule.sources & {*left}))
    variables = tuple(
        v if j in kept else replace(without_rules(v), arms=())
        for j, v in enumerate(schema.variables)
    )
    values = np.where([j in kept for j in range(len(variables))], values, np.nan)
    trial = Trial.from_values(replace(schema, variables=variables), np.asfortranarray(values))
    message = (
        f"what the network leaves is drawn from the {len(kept - {*left})} variables that tell most"
    )
    return dataclasses.replace(source, trial=trial), [Note("generate", "", message)]


def _unit_columns(values: np.ndarray) -> np.ndarray:
    """Centred, mean-imputed columns of length 1, whose inner products are correlations."""
    columns = centred(values)
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
