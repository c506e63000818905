"""The two groups that are compared for one column: with its value missing, and observed.

A baseline column is compared on every other column, as in the R package smdi. A follow-up column is
compared on what was known before it, among the people seen at the previous visit. Otherwise dropout
would be "predicted" by the missingness that follows it, and counted again at every visit.
"""

from dataclasses import dataclass

import numpy as np

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.missingness.response_models import time_points
from pybridge.table.design import Term, design, main_effects
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_SPARSE = 0.1  # for a baseline column, a covariate missing this often enters only as an indicator
_JOINTLY = 0.5  # the risk difference from which another column goes missing with this one


@dataclass(frozen=True)
class MissingnessGroups:
    """The people at risk of missing one variable, and the covariates they are compared on."""

    schema: Schema
    variable: int
    values: np.ndarray  # (people, variables)
    is_missing: np.ndarray  # (people,) bool
    covariates: tuple[int, ...]  # the variables that the groups are compared on
    predictors: tuple[int, ...]  # the covariates that are not measured later
    jointly_missing: tuple[int, ...]  # left out, as they go missing with this variable

    @property
    def large_enough(self) -> bool:
        """Whether both groups have enough people to be described."""
        return bool(min(self.is_missing.sum(), (~self.is_missing).sum()) >= MIN_SUMMARY_SIZE)

    def terms(self, variables: tuple[int, ...], rows: np.ndarray | None = None) -> list[Term]:
        """Main-effect terms and missingness indicators, for all the people or some rows."""
        values = self.values if rows is None else self.values[rows]
        terms = main_effects(self.schema.variables, values, variables, MIN_SUMMARY_SIZE)
        if self.schema.variables[self.variable].follow_up:
            return list(terms)
        sparse = np.isnan(self.values).mean(axis=0) >= _SPARSE
        return [term for term in terms if term.seen or not sparse[term.variable]]

    def mean_imputed(self, variables: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The mean-imputed design of the variables that vary, and each column's variable.

        It has no missingness indicators, and ordinal levels count as their ranks.
        """
        known, terms = self.schema.variables, []
        for term in main_effects(known, self.values, variables, MIN_SUMMARY_SIZE):
            if not term.seen:
                terms.append(
                    Term(term.variable) if known[term.variable].kind == "ordinal" else term
                )
        terms = list(dict.fromkeys(terms))
        x = design_with_missing(terms, self.values)
        owners = np.array([term.variable for term in terms], dtype=int)
        return np.where(np.isnan(x), np.nanmean(x, axis=0), x), owners


def design_with_missing(terms: list[Term], values: np.ndarray) -> np.ndarray:
    """The design matrix without its intercept, and with NaN where a variable is missing."""
    empty = np.isnan(values[:, [term.variable for term in terms]])
    return np.where(empty, np.nan, design(terms, values)[:, 1:])


def missingness_groups(trial: Trial, j: int) -> MissingnessGroups:
    """The groups for variable j. People for whom it cannot exist are in neither."""
    schema, times = trial.schema, time_points(trial.schema)
    variables, rows = schema.variables, ~trial.absent[:, j]
    held = ~np.isnan(trial.values).all(axis=0)
    if variables[j].follow_up:
        covariates = predictors = [k for k in range(j) if times[k] < times[j] and held[k]]
        if visits := [k for k in predictors if variables[k].follow_up]:
            last = times == times[visits[-1]]
            unseen = np.isnan(trial.values[:, last]).all(axis=1)
            rows = rows & ~(unseen & trial.missing[:, last & held].any(axis=1))
    else:
        covariates = [k for k in range(len(variables)) if k != j and held[k]]
        predictors = [k for k in covariates if not variables[k].follow_up]
    values, is_missing = np.asfortranarray(trial.values[rows]), trial.missing[rows, j]
    jointly_missing = []
    if is_missing.any() and not is_missing.all():
        missing = trial.missing[rows]
        rise = missing[is_missing].mean(axis=0) - missing[~is_missing].mean(axis=0)
        jointly_missing = [k for k in covariates if times[k] == times[j] and rise[k] > _JOINTLY]
    kept = (tuple(k for k in some if k not in jointly_missing) for some in (covariates, predictors))
    return MissingnessGroups(
        schema, j, values, is_missing, next(kept), next(kept), tuple(jointly_missing)
    )
