"""The missingness graph (Mohan and Pearl 2021), and the auxiliary variables of each column."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.matrices import correlations
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.groups import design_with_missing, missingness_groups
from pybridge.privacy.summaries import is_disclosive
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.stepwise import Stepwise
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial

UNMEASURED = "(unmeasured)"
_MOST_PARENTS = 5


class GraphEdge(NamedTuple):
    """An arrow into the missingness indicator of `variable`."""

    parent: str  # a column, the variable itself, or `UNMEASURED`
    variable: str
    suspected: bool  # it rests on the verdict of MNAR, which no data can confirm


def missingness_edges(trial: Trial, column: ColumnDiagnosis) -> list[GraphEdge]:
    """The parents of one column's missingness indicator, in keeping with its verdict.

    Recorded parents are chosen by forward selection in a logistic model, so a column that predicts
    missingness only through another gets no arrow. Under MNAR-value, recorded columns predict it
    only through the column's own value.
    """
    name, tests = column.variable.name, column.mechanism
    if tests.verdict == "MNAR-value":
        return [GraphEdge(name, name, True)]
    if tests.verdict not in ("MAR", "MNAR-unmeasured"):
        return []
    groups = missingness_groups(trial, trial.schema.index(name))
    terms, ones = groups.terms(groups.predictors), np.ones(len(groups.values))
    x = design(terms, groups.values)[:, 1:]
    model = Stepwise(Binomial(groups.is_missing * ones, ones), ones, x[:, :0], MIN_SUMMARY_SIZE)
    parents = [trial.schema.names[terms[k].variable] for k in model.forward(x, _MOST_PARENTS)]
    if not parents:  # the verdict's tests are less strict than the BIC, and its forest sees curves
        parents = [*(column.importance if tests.nonlinear else tests.strongest)][:1]
    edges = [GraphEdge(parent, name, False) for parent in dict.fromkeys(parents)]
    return edges + [GraphEdge(UNMEASURED, name, True)] * tests.not_at_random


def auxiliary_correlations(trial: Trial, j: int) -> pd.DataFrame:
    """How useful each other column is for imputing variable j (Collins, Schafer and Kam 2001).

    A row has its correlation with j's `value` and with j's `missingness`, and the share of the
    people who miss j that have it (`usable`). A category counts by its most correlated level.
    """
    schema, values = trial.schema, trial.values[~trial.absent[:, j]]
    missing, observed = np.isnan(values[:, j]), ~np.isnan(values)
    usable = observed[missing].sum(axis=0)
    shown = [
        k
        for k in range(values.shape[1])
        if (k == j or usable[k] >= MIN_SUMMARY_SIZE)
        and not is_disclosive(values[observed[:, k] & ~missing, k])
    ]
    terms = main_effects(schema.variables, values, shown, MIN_SUMMARY_SIZE, trends=True)
    terms = tuple(term for term in terms if not term.seen)
    owners = np.array([term.variable for term in terms], dtype=int)
    x = design_with_missing(list(terms), values).T
    r = np.nan_to_num(correlations(np.vstack([missing, x[owners == j]]), x))
    rows = [
        (schema.names[k], _largest(r[1:, owners == k]), _largest(r[:1, owners == k]), share)
        for k, share in enumerate(usable / max(missing.sum(), 1))
        if k != j and k in owners
    ]
    table = pd.DataFrame(rows, columns=["other", "value", "missingness", "usable"])
    return table.sort_values("value", key=np.abs, ascending=False, kind="stable")


def _largest(r: np.ndarray) -> float:
    return float(r.flat[np.abs(r).argmax()]) if r.size else np.nan
