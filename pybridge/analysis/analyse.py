"""One analysis of a trial: any estimator under any missing-data method."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics, averaged
from pybridge.analysis.clusters import cluster_robust
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator, choose_method
from pybridge.analysis.longitudinal.events import under_estimand
from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.analysis.margins import margin_of
from pybridge.analysis.missing_data import COMPLETE_CASES
from pybridge.analysis.protocol import AnalysisSet, MissingDataMethod
from pybridge.base.errors import MethodError, listing
from pybridge.base.notes import Note, distinct
from pybridge.engines.protocol import Engine
from pybridge.trial.trial import Trial

NOTHING_MISSING = "nothing missing"  # the kind of the note that says so


@dataclass(frozen=True)
class AnalysisResult:
    """What one estimator found under one missing-data method."""

    estimates: tuple[EffectEstimate, ...]
    estimator: str
    tables: int  # the analysis sets that were combined
    notes: tuple[Note, ...]
    diagnostics: tuple[WeightDiagnostics, ...] = ()  # per estimate, if it weights or matches
    risks: tuple[EffectEstimate, ...] = ()  # of a standardized estimator, in every arm
    by_cluster: np.ndarray | None = None  # (clusters, estimates): their influence, over the sets
    longitudinal: LongitudinalResult | None = None  # of an MMRM, or an imputation from one
    nothing_missing: bool = False  # so the method had nothing to do, and was not run


def analyse(
    trial: Trial,
    options: AnalysisOptions,
    engine: Engine,
    seed: int,
    diagnose: bool = False,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> AnalysisResult:
    """Each arm's effect against control. Raises `MethodError` where the data cannot give one.

    `diagnose` adds the weight diagnostics. `functions` are those of `AnalysisContext`.
    """
    context = under_estimand(AnalysisContext(trial, options, engine, seed, functions or {}))
    method = choose_method(context, options.missing)
    check_observed(context)
    name, estimator = choose_estimator(context)
    if method.whole and (found := method.whole(context, name)):
        measure, margin = estimator.measures[context.endpoint.kind], margin_of(context)
        estimates = tuple(one._replace(measure=measure, margin=margin) for one in found.primary)
        notes = distinct(context.notes)
        return AnalysisResult(estimates, name, found.draws, notes, longitudinal=found)
    if not (method.composite or context.trial.missing[:, context.model_variables].any()):
        message = "the variables of this analysis have no gaps, so all methods agree"
        context.note(message, kind=NOTHING_MISSING)
        result = fit_and_pool(context, COMPLETE_CASES.analysis_sets(context), diagnose=diagnose)
        return replace(result, nothing_missing=True)
    return fit_and_pool(context, method.analysis_sets(context), method, diagnose)


def check_observed(context: AnalysisContext) -> None:
    """Refuse a model with a variable that nobody has, which no method could make up for."""
    trial = context.trial
    if empty := [j for j in context.model_variables if np.isnan(trial.values[:, j]).all()]:
        raise MethodError(
            f"Nobody has a value in {listing(trial.schema.names[j] for j in empty)}. Leave it out "
            "of the analysis."
        )


def fit_and_pool(
    context: AnalysisContext,
    analysis_sets: Iterable[AnalysisSet],
    method: MissingDataMethod = COMPLETE_CASES,
    diagnose: bool = False,
) -> AnalysisResult:
    """Fit the context's estimator to each set, and combine them: by default, by Rubin's rules."""
    name, estimator = choose_estimator(context)
    margin, fit = margin_of(context), cluster_robust(context, estimator)
    fits, diagnosed, influences, people = [], [], [], 0
    for analysis_set in analysis_sets:
        one = fit(analysis_set)
        fits.append([*one.estimates, *one.risks])
        influences += [] if one.by_cluster is None else [one.by_cluster]
        diagnosed.append(one.diagnostics() if diagnose else ())
        people = len(analysis_set.arm)
    diagnostics = tuple(map(averaged, zip(*diagnosed, strict=True)))
    for warning in filter(None, (one.imbalance() for one in diagnostics)):
        context.note(warning)
    measure = estimator.measures[context.endpoint.kind]
    combined, count = method.combine(fits), len(one.estimates)
    estimates = tuple(
        row._replace(measure=measure, people=row.people or people, margin=margin)
        for row in combined[:count]
    )
    return AnalysisResult(
        estimates,
        name,
        len(fits),
        distinct(context.notes),
        diagnostics,
        tuple(combined[count:]),
        np.mean(influences, axis=0) if influences else None,
    )
