"""Validity of linked tables: the people who break a rule, and the columns that have no values."""

import math
from collections.abc import Iterator

import numpy as np

from pybridge.metrics.linked.reading import OtherTables
from pybridge.metrics.null_distribution import ALPHA
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.metrics.validity.constraints import RuleCheck
from pybridge.table.cleaning import numbers_of
from pybridge.trial.linked.agreement import broken_links
from pybridge.trial.linked.derive.derivations import Derivations
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.spec import Events, LinkedSpec, Measures, People, Tables, Times
from pybridge.trial.linked.trial import LinkedTrial

_MOST_BROKEN = 0.5  # of the real people; beyond it, a formula only stands in for its column


def link_checks(real: LinkedTrial, tables: Tables) -> list[tuple[RuleCheck, RuleCheck]]:
    """Each rule, in the real tables and in these.

    A formula or a lookup was found in the real rows, so new people may break it by chance. A copy
    or the end of follow-up allows no more than the real people show.
    """
    spec, derivations = real.spec, Derivations.learn(real.tables, real.spec)
    # A time that counts its first day ends one day after the follow-up.
    slack = {rule: np.clip(over.max(initial=0), 0, 1) for rule, _, over in _late(real.tables, spec)}
    sides, found = [], set()
    for side in (real.tables, tables):
        people = {rule: who[over > slack[rule] + 1e-6] for rule, who, over in _late(side, spec)}
        people |= {f"{link.table}: {link.rule}": link.broken for link in broken_links(side, spec)}
        for name, columns in derivations.broken(side, spec).items():
            who = side[name][spec.id].to_numpy()
            people |= {_rule(spec, name, column): who[rows] for column, rows in columns.items()}
            found |= {_rule(spec, name, c) for c in columns if c not in spec.tables[name].copied}
        everybody = np.arange(len(side[spec.people]))
        sides.append(
            {
                rule: RuleCheck("broken_link", rule, (), np.isin(everybody, who), rule not in found)
                for rule, who in people.items()
            }
        )
    kept = [rule for rule, ours in sides[0].items() if ours.broken.mean() <= _MOST_BROKEN]
    return [(sides[0][rule], sides[1][rule]) for rule in kept if rule in sides[1]]


def _rule(spec: LinkedSpec, name: str, column: str) -> str:
    stated = spec.tables[name]
    if column in stated.copied:
        return f"{name}.{column} is the person's {stated.copied[column]}"
    if column in stated.derived:
        return f"{name}.{column} = {stated.derived[column]}"
    if keys := stated.looked_up.get(column):
        return f"{name}.{column} follows from {', '.join(keys)}"
    return f"{name}.{column} is constant" if keys == () else f"{name}: {column} follow their rule"


def _late(tables: Tables, spec: LinkedSpec) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Per column of times: its rule, each row's person, and its time past their follow-up."""
    people = spec.tables[spec.people]
    if not (isinstance(people, People) and people.end):
        return
    followed = follow_up(tables, spec)
    for name, stated in spec.tables.items():
        columns = [stated.time] if isinstance(stated, Measures | Times) else []
        columns += [stated.start, stated.end] if isinstance(stated, Events) else []
        who = tables[name][spec.id].to_numpy()
        for column in filter(None, columns):
            cells = tables[name][column]
            if cells.dtype.kind == "f" or (cells.dtype.kind == "M" and followed.dated):
                since = numbers_of(cells) - followed.start[who] * (cells.dtype.kind == "M")
                over = np.nan_to_num(since - followed.length[who], nan=0, neginf=0)
                yield f"{name}.{column} is not after the person's {people.end}", who, over


def filled_columns(real: LinkedTrial, other: OtherTables) -> list[GradedScore]:
    """The share of the columns with real values that have synthetic ones, and each that has none.

    An empty one is flagged unless the spec says so, it is already told as missing, or so few have
    it that a second sample might have none.
    """
    spec, tables, scores, total = real.spec, other.tables, [], 0
    missing = {r.variable for r in other.faults if r.metric.startswith("missing")}
    fewest = -math.log(ALPHA) * max(len(real) / len(tables[spec.people]), 1)
    for name in real.layouts:
        ours, stated = real.tables[name], spec.tables[name]
        known = ours.columns[ours.notna().any()]
        total += len(known)
        for column in known[tables[name][known].isna().all()]:
            people = ours[spec.id][ours[column].notna()].nunique()
            told = column in stated.empty or not missing.isdisjoint([name, f"{name}.{column}"])
            flag = grade(people >= fewest and not told, column in stated.structure)
            share = people / len(real) if people >= fewest else math.nan
            reason = "few real people have a value" * math.isnan(share)
            fields = ("observed", "empty_column", f"{name}.{column}", share, reason)
            scores.append(GradedScore(*fields, 0, 0, flag))
    return [GradedScore("observed", "filled_columns", ALL, 1 - len(scores) / total, "", 1), *scores]
