"""Plausibility checks: values that the spec allows, but that the real table speaks against."""

from collections.abc import Iterator

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.null_distribution import ALPHA, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import GradedScore, grade
from pybridge.metrics.validity.derived import broken_derivations

_ALPHA_LEARNED = ALPHA / 5  # as for the other bounds that are learned from the real table
_LARGE = 0.1  # the share of people from which it is serious
_COMMON, _MOST_STATES = 5, 600  # people with a label; and labels, whose pairs are counted
_MOST_ORDERED = 1000  # people, among whom pairs of columns are searched for an order
_NORMAL_TAIL = 2.44  # the 90th percentile of a normal deviation over its median
_FAR_OUT, _FEWEST_VALUES = (3, 10), 20  # times the real reach, for several values and for one


def implausible_values(real: Profile, other: Profile) -> list[GradedScore]:
    """A score for each variable or pair that has some."""
    checks = (
        _orderings,
        _unseen_combinations,
        _far_out,
        _beyond_floor_or_ceiling,
        broken_derivations,
    )
    return [score for check in checks for score in check(real, other)]


def _orderings(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Pairs of numbers in which no real person has the first above the second, and others do."""
    numbers = np.flatnonzero(~real.discrete & real.paired).tolist()
    ours, theirs = (table.columns[numbers, :_MOST_ORDERED] for table in (real, other))
    alpha, names = ALPHA / max(len(numbers), 1) ** 2, real.schema.names
    for at, j in enumerate(numbers):
        kept = ~(ours[at] > ours).any(axis=1)
        for other_at in np.flatnonzero(kept)[(theirs[at] > theirs[kept]).any(axis=1)]:
            k = numbers[other_at]
            if real.schema.variables[k].after == names[j]:
                continue
            n, m = (int((table.seen[j] & table.seen[k]).sum()) for table in (real, other))
            if n and not (real.columns[j] > real.columns[k]).any():
                share = int((other.columns[j] > other.columns[k]).sum()) / m
                limit = upper_prediction_limit(1, n, m, alpha) / m
                fields = ("observed", "exceeds", f"{names[j]}:{names[k]}", share, "", 0.0, limit)
                if share > limit:
                    yield GradedScore(*fields, grade(True, share >= _LARGE), (j, k))


def _unseen_combinations(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Structural zeros: a common label with another label, or a value, that it never really has.

    Examples are a site in another country, and a pregnancy test in a man.
    """
    states = [
        (j, k)
        for j in np.flatnonzero(real.paired).tolist()
        for k in np.flatnonzero(real[level_counts][j] >= _COMMON).tolist()
    ]
    asked = np.flatnonzero(real.paired & ~real.discrete & ~real.seen.all(axis=1)).tolist()
    states = states[:_MOST_STATES]
    variable_of, levels = np.array(states + [(j, -1) for j in asked], int).reshape(-1, 2).T
    counts = []
    for table in (real, other):
        has = np.where(
            levels[:, None] < 0,
            table.seen[variable_of],
            table.columns[variable_of] == levels[:, None],
        )
        has = has.astype(np.float32)
        counts.append(has[: len(states)] @ has.T)
    variables, which = np.unique(variable_of, return_inverse=True)
    member = 1.0 * (which == np.arange(len(variables))[:, None])
    unseen, once = (
        np.rint(member[:, : len(states)] @ cells @ member.T).astype(int)
        for cells in (counts[1] * (counts[0] == 0), counts[0] == 1)
    )
    n, m, alpha = len(real), len(other), ALPHA / max(len(variables) ** 2 / 2, 1)
    for a, b in np.argwhere(unseen >= MIN_CELL_SIZE):
        j, k = int(variables[a]), int(variables[b])
        if j < k or not real.discrete[k]:
            # Good–Turing: a second sample has as many unseen ones as the real has singletons.
            share, singletons = int(unseen[a, b]) / m, int(once[a, b])
            limit = upper_prediction_limit(singletons + 1, n - singletons, m, alpha) / m
            if share > limit:
                fields = ("observed", "unseen_combination", ":".join(real.names([j, k])), share, "")
                yield GradedScore(
                    *fields, singletons / n, limit, grade(True, share >= _LARGE), (j, k)
                )


def _far_out(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Values many times further from the real median than any real value, such as a stray 9999."""
    larger = max(len(other) / len(real), 1)
    for j in np.flatnonzero(~real.discrete).tolist():
        ours, theirs = real.ordered[j], other.ordered[j]
        if len(np.unique(ours)) < _FEWEST_VALUES or not len(theirs):
            continue
        centre = np.median(ours)
        apart = np.abs(ours[ours != centre] - centre)
        middle, outer = np.quantile(apart, [0.5, 0.9])
        heavy = max(outer / middle / _NORMAL_TAIL, 1) ** 2  # a long tail reaches further by chance
        reach = np.abs(theirs - centre) / (apart.max() * heavy * np.cbrt(larger))
        far, wild = (int((reach > times).sum()) for times in _FAR_OUT)
        if wild or far >= MIN_CELL_SIZE * larger:
            fields = ("observed", "far_out", real.schema.variables[j].name, far / len(other), "")
            yield GradedScore(*fields, 0.0, 0.0, grade(True, wild >= MIN_CELL_SIZE), (j,))


def _beyond_floor_or_ceiling(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Values beyond a floor or ceiling: an end of the real range at which people pile up.

    The test is of exceedances, and holds for any distribution. A stated bound is judged as such.
    """
    ends, tests = [], 2 * int((~real.discrete).sum())  # chance also decides which ends are shared
    for j in np.flatnonzero(~real.discrete).tolist():
        variable, ours, theirs = real.schema.variables[j], real.ordered[j], other.ordered[j]
        if len(ours) < _FEWEST_VALUES or not len(theirs):
            continue
        half, counts = 10.0**-variable.decimals / 2, np.unique(ours, return_counts=True)[1]
        if _has_point_mass(counts) and ours[0] not in (0, variable.minimum):
            ends.append((j, "below_floor", int((theirs < ours[0] - half).sum())))
        if _has_point_mass(counts[::-1]) and ours[-1] != variable.maximum:
            ends.append((j, "above_ceiling", int((theirs > ours[-1] + half).sum())))
    for j, metric, beyond in ends:
        n, m = len(real.ordered[j]), len(other.ordered[j])
        if beyond and beyond > (most := upper_prediction_limit(1, n, m, _ALPHA_LEARNED / tests)):
            fields = ("observed", metric, real.schema.variables[j].name, beyond / m, "", 0.0)
            yield GradedScore(*fields, most / m, grade(True, beyond / m >= _LARGE), (j,))


def _has_point_mass(counts: np.ndarray) -> bool:
    """Whether several people have the first value, and more than have either of the next two."""
    return bool(counts[0] >= MIN_CELL_SIZE and (counts[0] > counts[1:3]).all())
