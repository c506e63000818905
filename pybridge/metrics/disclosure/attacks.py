"""Simulated attacks: singling out, linkability, attribute inference and membership inference.

Each is scored as Giomi and others (2023) do, by the share of a baseline's failures that it turns
into successes. With a holdout, the baseline is the attack on people whom the generator never saw.
Without one, it is the attack on each real person with the other real people as the released table,
which is what a second sample would give away.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri

from pybridge.analysis.estimates import Z
from pybridge.analysis.ranks import share_below
from pybridge.metrics.kernels import isolates, nearest_without
from pybridge.metrics.neighbours import (
    distance_blocks,
    distance_input,
    gower_scaled,
    in_sd_units,
    k_least,
    nearest,
    shares_within,
    standard_deviations,
)
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade

MOST_TARGETS = 500
_FEWEST_PEOPLE = 20
_TOLERANCE = 0.2  # in SDs: a number described, or guessed, to within this is right
_RARE = 0.1  # people expected to fit a description by chance
_LINKED, _SCALE_NEIGHBOUR = (
    3,
    5,
)  # nearest rows: those that two halves may share, and that set the scale
_MARGINS = {"membership_risk": 0.3}  # any fitted model is somewhat nearer to its own sample
_MARGIN, _SERIOUS = 0.15, 0.5


class Risk(msgspec.Struct, frozen=True):
    """One attack's rate of success, its baseline's, and the risk with its 95% interval."""

    metric: str
    variable: str  # the attribute that is inferred, or "all"
    success: float
    baseline: float
    risk: float  # 0 for no gain over the baseline, and 1 for an attack that never fails
    lower: float
    upper: float


class _Attack(NamedTuple):
    """An attack's targets, and the table that the attacker holds."""

    targets: Profile
    released: Profile
    own: np.ndarray | None = None  # each target's row in that table, which is left out; or -1


def risks(
    real: Profile, other: Profile, holdout: Profile | None, seed: int
) -> tuple[list[Risk], list[GradedScore]]:
    """The four risks, with attribute inference also by variable; and the same as scores."""
    rng, tables = np.random.default_rng(seed), [real, other, holdout or real]
    if min(map(len, tables)) < _FEWEST_PEOPLE:
        return [], []
    chosen = rng.permutation(len(real))[:MOST_TARGETS]
    targets = real.rows(chosen)
    if holdout is None:
        kept = rng.permutation(len(real))[: len(other) + 1]
        place = np.full(len(real), -1)
        place[kept] = np.arange(len(kept))
        released = other.rows(rng.permutation(len(other))[: len(real) - 1])
        attacks = _Attack(targets, released), _Attack(targets, real.rows(kept), place[chosen])
        described = _singled_out(targets, chosen, rng)
    else:
        outsiders = holdout.at_most(MOST_TARGETS, rng)
        attacks = _Attack(targets, other), _Attack(outsiders, other)
        described = _singled_out(outsiders, None, rng)
    singled_out = _singled_out(other.at_most(MOST_TARGETS, rng), None, rng)
    half = _half(real, rng)
    (guessed, ratios), (guessed_baseline, baseline_ratios) = map(_infer_attributes, attacks)
    linked, linked_baseline = (_linked(attack, half) for attack in attacks)
    rates: list[tuple[str, int | None, np.ndarray, np.ndarray]] = [
        ("singling_out_risk", None, singled_out, described),
        ("linkability_risk", None, linked, linked_baseline),
        *_inference_rates(real, guessed, guessed_baseline),
    ]
    # People who are each other's nearest succeed together, which can double a rate's variance.
    results = [_score(real, metric, j, *_rate(a), *_rate(b, 2)) for metric, j, a, b in rates]
    wins, losses = (
        share_below(np.sort(-baseline_ratios), -ratios),
        share_below(np.sort(-ratios), -baseline_ratios),
    )
    variance = (wins.var() + 1 / len(wins)) / len(wins) + 2 * losses.var() / len(losses)
    results.append(_score(real, "membership_risk", None, float(wins.mean()), variance, 0.5, 0))
    found, scores = [risk for risk, _ in results], [score for _, score in results]
    if holdout is None and not found[-1].lower:
        # A table that is tidier than real people helps an attack on anybody, member or not, and
        # this baseline cannot show that. So an attack counts only if members are also nearer.
        scores[:-1] = [replace(r, limit=math.nan, flag="") for r in scores[:-1]]
    return found, scores


def most_exposed(risks: Iterable[Risk]) -> Risk | None:
    """The attribute inference with the highest lower confidence limit, if any was made."""
    by_variable = (risk for risk in risks if risk.variable != ALL)
    return max(by_variable, key=lambda risk: (risk.lower, risk.risk), default=None)


def _singled_out(rows: Profile, own: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Singling out: per row, whether a description made of it fits exactly one real person.

    The description takes its variables in a random order, until it is too rare to fit by chance.
    """
    cells, pool = (distance_input(in_sd_units(table, _TOLERANCE)) for table in (rows, rows.real))
    order = rng.random(cells.shape).argsort(axis=0)
    shares = np.take_along_axis(shares_within(cells, pool, 1, own is not None), order, axis=0)
    used = np.empty(cells.shape, bool)
    np.put_along_axis(used, order, np.cumprod(shares, 0) > shares * _RARE / len(rows.real), axis=0)
    return isolates(cells, pool, np.full(len(rows), -1) if own is None else own, used)


def _half(real: Profile, rng: np.random.Generator) -> np.ndarray:
    """A random half of the variables, with half of the numbers."""
    order = np.lexsort((rng.random(len(real.columns)), real.discrete))
    return np.isin(np.arange(len(order)), order[::2])


def _linked(attack: _Attack, half: np.ndarray) -> np.ndarray:
    """Linkability: per target, whether both halves of their record lead to one released row."""
    queries, pool = attack.targets[gower_scaled], attack.released[gower_scaled]
    a, b = (nearest(queries[part], pool[part], _LINKED, attack.own)[0] for part in (half, ~half))
    return (a[:, :, None] == b[:, None, :]).any(axis=(1, 2))


def _infer_attributes(attack: _Attack) -> tuple[np.ndarray, np.ndarray]:
    """Attribute inference by the nearest neighbour, and the statistic of membership inference.

    The first is (variables, targets): whether the row nearest on all other variables has the
    target's value, or NaN for no value. The second is each target's distance to the nearest row
    over that to the fifth, which is small for a member whether they are typical or not.
    """
    targets, released, own = attack
    queries, pool = targets[gower_scaled], released[gower_scaled]
    rows, ratios = np.empty(queries.shape, int), np.empty(len(targets))
    for block, distances in distance_blocks(queries, pool, own):
        rows[:, block] = nearest_without(distances, np.ascontiguousarray(queries[:, block]), pool)
        first, last = k_least(distances, _SCALE_NEIGHBOUR)[1].T[[0, -1]]
        ratios[block] = (first + 1e-6) / (last + 1e-6)
    real = targets.real
    tolerance = np.where(real.discrete, 0, _TOLERANCE * real[standard_deviations])[:, None]
    right = (
        np.abs(np.take_along_axis(released.columns, rows, axis=1) - targets.columns) <= tolerance
    )
    return np.where(targets.seen, right, np.nan), ratios.round(4)


def _inference_rates(
    real: Profile, right: np.ndarray, baseline: np.ndarray
) -> Iterator[tuple[str, int | None, np.ndarray, np.ndarray]]:
    """The successes of attack and baseline: per target over all variables, then per variable."""
    counts = [(~np.isnan(guesses)).sum(axis=1) for guesses in (right, baseline)]
    wrong = counts[1] - np.nansum(baseline, axis=1)
    attributes = np.flatnonzero((np.minimum(*counts) >= _FEWEST_PEOPLE) & (wrong >= 5))
    if len(attributes):
        parts = [
            (~np.isnan(x[attributes]), np.nan_to_num(x[attributes])) for x in (right, baseline)
        ]
        a, b = (hits.sum(0)[seen.any(0)] / seen.sum(0)[seen.any(0)] for seen, hits in parts)
        yield "inference_risk", None, a, b
    for j in attributes.tolist():
        a, b = (guesses[j, ~np.isnan(guesses[j])] for guesses in (right, baseline))
        yield "inference_risk", j, a, b


def _rate(successes: np.ndarray, inflation: float = 1) -> tuple[float, float]:
    """The mean, and its variance with one success and one failure added."""
    padded = np.r_[successes, 0, 1]
    return float(successes.mean()), inflation * float(padded.var()) / len(padded)


def _score(
    real: Profile,
    metric: str,
    j: int | None,
    success: float,
    variance: float,
    baseline: float,
    baseline_variance: float,
) -> tuple[Risk, GradedScore]:
    """The risk (success − baseline) / (1 − baseline), with its delta-method interval, graded."""
    headroom = max(1 - baseline, math.sqrt(baseline_variance))
    risk = (success - baseline) / headroom
    error = math.sqrt(variance + (1 - risk) ** 2 * baseline_variance) / headroom
    null_error = math.sqrt(variance + baseline_variance) / headroom
    tests = 1 if j is None else len(real.columns)
    limit = max(-float(ndtri(ALPHA / tests)) * null_error, _MARGINS.get(metric, _MARGIN))
    far = max(-float(ndtri(ALPHA_SERIOUS / tests)) * null_error, _SERIOUS)
    name, involves = (ALL, ()) if j is None else (real.schema.variables[j].name, (j,))
    shown = np.clip([risk, risk - Z * error, risk + Z * error], 0, 1).tolist()
    fields = ("observed", metric, name, shown[0], "", 0.0, min(limit, 1))
    score = GradedScore(*fields, grade(risk > limit, risk > far), involves)
    return Risk(metric, name, success, baseline, *shown), score
