"""The choice of covariates to adjust for, and whether a trial is large enough for them."""

from collections.abc import Sequence

import numpy as np

from pybridge.analysis.endpoints import Endpoint
from pybridge.base.errors import InputError, choose
from pybridge.base.matrices import correlations
from pybridge.table.design import main_effects
from pybridge.table.labels import words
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
    if schema.cluster is not None and (name := schema.names[schema.cluster]) in adjust:
        raise InputError(
            f"{name!r} is the cluster, and would hide the arm. Leave it out: the intervals allow "
            "for it."
        )
    return sorted({choose("baseline column", name, baseline_by_name(schema)) for name in adjust})


def adjustable_baseline(trial: Trial) -> list[int]:
    """The baseline variables that every arm has, less any category that determines the arm."""
    schema, values = trial.schema, trial.values
    arms = len(schema.variables[schema.arm].levels)

    def fixes_arm(cells: np.ndarray) -> bool:
        return len(np.unique(cells * arms + values[:, schema.arm])) == len(np.unique(cells))

    own = (j for j in schema.having("baseline") if schema.variables[j].arms is None)
    return [j for j in own if not (schema.variables[j].discrete and fixes_arm(values[:, j]))]


def choose_strata(schema: Schema, names: Sequence[str]) -> list[int]:
    """The baseline categories to stratify by."""
    strata = choose_covariates(schema, names)
    for variable in (schema.variables[j] for j in strata):
        if not variable.discrete:
            raise InputError(
                f"{variable.name!r} is {variable.kind}, and so has no strata. Adjust for it, or "
                'give it type = "categorical" in the spec.'
            )
    return strata


def choose_exposure(trial: Trial, name: str, endpoint: Endpoint) -> int:
    """The variable of the time at risk. A repeated column means that of the endpoint's visit."""
    variables, slot = trial.schema.variables, trial.schema.variables[endpoint.variable].slot
    known = {v.column: j for j, v in enumerate(variables) if slot is None or v.slot in (None, slot)}
    j = choose("column of the spec", name, known | {v.name: j for j, v in enumerate(variables)})
    variable = variables[j]
    times = variable.numbers(trial.values[:, j])
    if j == endpoint.variable or (variable.discrete and not variable.numbered) or (times < 0).any():
        raise InputError(f"The exposure {name!r} must be a time at risk: numbers of 0 or more.")
    counts = variables[endpoint.variable].numbers(trial.values[:, endpoint.variable])
    if (counts[times == 0] > 0).any():
        raise InputError(f"The exposure {name!r} is 0 for somebody with events. Correct the cell.")
    return j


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


def own_baseline(trial: Trial, endpoint: Endpoint, covariates: Sequence[int]) -> list[int]:
    """The outcome's value at baseline, or else the most prognostic covariate.

    It is the same column, one that the endpoint is computed from, or one named like it. The choice
    is blind to the arms, so it leaves a test's level as it is.
    """
    variables, read = trial.schema.variables, endpoint.variables(trial.schema)
    outcome = variables[endpoint.variable]
    same = [j for j in covariates if j in read or variables[j].column == outcome.column]
    stems = {_stem(outcome.column), "base", "basval", "baseline"}
    alike = [j for j in covariates if _stem(variables[j].column) in stems]
    return most_prognostic(trial, endpoint, same or alike or covariates)


def _stem(name: str) -> str:
    """A name's first word, without the digits of a visit."""
    return next(iter(words(name)), "")


def most_prognostic(trial: Trial, endpoint: Endpoint, covariates: Sequence[int]) -> list[int]:
    """The one covariate most clearly correlated with the endpoint; none if all are nominal."""
    ordered = [j for j in covariates if trial.schema.variables[j].kind != "categorical"]
    if not ordered:
        return []
    cells = trial.values[:, ordered].T
    r = correlations(endpoint.columns(trial)[:1], cells)[0]
    return [ordered[int((np.nan_to_num(r) ** 2 * (~np.isnan(cells)).sum(axis=1)).argmax())]]
