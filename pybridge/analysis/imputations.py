"""The imputation model of an analysis: its variables, and the number of imputations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.imputation_model import after_dropout, imputation_model
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.imputers import Imputers
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.trial.trial import Trial

_FEWEST_TABLES = 20  # by default; fewer, and the seed would show in a p-value
_MOST_AUXILIARY = 20


def imputations(
    context: AnalysisContext, imputers: Imputers, shifts: Mapping[int, float] | None = None
) -> Imputations:
    """Multiple imputation by chained equations, from the variables that the options permit.

    Values after dropout are imputed in time order, each from its past (Rubin 1987). Chained
    equations would predict them from later values that are imputed too, and so converge slowly.
    """
    options, inputs = context.options, imputation_model_inputs(context, shifts or ())
    as_mice = options.published or inputs.schema.time_varying
    model = imputation_model(context, inputs, imputers or options.imputers, shifts or {}, as_mice)
    missing = model.trial.missing
    lost = np.zeros_like(missing) if as_mice else after_dropout(model.trial)
    monotone = bool(lost.any()) and np.array_equal(lost, missing)
    rounds = options.iterations_for(1 if monotone else int(missing.any(axis=0).sum()))
    drawn = model.impute(number_of_imputations(context, inputs), rounds, context.seed, monotone)
    if lost.any() and not monotone:
        drawn = model.imputed_again(drawn, lost, context.seed)
    context.notes += drawn.notes
    return replace(drawn, data=context.trial.table)


def number_of_imputations(context: AnalysisContext, inputs: Trial) -> int:
    """By default, the percentage of incomplete cases (White, Royston and Wood 2011)."""
    incomplete = float(inputs.missing[:, context.model_variables].any(axis=1).mean())
    return context.options.m or max(round(100 * incomplete), _FEWEST_TABLES)


def permitted_variables(context: AnalysisContext) -> set[int]:
    """The variables that weights and imputations may draw on."""
    trial, schema = context.trial, context.trial.schema
    variables = {*schema.having("arm", "cluster"), *context.model_variables}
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
    design = trial.schema.having("arm", "cluster")
    auxiliary = sorted(variables - {*design, *context.model_variables, *also})
    if len(auxiliary) > _MOST_AUXILIARY:
        table = pd.DataFrame(trial.values)
        targets = [j for j in context.model_variables if trial.missing[:, j].any()]
        correlation = table.corr(min_periods=10).loc[auxiliary, targets].abs().max(axis=1).fillna(0)
        variables -= set(auxiliary) - set(correlation.nlargest(_MOST_AUXILIARY).index)
        context.note(
            f"of the columns outside the model, imputed from the {_MOST_AUXILIARY} closest"
        )
    return imputation_inputs(trial, variables)
