"""The analysis plan of `estimate`: its defaults, and one estimator under several methods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from pybridge.analysis.analyse import AnalysisResult, analyse, check_observed
from pybridge.analysis.bootstrap import bootstrapped, choose_resamples
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import enough_events
from pybridge.analysis.estimators import choose_estimator, choose_method
from pybridge.analysis.tipping import TippingCurve, tipping_analysis
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note, distinct
from pybridge.trial.trial import Trial

_FEWEST_SWITCHERS = 0.1  # the share who change arm, below which mistyped cells are likelier


@dataclass(frozen=True)
class PlanResults:
    """The results of a plan, with the context in which its defaults are settled."""

    context: AnalysisContext
    by_method: Mapping[str, AnalysisResult]  # of the methods that did not fail
    curve: TippingCurve | None
    resamples: int
    notes: tuple[Note, ...]


def run_plan(
    context: AnalysisContext,
    methods: Sequence[str],
    default_adjustment: bool,
    bootstrap: int | None = None,
    tipping: str | None = None,
    deltas: Sequence[float] | None = None,
) -> PlanResults:
    """Analyse a trial under each missing-data method. One that fails is noted, unless all do.

    `default_adjustment` says that the user named no covariates, so that they may be dropped.
    """
    trial = context.trial
    if deltas is not None and tipping is None:
        raise InputError("The values of δ need a column to shift. Name one for the tipping point.")
    if context.options.estimator is None and _seldom_changes_arm(trial):
        trial.require_fixed_arm("the default estimator")
    if default_adjustment:
        context = _with_default_adjustment(context)
    for name in methods:
        choose_method(context, name)
    resamples = choose_resamples(context, bootstrap)
    if tipping is not None and (resamples or trial.schema.time_varying):
        raise InputError("A tipping point cannot be combined with the bootstrap, or with msm.")
    check_observed(context)
    curve = None if tipping is None else tipping_analysis(context, tipping, deltas)

    results, failures = {}, {}
    for name in methods:
        own = context.having(missing=name)
        try:
            result = analyse(trial, own.options, own.engine, own.seed, True, own.functions)
            results[name] = bootstrapped(own, result, resamples) if resamples else result
        except MethodError as error:
            failures[name] = error
    if not results:
        raise failures[methods[0]]
    failed = [Note(name, "", f"failed. {error}") for name, error in failures.items()]
    notes = distinct([*_notes_by_method(results), *context.notes, *failed])
    return PlanResults(context, results, curve, resamples, notes)


def _with_default_adjustment(context: AnalysisContext) -> AnalysisContext:
    """Every baseline variable; or none, where they are optional and a randomized trial is small."""
    unadjusted = context.having(adjust=False)
    adjustment = choose_estimator(unadjusted)[1].adjustment
    if adjustment == "refused":
        return unadjusted
    trial, covariates = context.trial, context.covariates
    if adjustment == "required" or not trial.schema.randomized or not covariates:
        return context
    if enough_events(trial, context.endpoint, covariates, len(context.arms)):
        return context
    unadjusted.note("too small to adjust for every baseline column; name a few to adjust for")
    return unadjusted


def _seldom_changes_arm(trial: Trial) -> bool:
    schema = trial.schema
    given = trial.values[:, schema.of_column(schema.variables[schema.arm].column)]
    switched = np.fmin.reduce(given, axis=1) < np.fmax.reduce(given, axis=1)
    return bool(switched.mean() < _FEWEST_SWITCHERS)


def _notes_by_method(results: Mapping[str, AnalysisResult]) -> Iterator[Note]:
    """Each note once, under the methods that made it unless all did."""
    for note in distinct(note for result in results.values() for note in result.notes):
        makers = [name for name, result in results.items() if note in result.notes]
        step = note.step if len(makers) == len(results) else " and ".join(makers)
        yield msgspec.structs.replace(note, step=step)
