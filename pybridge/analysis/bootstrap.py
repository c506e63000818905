"""The nonparametric bootstrap: the whole analysis is repeated on resamples of the people."""

import numbers
from dataclasses import replace

import msgspec
import numpy as np

from pybridge.analysis.analyse import AnalysisResult, analyse
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.base.seeds import derive

_FEWEST, _MOST = 20, 100_000  # resamples
_MOST_FAILED = 0.1  # the share of resamples beyond which the rest would understate the spread


def choose_resamples(context: AnalysisContext, asked: int | None) -> int:
    """How many resamples to draw. By default only a marginal structural model has any."""
    name, estimator = choose_estimator(context)
    if asked is None:
        return estimator.resamples or 0
    if not isinstance(asked, numbers.Integral) or not (asked == 0 or _FEWEST <= asked <= _MOST):
        raise InputError(
            f"The bootstrap takes {_FEWEST} to {_MOST:,} resamples, or 0 for none; not {asked!r}."
        )
    if asked and estimator.resamples is None:
        raise InputError(f"The bootstrap is not valid for {name}. Leave it out.")
    if asked and context.trial.schema.cluster is not None:
        raise InputError(
            "The bootstrap is too narrow with few clusters. Leave it out: the intervals are "
            "cluster-robust."
        )
    return int(asked)


def bootstrapped(
    context: AnalysisContext, result: AnalysisResult, resamples: int
) -> AnalysisResult:
    """The same estimates, with the bootstrap's standard errors.

    Each resample is imputed twice. That is enough to tell the variance between resamples from the
    noise of imputing, which is taken out (von Hippel and Bartlett 2021).
    """
    trial, rng = context.trial, np.random.default_rng(derive(context.seed, "bootstrap"))
    options = msgspec.structs.replace(context.options, m=2)
    draws = np.full((resamples, len(result.estimates), 2), np.nan)
    with progress("Resampling", resamples) as advance:
        for k in range(resamples):
            resample = trial.take(rng.integers(len(trial), size=len(trial)))
            try:
                found = analyse(
                    resample,
                    options,
                    context.engine,
                    derive(context.seed, k),
                    functions=context.functions,
                )
            except MethodError:
                pass
            else:
                if len(found.estimates) == len(result.estimates):
                    draws[k] = [(c.estimate, np.nan_to_num(c.mc_error)) for c in found.estimates]
            advance(1)
    estimates = tuple(map(_with_bootstrap_error, result.estimates, draws.transpose(1, 0, 2)))
    estimated = [not np.isnan(effect.estimate) for effect in estimates]
    notes = result.notes
    if failed := np.isnan(draws[:, estimated, 0]).any(axis=1).sum():
        message = f"{failed} of {resamples} resamples lack an estimate"
        if failed > _MOST_FAILED * resamples:
            message += f"; an effect that over {_MOST_FAILED:.0%} lack gets no interval"
        notes += (Note("bootstrap", "", message),)
    return replace(result, estimates=estimates, notes=notes)


def _with_bootstrap_error(effect: EffectEstimate, draws: np.ndarray) -> EffectEstimate:
    worked = ~np.isnan(draws[:, 0])
    if (~worked).mean() > _MOST_FAILED or np.isnan(effect.estimate):
        return effect._replace(standard_error=np.nan)
    replicates, noise = draws[worked].T
    total = replicates.var(ddof=1)
    between = total - np.mean(noise**2)
    variance = (between if between > 0 else total) + np.nan_to_num(effect.mc_error) ** 2
    df = (len(replicates) - 1) * min(variance / total, 1) ** 2
    return effect._replace(standard_error=float(np.sqrt(variance)), df=float(df))
