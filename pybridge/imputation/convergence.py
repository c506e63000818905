"""Whether chained equations have converged, from a statistic's trace: (iterations, chains)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from pybridge.base.notes import Note

STEP = "convergence"  # of its notes
FEWEST_ITERATIONS = 4  # from which a trace is judged
_FORGOTTEN = 0.01  # the share of its start that a mixed chain may keep
_LEVEL = 0.05  # of the test, over all the variables
_ROUNDING = 1e-9


class Mixing(NamedTuple):
    """How fast a variable's chains forget their start."""

    autocorrelation: float = math.nan  # at lag 1
    mixed: bool | None = None  # None if the trace is too short, or constant


def r_hat(trace: np.ndarray) -> float:
    """The rank-normalized split R-hat (Vehtari et al. 2021): the larger of bulk and folded."""
    if not _can_judge(trace):
        return math.nan
    half = len(trace) // 2
    halves = np.hstack([trace[:half], trace[-half:]])
    folded = np.abs(halves - np.median(halves))
    bulk, tails = (_scale_reduction(_normal_scores(x)) for x in (halves, folded))
    return float(np.fmax(bulk, tails))


def mixing(traces: Mapping[str, np.ndarray]) -> dict[str, Mixing]:
    """Per variable, a one-sided t test of the first-order autoregression of its chain means.

    After t iterations, chains of autocorrelation ρ keep the share ρ**t of their start. They have
    not mixed if that is significantly over 1%, by Bonferroni's correction. All chains share the
    intercept, so a common drift and chains that stay apart both raise ρ.
    """
    judged = {name: trace for name, trace in traces.items() if _can_judge(trace)}
    found = dict.fromkeys(traces, Mixing())
    for name, trace in judged.items():
        before, after = ((x - x.mean()).ravel() for x in (trace[:-1], trace[1:]))
        if _varies(trace[:-1]):
            slope, df = (before @ after) / (before @ before), len(before) - 2
            error = math.sqrt(np.square(after - slope * before).sum() / df / (before @ before))
            t = (slope - _FORGOTTEN ** (1 / len(trace))) / max(error, _ROUNDING)
            found[name] = Mixing(float(slope), bool(stdtr(df, -t) >= _LEVEL / len(judged)))
    return found


def mixing_notes(traces: Mapping[str, np.ndarray]) -> tuple[Note, ...]:
    """A warning for each variable whose chains have not mixed."""
    message = (
        "its chains have not mixed, so its imputations still depend on their random start. Use "
        "several times as many iterations; if that fails, look for columns that determine "
        "each other"
    )
    return tuple(
        Note(STEP, name, message) for name, x in mixing(traces).items() if x.mixed is False
    )


def _can_judge(trace: np.ndarray) -> bool:
    return len(trace) >= FEWEST_ITERATIONS and bool(np.isfinite(trace).all()) and _varies(trace)


def _varies(trace: np.ndarray) -> bool:
    return bool(np.ptp(trace) > _ROUNDING * np.abs(trace).max())


def _normal_scores(x: np.ndarray) -> np.ndarray:
    """Blom's scores of all the values together. Ties share their mean rank."""
    ordered = np.sort(x, axis=None)
    ranks = (np.searchsorted(ordered, x, "left") + np.searchsorted(ordered, x, "right") + 1) / 2
    return ndtri((ranks - 3 / 8) / (x.size + 1 / 4))


def _scale_reduction(x: np.ndarray) -> float:
    within, between = x.var(axis=0, ddof=1).mean(), x.mean(axis=0).var(ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sqrt(1 - 1 / len(x) + between / within))
