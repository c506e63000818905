"""Unadjusted complete-case effects, by the estimators of `estimate`, for scores and what-ifs."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.analyse import fit_and_pool
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.endpoints import Endpoint
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.estimators import estimators_by_measure
from pybridge.analysis.missing_data import complete_cases
from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Engine
from pybridge.table.rules import without_rules
from pybridge.trial.trial import Trial

ALL_ACTIVE = "all active arms"


def arm_effects(
    trial: Trial, endpoint: Endpoint, engine: Engine, measure: Measure | None = None
) -> dict[int, EffectEstimate]:
    """Each active arm against control, by its code; by default in the endpoint's natural measure.

    An effect that the data cannot give has its `reason`.
    """
    return _unadjusted(restricted(trial, endpoint), endpoint, engine, measure or endpoint.measure)


def pooled_effect(
    trial: Trial, endpoint: Endpoint, engine: Engine, measure: Measure | None = None
) -> EffectEstimate:
    """The same for all active arms together."""
    merged = restricted(trial, endpoint, merge_arms=True)
    return _unadjusted(merged, endpoint, engine, measure or endpoint.measure)[1]


def restricted(
    trial: Trial,
    endpoint: Endpoint,
    covariates: Sequence[int] = (),
    rows: np.ndarray | bool = True,
    merge_arms: bool = False,
) -> Trial:
    """A trial of one model's variables, and of the people in `rows` with an arm and the endpoint.

    A subgroup is analysed as such a trial. With `merge_arms`, control is 0 and all others are 1.
    """
    schema, control, at = trial.schema, trial.schema.control, len(covariates)
    # A model's schema has one nameless cluster, whose people are independent.
    clusters = [j for j in schema.having("cluster") if len(schema.variables[j].levels) > 1]
    kept = [*covariates, schema.arm, *clusters, *endpoint.variables(schema)]
    cells = trial.values.T[kept]
    values = cells.compress(rows & ~np.isnan(cells[at:]).any(axis=0), axis=1).T
    variables = [replace(without_rules(schema.variables[j]), arms=None) for j in kept]
    if merge_arms:
        values[:, at], control = values[:, at] != control, 0
        variables[at] = replace(variables[at], levels=("control", ALL_ACTIVE))
    narrow = replace(schema, variables=tuple(variables), control=control, terminal=False)
    return Trial.from_values(narrow, values)


def reason_of(error: MethodError) -> str:
    """A failure as the `reason` of an estimate: its cause, without the advice that follows."""
    cause = str(error).split(". ")[0].rstrip(".")
    return cause[0].lower() + cause[1:]


def _unadjusted(
    trial: Trial, endpoint: Endpoint, engine: Engine, measure: Measure
) -> dict[int, EffectEstimate]:
    estimator = estimators_by_measure(endpoint.kind)[measure]
    options = AnalysisOptions(estimator, outcome=endpoint.name, adjust=False)
    context = AnalysisContext(trial, options, engine, 0)
    reason = "nobody in the arm has the outcome"
    try:
        estimates = fit_and_pool(context, complete_cases(context)).estimates
        found = dict(zip(context.arms, estimates, strict=True))
    except MethodError as error:
        found, reason = {}, reason_of(error)
    return {
        k: found.get(k) or EffectEstimate(label, measure=measure, reason=reason)
        for k, label in enumerate(context.arm_labels)
        if k != trial.schema.control
    }
