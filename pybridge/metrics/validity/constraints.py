"""Constraint violations: the people who break a rule, stated or found, or the spec's bounds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.metrics.null_distribution import ALPHA, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.privacy.rule_text import without_lost_labels
from pybridge.table.rules import all_rules, broken, describe, parents_of
from pybridge.trial.schema import Schema, Variable

_LARGE = 0.01  # the share of people from which a broken rule is serious
_MOST_DECIMALS = 6  # beyond these, a column was never rounded


class RuleCheck(NamedTuple):
    """A rule or a bound, and the people of one table who break it."""

    metric: str
    subject: str  # the rule's text, or the variable's name
    involves: tuple[int, ...]
    broken: np.ndarray  # per person
    stated: bool = True  # if not, it was learned from the real table, and chance could break it


def _as_attended(real: Profile) -> Schema:
    """The schema, with each visit at the earliest time at which it can be attended.

    Where real people have a visit that was due after their follow-up ended, they came early, and
    so can anyone: by up to half of the time since the visit before.
    """
    schema, times = real.schema, np.array(real.schema.visit_times)
    other_arm = replace(schema, terminal=False).unscheduled(real.trial.values)
    if not (schema.unscheduled(real.trial.values) & ~other_arm & real.seen.T).any():
        return schema
    return replace(schema, visit_times=tuple(times - np.diff(times, prepend=0) / 2))


def _column_checks(table: Profile) -> Iterator[RuleCheck]:
    schema, real = table.schema, table.real
    cannot_exist = real[_as_attended].unscheduled(table.trial.values).T
    for j, variable in enumerate(schema.variables):
        cells, about = table.columns[j], (variable.name, (j,))
        if variable.arms is not None or (schema.terminal and variable.visit is not None):
            there = cannot_exist[j] & table.seen[j]
            yield RuleCheck("cannot_exist", *about, there, variable.arms is None)
        if variable.discrete:
            continue
        low = -np.inf if variable.minimum is None else variable.minimum
        high = np.inf if variable.maximum is None else variable.maximum
        yield RuleCheck("out_of_bounds", *about, (cells < low) | (cells > high))
        if low < 0 and not (real.columns[j] < 0).any():
            yield RuleCheck("negative", *about, cells < 0, stated=False)
        if variable.decimals < _MOST_DECIMALS:
            off = np.abs(cells - cells.round(variable.decimals)) > 10.0**-variable.decimals / 1000
            yield RuleCheck("off_precision", *about, off, stated=False)


def rule_checks(variables: Sequence[Variable], table: Profile) -> list[RuleCheck]:
    """Each rule of the `variables`. They have the rare labels that the table's schema masks."""
    shown = without_lost_labels(variables, table.schema.variables)
    both = zip(all_rules(variables), all_rules(shown), strict=True)
    return [
        RuleCheck(
            "broken_rule",
            describe(variables[j], form, masked),
            tuple(dict.fromkeys([j, *parents_of(variables, rule)])),
            broken(variables, table.trial.values, j, form, rule),
            not rule.found,
        )
        for (j, form, rule), (*_, masked) in both
    ]


def impossible_values(
    real: Profile, other: Profile, rules: Sequence[tuple[RuleCheck, RuleCheck]]
) -> list[GradedScore]:
    """The share of people who break anything, a score for each rule, and one per broken bound.

    `rules` holds the `rule_checks` of both tables.
    """
    n, m = len(real), len(other)
    scores, (own, anyone) = [], (np.zeros(people, dtype=bool) for people in (n, m))
    for ours, theirs in [*rules, *zip(_column_checks(real), _column_checks(other), strict=True)]:
        if not (cosmetic := ours.metric == "off_precision"):
            own, anyone = own | ours.broken, anyone | theirs.broken
        if not (theirs.broken.any() or ours.metric in ("broken_rule", "broken_link")):
            continue
        x, share = int(ours.broken.sum()), float(theirs.broken.mean())
        exact = ours.stated and not x
        limit = 0 if exact else upper_prediction_limit(x + 1, n - x, m, ALPHA / 5) / m
        flag = grade(share > limit, share >= _LARGE and not cosmetic)
        fields = ("observed", ours.metric, ours.subject, share, "")
        scores.append(GradedScore(*fields, x / n, limit, flag, ours.involves))
    fields = ("observed", "impossible_rows", ALL, float(anyone.mean()), "")
    return [GradedScore(*fields, float(own.mean())), *scores]
