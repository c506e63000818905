"""What an analysis estimates, in words."""

from pybridge.base.errors import listing
from pybridge.estimate.analysis import ESTIMATORS, estimator_of
from pybridge.estimate.question import Question


def measure_of(question: Question) -> str:
    """Such as "odds ratio"."""
    return ESTIMATORS[estimator_of(question)].measures[question.endpoint.measure]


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
    return (
        f"The {measure_of(question)} for {what}, each {arm.name!r} against "
        f"{str(arm.levels[schema.control])!r}, {adjusted}, {people}."
    )
