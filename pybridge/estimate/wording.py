"""What an analysis estimates, in words."""

from pybridge.base.errors import listing
from pybridge.estimate.analysis import ESTIMATORS, estimator_of
from pybridge.estimate.question import Question


def measure_of(question: Question) -> str:
    """Such as "odds ratio"."""
    return ESTIMATORS[estimator_of(question)].measures[question.endpoint.measure]


def label_of(estimator: str) -> str:
    """Such as "Cox regression"."""
    return ESTIMATORS[estimator].label or f"{estimator.title()} regression"


def estimand(question: Question) -> str:
    """One sentence: the measure, the endpoint, the comparison and the people."""
    schema, endpoint = question.trial.schema, question.endpoint
    arm, variable = schema.variables[schema.arm], schema.variables[endpoint.variable]
    what = repr(endpoint.name)
    if variable.kind == "binary":
        what += f" being {' or '.join(str(variable.levels[k]) for k in endpoint.levels)}"
    adjusted = "unadjusted"
    if question.covariates:
        adjusted = f"adjusted for {listing((schema.names[j] for j in question.covariates), 5)}"
    people = "had everyone been observed"
    if question.trial.absent[:, question.outcomes].any():
        people = f"among those for whom it exists, {people}"
    if estimator_of(question) == "matching":
        people = f"among the treated who have a match, {people}"
    if schema.time_varying:
        return (
            f"The {measure_of(question)} for {what.replace(variable.name, variable.column, 1)} at "
            f"each visit, had {arm.column!r} always been {str(arm.levels[question.arms[0]])!r} "
            f"against always {str(arm.levels[schema.control])!r}, and {people}."
        )
    return (
        f"The {measure_of(question)} for {what}, each {arm.name!r} against "
        f"{str(arm.levels[schema.control])!r}, {adjusted}, {people}."
    )
