"""The missing-data methods. Each turns a question into the samples that any estimator takes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from pybridge.analysis.context import AnalysisContext, AnalysisSet, MissingDataMethod
from pybridge.analysis.imputations import imputations, shown_to_imputers
from pybridge.analysis.inverse_probability import weighted_for_gaps
from pybridge.base.errors import MethodError
from pybridge.missingness.trial_imputation import Imputations, missforest_trial
from pybridge.table.design import MOST_LEVELS, design, main_effects
from pybridge.trial.trial import Trial


def samples(
    question: AnalysisContext, tables: Iterable[np.ndarray], rows: np.ndarray
) -> Iterator[AnalysisSet]:
    """These rows of each table. A covariate's empty cells get its mean and an indicator."""
    trial, schema = question.trial, question.trial.schema
    rows = rows & ~trial.absent[:, question.outcomes].any(axis=1)
    rows &= ~np.isnan(trial.values[:, schema.arm])
    if not rows.any():
        raise MethodError("Nobody has every value that this analysis needs.")
    terms = None
    for table in tables:
        values = table if rows.all() else np.asfortranarray(table[rows])
        if terms is None:
            terms = main_effects(schema.variables, values, question.covariates)
        outcome = question.endpoint.columns(Trial.from_values(schema, values))
        arm = values[:, schema.arm].astype(int)
        yield AnalysisSet(rows, values, arm, outcome, design(terms, values))
    for variable in (schema.variables[j] for j in question.covariates):
        if len(variable.levels) > MOST_LEVELS:
            question.note(f"only its {MOST_LEVELS} commonest levels are told apart", variable.name)


def complete_cases(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """The people who have every variable of the analysis."""
    trial = question.trial
    return samples(question, [trial.values], ~trial.missing[:, question.needed].any(axis=1))


def indicator(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """The people who have the outcome, with an indicator for each incomplete covariate."""
    trial = question.trial
    return samples(question, [trial.values], ~trial.missing[:, question.outcomes].any(axis=1))


def ipw(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """The complete cases, each weighted by one over their chance of being one."""
    (sample,) = complete_cases(question)
    yield weighted_for_gaps(question, sample)


def imputed(question: AnalysisContext, imputer: str | None = None) -> Iterator[AnalysisSet]:
    """Everyone, in each of m completed tables."""
    return completed(question, imputations(question, imputer))


def missforest(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """Everyone, in one table of random forests' predictions."""
    drawn = missforest_trial(
        shown_to_imputers(question), question.approach.iterations, question.seed
    )
    question.notes += drawn.notes
    return completed(question, replace(drawn, trial=question.trial))


def flagged(question: AnalysisContext, filled: Iterable[AnalysisSet]) -> Iterator[AnalysisSet]:
    """Completed samples, with an indicator of the gaps that each covariate had."""
    gaps = question.trial.missing[:, question.covariates].T
    gaps = gaps[gaps.any(axis=1)]
    for sample in filled:
        flags = gaps.compress(sample.rows, axis=1)
        yield replace(sample, covariates=np.concatenate([sample.covariates.T, flags]).T)


def completed(question: AnalysisContext, drawn: Imputations) -> Iterator[AnalysisSet]:
    """The samples of completed tables. An outcome that the imputers did not see is not filled."""
    first = drawn.table(0)
    rows = ~np.isnan(first[:, question.outcomes]).any(axis=1)
    return samples(question, chain([first], map(drawn.table, range(1, drawn.m))), rows)


_AT_RANDOM = "given what was observed, a gap does not depend on the value behind it (MAR)"
_BY_TREES = f"{_AT_RANDOM}, and trees capture it; they weaken small and linear effects"

MISSING_DATA_METHODS = {
    "complete_cases": MissingDataMethod(
        complete_cases,
        "complete cases",
        "given the arm and the covariates, having a gap does not depend on the outcome",
    ),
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
    "mi": MissingDataMethod(
        imputed, "multiple imputation", f"{_AT_RANDOM}, and main effects predict it"
    ),
    "mi_indicator": MissingDataMethod(
        lambda question: flagged(question, imputed(question)),
        "multiple imputation, with indicators",
        f"{_AT_RANDOM}, or a covariate's gaps shift it by a constant",
    ),
    "mi_norm": MissingDataMethod(
        partial(imputed, imputer="norm"),
        "multiple imputation, normal",
        f"{_AT_RANDOM}, and numbers are normal around a linear prediction",
    ),
    "mi_cart": MissingDataMethod(
        partial(imputed, imputer="cart"), "multiple imputation, CART", _BY_TREES
    ),
    "mi_rf": MissingDataMethod(
        partial(imputed, imputer="rf"), "multiple imputation, forest", _BY_TREES
    ),
    "missforest": MissingDataMethod(
        missforest,
        "missForest",
        f"{_AT_RANDOM}, and its one guess is right, so the interval is too narrow",
    ),
}
