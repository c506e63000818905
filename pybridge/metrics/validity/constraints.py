"""Constraint violations: values that the spec forbids, or a rule that all real people keep."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.metrics.null_distribution import ALPHA, upper_prediction_limit
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.table.rules import fill_derived
from pybridge.trial.schema import Schema

_LARGE = 0.01  # the share of people from which a broken rule is serious
_MOST_DECIMALS = 6  # beyond these, a column was never rounded


class _Rule(NamedTuple):
    metric: str
    variable: int
    broken: np.ndarray  # per person
    stated: bool = True  # if not, it was learned from the real table, and chance could break it


def _as_attended(real: Profile) -> Schema:
    """The schema, with each visit at the earliest time at which it can be attended.

    Where real people have a visit that was due after their follow-up ended, they came early, and
    so can anyone: by up to half of the time since the visit before.
    """
    schema, times = real.schema, np.array(real.schema.visit_times)
    other_arm = replace(schema, terminal=False).impossible(real.trial.values)
    if not (schema.impossible(real.trial.values) & ~other_arm & real.seen.T).any():
        return schema
    return replace(schema, visit_times=tuple(times - np.diff(times, prepend=0) / 2))


def _rules(table: Profile) -> Iterator[_Rule]:
    schema, real = table.schema, table.real
    cannot_exist = real[_as_attended].impossible(table.trial.values).T
    for j, variable in enumerate(schema.variables):
        cells = table.columns[j]
        if variable.arms is not None or (schema.terminal and variable.visit is not None):
            yield _Rule("cannot_exist", j, cannot_exist[j] & table.seen[j], variable.arms is None)
        if variable.derived is not None:
            yield _Rule("breaks_relation", j, _breaks_relation(table, j), stated=False)
        if variable.discrete:
            continue
        low = -np.inf if variable.minimum is None else variable.minimum
        high = np.inf if variable.maximum is None else variable.maximum
        yield _Rule("out_of_bounds", j, (cells < low) | (cells > high))
        if low < 0 and not (real.columns[j] < 0).any():
            yield _Rule("negative", j, cells < 0, stated=False)
        if variable.decimals < _MOST_DECIMALS:
            off = np.abs(cells - cells.round(variable.decimals)) > 10.0**-variable.decimals / 1000
            yield _Rule("off_precision", j, off, stated=False)
        if variable.after is not None:
            earlier = table.columns[schema.index(variable.after)]
            yield _Rule("out_of_order", j, cells < earlier, stated=False)


def _breaks_relation(table: Profile, j: int) -> np.ndarray:
    return np.abs(table[_implied][:, j] - table.columns[j]) > 0.51 * 10.0 ** -min(
        table.schema.variables[j].decimals, _MOST_DECIMALS
    )


def _implied(table: Profile) -> np.ndarray:
    values = table.trial.values.copy()
    values[:, [variable.derived is not None for variable in table.schema.variables]] = np.nan
    fill_derived(table.schema.variables, values)
    return values


def impossible_values(real: Profile, other: Profile) -> list[GradedScore]:
    """The share of people who break any rule, and a score for each rule that some break."""
    n, m = len(real), len(other)
    scores, anyone = [], np.zeros(m, dtype=bool)
    rules = list(zip(_rules(real), _rules(other), strict=True))
    for ours, (metric, j, broken, stated) in rules:
        if not broken.any():
            continue
        x, share = int(ours.broken.sum()), float(broken.mean())
        limit = 0 if stated and not x else upper_prediction_limit(x + 1, n - x, m, ALPHA / 5) / m
        cosmetic = metric == "off_precision"
        flag = grade(share > limit, share >= _LARGE and not cosmetic)
        fields = ("observed", metric, real.schema.variables[j].name, share, "")
        scores.append(GradedScore(*fields, x / n, limit, flag, (j,)))
        if not cosmetic:
            anyone |= broken
    own = np.any([ours.broken for ours, _ in rules if ours.metric != "off_precision"], axis=0)
    total = GradedScore(
        "observed", "impossible_rows", ALL, float(anyone.mean()), "", float(own.mean())
    )
    return [total, *scores]
