"""Delta adjustment: the effects when imputed values are shifted away from MAR."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pybridge.analysis.analyse import fit_and_pool
from pybridge.analysis.analysis_sets import outcome_of
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator, measure_of
from pybridge.analysis.imputations import imputation_model_inputs, imputations
from pybridge.analysis.longitudinal.inference import impute_and_analyse
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM, is_linear
from pybridge.analysis.longitudinal.model import RepeatedMeasures
from pybridge.analysis.margins import margin_of
from pybridge.analysis.missing_data import completed_sets
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.seeds import derive
from pybridge.imputation.imputers import LOGREG, NORM, choose_imputers
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.trial.trial import Trial

_TABLES = 50  # imputations, by default

Shifter = Callable[[float, float], Iterator[AnalysisSet]]


def shifted_effects(
    context: AnalysisContext, method: str, j: int, per_arm: bool
) -> tuple[Callable[[float, float], tuple[EffectEstimate, ...]], str]:
    """The effects as a function of δ in control and elsewhere, and the name of their variance."""
    if method in IMPUTATIONS and is_linear(context, choose_estimator(context)[0]):
        found = impute_and_analyse(RepeatedMeasures(context), method)
        measure, margin, linear = measure_of(context), margin_of(context), found.shifted
        assert linear is not None
        if (choose_estimator(context)[0], method) == (MMRM, "mar"):
            context.note(
                "the MMRM imputes nothing, so its tipping point is that of imputation under mar, "
                "with that method's variance. In a small trial its p-value at δ = 0 can differ "
                "from the MMRM's: if it is larger the conclusion tips sooner, and if smaller later"
            )
        return (
            lambda *point: tuple(
                e._replace(measure=measure, margin=margin) for e in linear(*point)
            ),
            found.variance,
        )
    context = context.having(m=context.options.m or _TABLES)
    if method in IMPUTATIONS:
        sets = _score_shifter(context, j, list(IMPUTATIONS[method].analysis_sets(context)))
    else:
        sets = (_outcome_shifter if per_arm else _column_shifter)(context, j)
    return lambda *point: fit_and_pool(context, sets(*point)).estimates, "Rubin's rules"


def _column_shifter(context: AnalysisContext, j: int) -> Shifter:
    """δ enters every round of the chained equations, as in mice's mnar.norm and mnar.logreg."""
    schema = context.trial.schema
    chosen = choose_imputers(schema.variables, context.options.imputers)
    chosen[j] = LOGREG if schema.variables[j].discrete else NORM
    imputers = dict(zip(schema.names, chosen, strict=True))
    if context.options.imputers is None:  # the other columns keep the analysis's own defaults
        imputers = {schema.names[j]: chosen[j]}
    return lambda delta, _: completed_sets(context, imputations(context, imputers, {j: delta}))


def _outcome_shifter(context: AnalysisContext, j: int) -> Shifter:
    """δ is applied once, after imputing at random.

    Within the iterations it would reach the person's other missing values, come back, and grow.
    """
    trial, seen = context.trial, imputation_model_inputs(context)
    drawn = imputations(context, None)
    sets = list(completed_sets(context, drawn))
    if len(trial.schema.variables[j].levels) != 2:
        return _score_shifter(context, j, sets)
    rows, control = sets[0].rows, sets[0].arm == trial.schema.control

    @cache
    def outcomes(delta: float) -> list[np.ndarray]:
        (event,) = context.endpoint.levels
        shifts, redrawn = {j: delta if event else -delta}, []
        for i in range(drawn.m):
            table = np.where(seen.missing, drawn.table(i), seen.values)
            table[:, j] = seen.values[:, j]
            alone, seed = Trial.from_values(seen.schema, table), derive(context.seed, i)
            alone.absent = seen.absent
            again = impute_trial(alone, context.engine, m=1, iterations=1, seed=seed, shifts=shifts)
            redrawn.append((again.table(0)[rows, j] == event)[None].astype(float))
        return redrawn

    def shifted(in_control: float, elsewhere: float) -> Iterator[AnalysisSet]:
        for analysis_set, *both in zip(
            sets, outcomes(in_control), outcomes(elsewhere), strict=True
        ):
            yield replace(analysis_set, outcome=np.where(control, *both))

    return shifted


def _score_shifter(context: AnalysisContext, j: int, sets: Sequence[AnalysisSet]) -> Shifter:
    """δ is added to a number's imputed values, and the endpoint is then derived from them."""
    trial, rows, variable = context.trial, sets[0].rows, context.trial.schema.variables[j]
    imputed, control = trial.missing[rows, j], sets[0].arm == trial.schema.control

    def shifted(in_control: float, elsewhere: float) -> Iterator[AnalysisSet]:
        shifts = imputed * np.where(control, in_control, elsewhere)
        for analysis_set in sets:
            values = analysis_set.values.copy(order="F")
            values[:, j] += shifts
            if variable.discrete and context.endpoint.kind != "ordinal":
                values[:, j] = values[:, j].round().clip(0, len(variable.levels) - 1)
            yield replace(analysis_set, values=values, outcome=outcome_of(context, values, rows))

    return shifted
