"""The marginal structural model: always treated against never treated, at each visit.

The methods for gaps are those of Segura-Buisan, Leyrat and Gomes (2023).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.analysis.causal.stabilized_weights import followed, gap_weights, treatment_weights
from pybridge.analysis.causal.treatment_history import Visit, course_of
from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics, describe_weights
from pybridge.analysis.context import AnalysisContext, AnalysisSet, Estimates, MissingDataMethod
from pybridge.analysis.imputations import tables_wanted
from pybridge.analysis.missing_data import MISSING_DATA_METHODS, samples
from pybridge.analysis.sandwich import weighted_sum
from pybridge.base.errors import MethodError
from pybridge.base.seeds import derive
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial


def msm(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """The effect at each visit. People count until their first gap."""
    visits = course_of(question)
    kept = followed(visits, sample.values)
    weights = kept * treatment_weights(question, visits, sample, kept)
    if question.approach.missing == "ipw":
        weights *= gap_weights(question, visits, sample, kept)
    return cumulative_effects(question, sample, weights)


def cumulative_effects(
    question: AnalysisContext, sample: AnalysisSet, weights: np.ndarray
) -> Estimates:
    """Regress each visit's outcome on the baseline and every earlier treatment, and sum those."""
    visits, completed = course_of(question), Trial.from_values(question.trial.schema, sample.values)
    found, failure = [], "nobody's treatment differs from the others' before the outcome."
    for visit, given, weight in zip(visits, _given(question, visits), weights, strict=True):
        if visit.outcome is None or not given:
            continue
        (y,) = visit.outcome.columns(completed)
        try:
            found.append(_effect(question, sample, given, y, weight))
        except MethodError as error:
            found.append((np.nan, np.nan, np.inf))
            question.note(failure := f"at visit {visit.label}: {error}")
        if question.checks is not None:
            question.checks.append(WeightDiagnostics(describe_weights(weight), visit.label))
    if all(np.isnan(effect) for effect, _, _ in found):
        raise MethodError(f"There is no estimate{'' if found else ', as'} {failure}")
    effects, variances, dfs = np.array(found).T
    return Estimates(effects, variances, dfs.min(), False)


def _given(question: AnalysisContext, visits: Sequence[Visit]) -> Iterator[list[int]]:
    """Per visit, the earlier treatments that differ between people."""
    given: list[int] = []
    for visit in visits:
        yield given
        if visit.treatment is not None:
            cells = question.trial.values[:, visit.treatment]
            if np.nanmin(cells) < np.nanmax(cells):
                given = [*given, visit.treatment]
            else:
                question.note(
                    f"everyone has the same treatment at visit {visit.label}, so both regimes do"
                )


def _effect(
    question: AnalysisContext,
    sample: AnalysisSet,
    given: list[int],
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, float]:
    rows = slice(None) if weights.all() else weights > 0
    treated = sample.values[rows].T[given] == question.arms[0]
    if not treated.size or (treated.all(axis=1) | ~treated.any(axis=1)).any():
        raise MethodError("among the people left, an earlier visit has no treated or no untreated.")
    if not treated.all(axis=0).any() or treated.any(axis=0).all():
        question.note("nobody was always treated, or nobody never, so the model extrapolates")
    # Visits between which nobody switched are one period, with one coefficient.
    treated = treated[np.append(True, (treated[1:] != treated[:-1]).any(axis=1))]
    products = [treated * modifier[rows] for modifier in _modifiers(question, sample)]
    x = np.vstack([sample.covariates[rows].T, *products, treated]).T
    effect, variance, df = weighted_sum(question.engine, x, y[rows], weights[rows], len(treated))
    return effect, variance * len(x) / df, df  # HC1


def _modifiers(question: AnalysisContext, sample: AnalysisSet) -> np.ndarray:
    """The spec's `interactions`, centred so that the treatments' own terms give the mean effect."""
    schema = question.trial.schema
    modifiers = [j for j in schema.modifiers if j in question.covariates]
    x = design(main_effects(schema.variables, sample.values, modifiers), sample.values).T[1:]
    return x - x.mean(axis=1, keepdims=True)


def _until_a_gap(question: AnalysisContext) -> Iterator[AnalysisSet]:
    trial = question.trial
    return samples(question, [trial.values], ~trial.missing[:, question.covariates].any(axis=1))


def _from_the_past(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """Each visit is imputed in turn, from itself and the completed visits before it."""
    trial = question.trial

    def table(number: int) -> np.ndarray:
        values, known = trial.values.copy(order="F"), list(question.covariates)
        for k, visit in enumerate(course_of(question)):
            known += visit.variables
            seen = imputation_inputs(Trial.from_values(trial.schema, values), known)
            if incomplete := seen.missing.any(axis=0).sum():
                drawn = impute_trial(
                    seen,
                    question.engine,
                    m=1,
                    iterations=1 if incomplete == 1 else question.approach.iterations,
                    seed=derive(question.seed, number, k),
                    imputers=question.approach.imputers or "norm",
                )
                question.notes += drawn.notes
                values[:, known] = drawn.table(0)[:, known]
        return values

    tables = map(table, range(tables_wanted(question, trial)))
    return samples(question, tables, np.ones(len(trial), dtype=bool))


MSM_REMEDIES = {
    "complete_cases": replace(
        MISSING_DATA_METHODS["complete_cases"],
        samples=_until_a_gap,
        assumes="people count until their first gap, which depends on no earlier measurement",
    ),
    "ipw": replace(
        MISSING_DATA_METHODS["ipw"],
        samples=_until_a_gap,
        assumes="a first gap depends only on the baseline and the visit before it, as a logistic "
        "model has it",
    ),
    **{name: MISSING_DATA_METHODS[name] for name in ("mi", "mi_norm", "mi_cart", "mi_rf")},
    "mi_past": MissingDataMethod(
        _from_the_past,
        "multiple imputation, from the past",
        "later treatments and measurements say nothing of a gap's value, which is seldom so",
    ),
}
