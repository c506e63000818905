"""Intercurrent events (ICH E9(R1)): what each person's events do to their values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.longitudinal.series import as_cells, baseline_variable, is_change, series_of
from pybridge.base.errors import InputError
from pybridge.base.words import counted
from pybridge.table.labels import code_of
from pybridge.trial.estimand import DROPOUT, NO_ESTIMAND, Handling
from pybridge.trial.intercurrent import AT_DROPOUT

AS_STATED = "by_reason"  # the missing-data method that imputes as `[estimand]` says


@dataclass(frozen=True)
class EventHistory:
    """Each person's events in time order, with the handling of each reason in each arm."""

    visit: np.ndarray  # (people, events): the first affected, by `Schema.visit_of`; inf for none
    reason: np.ndarray  # the index in `reasons`
    arm: np.ndarray  # (people,)
    reasons: tuple[str, ...]
    handlings: list[list[Handling]]  # by reason and arm
    unexplained: np.ndarray  # who stopped coming, without a stated event by then

    def stated(self, key: str) -> np.ndarray:
        """A key of the handling of each event: (people, events)."""
        table = [[getattr(handling, key) for handling in row] for row in self.handlings]
        return np.array(table, dtype=object)[self.reason, self.arm[:, None]]

    def first(self, kind: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The visit of each person's first event of a kind, or inf; and that event's index."""
        visits = np.where(kind, self.visit, np.inf)
        return visits.min(axis=1), (np.arange(len(visits)), visits.argmin(axis=1))

    @cached_property
    def strategy(self) -> np.ndarray:
        """Of each event."""
        return self.stated("strategy")

    @cached_property
    def discarded_from(self) -> np.ndarray:
        """The first visit whose value is not analysed as it was observed."""
        return self.first(self.strategy != "treatment_policy")[0]

    @cached_property
    def ending(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Each person's first event after which nothing is imputed, as `first` gives it."""
        return self.first((self.strategy == "composite") | (self.strategy == "while_on_treatment"))

    def ended_by(self, strategy: str) -> np.ndarray:
        """The visit from which a person counts as a failure, or has no value; or inf."""
        visit, event = self.ending
        return np.where(self.strategy[event] == strategy, visit, np.inf)


def event_history(context: AnalysisContext) -> EventHistory:
    """The stated events. Dropout is one where none are stated, or where it is a stated reason.

    It is the first visit of a final run of missing values, so an intermittent one is no event.
    """
    trial = context.recorded or context.trial
    schema, series, stated = trial.schema, series_of(context), trial.events
    positions = np.array([schema.visit_of(j) for j in series], float)
    later_seen = np.logical_or.accumulate(~np.isnan(trial.values[:, series[::-1]]), axis=1)[:, ::-1]
    dropout = np.where(trial.missing[:, series] & ~later_seen, positions, np.inf).min(axis=1)
    reasons = tuple(dict.fromkeys((*(stated.reasons if stated else ()), DROPOUT)))
    visit, reason = np.empty((len(trial), 0)), np.empty((len(trial), 0), int)
    if stated:
        visit = np.where(stated.visit == AT_DROPOUT, dropout[:, None], stated.visit)
        visit, reason = np.where(stated.reason < 0, np.inf, visit), stated.reason
    unexplained = visit.min(axis=1, initial=np.inf) > dropout
    if not stated or DROPOUT in schema.estimand.reasons:
        visit = np.column_stack([visit, np.where(unexplained, dropout, np.inf)])
        reason = np.column_stack([reason, np.full(len(trial), reasons.index(DROPOUT))])
        unexplained = np.zeros(len(trial), bool)
    order = np.argsort(visit, axis=1, kind="stable")
    handlings = [
        [
            schema.estimand.handling(name, label, k == schema.control)
            for k, label in enumerate(context.arm_labels)
        ]
        for name in reasons
    ]
    visit, reason = np.take_along_axis(visit, order, 1), np.take_along_axis(reason, order, 1)
    arm = np.nan_to_num(trial.values[:, schema.arm]).astype(int)
    return EventHistory(visit, reason, arm, reasons, handlings, unexplained)


def under_estimand(context: AnalysisContext) -> AnalysisContext:
    """The context of the trial that the estimand's strategies leave, for any method to analyse.

    Values after a hypothetical event are missing, after a while-on-treatment one absent, and after
    a composite one failures.
    """
    trial, schema = context.trial, context.trial.schema
    if schema.estimand == NO_ESTIMAND or context.recorded is not None:
        return context
    if schema.estimand.events and trial.events is None:
        context.note("this table has no intercurrent events, so dropout is the event")
    history = event_history(context)
    if np.isinf(history.discarded_from).all():
        return context
    if context.endpoint.kind == "time_to_event":
        raise InputError(
            "A time to an event is analysed under a treatment policy only. Censor it in the table, "
            "or give a visit as the outcome."
        )
    later = schema.having("visit", "outcome")
    positions, values = np.array([schema.visit_of(j) for j in later]), trial.values.copy(order="F")
    discarded, absent = (
        positions >= history.discarded_from[:, None],
        schema.impossible(trial.values),
    )
    lost = discarded & ~np.isnan(values[:, later])
    values[:, later] = np.where(discarded, np.nan, values[:, later])
    absent[:, later] |= positions >= history.ended_by("while_on_treatment")[:, None]
    failed_from = history.ended_by("composite")
    failures = failed_from <= schema.visit_of(context.endpoint.variable)
    if np.isfinite(failed_from).any():
        _set_failures(context, history, values)
    if lost.any():
        people = counted(int(lost.any(axis=1).sum()), "person", "people")
        context.note(f"set aside what was observed after the intercurrent events of {people}")
    changed = trial.recoded(schema, values)
    changed.absent = absent & np.isnan(values)
    return replace(context, trial=changed, recorded=trial, failures=failures)


def _set_failures(context: AnalysisContext, history: EventHistory, values: np.ndarray) -> None:
    """Write each composite event's `value` into the endpoint's visits from the event on."""
    schema, series = context.trial.schema, series_of(context)
    start, stated = history.ended_by("composite"), history.stated("value")[history.ending[1]]
    for value in dict.fromkeys(stated[np.isfinite(start)]):
        for j in series:
            variable, rows = schema.variables[j], (stated == value) & (start <= schema.visit_of(j))
            if value == "baseline" and value not in variable.levels:
                k = baseline_variable(context, series)
                before = schema.variables[k].numbers(values[:, k])
                before = np.where(np.isnan(before), np.nanmean(before), before)
                before = np.zeros(len(before)) if is_change(schema, j, k) else before
                values[rows, j] = as_cells(variable, before[rows])
            elif value is None and context.options.responder:
                values[rows, j] = np.nanmean(context.trial.values[:, j]).round()  # never analysed
            elif value is None or (isinstance(value, str) and not variable.discrete):
                raise InputError(
                    f"[estimand] A composite strategy needs the `value` of {variable.column!r} "
                    'that counts as failure: a number, a level or "baseline".'
                )
            elif variable.discrete:
                values[rows, j] = code_of(value, variable.levels, variable.codes, "[estimand]")
            else:
                values[rows, j] = value
