"""What an analysis estimates and assumes, and where it tips, in words."""

from collections.abc import Iterable, Iterator

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimators import choose_estimator, choose_method, measure_of
from pybridge.analysis.tipping import TippingCurve
from pybridge.base.errors import listing


def estimand(context: AnalysisContext) -> str:
    """One sentence: the measure, the endpoint, the comparison and the people."""
    schema, endpoint = context.trial.schema, context.endpoint
    arm, variable = schema.variables[schema.arm], schema.variables[endpoint.variable]
    measure, what = measure_of(context).label, repr(endpoint.name)
    if variable.kind == "binary":
        what += f" being {' or '.join(str(variable.levels[k]) for k in endpoint.levels)}"
    adjusted = "unadjusted"
    if context.covariates:
        adjusted = f"adjusted for {listing((schema.names[j] for j in context.covariates), 5)}"
    people = "had everyone been observed"
    if context.trial.absent[:, context.outcomes].any():
        people = f"among those for whom it exists, {people}"
    if choose_estimator(context)[0] == "matching":
        people = f"among the treated who have a match, {people}"
    if schema.time_varying:
        return (
            f"The {measure} for {what.replace(variable.name, variable.column, 1)} at "
            f"each visit, had {arm.column!r} always been {str(arm.levels[context.arms[0]])!r} "
            f"against always {str(arm.levels[schema.control])!r}, and {people}."
        )
    return (
        f"The {measure} for {what}, each {arm.name!r} against "
        f"{str(arm.levels[schema.control])!r}, {adjusted}, {people}."
    )


def assumptions(context: AnalysisContext, methods: Iterable[str]) -> list[str]:
    """What must hold, for the model and then for each missing-data method."""
    trial, (name, estimator), lines = context.trial, choose_estimator(context), []
    if context.covariates or name in ("cox", "msm"):
        lines.append(f"{estimator.label}: {estimator.assumes}.")
    if not trial.schema.randomized or trial.schema.time_varying:
        lines.append("A causal reading: nothing outside the covariates confounds the arm.")
    if trial.missing[:, context.model_variables].any():
        lines += [f"{method}: {choose_method(context, method).assumes}." for method in methods]
    return lines


def tipping_lines(curve: TippingCurve, alpha: float) -> Iterator[str]:
    """What was shifted, and then where each arm's conclusion changes."""
    yield (
        f"The imputed values of {curve.column!r} are shifted by δ from {curve.deltas[0]:g} to "
        f"{curve.deltas[-1]:g}, in {curve.unit}."
    )
    for k, at_zero in enumerate(curve.estimates[0, 0]):
        if np.isnan(at_zero.p):
            continue
        state = "significant" if at_zero.p < alpha else "not significant"
        for path in curve.paths():
            found = ", and ".join(curve.changes(path, k, alpha))
            change = f"changes {found}" if found else "holds over the whole range"
            yield f"Arm {at_zero.arm} is {state} at δ = 0. Shifting {path}, that {change}."
