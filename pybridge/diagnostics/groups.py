"""Who is compared for one column's gaps, and on what.

A baseline column is set against every other column, as smdi does. A later one is set against what
was known before it, among the people seen at the visit before: otherwise dropout would be
"predicted" by the gaps that follow it, and counted again at every visit.
"""

from dataclasses import dataclass

import numpy as np

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.missingness.response_models import time_points
from pybridge.table.design import Term, design, main_effects
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_SPARSE = 0.1  # a column with this share empty stands beside a baseline one as its gaps alone
_TOGETHER = 0.5  # the rise in the chance of another column's gap, given this one's


@dataclass(frozen=True)
class MissingnessGroups:
    """The people with and without a gap in one variable."""

    schema: Schema
    variable: int
    values: np.ndarray  # (people, variables)
    gap: np.ndarray  # (people,) bool
    others: tuple[int, ...]  # the variables that they are compared on
    before: tuple[int, ...]  # those of them that are not measured later
    together: tuple[int, ...]  # the variables left out because they go missing with this one

    @property
    def enough(self) -> bool:
        """Whether both groups have enough people to be described."""
        return bool(min(self.gap.sum(), (~self.gap).sum()) >= MIN_SUMMARY_SIZE)

    def terms(self, variables: tuple[int, ...], rows: np.ndarray | None = None) -> list[Term]:
        """The encoded table's columns for these variables, over all the people or some."""
        values = self.values if rows is None else self.values[rows]
        terms = main_effects(self.schema.variables, values, variables, MIN_SUMMARY_SIZE)
        if self.schema.variables[self.variable].follow_up:
            return list(terms)
        sparse = np.isnan(self.values).mean(axis=0) >= _SPARSE
        return [term for term in terms if term.seen or not sparse[term.variable]]

    def measured(self, variables: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The columns that vary, with the mean in an empty cell, and the variable of each.

        No column indicates a gap, and ordered levels count as their ranks.
        """
        known, terms = self.schema.variables, []
        for term in main_effects(known, self.values, variables, MIN_SUMMARY_SIZE):
            if not term.seen:
                terms.append(
                    Term(term.variable) if known[term.variable].kind == "ordinal" else term
                )
        terms = list(dict.fromkeys(terms))
        x = with_gaps(terms, self.values)
        owners = np.array([term.variable for term in terms], dtype=int)
        return np.where(np.isnan(x), np.nanmean(x, axis=0), x), owners


def with_gaps(terms: list[Term], values: np.ndarray) -> np.ndarray:
    """The columns of value and level terms, with NaN where their variables are empty."""
    empty = np.isnan(values[:, [term.variable for term in terms]])
    return np.where(empty, np.nan, design(terms, values)[:, 1:])


def split(trial: Trial, j: int) -> MissingnessGroups:
    """The groups for variable j. People for whom it cannot exist are in neither."""
    schema, times = trial.schema, time_points(trial.schema)
    variables, rows = schema.variables, ~trial.absent[:, j]
    held = ~np.isnan(trial.values).all(axis=0)
    if variables[j].follow_up:
        others = before = [k for k in range(j) if times[k] < times[j] and held[k]]
        if visits := [k for k in before if variables[k].follow_up]:
            last = times == times[visits[-1]]
            unseen = np.isnan(trial.values[:, last]).all(axis=1)
            rows = rows & ~(unseen & trial.missing[:, last & held].any(axis=1))
    else:
        others = [k for k in range(len(variables)) if k != j and held[k]]
        before = [k for k in others if not variables[k].follow_up]
    values, gap = np.asfortranarray(trial.values[rows]), trial.missing[rows, j]
    together = []
    if gap.any() and not gap.all():
        missing = trial.missing[rows]
        rise = missing[gap].mean(axis=0) - missing[~gap].mean(axis=0)
        together = [k for k in others if times[k] == times[j] and rise[k] > _TOGETHER]
    kept = (tuple(k for k in some if k not in together) for some in (others, before))
    return MissingnessGroups(schema, j, values, gap, next(kept), next(kept), tuple(together))
