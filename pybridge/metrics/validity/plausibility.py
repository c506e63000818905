"""Plausibility checks: values that the spec allows, but that the real table speaks against."""

from collections.abc import Iterator

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.null_distribution import ALPHA, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import GradedScore, grade
from pybridge.table.rules import all_rules, parents_of

_LARGE = 0.1  # the share of people from which it is serious
_COMMON, _MOST_STATES = 5, 600  # people with a label; and labels, whose pairs are counted
_NORMAL_TAIL = 2.44  # the 90th percentile of a normal deviation over its median
_FAR_OUT, _FEWEST_VALUES = (3, 10), 20  # times the real reach, for several values and for one


def implausible_values(real: Profile, other: Profile) -> list[GradedScore]:
    """A score for each variable or pair that has some."""
    return [*_unseen_combinations(real, other), *_far_out(real, other)]


def _unseen_combinations(real: Profile, other: Profile) -> Iterator[GradedScore]:
    """Structural zeros: a common label with another label, or a value, that it never really has.

    Examples are a site in another country, and a pregnancy test in a man. A pair that a rule
    names is judged by that rule.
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
    columns = real.schema.variables
    ruled = [{j, *parents_of(columns, rule)} for j, _, rule in all_rules(columns)]
    for a, b in np.argwhere(unseen >= MIN_CELL_SIZE):
        j, k = int(variables[a]), int(variables[b])
        if (j < k or not real.discrete[k]) and {j, k} not in ruled:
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
