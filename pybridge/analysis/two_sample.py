"""Unadjusted two-sample estimators: the rate ratio of a count, and the win odds of a rating."""

import math
from collections.abc import Callable

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.ranks import share_below
from pybridge.analysis.sandwich import Sandwich, sandwich, side_by_side, two_groups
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


# A log ratio, and its influence function in control and in the treated; or None if it is infinite.
_Comparison = tuple[float, np.ndarray, np.ndarray] | None


def _log_rate_ratio(control: np.ndarray, treated: np.ndarray) -> _Comparison:
    if min(base := control.mean(), mean := treated.mean()) <= 0:
        return None
    return math.log(mean / base), 1 - control / base, treated / mean - 1


def _log_win_odds(control: np.ndarray, treated: np.ndarray) -> _Comparison:
    wins, losses = share_below(np.sort(control), treated), share_below(np.sort(treated), control)
    if not 0 < (p := wins.mean()) < 1:
        return None
    return math.log(p / (1 - p)), (1 - p - losses) / (p * (1 - p)), (wins - p) / (p * (1 - p))


def _variance(
    analysis_set: AnalysisSet, control: np.ndarray, treated: np.ndarray, sides: list[np.ndarray]
) -> Sandwich:
    """From the masks of the two arms, and the influence function in each."""
    if analysis_set.clusters is None:
        return Sandwich(np.array([sum(side.var(ddof=1) / len(side) for side in sides)]))
    influence, rows = np.zeros(len(control)), control | treated
    influence[control], influence[treated] = (side / len(side) for side in sides)
    model = two_groups(treated[rows], np.ones(rows.sum()), influence[rows])
    return sandwich(analysis_set.subset(rows), model)


def _each_arm(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    compare: Callable[[np.ndarray, np.ndarray], _Comparison],
    if_infinite: str,
) -> EstimatorFit:
    (y,), estimates, variances = analysis_set.outcome, [], []
    control = analysis_set.arm == context.trial.schema.control
    for arm in context.arms:
        label, treated = context.arm_labels[arm], analysis_set.arm == arm
        sizes = int(control.sum()), int(treated.sum())
        if min(sizes) < 2:
            reason = "an arm has under two people"
        elif (found := compare(y[control], y[treated])) is None:
            reason = if_infinite
        elif np.ptp(found[1]) == np.ptp(found[2]) == 0:
            reason = "the outcome does not vary within arms"
        else:
            variances.append(_variance(analysis_set, control, treated, list(found[1:])))
            estimates += variances[-1].estimates([label], np.array(found[:1]), sum(sizes) - 2, True)
            continue
        estimates.append(EffectEstimate(label, reason=reason))
    if all(one.reason for one in estimates):
        raise MethodError(f"There is no estimate, as {estimates[0].reason}.")
    for one in estimates:
        if one.reason:
            context.note(f"arm {one.arm!r} has no estimate, as {one.reason}")
    by_cluster = side_by_side(variances) if len(variances) == len(estimates) else None
    return EstimatorFit(estimates, by_cluster=by_cluster)
