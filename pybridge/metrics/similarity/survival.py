"""Kaplan–Meier curves, compared overall and in each arm. Curves that cross show here."""

import numpy as np

from pybridge.analysis.survival import kaplan_meier
from pybridge.metrics.design_effects import of_means
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.score import GradedScore
from pybridge.metrics.wald import WaldStatistic, wald_tests

_QUANTILES = (0.15, 0.35, 0.55, 0.75, 0.9)  # of the real event times
_FEWEST_EVENTS, _FEWEST_AT_RISK = 20, 5
_MARGIN = 0.05


def _curve(time: np.ndarray, event: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A `WaldStatistic`'s rows: the arcsine-root Kaplan–Meier curve, by Greenwood's formula."""
    ordered = np.sort(time)
    share = kaplan_meier(time, event, at)
    times, events = np.unique(time[event == 1], return_counts=True)
    at_risk = len(time) - ordered.searchsorted(times)
    with np.errstate(invalid="ignore", divide="ignore"):
        sums = np.r_[0, np.cumsum(events / at_risk / (at_risk - events))]
        variance = np.fmax(
            sums[times.searchsorted(at, "right")] * share / (1 - share), 1 / np.float64(len(time))
        )
    known = (len(time) - ordered.searchsorted(at) >= _FEWEST_AT_RISK) | (share == 0)
    value = np.where(known, np.arcsin(np.sqrt(share)), np.nan)
    return np.array([value, variance / 4, *np.full((2, len(at)), len(time))])


def survival_curves(real: Profile, other: Profile) -> list[GradedScore]:
    """Survival probabilities, overall and by arm, at the worst of five quantiles of event time."""
    schema = real.schema
    if not schema.having("time"):
        return []
    (j,), (flag,) = schema.having("time"), schema.having("event")
    events = [schema.happened(table.trial.values) for table in (real, other)]
    times = real.columns[j, (events[0] == 1) & real.seen[j]]
    if len(times) < _FEWEST_EVENTS:
        return []
    at, arms, found = np.quantile(times, _QUANTILES), common_arms(real), []
    for table, event in zip((real, other), events, strict=True):
        known = table.seen[j] & ~np.isnan(event)
        groups = [known, *(known & (table.columns[schema.arm] == code) for code, _ in arms)]
        curves = [_curve(table.columns[j, rows], event[rows], at) for rows in groups]
        found.append(WaldStatistic(*np.hstack(curves)))
    names = [schema.names[j], *(f"{schema.names[j]} in arm {label}" for _, label in arms)]
    return wald_tests(
        "survival_share",
        lambda k: (names[k // len(at)], (j, flag)),
        *found,
        margin=_MARGIN,
        shown=lambda angle: np.sin(angle.clip(0, np.pi / 2)) ** 2,
        groups=np.repeat(np.arange(len(names)), len(at)),
        design=real[of_means],
    )
