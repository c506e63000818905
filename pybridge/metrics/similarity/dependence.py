"""Dependence beyond pairwise rank correlations: arm effects, curves and interactions.

All is measured by Fisher's z of correlations of ranks and indicators, which resist outliers.
"""

from typing import NamedTuple

import numpy as np

from pybridge.base.matrices import correlations
from pybridge.metrics.design_effects import of_means, of_second_moments
from pybridge.metrics.features import one_hot, one_hot_plan
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.score import GradedScore
from pybridge.metrics.similarity.pairs import ranks
from pybridge.metrics.wald import WaldStatistic, wald_tests

_MOST_PEOPLE = 10_000  # with as many, the margins set the limits, and sampling error does not
_FEWEST = 20  # people behind a correlation
_FEWEST_EFFECTIVE = 6  # people over kurtosis: for an indicator, about those who have the level
_STRONGEST = 0.99
_ARM_MARGIN, _CURVE_MARGIN, _MULTIPLE_MARGIN = 0.075, 0.15, 0.1


def dependence(real: Profile, other: Profile, seed: int) -> list[GradedScore]:
    """Arm differences, non-linear dependence, effect modification and multiple correlations."""
    rng = np.random.default_rng(seed)
    tables = [table.at_most(_MOST_PEOPLE, rng) for table in (real, other)]
    tests = (arm_differences, nonlinear, effect_modification, multiple_correlations)
    return [score for test in tests for score in test(*tables)]


def _standardized(rows: np.ndarray) -> np.ndarray:
    """Rows of mean 0 and variance 1. One that is constant, or that few people decide, is NaN."""
    seen = ~np.isnan(rows)
    people, filled = seen.sum(axis=1, keepdims=True), np.where(seen, rows, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = np.where(seen, filled - filled.sum(axis=1, keepdims=True) / people, 0)
        squares = centred * centred
        total = squares.sum(axis=1, keepdims=True)
        enough = total**2 >= _FEWEST_EFFECTIVE * (squares * squares).sum(axis=1, keepdims=True)
        usable = seen & enough & (total > 1e-9 * people)
        return np.where(usable, centred / np.sqrt(total / people), np.nan)


def fisher_z(a: np.ndarray, b: np.ndarray) -> WaldStatistic:
    """(a, b): Fisher's z of each standardized row of `a` with each of `b`.

    Its variance is the larger of the normal theory's and the one that assumes no distribution.
    That rests on fourth moments, so it is given a third of the people as degrees of freedom.
    """
    r = correlations(a, b).clip(-_STRONGEST, _STRONGEST)
    (x, in_x), (y, in_y) = ((np.nan_to_num(rows), 1.0 * ~np.isnan(rows)) for rows in (a, b))
    people, xx, yy = in_x @ in_y.T, x * x, y * y
    odd, even = (xx * x) @ y.T + x @ (yy * y).T, (xx * xx) @ in_y.T + in_x @ (yy * yy).T
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = ((1 + r * r / 2) * (xx @ yy.T) - r * odd + r * r / 4 * even) / people
        variance = np.maximum(spread / (1 - r * r) ** 2, 1) / (people - 3)
        # Two rare levels have too few people in common for their product to be near normal.
        kurtoses = np.outer((xx * xx).sum(1) / in_x.sum(1), (yy * yy).sum(1) / in_y.sum(1))
    enough = people >= np.fmax(_FEWEST, 3 * kurtoses)
    return WaldStatistic(np.where(enough, np.arctanh(r), np.nan), variance, people, people / 3)


def _features(table: Profile) -> np.ndarray:
    """(features, people): standardized ranks, and indicators of unordered levels."""
    return _standardized(one_hot(table.real, table[ranks]))


def _flat(statistic: WaldStatistic, wanted: np.ndarray | None = None) -> WaldStatistic:
    return statistic.at(np.ones(statistic.value.shape, bool) if wanted is None else wanted)


def arm_differences(real: Profile, other: Profile) -> list[GradedScore]:
    """Per variable of any role, its correlation with the arm on which the tables differ most."""
    schema, variable_of = real.schema, real.real[one_hot_plan][0]
    arms = common_arms(real.real)
    arms = arms[1:] if len(arms) == 2 else arms
    if not arms:
        return []
    codes, free = np.array([code for code, _ in arms])[:, None], variable_of != schema.arm
    found = [
        _flat(fisher_z(t[_features][free], _standardized(1.0 * (t.columns[schema.arm] == codes))))
        for t in (real, other)
    ]
    groups = np.repeat(variable_of[free], len(arms)).tolist()

    def subject(at: int) -> tuple[str, tuple[int, ...]]:
        return schema.variables[groups[at]].name, (groups[at],)

    return wald_tests(
        "arm_difference",
        subject,
        *found,
        margin=_ARM_MARGIN,
        shown=np.tanh,
        groups=groups,
        design=real.real[of_means],
        relation=True,
    )


class _Basis(NamedTuple):
    """Rows of functions of one variable each."""

    rows: np.ndarray
    variable_of: np.ndarray
    degrees: np.ndarray  # of a polynomial in the rank; 0 for an indicator


def _basis(table: Profile) -> _Basis:
    """The features, and each rank's orthogonal polynomials of degree 2 and 3."""
    variable_of, levels = table.real[one_hot_plan]
    kept = table.real.paired[variable_of]
    rows, variable_of, ordered = table[_features][kept], variable_of[kept], levels[kept] < 0
    curved = ordered & np.array([len(table.schema.variables[j].levels) != 2 for j in variable_of])
    powers = [rows[curved]]
    for _ in range(2):
        power = _standardized(powers[-1] * powers[0])
        for lower in powers:
            people = np.maximum((~np.isnan(lower)).sum(axis=1, keepdims=True), 1)
            power = power - lower * np.nansum(power * lower, axis=1, keepdims=True) / people
        powers.append(_standardized(power))
    degrees = np.r_[1 * ordered, np.repeat([2, 3], curved.sum())]
    return _Basis(
        np.vstack([rows, *powers[1:]]), np.r_[variable_of, np.tile(variable_of[curved], 2)], degrees
    )


def nonlinear(real: Profile, other: Profile) -> list[GradedScore]:
    """Components of the smooth test of independence (Kallenberg and Ledwina, 1999).

    They are the correlations of polynomials in two variables' ranks, or of an unordered level with
    one. A U shape, an S shape and a spread that grows each show in one. Per variable, the score
    is the component that differs most.
    """
    bases = _basis(real), _basis(other)
    _, variable_of, degrees = bases[0]
    a, b = np.flatnonzero(degrees != 1), np.flatnonzero(degrees <= 2)
    first, second = np.meshgrid(a, b, indexing="ij")
    wanted = (variable_of[first] != variable_of[second]) & (degrees[first] + degrees[second] <= 4)
    wanted &= (degrees[second] == 1) | (degrees[first] == 3) | (first < second)
    ours, theirs = (_flat(fisher_z(rows[a], rows[b]), wanted) for rows, *_ in bases)
    j, k, names = variable_of[first[wanted]], variable_of[second[wanted]], real.schema.names

    def subject(at: int) -> tuple[str, tuple[int, ...]]:
        return f"{names[j[at]]}:{names[k[at]]}", (int(j[at]), int(k[at]))

    return wald_tests(
        "nonlinear_dependence",
        subject,
        ours,
        theirs,
        margin=_CURVE_MARGIN,
        shown=np.tanh,
        groups=j,
        design=real.real[of_second_moments],
        relation=True,
    )


def effect_modification(real: Profile, other: Profile) -> list[GradedScore]:
    """Effect modification: how a baseline variable's correlation with the outcome varies by arm."""
    schema, variable_of = real.schema, real.real[one_hot_plan][0]
    early = np.flatnonzero(np.isin(variable_of, schema.having("baseline")))
    late = np.flatnonzero(np.isin(variable_of, schema.having("outcome", "time", "event")))
    found = []
    for table in (real, other):
        control = table.columns[schema.arm] == schema.control
        a, b = (
            _flat(
                fisher_z(*(_standardized(table[_features][np.ix_(f, rows)]) for f in (early, late)))
            )
            for rows in (~control, control)
        )
        found.append(WaldStatistic(a.value - b.value, *np.add(a[1:], b[1:])))
    j, k = (
        part.ravel().tolist()
        for part in np.meshgrid(variable_of[early], variable_of[late], indexing="ij")
    )

    def subject(at: int) -> tuple[str, tuple[int, ...]]:
        return f"{schema.names[k[at]]}:{schema.names[j[at]]}", (k[at], j[at])

    return wald_tests(
        "effect_modification",
        subject,
        *found,
        margin=_CURVE_MARGIN,
        groups=j,
        relation=True,
        design=real.real[of_second_moments],
    )


def multiple_correlations(real: Profile, other: Profile) -> list[GradedScore]:
    """Each variable's multiple correlation with the others, by ridge regression on the real table.

    The real correlation is cross-validated by leave-one-out. A column that has become independent
    of all the others shows here sooner than in any one pair.
    """
    variable_of, levels = real.real[one_hot_plan]
    kept = real.real.paired[variable_of] & ~np.isnan(real[_features]).all(axis=1)
    if kept.sum() < 2:
        return []
    (ours, theirs), variable_of = (
        (table[_features][kept] for table in (real, other)),
        variable_of[kept],
    )
    x, new = np.nan_to_num(ours), np.nan_to_num(theirs)
    # One inverse gives every variable's regression on the rest, with its leverages.
    precision = np.linalg.inv(x @ x.T + len(x) * np.eye(len(x)))
    pivots, solved = precision.diagonal()[:, None], precision @ x
    leverage = (x * solved).sum(axis=0) - solved**2 / pivots
    predicted = x - solved / pivots / (1 - leverage), new - precision @ new / pivots
    targets, found = np.flatnonzero(levels[kept] < 0), []
    for actual, prediction in zip((ours, theirs), predicted, strict=True):
        prediction = _standardized(np.where(np.isnan(actual), np.nan, prediction)[targets])
        found.append(fisher_z(actual[targets], prediction).at(np.diag_indices(len(targets))))
    # Without a relation, a left-one-out correlation varies twice as much as a plain one.
    found[0] = found[0]._replace(variance=found[0].variance * (2 - np.tanh(found[0].value) ** 2))
    partners = np.abs(precision - np.diag(precision.diagonal())).argmax(axis=1)

    def subject(at: int) -> tuple[str, tuple[int, ...]]:
        j, k = variable_of[[targets[at], partners[targets[at]]]].tolist()
        return real.schema.variables[j].name, (j, k)

    return wald_tests(
        "multiple_correlation",
        subject,
        *found,
        margin=_MULTIPLE_MARGIN,
        shown=np.tanh,
        relation=True,
        falls_only=True,
        design=real.real[of_second_moments],
    )
