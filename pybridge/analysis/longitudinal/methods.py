"""The longitudinal analyses as missing-data methods, and the options that only they take."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from pybridge.analysis.analysis_sets import analysis_sets
from pybridge.analysis.context import AnalysisContext, LongitudinalOptions
from pybridge.analysis.longitudinal.events import AS_STATED
from pybridge.analysis.longitudinal.inference import (
    AT_RANDOM,
    impute_and_analyse,
    random_imputations,
    variance_in_words,
)
from pybridge.analysis.longitudinal.mmrm import mmrm
from pybridge.analysis.longitudinal.model import RepeatedMeasures
from pybridge.analysis.longitudinal.reference_based import ReferenceBasedModel
from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.analysis.longitudinal.series import (
    SCORES,
    as_cells,
    baseline_variable,
    is_change,
    series_of,
)
from pybridge.analysis.protocol import AnalysisSet, MissingDataMethod
from pybridge.base.errors import InputError, listing
from pybridge.table.rules import fill_derived

MMRM = "mmrm"


def is_linear(context: AnalysisContext, estimator: str) -> bool:
    """Whether the analysis is linear in the outcome, as conditional means require."""
    return estimator in ("linear", MMRM) and context.endpoint.kind in SCORES


def imputable(context: AnalysisContext) -> bool:
    """Whether the endpoint is a score, or is derived from one, so that an MMRM can impute it."""
    variable = context.trial.schema.variables[context.endpoint.variable]
    return variable.kind in SCORES and context.endpoint.kind != "time_to_event"


def check_longitudinal(context: AnalysisContext, estimator: str, methods: Iterable[str]) -> None:
    """Refuse an option that these methods would ignore, and a trial that they cannot take."""
    options, schema, methods = context.options, context.trial.schema, list(methods)
    imputing, linear = [m for m in methods if m in IMPUTATIONS], is_linear(context, estimator)
    unset = LongitudinalOptions()
    stated = [
        key for key in unset.__struct_fields__ if getattr(options, key) != getattr(unset, key)
    ]
    if estimator != MMRM and not imputing:
        if stated:
            raise InputError(
                f"{listing(stated)} needs the mmrm estimator, or a method such as mar or j2r."
            )
        return
    context.trial.require_fixed_arm("an MMRM")
    if not imputable(context):
        raise InputError(
            f"{imputing[0]} imputes a score that is measured at visits, and "
            f"{context.endpoint.name!r} is none. Use mi, or give a visit as the outcome."
        )
    if schema.cluster is not None and set(imputing) - {"mar" if estimator == MMRM else ""}:
        raise InputError(
            "Reference-based imputation takes people to be independent, and these were randomized "
            "in clusters. Use the mmrm estimator under mar, or mi."
        )
    if not linear and options.inference not in (None, *AT_RANDOM):
        raise InputError(
            f"The inference {options.inference} imputes conditional means, which suit only a "
            "difference in means. Use rubin or bayes."
        )
    if options.variance and estimator != MMRM:
        raise InputError("`variance` is that of the mmrm estimator. An imputation has `inference`.")
    if options.inference and estimator == MMRM and not set(imputing) - {"mar"}:
        context.note("`inference` is for imputations; the MMRM's own is set by `variance`")
    resampled = options.inference in ("bootstrap", *AT_RANDOM) or not linear
    by_mmrm = {"mar"} if estimator == MMRM and options.inference is None else set()
    if (options.draws or options.resample_within) and not resampled:
        by = "the jackknife" if {*imputing} - by_mmrm else "the MMRM"
        context.note(f"{by} makes no draws; for those, set `inference` to rubin or bootstrap")
    if options.change is True:
        own = context.endpoint.variable
        if is_change(schema, own, baseline_variable(context, series_of(context))):
            raise InputError(
                f"{schema.variables[own].column!r} is already a change from baseline. Leave out "
                "`change`, or give the score as the outcome."
            )
    if estimator != MMRM and (not linear or len(imputing) < len(methods)):
        if options.average:
            raise InputError("An average of visits needs the mmrm estimator here.")
        if options.change and baseline_variable(context, series_of(context)) not in (
            context.covariates if linear else ()
        ):
            raise InputError("The change from baseline needs the mmrm estimator here.")


def _by_likelihood(context: AnalysisContext, estimator: str) -> LongitudinalResult | None:
    """Clusters are left to the jackknife that any estimator gets."""
    return mmrm(RepeatedMeasures(context)) if context.trial.schema.cluster is None else None


def _by_imputation(
    name: str, context: AnalysisContext, estimator: str
) -> LongitudinalResult | None:
    linear = is_linear(context, estimator)
    return impute_and_analyse(RepeatedMeasures(context), name) if linear else None


def _everybody(context: AnalysisContext) -> Iterator[AnalysisSet]:
    return analysis_sets(context, [context.trial.values], RepeatedMeasures(context).rows)


def imputed_sets(name: str, context: AnalysisContext) -> Iterator[AnalysisSet]:
    """A set per random imputation, for an analysis that is not linear, as of responders."""
    measures, trial = RepeatedMeasures(context), context.trial
    inference, variables = context.options.inference or "rubin", trial.schema.variables
    imputation = ReferenceBasedModel(measures, name)
    context.note(f"the variance: {variance_in_words(imputation, inference)[1]}")
    gaps = np.zeros(trial.values.shape, bool)
    gaps[np.ix_(measures.rows, measures.variables)] = imputation.imputed
    others = [j for j in context.outcomes if (trial.missing & ~gaps)[measures.rows, j].any()]
    if beyond := [j for j in others if variables[j].follow_up and not variables[j].derived]:
        raise InputError(
            f"{name} imputes one measure, and the analysis also reads "
            f"{listing(variables[j].name for j in beyond)}. Write it in terms of that measure."
        )
    start = trial.values.copy(order="F")
    for j in (j for j in {*context.covariates, *others} if trial.missing[:, j].any()):
        if not variables[j].follow_up and not variables[j].discrete:
            start[trial.missing[:, j], j] = np.nanmean(start[:, j])
    derived = [j for j in others if variables[j].follow_up]

    def tables() -> Iterator[np.ndarray]:
        for batch in random_imputations(imputation, inference):
            for y in batch + measures.baseline:
                table = start.copy(order="F")
                for k, j in enumerate(measures.variables):
                    table[gaps[:, j], j] = as_cells(variables[j], y[imputation.imputed[:, k], k])
                if derived:
                    fill_derived(variables, computed := table.copy())
                    table[:, derived] = computed[:, derived]
                yield table

    return analysis_sets(context, tables(), measures.rows)


_AFTER = "after an intercurrent event"
_IMPUTATIONS = {
    "mar": (
        "missing at random",
        "people would have gone on like those in their arm with the same earlier values (MAR)",
    ),
    "j2r": ("jump to reference", f"{_AFTER}, a person's mean is that of the reference arm"),
    "cr": ("copy reference", "somebody with an intercurrent event was always like the reference"),
    "cir": (
        "copy increments in reference",
        f"{_AFTER}, a person keeps what they had gained, and their mean moves as the reference's",
    ),
    "lmcf": ("last mean carried forward", f"{_AFTER}, a person's mean stays where it was"),
    "retrieved": (
        "retrieved dropouts",
        f"{_AFTER}, people drift at the rate of those in their arm who stayed in follow-up",
    ),
    "retrieved_by_visit": (
        "retrieved dropouts, by visit",
        f"{_AFTER}, people are like those in their arm who were seen off treatment at that visit",
    ),
    AS_STATED: ("by reason", f"{_AFTER}, values are as the estimand states for its reason"),
}
IMPUTATIONS = {
    name: MissingDataMethod(
        partial(imputed_sets, name), label, assumes, whole=partial(_by_imputation, name)
    )
    for name, (label, assumes) in _IMPUTATIONS.items()
}
# The MMRM needs no imputation to be valid under MAR.
LIKELIHOOD = MissingDataMethod(_everybody, *_IMPUTATIONS["mar"], whole=_by_likelihood)
