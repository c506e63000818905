"""The imputations of an analysis: how many, and from which variables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from pybridge.analysis.context import AnalysisContext
from pybridge.imputation.imputers import Imputers
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.trial_imputation import Imputations, impute_trial
from pybridge.trial.trial import Trial

_FEWEST_TABLES = 20  # by default; fewer, and the seed would show in a p-value
_MOST_AUXILIARY = 20


def imputations(
    question: AnalysisContext, imputers: Imputers, shifts: Mapping[int, float] | None = None
) -> Imputations:
    """Chained equations on what the question shows of the trial."""
    approach, seen = question.approach, shown_to_imputers(question, shifts or ())
    alone = seen.missing.any(axis=0).sum() == 1  # then no round depends on the one before
    drawn = impute_trial(
        seen,
        question.engine,
        m=tables_wanted(question, seen),
        iterations=1 if alone else approach.iterations,
        seed=question.seed,
        imputers=imputers or approach.imputers,
        shifts=shifts,
    )
    question.notes += drawn.notes
    return replace(drawn, trial=question.trial)


def tables_wanted(question: AnalysisContext, seen: Trial) -> int:
    """How many tables to impute."""
    incomplete = float(seen.missing[:, question.needed].any(axis=1).mean())
    return question.approach.m or max(round(100 * incomplete), _FEWEST_TABLES)


def shown_to_imputers(question: AnalysisContext, also: Iterable[int] = ()) -> Trial:
    """Of many auxiliary variables, only the closest to what must be imputed, and those in `also`.

    With all of a long table's visits, chained equations are slow and impute mostly noise.
    """
    trial, variables = question.trial, question.informative
    spare = sorted(variables - {trial.schema.arm, *question.needed, *also})
    if len(spare) > _MOST_AUXILIARY:
        table = pd.DataFrame(trial.values)
        targets = [j for j in question.needed if trial.missing[:, j].any()]
        closeness = table.corr(min_periods=10).loc[spare, targets].abs().max(axis=1).fillna(0)
        variables -= set(spare) - set(closeness.nlargest(_MOST_AUXILIARY).index)
        question.note(
            f"of the columns outside the model, imputed from the {_MOST_AUXILIARY} closest"
        )
    return imputation_inputs(trial, variables)
