"""The treatment and covariate history of a long table: per visit, measurements then treatment."""

from dataclasses import dataclass, replace

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import time_varying_variables
from pybridge.analysis.endpoints import Endpoint
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.table.design import Term, common_levels


@dataclass(frozen=True)
class Visit:
    """One visit's variables, and the terms of the history that ends with its measurements."""

    label: str
    measured: tuple[int, ...]  # the outcome comes last
    treatment: int | None  # given after them
    previous: Term | None  # being treated at the visit before
    confounders: tuple[Term | None, ...]  # each column's latest value; None before its first
    outcome: Endpoint | None

    @property
    def variables(self) -> list[int]:
        """All of them, in the order in which they are taken to go missing."""
        return [*self.measured, *([] if self.treatment is None else [self.treatment])]


def treatment_history(context: AnalysisContext) -> list[Visit]:
    """The visits up to the outcome's. An outcome that is not repeated is a visit of its own."""
    _check(context)
    return _visits(context)


def _check(context: AnalysisContext) -> None:
    trial, schema = context.trial, context.trial.schema
    arm = schema.variables[schema.arm]
    if len(arm.levels) != 2:
        raise InputError(
            f"The msm estimator takes a treatment with two levels, and {arm.column!r} has "
            f"{listing(arm.levels)}. Merge them into treated and not."
        )
    if schema.variables[context.endpoint.variable].column == arm.column:
        raise InputError(f"{arm.column!r} is the treatment. Name another column as the outcome.")
    if not context.options.use_outcome:
        raise InputError(
            "The msm estimator needs the visits. To impute from the past, use mi_past."
        )
    if absent := [schema.names[j] for j in context.model_variables if trial.absent[:, j].any()]:
        raise MethodError(
            f"{listing(absent, 3)} cannot exist for some people, and the msm estimator needs "
            "everyone's whole course. Leave out that column, or those people."
        )


def _visits(context: AnalysisContext) -> list[Visit]:
    schema, endpoint = context.trial.schema, context.endpoint
    variables, long = schema.variables, schema.layout.long
    assert long is not None
    arm, outcome = variables[schema.arm].column, variables[endpoint.variable].column
    slots = {j: variables[j].slot for j in [schema.arm, *time_varying_variables(schema, endpoint)]}
    columns = dict.fromkeys(variables[j].column for j in slots if variables[j].column != arm)
    levels = {name: _levels(context, name) for name in columns}
    last_given = max(at or 0 for j, at in slots.items() if variables[j].column == arm)
    latest: dict[str, int] = {}
    visits, previous = [], None
    for slot, label in enumerate(long.schedule):
        here = {variables[j].column: j for j, at in slots.items() if at == slot}
        treatment = here.pop(arm, None)
        if not here and treatment is None:
            continue
        if treatment is None and slot < last_given:
            context.note(f"nobody has a treatment at visit {label}, so the last is taken to go on")
        latest |= here
        confounders = tuple(
            Term(latest[name], level) if name in latest else None
            for name in columns
            for level in levels[name]
        )
        measured = tuple(here[name] for name in sorted(here, key=lambda name: name == outcome))
        target = replace(endpoint, variable=here[outcome]) if outcome in here else None
        visits.append(Visit(str(label), measured, treatment, previous, confounders, target))
        previous = previous if treatment is None else Term(treatment, context.arms[0])
    if variables[endpoint.variable].slot is None:
        visits.append(Visit("end", (endpoint.variable,), None, previous, (), endpoint))
    return visits


def _levels(context: AnalysisContext, column: str) -> list[int] | list[None]:
    """The levels that get a term, the same at every visit. A number has one term, without any."""
    trial = context.trial
    repeats = trial.schema.of_column(column)
    if not trial.schema.variables[repeats[0]].discrete:
        return [None]
    cells = trial.values[:, repeats].ravel()
    cells = cells[~np.isnan(cells)]
    return common_levels(cells, np.ones(len(cells)), 1)[1:]
