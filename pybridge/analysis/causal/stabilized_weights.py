"""Stabilized weights over a course of visits (Robins, Hernán and Brumback 2000).

A weight is a product over visits of the chance of what happened, given the baseline and the last
treatment, over its chance given the latest measurements too. Each pair of logistic models is
pooled over the visits, with an intercept for each.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pybridge.analysis.causal.propensity import EXTREME, fitted_logits, inverse_chances, overlapping
from pybridge.analysis.causal.treatment_history import Visit
from pybridge.analysis.context import AnalysisContext, AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.table.design import Term

_CERTAIN = 12  # a logit beyond which the last treatment settles the next, as when none ever stops


class TreatmentStep(NamedTuple):
    """Something that happens, or not, to some people at one visit."""

    visit: int  # the first whose outcome it bears on
    rows: np.ndarray  # per person, whether they are at risk
    happened: np.ndarray
    previous: Term | None
    confounders: tuple[Term | None, ...]


def followed(visits: Sequence[Visit], values: np.ndarray) -> np.ndarray:
    """Per visit and person, whether they have had no gap so far."""
    whole = [~np.isnan(values[:, visit.variables]).any(axis=1) for visit in visits]
    return np.logical_and.accumulate(whole)


def treatment_weights(
    question: AnalysisContext, visits: Sequence[Visit], sample: AnalysisSet, kept: np.ndarray
) -> np.ndarray:
    """Per visit and person, the weight for the treatments given before it."""
    steps = [
        TreatmentStep(
            k + 1, kept[k], sample.values[:, j] == question.arms[0], v.previous, v.confounders
        )
        for k, v in enumerate(visits[:-1])
        if (j := v.treatment) is not None
    ]
    return _ratios(question, sample, steps, len(visits), treatment=True).cumprod(axis=0)


def gap_weights(
    question: AnalysisContext, visits: Sequence[Visit], sample: AnalysisSet, kept: np.ndarray
) -> np.ndarray:
    """Per visit and person, the weight for having had no gap so far."""
    variables, seen = question.trial.schema.variables, ~np.isnan(sample.values)
    if not kept[0].all() or not sample.rows.all():
        question.note("left out the people with a gap at baseline or the first visit, unweighted")
    processes: dict[str | None, list[TreatmentStep]] = {}
    for k in range(1, len(visits)):
        rows, history = kept[k - 1], (visits[k].previous, visits[k - 1].confounders)
        # Dropout leaves no measurement from here on. Of those who stay, each column may be lost.
        stays = seen[:, [j for later in visits[k:] for j in later.measured]].any(axis=1)
        columns = ((variables[j].column, seen[:, j]) for j in visits[k].variables)
        for name, passed in ((None, stays), *columns):
            processes.setdefault(name, []).append(TreatmentStep(k, rows, passed, *history))
            rows = rows & passed
    ratios = [_ratios(question, sample, steps, len(visits)) for steps in processes.values()]
    return np.prod(ratios, axis=0).cumprod(axis=0)


def _ratios(
    question: AnalysisContext,
    sample: AnalysisSet,
    steps: Sequence[TreatmentStep],
    visits: int,
    treatment: bool = False,
) -> np.ndarray:
    """Per visit and person, the stabilized ratio. It is 1 where everyone at risk does the same."""
    ratios = np.ones((visits, len(sample.values)))
    steps = [s for s in steps if 0 < (s.happened & s.rows).sum() < s.rows.sum()]
    if not steps:
        return ratios
    ends = np.cumsum([0, *(step.rows.sum() for step in steps)])
    stable = len(steps) + sample.covariates.shape[1]
    x = np.zeros((stable + len(steps[0].confounders), ends[-1]))
    for k, step in enumerate(steps):
        block, rows = x[:, ends[k] : ends[k + 1]], slice(None) if step.rows.all() else step.rows
        block[k] = 1
        for row, cells in enumerate(_history(sample, step), len(steps)):
            block[row] = 0 if cells is None else cells[rows]
    y = np.concatenate([step.happened[step.rows] for step in steps])

    # Completed tables share the numerator, unless a treatment or the baseline was imputed.
    known = question.memo.get("numerator")
    if not (known and np.array_equal(known[0], y) and np.array_equal(known[1], x[:stable])):
        logits = fitted_logits(question.engine, x[:stable].T, y)
        known = question.memo["numerator"] = y, x[:stable], logits, inverse_chances(logits, y)
    above, below = known[2], fitted_logits(question.engine, x.T, y)
    if treatment:
        _check_overlap(question, below, y, np.abs(above) < _CERTAIN)
    stacked = inverse_chances(below, y) / known[3]
    for step, part in zip(steps, np.split(stacked, ends[1:-1]), strict=True):
        ratios[step.visit, step.rows] = part
    return ratios


def _history(sample: AnalysisSet, step: TreatmentStep) -> Iterator[np.ndarray | None]:
    yield from sample.covariates.T[1:]
    for term in (step.previous, *step.confounders):
        yield None if term is None else term.column(sample.values)


def _check_overlap(
    question: AnalysisContext, logits: np.ndarray, treated: np.ndarray, open_: np.ndarray
) -> None:
    if not open_.all():
        logits, treated = logits[open_], treated[open_]
    if treated.all() or not treated.any():
        return
    if not overlapping(logits, treated):
        raise MethodError(
            "The treated and the untreated do not overlap: a visit's measurements all but "
            "determine its treatment. Leave a column that restates it out of `visits`."
        )
    if np.abs(logits).max() > EXTREME:
        question.note(
            "some chances of treatment lie outside 0.01 to 0.99, so overlap is poor there"
        )
