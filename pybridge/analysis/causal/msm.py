"""The marginal structural model: always treated against never treated, at each visit.

The missing-data methods are those of Segura-Buisan, Leyrat and Gomes (2023).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.analysis.analysis_sets import analysis_sets
from pybridge.analysis.causal.stabilized_weights import (
    NumeratorModel,
    censoring_weights,
    treatment_weights,
    uncensored,
)
from pybridge.analysis.causal.treatment_history import Visit, treatment_history
from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics, describe_weights
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.imputations import number_of_imputations
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit, MissingDataMethod
from pybridge.analysis.sandwich import summed_coefficients
from pybridge.base.errors import MethodError
from pybridge.base.seeds import derive
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial


class MarginalStructuralModel:
    """The effect at each visit, by weighted regression. A first missing value censors a person."""

    def __init__(self, context: AnalysisContext) -> None:
        self.context, self.visits = context, treatment_history(context)
        self._numerator = NumeratorModel(context.engine)

    def __call__(self, analysis_set: AnalysisSet) -> EstimatorFit:
        """Fit with treatment weights, and under `ipw` with censoring weights too."""
        kept = uncensored(self.visits, analysis_set.values)
        inputs = self.context, self.visits, analysis_set, kept, self._numerator
        weights = kept * treatment_weights(*inputs)
        if self.context.options.missing == "ipw":
            weights *= censoring_weights(*inputs)
        return self.fit(analysis_set, weights)

    def fit(self, analysis_set: AnalysisSet, weights: np.ndarray) -> EstimatorFit:
        """Regress each visit's outcome on the baseline and every earlier treatment, and sum those.

        `weights` are per visit and person.
        """
        context, visits = self.context, self.visits
        completed = Trial.from_values(context.trial.schema, analysis_set.values)
        arm, estimates, used = context.arm_labels[context.arms[0]], [], []
        failure = "nobody's treatment differs from the others' before the outcome."
        for visit, given, weight in zip(visits, _given(context, visits), weights, strict=True):
            if visit.outcome is None or not given:
                continue
            (y,) = visit.outcome.columns(completed)
            try:
                one = EffectEstimate.of(arm, *_effect(context, analysis_set, given, y, weight))
            except MethodError as error:
                one = EffectEstimate(arm, reason=str(error))
                context.note(failure := f"at visit {visit.label}: {error}")
            estimates.append(one._replace(visit=visit.label))
            used.append(weight)
        if all(one.reason for one in estimates):
            raise MethodError(f"There is no estimate{'' if estimates else ', as'} {failure}")
        df = min(one.residual_df for one in estimates)
        return EstimatorFit(
            [one._replace(residual_df=df) for one in estimates],
            lambda: [WeightDiagnostics(describe_weights(weight)) for weight in used],
        )


def _given(context: AnalysisContext, visits: Sequence[Visit]) -> Iterator[list[int]]:
    """Per visit, the earlier treatments that differ between people."""
    given: list[int] = []
    for visit in visits:
        yield given
        if visit.treatment is not None:
            cells = context.trial.values[:, visit.treatment]
            if np.nanmin(cells) < np.nanmax(cells):
                given = [*given, visit.treatment]
            else:
                context.note(
                    f"everyone has the same treatment at visit {visit.label}, so both regimes do"
                )


def _effect(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    given: list[int],
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, float]:
    rows = slice(None) if weights.all() else weights > 0
    treated = analysis_set.values[rows].T[given] == context.arms[0]
    if not treated.size or (treated.all(axis=1) | ~treated.any(axis=1)).any():
        raise MethodError("among the people left, an earlier visit has no treated or no untreated.")
    if not treated.all(axis=0).any() or treated.any(axis=0).all():
        context.note("nobody was always treated, or nobody never, so the model extrapolates")
    # Visits between which nobody switched are one period, with one coefficient.
    treated = treated[np.append(True, (treated[1:] != treated[:-1]).any(axis=1))]
    products = [treated * modifier[rows] for modifier in _modifiers(context, analysis_set)]
    x = np.vstack([analysis_set.covariates[rows].T, *products, treated]).T
    effect, variance, df, _ = summed_coefficients(
        context.engine, x, y[rows], weights[rows], len(treated)
    )
    return effect, variance * len(x) / df, df  # HC1


def _modifiers(context: AnalysisContext, analysis_set: AnalysisSet) -> np.ndarray:
    """The spec's `interactions`, centred so that the treatments' own terms give the mean effect."""
    schema = context.trial.schema
    modifiers = [j for j in schema.modifiers if j in context.covariates]
    x = design(
        main_effects(schema.variables, analysis_set.values, modifiers), analysis_set.values
    ).T[1:]
    return x - x.mean(axis=1, keepdims=True)


def _censored_when_missing(context: AnalysisContext) -> Iterator[AnalysisSet]:
    trial = context.trial
    return analysis_sets(context, [trial.values], ~trial.missing[:, context.covariates].any(axis=1))


def _from_the_past(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """Each visit is imputed in turn, from itself and the completed visits before it."""
    trial, visits = context.trial, treatment_history(context)

    def table(number: int) -> np.ndarray:
        values, known = trial.values.copy(order="F"), list(context.covariates)
        for k, visit in enumerate(visits):
            known += visit.variables
            seen = imputation_inputs(Trial.from_values(trial.schema, values), known)
            if incomplete := seen.missing.any(axis=0).sum():
                drawn = impute_trial(
                    seen,
                    context.engine,
                    m=1,
                    iterations=context.options.iterations_for(int(incomplete)),
                    seed=derive(context.seed, number, k),
                    imputers=context.options.imputers or "norm",
                )
                context.notes += drawn.notes
                values[:, known] = drawn.table(0)[:, known]
        return values

    tables = map(table, range(number_of_imputations(context, trial)))
    return analysis_sets(context, tables, np.ones(len(trial), dtype=bool))


MSM_METHODS = {
    "complete_cases": replace(
        MISSING_DATA_METHODS["complete_cases"],
        analysis_sets=_censored_when_missing,
        assumes="people count until their first gap, which depends on no earlier measurement",
    ),
    "ipw": replace(
        MISSING_DATA_METHODS["ipw"],
        analysis_sets=_censored_when_missing,
        assumes="a first gap depends only on the baseline and the visit before it, as a logistic "
        "model has it",
    ),
    "mi_past": MissingDataMethod(
        _from_the_past,
        "multiple imputation, from the past",
        "later treatments and measurements say nothing of a gap's value, which is seldom so",
    ),
}
