"""What an analysis estimates and assumes, and where it tips, in words."""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from pybridge.analysis.analyse import AnalysisResult
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.estimators import choose_estimator, choose_method, measure_of
from pybridge.analysis.longitudinal.events import under_estimand
from pybridge.analysis.longitudinal.methods import IMPUTATIONS
from pybridge.analysis.longitudinal.series import baseline_variable, primary_visits, series_of
from pybridge.analysis.longitudinal.tables import strategies
from pybridge.analysis.missing_data import NON_RESPONDER
from pybridge.analysis.tipping import TippingCurve
from pybridge.base.errors import listing
from pybridge.base.words import p_value, some
from pybridge.trial.estimand import NO_ESTIMAND
from pybridge.trial.rows import derivation_column
from pybridge.trial.spec import several

ALL_OBSERVED = "had everyone been observed"
# The estimators whose model assumes something even without covariates.
_ASSUME_UNADJUSTED = ("cox", "msm", "mmrm", "negative_binomial", "proportional_odds")
Namer = Callable[[int], str]  # what a variable is called


def estimand(context: AnalysisContext, methods: Collection[str] = ()) -> str:
    """One sentence: the measure, the endpoint, the comparison and the people."""
    schema = context.trial.schema
    arm, variable = schema.variables[schema.arm], schema.variables[context.endpoint.variable]

    def quoted(j: int) -> str:
        return repr(schema.names[j])

    measure, what = measure_of(context).label, outcome(context, quoted)
    people = ", ".join([*restrictions(context), unobserved(context, methods)])
    if schema.time_varying:
        return (
            f"The {measure} for {what.replace(variable.name, variable.column, 1)} at "
            f"each visit, had {arm.column!r} always been {str(arm.levels[context.arms[0]])!r} "
            f"against always {str(arm.levels[schema.control])!r}, and {people}."
        )
    return (
        f"The {measure} for {what}, each {arm.name!r} against "
        f"{str(arm.levels[schema.control])!r}, {adjustment(context, quoted)}, {people}."
    )


def outcome(context: AnalysisContext, name: Namer) -> str:
    """The estimand's variable."""
    endpoint = context.endpoint
    variable, what = context.trial.schema.variables[endpoint.variable], name(endpoint.variable)
    if context.options.responder:
        what = f"a response ({endpoint.name})"
    elif endpoint.kind == "binary":
        what += f" being {' or '.join(str(variable.levels[k]) for k in endpoint.levels)}"
    elif measure_of(context) == Measure.ODDS_RATIO:
        what = f"a higher {what}"
    if context.options.average:
        what = f"the mean of {some(map(name, primary_visits(context, series_of(context))), 5)}"
    if context.options.change:
        what = f"the change from {name(baseline_variable(context, series_of(context)))} to {what}"
    return what if context.exposure is None else f"{what} per unit of {name(context.exposure)}"


def adjustment(context: AnalysisContext, name: Namer, most: int = 5) -> str:
    """The covariates and the strata."""
    text = "unadjusted"
    if context.covariates:
        text = f"adjusted for {some(map(name, context.covariates), most)}"
    return f"{text}, stratified by {some(map(name, context.strata), 8)}" if context.strata else text


def restrictions(context: AnalysisContext) -> Iterator[str]:
    """Whom the effect is among, where that is not everybody."""
    if choose_estimator(context)[0] == "matching":
        yield "among the treated who have a match"
    if under_estimand(context.muted()).trial.absent[:, context.outcomes].any():
        yield "among those for whom the outcome exists"


def unobserved(context: AnalysisContext, methods: Collection[str]) -> str:
    """What the estimand makes of those who were not observed."""
    people, spec = ALL_OBSERVED, context.trial.spec
    kept = spec.filter if spec else {}
    column = derivation_column(kept)
    if column and (kinds := [kind for kind in several(kept[column]) if str(kind).strip()]):
        people = f"taking derived rows ({column} {listing(kinds)}) as if they were measured"
    if context.trial.schema.estimand != NO_ESTIMAND:
        people = _strategies(context) or people
    if NON_RESPONDER not in methods:
        return people
    failure = "counting a missing outcome as a failure"
    return failure if len(methods) == 1 else f"{people} or, under non_responder, {failure}"


def _strategies(context: AnalysisContext) -> str:
    """The strategy for each intercurrent event that somebody has."""
    table = strategies(context.muted())
    parts = [
        f"{strategy.replace('_', ' ')} for {listing(rows.reason.unique())}"
        for strategy, rows in table[table.people > 0].groupby("strategy", sort=False)
    ]
    return f"by the strategy {', and '.join(parts)}" if parts else ""


def assumptions(context: AnalysisContext, methods: Iterable[str]) -> list[str]:
    """What must hold, for the model and then for each missing-data method."""
    trial, (name, estimator), lines = context.trial, choose_estimator(context), []
    if context.covariates or name in _ASSUME_UNADJUSTED:
        lines.append(f"{estimator.label}: {estimator.assumes}.")
    if (j := trial.schema.cluster) is not None:
        count = len(np.unique(trial.values[:, j]))
        lines.append(
            f"Cluster-robust intervals: the {count} groups of {trial.schema.names[j]!r} are "
            "independent."
        )
    if not trial.schema.randomized or trial.schema.time_varying:
        lines.append("A causal reading: nothing outside the covariates confounds the arm.")
    if has_missing_values(context):
        lines += [f"{method}: {choose_method(context, method).assumes}." for method in methods]
    return lines


def has_missing_values(context: AnalysisContext) -> bool:
    """Whether a method has anything to assume: of the model's variables, or of earlier visits."""
    context = under_estimand(context.muted())
    visits = series_of(context) if choose_estimator(context)[0] == "mmrm" else []
    return bool(context.trial.missing[:, [*context.model_variables, *visits]].any())


def variance_name(
    context: AnalysisContext, method: str, result: AnalysisResult, resamples: int
) -> str:
    """Which variance a method's intervals rest on."""
    if resamples:
        return f"bootstrap, {resamples:,} resamples"
    if result.longitudinal:
        return result.longitudinal.variance
    name, estimator = choose_estimator(context)
    weighted = method in ("ipw", "aipw") and not result.nothing_missing
    within = estimator.variance
    if context.trial.schema.cluster is not None:
        within = "cluster-robust"
    elif weighted or (name, context.endpoint.kind) == ("linear", "binary"):
        within = "robust"
    if result.tables == 1:
        return within
    kinds = ["information-anchored"] * (method in IMPUTATIONS) + [within] * ("robust" in within)
    return ", ".join(["Rubin's rules", *kinds, f"{result.tables:,} imputations"])


def conclusion(effect: EffectEstimate, alpha: float) -> str:
    """What the planned test shows."""
    if effect.margin:
        return "non-inferior" if effect.conclusion(alpha) else "not shown to be non-inferior"
    return "significant" if effect.conclusion(alpha) else "not significant"


def tipping_lines(curve: TippingCurve, alpha: float) -> Iterator[str]:
    """What was shifted, and then where each arm's conclusion changes."""
    basis = f", on top of {curve.method} ({curve.variance})" if curve.method in IMPUTATIONS else ""
    unit = f"units of {curve.column}" if curve.odds_of is None else f"log odds of {curve.odds_of}"
    yield (
        f"The imputed values of {curve.column!r} are shifted by δ from {curve.deltas[0]:g} to "
        f"{curve.deltas[-1]:g}, in {unit}{basis}."
    )
    for k, at_zero in enumerate(curve.estimates[0, 0]):
        if np.isnan(at_zero.p):
            continue
        state = f"{conclusion(at_zero, alpha)} at δ = 0"
        if not at_zero.margin:
            state += f" (p {p_value(at_zero.p)})"
        for path in curve.paths():
            found = ", and ".join(curve.changes(path, k, alpha))
            change = f"changes {found}" if found else "holds over the whole range"
            yield f"Arm {at_zero.arm} is {state}. Shifting {path}, that {change}."
