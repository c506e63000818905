"""The imputation model of an analysis: its variables, and the number of imputations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.analysis.context import AnalysisContext
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.imputers import Imputers
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.trial.trial import Trial

_FEWEST_TABLES = 20  # by default; fewer, and the seed would show in a p-value
_MOST_AUXILIARY = 20


def imputations(
    context: AnalysisContext, imputers: Imputers, shifts: Mapping[int, float] | None = None
) -> Imputations:
    """Multiple imputation by chained equations, from the variables that the options permit."""
    options, inputs = context.options, imputation_model_inputs(context, shifts or ())
    drawn = impute_trial(
        inputs,
        context.engine,
        m=number_of_imputations(context, inputs),
        iterations=options.iterations_for(int(inputs.missing.any(axis=0).sum())),
        seed=context.seed,
        imputers=imputers or options.imputers,
        shifts=shifts,
    )
    context.notes += drawn.notes
    return replace(drawn, data=context.trial.table)


def number_of_imputations(context: AnalysisContext, inputs: Trial) -> int:
    """By default, the percentage of incomplete cases (White, Royston and Wood 2011)."""
    incomplete = float(inputs.missing[:, context.model_variables].any(axis=1).mean())
    return context.options.m or max(round(100 * incomplete), _FEWEST_TABLES)


def permitted_variables(context: AnalysisContext) -> set[int]:
    """The variables that weights and imputations may draw on."""
    trial, schema = context.trial, context.trial.schema
    variables = {schema.arm, *context.model_variables}
    if context.options.auxiliary:
        variables |= set(np.flatnonzero(~np.isnan(trial.values).all(axis=0)).tolist())
    if not context.options.use_outcome:
        variables -= {j for j in variables if schema.variables[j].follow_up}
    return variables


def imputation_model_inputs(context: AnalysisContext, also: Iterable[int] = ()) -> Trial:
    """The analysis variables, those in `also`, and the auxiliary ones most correlated with them.

    With all of a long table's visits, chained equations are slow and impute mostly noise.
    """
    trial, variables = context.trial, permitted_variables(context)
    auxiliary = sorted(variables - {trial.schema.arm, *context.model_variables, *also})
    if len(auxiliary) > _MOST_AUXILIARY:
        table = pd.DataFrame(trial.values)
        targets = [j for j in context.model_variables if trial.missing[:, j].any()]
        correlation = table.corr(min_periods=10).loc[auxiliary, targets].abs().max(axis=1).fillna(0)
        variables -= set(auxiliary) - set(correlation.nlargest(_MOST_AUXILIARY).index)
        context.note(
            f"of the columns outside the model, imputed from the {_MOST_AUXILIARY} closest"
        )
    return imputation_inputs(trial, variables)
