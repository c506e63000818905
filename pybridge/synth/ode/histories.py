"""Short histories for the regressions beside the network, in a trial too wide for whole ones."""

import dataclasses
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.missingness.response_models import (
    ResponseModel,
    fit_response_model,
    observation_order,
)
from pybridge.synth.plan import TrainingData
from pybridge.trial.trial import Trial

_WHOLE_HISTORY = 100  # variables; with more, a regression takes only those that tell most
_TELLING = 8  # for a model of gaps: so many by their gaps, and so many by their values
_KEPT = 40  # of the network's variables, for the stages after it


def observations(source: TrainingData) -> tuple[tuple[ResponseModel, ...], tuple[Note, ...]]:
    """The usual models of who is observed; in a very wide trial, each on a short history."""
    trial, regressor = source.trial, source.regressor.afresh(penalize=True)
    if len(trial.schema.variables) <= _WHOLE_HISTORY:
        return source.observations
    flags = _unit(1.0 * ~np.isnan(trial.values))
    links = [np.abs(flags.T @ columns) for columns in (flags, _unit(trial.values))]
    order, models = observation_order(trial), []
    for rank, j in enumerate(order):
        if trial.missing[:, j].any():
            earlier = np.array(order[:rank], dtype=int)
            history = {trial.schema.arm} & {*order[:rank]}
            for link in links:
                history.update(earlier[np.argsort(-link[j, earlier])[:_TELLING]].tolist())
            models.append(fit_response_model(regressor, trial, j, sorted(history)))
    message = f"each model of gaps takes at most {2 * _TELLING} earlier variables, and the arm"
    return tuple(models), (Note("observe", "", message), *regressor.notes)


def narrowed(source: TrainingData, left: Collection[int]) -> tuple[TrainingData, list[Note]]:
    """The source for the variables that the network `left`, with only those that tell most of them.

    The others keep their places, but are empty in every arm: nothing imputes them or rests on them.
    """
    schema, values = source.trial.schema, source.trial.values
    if not left or len(schema.variables) <= _WHOLE_HISTORY:
        return source, []
    columns = _unit(values)
    # Each of those variables names its best predictor, then its second best, and so on.
    ranks = np.argsort(-np.abs(columns.T @ columns[:, sorted(left)]), axis=0).ravel().tolist()
    free = [j for j in dict.fromkeys(ranks) if j not in left and not schema.variables[j].relation]
    kept = {*left, *free[:_KEPT], schema.arm, *schema.modifiers}
    if not all(schema.variables[j].follow_up for j in left):  # any of it may confound the arm
        kept.update(schema.having("baseline"))
    for j in sorted(kept, reverse=True):
        while (after := schema.variables[j].after) is not None:
            kept.add(j := schema.index(after))
    variables = tuple(
        v if j in kept else replace(v, arms=(), relation=None, after=None)
        for j, v in enumerate(schema.variables)
    )
    values = np.where([j in kept for j in range(len(variables))], values, np.nan)
    trial = Trial.from_values(replace(schema, variables=variables), np.asfortranarray(values))
    message = (
        f"what the network leaves is drawn from the {len(kept - {*left})} variables that tell most"
    )
    return dataclasses.replace(source, trial=trial), [Note("generate", "", message)]


def _unit(values: np.ndarray) -> np.ndarray:
    """Centred columns of length 1, with a gap at the mean, whose products are correlations."""
    means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - means)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
