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
    in_widths,
    least,
    nearest,
    shares_within,
    standard_deviations,
    steps,
    unit_columns,
)
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade

MOST_TARGETS = 500
_FEWEST_PEOPLE = 20
_TOLERANCE = 0.2  # in SDs: a number described, or guessed, to within this is right
_RARE = 0.1  # people expected to fit a description by chance
_LINKED, _AROUND = 3, 5  # nearest rows: those that two halves may share, and that set the scale
_MARGINS = {"membership_risk": 0.3}  # any fitted model is somewhat nearer to its own sample
_MARGIN, _SERIOUS = 0.15, 0.5


class Risk(msgspec.Struct, frozen=True):
    """One attack's rate of success, its baseline's, and the risk with its 95% interval."""

    metric: str
    variable: str  # the secret that is inferred, or "all"
    success: float
    baseline: float
    risk: float  # 0 for no gain over the baseline, and 1 for an attack that never fails
    lower: float
    upper: float


class _Attack(NamedTuple):
    """Whom an attack is on, and the table that the attacker holds."""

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
    (guessed, ratios), (guessed_anyway, usual) = map(_guesses, attacks)
    linked, linked_anyway = (_linked(attack, half) for attack in attacks)
    rates: list[tuple[str, int | None, np.ndarray, np.ndarray]] = [
        ("singling_out_risk", None, singled_out, described),
        ("linkability_risk", None, linked, linked_anyway),
        *_secrets(real, guessed, guessed_anyway),
    ]
    # People who are each other's nearest succeed together, which can double a rate's variance.
    scored = [_score(real, metric, j, *_rate(a), *_rate(b, 2)) for metric, j, a, b in rates]
    wins, losses = share_below(np.sort(-usual), -ratios), share_below(np.sort(-ratios), -usual)
    variance = (wins.var() + 1 / len(wins)) / len(wins) + 2 * losses.var() / len(losses)
    scored.append(_score(real, "membership_risk", None, float(wins.mean()), variance, 0.5, 0))
    found, readings = [risk for risk, _ in scored], [reading for _, reading in scored]
    if holdout is None and not found[-1].lower:
        # A table that is tidier than real people helps an attack on anybody, member or not, and
        # this baseline cannot show that. So an attack counts only if members are also nearer.
        readings[:-1] = [replace(r, limit=math.nan, flag="") for r in readings[:-1]]
    return found, readings


def most_exposed(risks: Iterable[Risk]) -> Risk | None:
    """The attribute inference with the highest lower confidence limit, if any was made."""
    by_variable = (risk for risk in risks if risk.variable != ALL)
    return max(by_variable, key=lambda risk: (risk.lower, risk.risk), default=None)


def _singled_out(rows: Profile, own: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """Per row, whether a description made of it fits exactly one real person.

    The description takes its variables in a random order, until it is too rare to fit by chance.
    """
    cells, known = (steps(in_widths(table, _TOLERANCE)) for table in (rows, rows.real))
    order = rng.random(cells.shape).argsort(axis=0)
    shares = np.take_along_axis(shares_within(cells, known, 1, own is not None), order, axis=0)
    used = np.empty(cells.shape, bool)
    np.put_along_axis(used, order, np.cumprod(shares, 0) > shares * _RARE / len(rows.real), axis=0)
    return isolates(cells, known, np.full(len(rows), -1) if own is None else own, used)


def _half(real: Profile, rng: np.random.Generator) -> np.ndarray:
    """A random half of the variables, with half of the numbers."""
    order = np.lexsort((rng.random(len(real.columns)), real.discrete))
    return np.isin(np.arange(len(order)), order[::2])


def _linked(attack: _Attack, half: np.ndarray) -> np.ndarray:
    """Per target, whether the two halves of their record lead to the same released row."""
    asked, known = attack.targets[unit_columns], attack.released[unit_columns]
    a, b = (nearest(asked[part], known[part], _LINKED, attack.own)[0] for part in (half, ~half))
    return (a[:, :, None] == b[:, None, :]).any(axis=(1, 2))


def _guesses(attack: _Attack) -> tuple[np.ndarray, np.ndarray]:
    """(variables, targets): whether the row nearest on all else has the value; NaN for no value.

    And per target, the distance to the nearest row over that to the fifth, which is small for
    somebody whom the table stands near to, whether they are usual or not.
    """
    targets, released, own = attack
    asked, known = targets[unit_columns], released[unit_columns]
    rows, ratios = np.empty(asked.shape, int), np.empty(len(targets))
    for block, distances in distance_blocks(asked, known, own):
        rows[:, block] = nearest_without(distances, np.ascontiguousarray(asked[:, block]), known)
        first, last = least(distances, _AROUND)[1].T[[0, -1]]
        ratios[block] = (first + 1e-6) / (last + 1e-6)
    real = targets.real
    reach = np.where(real.discrete, 0, _TOLERANCE * real[standard_deviations])[:, None]
    right = np.abs(np.take_along_axis(released.columns, rows, axis=1) - targets.columns) <= reach
    return np.where(targets.seen, right, np.nan), ratios.round(4)


def _secrets(
    real: Profile, right: np.ndarray, anyway: np.ndarray
) -> Iterator[tuple[str, int | None, np.ndarray, np.ndarray]]:
    """Each target's share of right guesses, and then the guesses of each variable."""
    counts = [(~np.isnan(guesses)).sum(axis=1) for guesses in (right, anyway)]
    wrong = counts[1] - np.nansum(anyway, axis=1)
    secrets = np.flatnonzero((np.minimum(*counts) >= _FEWEST_PEOPLE) & (wrong >= 5))
    if len(secrets):
        parts = [(~np.isnan(x[secrets]), np.nan_to_num(x[secrets])) for x in (right, anyway)]
        a, b = (hits.sum(0)[seen.any(0)] / seen.sum(0)[seen.any(0)] for seen, hits in parts)
        yield "inference_risk", None, a, b
    for j in secrets.tolist():
        a, b = (guesses[j, ~np.isnan(guesses[j])] for guesses in (right, anyway))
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
    its_variance: float,
) -> tuple[Risk, GradedScore]:
    room = max(1 - baseline, math.sqrt(its_variance))
    risk = (success - baseline) / room
    error = math.sqrt(variance + (1 - risk) ** 2 * its_variance) / room
    by_chance = math.sqrt(variance + its_variance) / room
    tests = 1 if j is None else len(real.columns)
    limit = max(-float(ndtri(ALPHA / tests)) * by_chance, _MARGINS.get(metric, _MARGIN))
    far = max(-float(ndtri(ALPHA_SERIOUS / tests)) * by_chance, _SERIOUS)
    name, involves = (ALL, ()) if j is None else (real.schema.variables[j].name, (j,))
    shown = np.clip([risk, risk - Z * error, risk + Z * error], 0, 1).tolist()
    score = ("observed", metric, name, shown[0], "", 0.0, min(limit, 1))
    reading = GradedScore(*score, grade(risk > limit, risk > far), involves)
    return Risk(metric, name, success, baseline, *shown), reading
