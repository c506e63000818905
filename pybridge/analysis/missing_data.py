"""The registry of missing-data methods, each of which turns a trial into analysis sets."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from pybridge.analysis.analysis_sets import analysis_sets
from pybridge.analysis.augmented_weighting import with_aipw
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.imputations import imputation_model_inputs, imputations
from pybridge.analysis.outside import outside_method
from pybridge.analysis.protocol import AnalysisSet, MissingDataMethod
from pybridge.analysis.weighted_complete_cases import with_ipw
from pybridge.base.registry import Registry
from pybridge.imputation.chained_equations import Imputations
from pybridge.missingness.trial_imputation import missforest_trial


def complete_cases(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Complete-case analysis: the people who have every variable of the model."""
    trial = context.trial
    return analysis_sets(
        context, [trial.values], ~trial.missing[:, context.model_variables].any(axis=1)
    )


def indicator(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """The missing-indicator method (White and Thompson 2005), on the people with the outcome."""
    trial = context.trial
    return analysis_sets(context, [trial.values], ~trial.missing[:, context.outcomes].any(axis=1))


def non_responder(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Non-responder imputation, a composite strategy: whoever lacks the outcome has failed."""
    everyone = np.ones(len(context.trial), dtype=bool)
    (analysis_set,) = analysis_sets(context, [context.trial.values], everyone, absent=True)
    yield replace(analysis_set, outcome=np.nan_to_num(analysis_set.outcome))


def ipw(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Inverse-probability weighting: complete cases, weighted by 1 / P(being one)."""
    (analysis_set,) = complete_cases(context)
    yield with_ipw(context, analysis_set)


def aipw(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Augmented inverse-probability weighting, which also uses the incomplete cases' histories."""
    (analysis_set,) = complete_cases(context)
    yield with_aipw(context, analysis_set)


def multiple_imputation(
    context: AnalysisContext, imputer: str | None = None
) -> Iterator[AnalysisSet]:
    """Multiple imputation: everyone, in each of m completed tables."""
    return completed_sets(context, imputations(context, imputer))


def missforest(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Single imputation by missForest (Stekhoven and Bühlmann 2012)."""
    drawn = missforest_trial(
        imputation_model_inputs(context), context.options.iterations, context.seed
    )
    context.notes += drawn.notes
    return completed_sets(context, replace(drawn, data=context.trial.table))


def with_missing_indicators(
    context: AnalysisContext, filled: Iterable[AnalysisSet]
) -> Iterator[AnalysisSet]:
    """Completed sets, with a missing indicator for each covariate that was incomplete."""
    missing = context.trial.missing[:, context.covariates].T
    missing = missing[missing.any(axis=1)]
    for analysis_set in filled:
        flags = missing.compress(analysis_set.rows, axis=1)
        yield replace(analysis_set, covariates=np.concatenate([analysis_set.covariates.T, flags]).T)


def completed_sets(context: AnalysisContext, drawn: Imputations) -> Iterator[AnalysisSet]:
    """A set per completed table. An outcome that was hidden from the imputers stays missing."""
    first = drawn.table(0)
    rows = ~np.isnan(first[:, context.outcomes]).any(axis=1)
    return analysis_sets(context, chain([first], map(drawn.table, range(1, drawn.m))), rows)


_AT_RANDOM = "given what was observed, a gap does not depend on the value behind it (MAR)"
_BY_TREES = f"{_AT_RANDOM}, and trees capture it; they weaken small and linear effects"

COMPLETE_CASES = MissingDataMethod(
    complete_cases,
    "complete cases",
    "given the arm and the covariates, having a gap does not depend on the outcome",
)
# It takes a binary endpoint only, so it is not in the registry of methods that take any.
NON_RESPONDER = "non_responder"
MISSING_AS_FAILURE = MissingDataMethod(
    non_responder,
    "missing as failure",
    "the event is a success, and a missing outcome is by definition a failure",
    composite=True,
)
_BUNDLED = {
    "complete_cases": COMPLETE_CASES,
    "indicator": MissingDataMethod(
        indicator,
        "missing indicator",
        "the arm is randomized, or a covariate confounds only where it was observed; people "
        "without the outcome are left out, as in complete cases",
    ),
    "ipw": MissingDataMethod(
        ipw,
        "inverse-probability weights",
        "a gap depends only on what everybody has and on earlier observed values, as a logistic "
        "model has it, and everybody could have been observed",
    ),
    "aipw": MissingDataMethod(
        aipw,
        "augmented inverse-probability weights",
        "a gap depends only on what everybody has and on earlier observed values, and everybody "
        "could have been observed. For a difference in means, either the logistic models of the "
        "gaps or the linear ones of the outcome must be right; otherwise the former",
    ),
    "mi": MissingDataMethod(
        multiple_imputation, "multiple imputation", f"{_AT_RANDOM}, and main effects predict it"
    ),
    "mi_indicator": MissingDataMethod(
        lambda context: with_missing_indicators(context, multiple_imputation(context)),
        "multiple imputation, with indicators",
        f"{_AT_RANDOM}, or a covariate's gaps shift it by a constant",
    ),
    "mi_norm": MissingDataMethod(
        partial(multiple_imputation, imputer="norm"),
        "multiple imputation, normal",
        f"{_AT_RANDOM}, and numbers are normal around a linear prediction",
    ),
    "mi_cart": MissingDataMethod(
        partial(multiple_imputation, imputer="cart"), "multiple imputation, CART", _BY_TREES
    ),
    "mi_rf": MissingDataMethod(
        partial(multiple_imputation, imputer="rf"), "multiple imputation, forest", _BY_TREES
    ),
    "missforest": MissingDataMethod(
        missforest,
        "missForest",
        f"{_AT_RANDOM}, and its one guess is right, so the interval is too narrow",
    ),
}
MISSING_DATA_METHODS: Registry[MissingDataMethod] = Registry(
    "missing-data method", _BUNDLED, outside_method
)
