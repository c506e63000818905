"""Descriptive statistics of the outcome in each arm, at baseline and at every visit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from pybridge.analysis.analysis_sets import outcome_of
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.longitudinal.events import event_history, under_estimand
from pybridge.analysis.longitudinal.series import SCORES, baseline_variable, series_of
from pybridge.analysis.survival import kaplan_meier
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.errors import InputError

CHANGE = "change from baseline"
Statistics = dict[str, float]
# A variable's name, what is taken of it, the people's values, and how to summarize them.
_Measurement = tuple[str, str, list[np.ndarray], Callable[..., Statistics]]


def arm_summaries(context: AnalysisContext) -> pd.DataFrame:
    """A row per variable and arm, of the values that the estimand leaves. Nothing is imputed."""
    context = under_estimand(context.muted())
    schema, rows = context.trial.schema, []
    for name, taken, columns, summarize in _measurements(context):
        for arm in (schema.control, *context.arms):
            own = np.array(columns, float)[:, context.trial.values[:, schema.arm] == arm]
            seen = own[:, ~np.isnan(own).any(axis=0)]
            row = {"variable": name, "of": taken, "arm": context.arm_labels[arm]}
            counts = {"people": own.shape[1], "n": seen.shape[1]}
            rows.append(row | counts | (summarize(*seen) if seen.size else {}))
    return pd.DataFrame(rows)


def _measurements(context: AnalysisContext) -> Iterator[_Measurement]:
    trial, schema, endpoint = context.trial, context.trial.schema, context.endpoint
    own = schema.variables[endpoint.variable]
    if endpoint.kind == "time_to_event":
        yield own.name, "", list(endpoint.columns(trial)), _survival
    elif context.exposure is not None:
        both = [schema.variables[j].numbers(trial.values[:, j]) for j in context.outcomes]
        yield own.name, "", both, _rate
    elif own.kind in SCORES and (own.numbered or not own.discrete):
        yield from _scores(context)
    elif not context.options.responder:
        counted = endpoint.levels or range(len(own.levels))
        for j in (j for j in series_of(context) if schema.variables[j].levels == own.levels):
            for k in counted:
                yield schema.names[j], str(own.levels[k]), [trial.values[:, j]], partial(_share, k)
    if context.options.responder:
        responded = outcome_of(context, trial.values, np.ones(len(trial), bool))
        yield endpoint.name, "response", list(responded), partial(_share, 1)


def _scores(context: AnalysisContext) -> Iterator[_Measurement]:
    schema, values, series = context.trial.schema, context.trial.values, series_of(context)
    scores = {j: schema.variables[j].numbers(values[:, j]) for j in series}
    if context.failures is not None and context.options.responder:  # a failure has no score
        failed_from = event_history(context).ended_by("composite")
        scores = {j: np.where(failed_from <= schema.visit_of(j), np.nan, scores[j]) for j in series}
    with suppress(InputError):
        k = baseline_variable(context, series)
        before = schema.variables[k].numbers(values[:, k])
        yield schema.names[k], "", [before], _moments
    for j in series:
        yield schema.names[j], "", [scores[j]], _moments
    for j in series if context.options.change else ():
        yield schema.names[j], CHANGE, [scores[j] - before], _moments


def _moments(cells: np.ndarray) -> Statistics:
    """Quartiles are as in SAS, and R's type 2. Too few values would give each one away."""
    if len(cells) < MIN_SUMMARY_SIZE:
        return {}
    q1, median, q3 = np.quantile(cells, [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
    return {"mean": cells.mean(), "sd": cells.std(ddof=1), "median": median, "q1": q1, "q3": q3}


def _share(level: int, codes: np.ndarray) -> Statistics:
    return {"count": (codes == level).sum(), "percent": 100 * (codes == level).mean()}


def _rate(counts: np.ndarray, time: np.ndarray) -> Statistics:
    total = time.sum()
    return {"count": counts.sum(), "time_at_risk": total, "rate": counts.sum() / (total or np.nan)}


def _survival(time: np.ndarray, event: np.ndarray) -> Statistics:
    """The median is Kaplan and Meier's: midway along any step of the curve at one half."""
    times = np.unique(time[event == 1])
    surviving = kaplan_meier(time, event, times)
    ends = [times[surviving < 0.5 + slack][:1] for slack in (1e-9, -1e-9)]
    median = np.concatenate(ends).mean() if len(ends[0]) and len(time) >= MIN_SUMMARY_SIZE else None
    return _share(1, event) | _rate(event, time) | {"median": np.nan if median is None else median}
