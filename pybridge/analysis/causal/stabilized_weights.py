"""Stabilized inverse-probability weights over visits (Robins, Hernán and Brumback 2000).

A weight is a product over visits of the probability of what happened, given the baseline and the
last treatment, over its probability given the latest measurements too. Both are pooled logistic
models, with an intercept for each visit.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pybridge.analysis.causal.propensity import (
    EXTREME,
    fitted_logits,
    inverse_probabilities,
    overlapping,
)
from pybridge.analysis.causal.treatment_history import Visit
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Engine
from pybridge.table.design import Term

_CERTAIN = 12  # a logit beyond which the last treatment settles the next, as when none ever stops


class RiskSet(NamedTuple):
    """The people at risk of one event at one visit: of being treated, or of being observed."""

    visit: int  # the first whose outcome it bears on
    rows: np.ndarray  # per person, whether they are at risk
    happened: np.ndarray
    previous: Term | None
    confounders: tuple[Term | None, ...]


class NumeratorModel:
    """Fits the weights' numerator. Completed tables share it, unless its own data were imputed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last: tuple[np.ndarray, ...] = ()

    def fit(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """The logits and the inverse probabilities, from a (terms, rows) design."""
        last = self._last
        if not (last and np.array_equal(last[0], y) and np.array_equal(last[1], x)):
            logits = fitted_logits(self._engine, x.T, y)
            self._last = y, x, logits, inverse_probabilities(logits, y)
        return self._last[2:]


def uncensored(visits: Sequence[Visit], values: np.ndarray) -> np.ndarray:
    """Per visit and person, whether they have had no missing value so far."""
    whole = [~np.isnan(values[:, visit.variables]).any(axis=1) for visit in visits]
    return np.logical_and.accumulate(whole)


def treatment_weights(
    context: AnalysisContext,
    visits: Sequence[Visit],
    analysis_set: AnalysisSet,
    kept: np.ndarray,
    numerator: NumeratorModel,
) -> np.ndarray:
    """Treatment weights (IPTW) per visit and person, for the treatments given before it."""
    steps = [
        RiskSet(
            k + 1, kept[k], analysis_set.values[:, j] == context.arms[0], v.previous, v.confounders
        )
        for k, v in enumerate(visits[:-1])
        if (j := v.treatment) is not None
    ]
    return _ratios(context, analysis_set, steps, len(visits), numerator, treatment=True).cumprod(
        axis=0
    )


def censoring_weights(
    context: AnalysisContext,
    visits: Sequence[Visit],
    analysis_set: AnalysisSet,
    kept: np.ndarray,
    numerator: NumeratorModel,
) -> np.ndarray:
    """Censoring weights (IPCW) per visit and person, for having no missing value so far."""
    variables, seen = context.trial.schema.variables, ~np.isnan(analysis_set.values)
    if not kept[0].all() or not analysis_set.rows.all():
        context.note("left out the people with a gap at baseline or the first visit, unweighted")
    processes: dict[str | None, list[RiskSet]] = {}
    for k in range(1, len(visits)):
        rows, history = kept[k - 1], (visits[k].previous, visits[k - 1].confounders)
        # Dropout leaves no measurement from here on. Of those who stay, each column may be lost.
        stays = seen[:, [j for later in visits[k:] for j in later.measured]].any(axis=1)
        columns = ((variables[j].column, seen[:, j]) for j in visits[k].variables)
        for name, passed in ((None, stays), *columns):
            processes.setdefault(name, []).append(RiskSet(k, rows, passed, *history))
            rows = rows & passed
    ratios = [
        _ratios(context, analysis_set, steps, len(visits), numerator)
        for steps in processes.values()
    ]
    return np.prod(ratios, axis=0).cumprod(axis=0)


def _ratios(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    steps: Sequence[RiskSet],
    visits: int,
    numerator: NumeratorModel,
    treatment: bool = False,
) -> np.ndarray:
    """Per visit and person, the stabilized ratio. It is 1 where everyone at risk does the same."""
    ratios = np.ones((visits, len(analysis_set.values)))
    steps = [s for s in steps if 0 < (s.happened & s.rows).sum() < s.rows.sum()]
    if not steps:
        return ratios
    ends = np.cumsum([0, *(step.rows.sum() for step in steps)])
    stable = len(steps) + analysis_set.covariates.shape[1]
    x = np.zeros((stable + len(steps[0].confounders), ends[-1]))
    for k, step in enumerate(steps):
        block, rows = x[:, ends[k] : ends[k + 1]], slice(None) if step.rows.all() else step.rows
        block[k] = 1
        for row, cells in enumerate(_history(analysis_set, step), len(steps)):
            block[row] = 0 if cells is None else cells[rows]
    y = np.concatenate([step.happened[step.rows] for step in steps])

    above, inverse_above = numerator.fit(x[:stable], y)
    below = fitted_logits(context.engine, x.T, y)
    if treatment:
        _check_overlap(context, below, y, np.abs(above) < _CERTAIN)
    stacked = inverse_probabilities(below, y) / inverse_above
    for step, part in zip(steps, np.split(stacked, ends[1:-1]), strict=True):
        ratios[step.visit, step.rows] = part
    return ratios


def _history(analysis_set: AnalysisSet, step: RiskSet) -> Iterator[np.ndarray | None]:
    yield from analysis_set.covariates.T[1:]
    for term in (step.previous, *step.confounders):
        yield None if term is None else term.column(analysis_set.values)


def _check_overlap(
    context: AnalysisContext, logits: np.ndarray, treated: np.ndarray, undetermined: np.ndarray
) -> None:
    if not undetermined.all():
        logits, treated = logits[undetermined], treated[undetermined]
    if treated.all() or not treated.any():
        return
    if not overlapping(logits, treated):
        raise MethodError(
            "The treated and the untreated do not overlap: a visit's measurements all but "
            "determine its treatment. Leave a column that restates it out of `visits`."
        )
    if np.abs(logits).max() > EXTREME:
        context.note("some chances of treatment lie outside 0.01 to 0.99, so overlap is poor there")
