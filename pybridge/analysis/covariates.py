"""The choice of covariates to adjust for, and whether a trial is large enough for them."""

from collections.abc import Sequence

import numpy as np

from pybridge.analysis.endpoints import Endpoint
from pybridge.base.errors import choose
from pybridge.base.matrices import correlations
from pybridge.table.design import main_effects
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

EVENTS_PER_TERM = 5  # the fewest that a regression needs (Vittinghoff and McCulloch 2007)


def baseline_by_name(schema: Schema) -> dict[str, int]:
    """The baseline variables by name. A long table's repeated column means its first visit."""
    variables = {j: schema.variables[j] for j in schema.having("baseline")}
    return {v.column: j for j, v in variables.items()} | {v.name: j for j, v in variables.items()}


def choose_covariates(schema: Schema, adjust: bool | Sequence[str]) -> list[int]:
    """The baseline variables to adjust for: all, none, or those named."""
    baseline = schema.having("baseline")
    if schema.time_varying and adjust is True:  # the first visit is part of the treatment history
        return [j for j in baseline if schema.variables[j].slot is None]
    if isinstance(adjust, bool):  # a column that some arms lack would stand in for the arm
        return [j for j in baseline if adjust and schema.variables[j].arms is None]
    return sorted({choose("baseline column", name, baseline_by_name(schema)) for name in adjust})


def time_varying_variables(schema: Schema, endpoint: Endpoint) -> list[int]:
    """Under a time-varying treatment, the treatments and confounders up to the endpoint."""
    long = schema.layout.long
    if long is None or not schema.time_varying:
        return []
    end, arm = schema.variables[endpoint.variable].slot, schema.variables[schema.arm].column
    return [
        j
        for j, v in enumerate(schema.variables)
        if v.slot is not None and v.column != long.time and j != schema.arm
        if end is None or v.slot + (v.column == arm) <= end
    ]


def enough_events(
    trial: Trial, endpoint: Endpoint, covariates: Sequence[int], active_arms: int
) -> bool:
    """The events-per-variable rule, counting people for a number. It is blind to the arms."""
    response = endpoint.columns(trial)
    information = endpoint.information(response[:, ~np.isnan(response).any(axis=0)])
    terms = main_effects(trial.schema.variables, trial.values, covariates)
    return information >= EVENTS_PER_TERM * (sum(not term.seen for term in terms) + active_arms)


def most_prognostic(trial: Trial, endpoint: Endpoint, covariates: Sequence[int]) -> list[int]:
    """The one covariate most clearly correlated with the endpoint; none if all are nominal."""
    ordered = [j for j in covariates if trial.schema.variables[j].kind != "categorical"]
    if not ordered:
        return []
    cells = trial.values[:, ordered].T
    r = correlations(endpoint.columns(trial)[:1], cells)[0]
    return [ordered[int((np.nan_to_num(r) ** 2 * (~np.isnan(cells)).sum(axis=1)).argmax())]]
