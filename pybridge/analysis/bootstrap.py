"""Standard errors from resampling people, with the whole analysis repeated in each resample."""

import numbers
from dataclasses import replace

import msgspec
import numpy as np

from pybridge.analysis.analyse import AnalysisResult, analyse, estimator_of
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.base.seeds import derive
from pybridge.trial.trial import Trial

_FEWEST, _USUAL, _MOST = 20, 500, 100_000  # resamples
_MOST_FAILED = 0.1  # the share of resamples beyond which the rest would understate the spread


def resamples_for(question: AnalysisContext, asked: int | None) -> int:
    """How many resamples to draw. By default only a marginal structural model has any."""
    estimator = estimator_of(question)
    if asked is None:
        return _USUAL if estimator == "msm" else 0
    if not isinstance(asked, numbers.Integral) or not (asked == 0 or _FEWEST <= asked <= _MOST):
        raise InputError(
            f"The bootstrap takes {_FEWEST} to {_MOST:,} resamples, or 0 for none; not {asked!r}."
        )
    if asked and estimator == "matching":
        raise InputError("The bootstrap is not valid for matching. Leave it out.")
    return int(asked)


def bootstrapped(
    question: AnalysisContext, finding: AnalysisResult, resamples: int
) -> AnalysisResult:
    """The same estimates, with the bootstrap's standard errors.

    Each resample is imputed twice. That is enough to tell the variance between resamples from the
    noise of imputing, which is taken out (von Hippel and Bartlett 2021).
    """
    trial, rng = question.trial, np.random.default_rng(derive(question.seed, "bootstrap"))
    approach = msgspec.structs.replace(question.approach, m=2)
    draws = np.full((resamples, len(finding.contrasts), 2), np.nan)
    with progress("Resampling", resamples) as advance:
        for k in range(resamples):
            values = trial.values[rng.integers(len(trial), size=len(trial))]
            resample = Trial.from_values(trial.schema, np.asfortranarray(values))
            try:
                found = analyse(resample, approach, question.engine, derive(question.seed, k))
            except MethodError:
                pass
            else:
                if len(found.contrasts) == len(finding.contrasts):
                    draws[k] = [(c.estimate, np.nan_to_num(c.mc_error)) for c in found.contrasts]
            advance(1)
    contrasts = tuple(map(_with_spread, finding.contrasts, draws.transpose(1, 0, 2)))
    estimated = [not np.isnan(contrast.estimate) for contrast in contrasts]
    notes = finding.notes
    if failed := np.isnan(draws[:, estimated, 0]).any(axis=1).sum():
        message = f"{failed} of {resamples} resamples lack an estimate"
        if failed > _MOST_FAILED * resamples:
            message += f"; an effect that over {_MOST_FAILED:.0%} lack gets no interval"
        notes += (Note("bootstrap", "", message),)
    return replace(finding, contrasts=contrasts, notes=notes)


def _with_spread(contrast: EffectEstimate, draws: np.ndarray) -> EffectEstimate:
    worked = ~np.isnan(draws[:, 0])
    if (~worked).mean() > _MOST_FAILED or np.isnan(contrast.estimate):
        return contrast._replace(standard_error=np.nan)
    estimates, noise = draws[worked].T
    total = estimates.var(ddof=1)
    between = total - np.mean(noise**2)
    variance = (between if between > 0 else total) + np.nan_to_num(contrast.mc_error) ** 2
    df = (len(estimates) - 1) * min(variance / total, 1) ** 2
    return contrast._replace(standard_error=float(np.sqrt(variance)), df=float(df))
