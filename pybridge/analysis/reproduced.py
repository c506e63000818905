"""The analyses, beyond plain regressions, that a synthetic trial should reproduce."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import choose_estimator
from pybridge.analysis.longitudinal.methods import MMRM, imputable
from pybridge.analysis.longitudinal.series import check_scale, series_of
from pybridge.base.errors import InputError
from pybridge.engines import get_engine
from pybridge.trial.trial import Trial

MOST_VISITS = 10  # of an MMRM that nobody asked for; they are spread over the trial


def _context(trial: Trial, options: AnalysisOptions) -> AnalysisContext:
    return AnalysisContext(trial, options, get_engine("python"), 0)


def named_analysis(
    trial: Trial, options: AnalysisOptions, covariates: Sequence[int]
) -> AnalysisOptions:
    """The options' estimator on the observed values, with these covariates if it takes any."""
    name, estimator = choose_estimator(_context(trial, replace(options, adjust=False)))
    names = tuple(trial.schema.names[j] for j in covariates if estimator.adjustment != "refused")
    missing = "mar" if name == MMRM else "complete_cases"
    return replace(options, estimator=name, missing=missing, adjust=names)


def usual_mmrm(trial: Trial, outcome: str, covariates: Sequence[int]) -> AnalysisOptions | None:
    """The MMRM of an outcome, if that is plainly a score measured at several visits."""
    context = _context(trial, options := AnalysisOptions(outcome=outcome))
    with suppress(InputError):
        if imputable(context) and len(series := series_of(context)) > 1 and not context.notes:
            check_scale(context, series)
            if len(series) > MOST_VISITS:
                kept = np.linspace(0, len(series) - 1, MOST_VISITS).round().astype(int)
                options = replace(
                    options, visits=tuple(trial.schema.names[series[k]] for k in kept)
                )
            return named_analysis(trial, replace(options, estimator=MMRM), covariates)
    return None
