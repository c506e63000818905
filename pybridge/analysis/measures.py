"""Measures of effect, each with its 95% interval, on plain arrays without gaps.

`group` is 0 for control and 1, 2, ... for the groups compared with it, none of them empty. Each
function returns one `Interval` per compared group.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pybridge.base.roots import find_root
from pybridge.engines.protocol import Engine

Z = 1.959963984540054  # the normal quantile of a 95% interval
DIVERGED = 20  # with one event in each arm a log ratio's error is 1.4; a diverging fit's is 1000s


class Interval(NamedTuple):
    """An estimate with its limits. A ratio's standard error is that of its logarithm."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    standard_error: float = math.nan
    reason: str = ""  # why there is no estimate


def mean_difference(engine: Engine, group: np.ndarray, y: np.ndarray) -> list[Interval]:
    """The linear model's differences, with t intervals on the variance pooled over all groups."""
    if len(y) <= group.max() + 1 or np.ptp(y) == 0:
        return [Interval(reason="the outcome does not vary within arms")] * group.max()
    fit = engine.glm(np.column_stack([np.ones(len(y)), _indicators(group)]), y, "gaussian")
    t = stdtrit(fit.residual_df, 0.975)
    errors = np.sqrt(fit.covariance.diagonal())
    return [
        Interval(b, b - t * se, b + t * se, se)
        for b, se in zip(fit.coefficients[1:], errors[1:], strict=True)
    ]


def odds_ratio(engine: Engine, group: np.ndarray, y: np.ndarray) -> list[Interval]:
    """The logistic model's odds ratios, with profile-likelihood intervals."""
    intervals = []
    for active, cells in _against_control(group, y):
        counts = np.bincount(2 * active + cells.astype(int), minlength=4)
        if not counts.all():
            intervals.append(Interval(reason="everyone in one arm has the same outcome"))
            continue
        fit = engine.glm(np.column_stack([np.ones(len(cells)), active]), cells, "binomial")
        b, se = fit.coefficients[1], math.sqrt(fit.covariance[1, 1])
        lower, upper = (_profile_limit(counts.tolist(), upper) for upper in (False, True))
        intervals.append(Interval(math.exp(b), math.exp(lower), math.exp(upper), se))
    return intervals


def hazard_ratio(
    engine: Engine, group: np.ndarray, time: np.ndarray, event: np.ndarray
) -> list[Interval]:
    """The Cox model's hazard ratios, with Wald intervals."""
    intervals = [Interval(reason="one arm has no events")] * group.max()
    eventful = np.flatnonzero(np.bincount(group, event))
    if len(eventful) < 2 or eventful[0] != 0:
        return intervals
    rows = np.isin(group, eventful)
    x = _indicators(np.searchsorted(eventful, group[rows]))
    fit = engine.cox(x, time[rows], event[rows])
    errors = np.sqrt(fit.covariance.diagonal())
    for k, b, se in zip(eventful[1:], fit.coefficients, errors, strict=True):
        apart = Interval(reason="the arms' events do not overlap in time")
        intervals[k - 1] = _ratio(b, se, Z) if se < DIVERGED else apart
    return intervals


def rate_ratio(engine: Engine, group: np.ndarray, y: np.ndarray) -> list[Interval]:
    """Ratios of mean counts. Each arm's own variance is used, so overdispersion is allowed for."""
    intervals = []
    for active, cells in _against_control(group, y):
        arms = cells[~active], cells[active]
        if min(len(arm) for arm in arms) < 2 or min(arm.mean() for arm in arms) <= 0:
            intervals.append(Interval(reason="one arm has only zeros, or only one person"))
            continue
        se = math.sqrt(sum(arm.var(ddof=1) / len(arm) / arm.mean() ** 2 for arm in arms))
        b = math.log(arms[1].mean() / arms[0].mean())
        intervals.append(_ratio(b, se, stdtrit(len(cells) - 2, 0.975)))
    return intervals


def win_odds(engine: Engine, group: np.ndarray, y: np.ndarray) -> list[Interval]:
    """The odds that a treated person's level is above a control's, with ties split evenly.

    It assumes no proportional odds. The variance is Brunner and Munzel's.
    """
    intervals = []
    for active, cells in _against_control(group, y):
        control, treated = np.sort(cells[~active]), np.sort(cells[active])
        wins, losses = share_below(control, treated), share_below(treated, control)
        p = wins.mean()
        if min(len(control), len(treated)) < 2 or not 0 < p < 1:
            intervals.append(Interval(reason="the arms do not overlap, or one has one person"))
            continue
        se = math.sqrt(sum(side.var(ddof=1) / len(side) for side in (wins, losses))) / (p * (1 - p))
        intervals.append(_ratio(math.log(p / (1 - p)), se, stdtrit(len(cells) - 2, 0.975)))
    return intervals


def _indicators(group: np.ndarray) -> np.ndarray:
    return (group[:, None] == np.arange(1, group.max() + 1)).astype(float)


def _against_control(group: np.ndarray, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Per compared group: who is in it, and the outcomes, over its rows and control's."""
    rows = [(group == 0) | (group == k) for k in range(1, group.max() + 1)]
    return [(group[kept] > 0, y[kept]) for kept in rows]


def share_below(ordered: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Per cell, the share of `ordered` that lies below it, with ties counted as half."""
    below = np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right")
    return below / (2 * len(ordered))


def _ratio(logarithm: float, se: float, quantile: float) -> Interval:
    if se == 0:
        return Interval(reason="the outcome does not vary within arms")
    lower, upper = logarithm - quantile * se, logarithm + quantile * se
    return Interval(math.exp(logarithm), math.exp(lower), math.exp(upper), se)


def _profile_limit(counts: list[int], upper: bool) -> float:
    """The lower or upper log odds ratio at which the profile deviance reaches Z².

    With the odds ratio fixed, the likeliest table keeps the margins, so it is known from its count
    of treated events alone. The deviance is convex in that count, so each side has one root.
    """
    no0, yes0, no1, yes1 = counts

    def table(shift: float) -> tuple[float, ...]:
        return no0 + shift, yes0 - shift, no1 - shift, yes1 + shift

    def excess(shift: float) -> float:
        pairs = zip(counts, table(shift), strict=True)
        return 2 * sum(n * math.log(n / e) if e else math.inf for n, e in pairs) - Z * Z

    fitted = table(find_root(excess, 0, min(no1, yes0) if upper else -min(yes1, no0)))
    return math.log(fitted[0] * fitted[3] / (fitted[1] * fitted[2]))
