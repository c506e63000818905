"""Unadjusted two-sample estimators: the rate ratio of a count, and the win odds of a rating."""

import math
from collections.abc import Callable

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.ranks import share_below
from pybridge.base.errors import MethodError


def rate_ratio(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """The log ratio of mean counts, with the delta method's variance.

    It uses each arm's own variance, and so allows for overdispersion.
    """
    return _each_arm(context, analysis_set, _log_rate_ratio, "an arm has only zeros")


def win_odds(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """The log win odds, with the variance of Brunner and Munzel (2000).

    They are the odds that a treated person's level is above a control's, with ties split evenly.
    Proportional odds are not assumed.
    """
    return _each_arm(context, analysis_set, _log_win_odds, "the arms do not overlap")


def _log_rate_ratio(control: np.ndarray, treated: np.ndarray) -> tuple[float, float] | None:
    if min(control.mean(), treated.mean()) <= 0:
        return None
    variance = sum(y.var(ddof=1) / len(y) / y.mean() ** 2 for y in (control, treated))
    return math.log(treated.mean() / control.mean()), variance


def _log_win_odds(control: np.ndarray, treated: np.ndarray) -> tuple[float, float] | None:
    control, treated = np.sort(control), np.sort(treated)
    wins, losses = share_below(control, treated), share_below(treated, control)
    if not 0 < (p := wins.mean()) < 1:
        return None
    variance = sum(side.var(ddof=1) / len(side) for side in (wins, losses)) / (p * (1 - p)) ** 2
    return math.log(p / (1 - p)), variance


def _each_arm(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    compare: Callable[[np.ndarray, np.ndarray], tuple[float, float] | None],
    if_infinite: str,
) -> EstimatorFit:
    """`compare` gives a log ratio and its variance, or None if it is infinite."""
    (y,), estimates = analysis_set.outcome, []
    control = y[analysis_set.arm == context.trial.schema.control]
    for arm in context.arms:
        label, treated = context.arm_labels[arm], y[analysis_set.arm == arm]
        if min(len(control), len(treated)) < 2:
            reason = "an arm has under two people"
        elif (found := compare(control, treated)) is None:
            reason = if_infinite
        elif found[1] == 0:
            reason = "the outcome does not vary within arms"
        else:
            df = len(control) + len(treated) - 2
            estimates.append(EffectEstimate.of(label, *found, df, student=True))
            continue
        estimates.append(EffectEstimate(label, reason=reason))
    if all(one.reason for one in estimates):
        raise MethodError(f"There is no estimate, as {estimates[0].reason}.")
    for one in estimates:
        if one.reason:
            context.note(f"arm {one.arm!r} has no estimate, as {one.reason}")
    return EstimatorFit(estimates)
