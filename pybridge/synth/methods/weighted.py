"""The inverse-probability weighting (IPW) methods of Petrakos, Moodie and Savy.

They are extended here to any number of visits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.base.words import counted
from pybridge.missingness.inverse_probability_weights import (
    forced_monotone,
    inverse_probability_weights,
    observed_after_missing,
)
from pybridge.missingness.response_models import fit_response_model
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.table.cases import Cases

# For a variable and its predictors: what a person must have to count, and their weight.
Weigher = Callable[[int, list[int]], tuple[list[int], np.ndarray]]


def ipw_indicator(data: TrainingData, seed: int) -> GenerationPlan:
    """Visits are weighted as under dropout; the outcome is fitted with missing indicators."""
    trial, (models, _) = data.trial, data.response_models

    def weigh(j: int, needed: list[int]) -> tuple[list[int], np.ndarray]:
        if trial.schema.variables[j].role != "visit":
            needed = [k for k in needed if trial.schema.variables[k].role != "visit"]
        return needed, inverse_probability_weights(trial, models, needed)

    return _weighted(data, seed, weigh)


def ipw_monotone(data: TrainingData, seed: int) -> GenerationPlan:
    """For monotone missingness: weight each stage by 1 / P(still observed at it)."""
    trial, (models, _) = data.trial, data.response_models
    if (returning := observed_after_missing(trial)).any():
        name = trial.schema.names[int(returning.any(axis=0).argmax())]
        people = counted(int(returning.any(axis=1).sum()), "person is", "people are")
        raise MethodError(
            f"ipw_monotone needs dropout, in which a gap lasts to the end, but {people} observed "
            f"after a gap (first in {name!r}). "
            "Use ipw_indicator, ipw_force_monotone or mi, which suit any pattern."
        )
    return _weighted(
        data, seed, lambda j, needed: (needed, inverse_probability_weights(trial, models, needed))
    )


def ipw_force_monotone(data: TrainingData, seed: int) -> GenerationPlan:
    """Force a monotone pattern by deleting values after the first missing one, then weight.

    Only incomplete variables lose values. The outcome's weight also uses the complete visits that
    come after each incomplete one.
    """
    trial = forced_monotone(data.trial)
    forced = TrainingData(trial, data.regressor, data.settings)
    variables, regressor = trial.schema.variables, data.regressor.copy()
    models, _ = forced.response_models
    complete_visits = [k for k in trial.schema.having("visit") if not trial.missing[:, k].any()]
    informed, auxiliary = [], {}
    for model in models:
        j = model.variable
        later = [
            k
            for k in complete_visits
            if k > j and (variables[k].visit or 0) > (variables[j].visit or 0)
        ]
        if later and variables[j].role == "visit" and model.regression is not None:
            history = {
                *model.monotone_parents,
                *(term.variable for term in model.regression.terms),
                *later,
            }
            model = fit_response_model(regressor, trial, j, sorted(history))
            given = "_".join(variables[k].name for k in later)
            auxiliary[f"observe_{variables[j].name}_given_{given}"] = model
        informed.append(model)

    def weigh(j: int, needed: list[int]) -> tuple[list[int], np.ndarray]:
        return needed, inverse_probability_weights(
            trial, models if variables[j].role == "visit" else informed, needed
        )

    plan = _weighted(forced, seed, weigh)
    return replace(plan, auxiliary=auxiliary, notes=plan.notes + tuple(regressor.notes))


def _weighted(data: TrainingData, seed: int, weigh: Weigher) -> GenerationPlan:
    """Weight each stage. Missing baseline values are first filled by a single imputation."""
    trial, (response_models, notes) = data.trial, data.response_models
    follow_up = np.array([variable.follow_up for variable in trial.schema.variables])
    everyone, at_baseline = data.everyone, trial.missing & ~follow_up
    if at_baseline.any():
        imputations = data.impute(seed, m=1)
        everyone, notes = data.completed(imputations, at_baseline), imputations.notes + notes
    weights = {}

    def stage(j: int, predictors: Sequence[int]) -> Cases:
        needed, weight = weigh(j, [k for k in (*predictors, j) if follow_up[k]])
        rows = data.seen(needed)
        weights[j] = np.where(rows & ~trial.absent[:, j], weight, np.nan)
        return replace(everyone, weights=weight).where(rows)

    return GenerationPlan(
        everyone,
        response_models,
        stage,
        seeded=bool(at_baseline.any()),
        notes=notes,
        weights=weights,
    )
