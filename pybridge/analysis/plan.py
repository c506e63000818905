"""The analysis plan of `estimate`: its defaults, and one estimator under several methods."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from pybridge.analysis.analyse import AnalysisResult, analyse, check_observed
from pybridge.analysis.bootstrap import bootstrapped, choose_resamples
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.covariates import enough_events, own_baseline
from pybridge.analysis.estimators import choose_estimator, choose_method
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, check_longitudinal
from pybridge.analysis.margins import margin_of
from pybridge.analysis.subgroups import Subgroups, analyse_subgroups, level_contexts
from pybridge.analysis.tipping import TippingCurve, tipping_analyses
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.notes import Note, distinct
from pybridge.trial.trial import Trial

_FEWEST_SWITCHERS = 0.1  # the share who change arm, below which mistyped cells are likelier


@dataclass(frozen=True)
class PlanResults:
    """The results of a plan, with the context in which its defaults are settled."""

    context: AnalysisContext
    by_method: Mapping[str, AnalysisResult]  # of the methods that did not fail
    curves: Mapping[str, TippingCurve]  # by the method that is shifted
    resamples: int
    notes: tuple[Note, ...]
    subgroups: Mapping[tuple[str, str], Subgroups]  # by method and variable
    methods: Sequence[str]  # all that were asked for. The first is the primary analysis


def run_plan(
    context: AnalysisContext,
    methods: Sequence[str],
    default_adjustment: bool,
    bootstrap: int | None = None,
    tipping: str | None = None,
    deltas: Sequence[float] | None = None,
    alpha: float = 0.05,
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
    margin_of(context)
    check_longitudinal(context, choose_estimator(context)[0], methods)
    levels = {
        name: _subgroup_contexts(context, name, default_adjustment)
        for name in dict.fromkeys(context.options.subgroups)
    }
    resamples = choose_resamples(context, bootstrap)
    if resamples and set(methods) & set(IMPUTATIONS):
        raise InputError(
            "An imputation from an MMRM has a bootstrap of its own. Set `inference` to bootstrap, "
            "and give the resamples as `draws`."
        )
    if tipping is not None and (resamples or trial.schema.time_varying):
        raise InputError("A tipping point cannot be combined with the bootstrap, or with msm.")
    check_observed(context)
    curves = {} if tipping is None else tipping_analyses(context, methods, tipping, deltas, alpha)

    results, failures, subgroups = {}, {}, {}
    for name in methods:
        run = partial(_analyse, name, resamples)
        try:
            results[name] = run(context)
            for column, contexts in levels.items():
                subgroups[name, column] = analyse_subgroups(context, column, contexts, run)
        except MethodError as error:
            failures[name] = error
    if not results:
        raise failures[methods[0]]
    failed = [Note(name, "", f"failed. {error}") for name, error in failures.items()]
    said = {note for result in results.values() for note in result.notes}
    others = [note for note in context.notes if note not in said]
    notes = distinct([*_notes_by_method(results), *others, *failed])
    return PlanResults(context, results, curves, resamples, notes, subgroups, methods)


def _analyse(method: str, resamples: int, context: AnalysisContext) -> AnalysisResult:
    own = context.having(missing=method)
    result = analyse(own.trial, own.options, own.engine, own.seed, True, own.functions)
    return bootstrapped(own, result, resamples) if resamples else result


def _subgroup_contexts(
    context: AnalysisContext, name: str, default_adjustment: bool
) -> dict[str, AnalysisContext]:
    """Every level has the same covariates: by default, those that the thinnest can bear."""
    levels = level_contexts(context, name)
    if not default_adjustment:
        return levels
    thinnest = context
    for own in levels.values():
        with suppress(MethodError):  # a level without two arms will say so
            thinned = _with_default_adjustment(own.muted())
            thinnest = min(thinnest, thinned, key=lambda one: len(one.covariates))
    if thinnest is not context:
        kept = listing(context.trial.schema.names[j] for j in thinnest.covariates) or "nothing"
        context.note(f"a subgroup is small, so all of them are adjusted for {kept}", name)
    return {label: own.having(adjust=thinnest.options.adjust) for label, own in levels.items()}


def _with_default_adjustment(context: AnalysisContext) -> AnalysisContext:
    """Every baseline variable; or, in a small randomized trial, only the outcome's own baseline."""
    unadjusted = context.having(adjust=False)
    adjustment = choose_estimator(unadjusted)[1].adjustment
    if adjustment == "refused":
        return unadjusted
    trial, covariates = context.trial, context.covariates
    if adjustment == "required" or not trial.schema.randomized or not covariates:
        return context
    if enough_events(trial, context.endpoint, covariates, len(context.arms)):
        return context
    context.note("too small to adjust for every baseline column; name a few to adjust for")
    kept = own_baseline(trial, context.endpoint, covariates)
    if kept and enough_events(trial, context.endpoint, kept, len(context.arms)):
        return context.having(adjust=tuple(trial.schema.names[j] for j in kept))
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
