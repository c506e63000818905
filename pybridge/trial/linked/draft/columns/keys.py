"""Functional dependencies: the columns whose values tell another's."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.derive.cells import groups, people_in
from pybridge.trial.linked.derive.formulas import ends
from pybridge.trial.linked.draft.columns.conditions import FEW
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found, is_beyond

_SCREENED = 2500  # rows
_COVERED = 0.5  # the share of rows whose key must be common enough to be listed


def lookups(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Iterator[Found | None]:
    """A column from one key."""
    return _tested(search, column, [(key,) for key in _keys(search, inputs)])


def joint_lookups(
    search: ColumnSearch, column: str, inputs: Sequence[str]
) -> Iterator[Found | None]:
    """A column from two keys, or from the parameter and two of the person's, as a normal range."""
    design, keys = _design(search), _keys(search, inputs)
    small = _unlike(search, [x for x in keys if x in design or search.tally(x).distinct <= FEW])
    leads = [x for x in small if search.single or x in search.stated.structure][: 2 * FEW]
    families: list[Sequence[tuple[str, ...]]] = [
        [(a, b) for a in leads for b in small if b not in leads[: leads.index(a) + 1]]
    ]
    labels = [x for x in small if not search.is_own(x) or x in design[1:]]
    people = search.spec.tables[search.spec.people]
    numbers = [
        x for x in search.of_kind(inputs, "number") if x in people.structure and x not in keys
    ]
    for parameter in (x for x in search.series[:1] if x in inputs):
        families.append([(parameter, x) for x in numbers])
        families.append([(parameter, *x) for x in itertools.combinations(labels, 2)])
        families.append([(parameter, x, number) for x in labels for number in numbers])
    for family in families:
        found = list(_tested(search, column, family))
        yield from found
        if any(each and not each.slips for each in found):
            return


def _design(search: ColumnSearch) -> list[str]:
    return [x for x in (*search.series, search.visit, *getattr(search.stated, "terms", ())) if x]


def _keys(search: ColumnSearch, inputs: Sequence[str]) -> list[str]:
    """The columns of labels, of the design, or of a few numbers."""
    few = [x for x in search.of_kind(inputs, "number") if search.tally(x).distinct <= 2 * FEW]
    return [x for x in inputs if search.rows[x].levels or x in (*few, *_design(search))]


def _tested(
    search: ColumnSearch, column: str, family: Sequence[tuple[str, ...]]
) -> Iterator[Found | None]:
    y = search.rows[column].ranks
    for key in family:
        if (column, key) not in search.memo:
            earlier, later = _neighbours(search, key)
            clashes = np.count_nonzero(y[earlier] != y[later])
            likely = clashes <= 2 + 0.05 * len(earlier) * search.tally(column).unusual / len(y)
            found = _lookup(search, column, key, math.log(len(family))) if likely else None
            search.memo[column, key] = found
        yield search.memo[column, key]


def _unlike(search: ColumnSearch, names: Sequence[str]) -> list[str]:
    """These columns, without those that only recode an earlier one."""
    patterns: dict[bytes, str] = {}
    for name in names:
        if ("pattern", name) not in search.memo:
            codes = pd.factorize(search.rows[name].ranks[search.shuffled[:_SCREENED]])[0]
            search.memo["pattern", name] = codes.tobytes()
        patterns.setdefault(search.memo["pattern", name], name)
    return list(patterns.values())


def _neighbours(search: ColumnSearch, key: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that have the same key."""
    if ("pairs", key) not in search.memo:
        rows, code = search.shuffled[:_SCREENED], 0
        for name in key:
            code = code * len(search.tally(name).counts) + search.rows[name].ranks[rows]
        order = np.argsort(code, kind="stable")
        same = np.flatnonzero(np.diff(np.asarray(code)[order]) == 0)
        search.memo["pairs", key] = rows[order[same]], rows[order[same + 1]]
    pairs: tuple[np.ndarray, np.ndarray] = search.memo["pairs", key]
    return pairs


def _lookup(search: ColumnSearch, column: str, key: tuple[str, ...], cost: float) -> Found | None:
    """The lookup, if the people who share a key agree beyond chance. The first of each is free."""
    rows, tally = search.rows, search.tally(column)
    cell = groups(np.zeros(len(rows), int), [rows[name] for name in key])
    pair = groups(cell, [tally.cells])
    counts = np.bincount(pair)
    example = np.zeros(len(counts), int)
    example[pair] = np.arange(len(pair))
    example = example[counts > 0]
    usual = ends(cell, example[np.lexsort((counts[counts > 0], cell[example]))], last=True)
    slips = len(rows) - int(counts[pair[usual]].sum())
    if slips > allowed_slips(tally.unusual):
        return None
    people = people_in(pair, rows.person)[pair[usual]]
    listed = usual[people >= MIN_CELL_SIZE]
    covered = counts[pair[listed]].sum() / len(rows)
    evidence = float((people - 1) @ tally.surprise[tally.cells.ranks[usual]])
    # A result is drawn beyond the values that are listed, and its number would then be missing.
    result = not set(key).isdisjoint(getattr(search.stated, "values", ()))
    if result and rows[column].kind == "number" and len(usual) - len(listed) > MIN_CELL_SIZE:
        return None
    if (
        (covered < _COVERED and not set(key) <= set(search.stated.structure))
        or len(set(tally.cells.ranks[listed])) < 2
        or not is_beyond(evidence - slips * math.log(len(rows)) * search.single, cost)
        or search.erases_effect(~np.isin(pair, pair[usual]))
    ):
        return None
    numbers = [x for x in key if not rows[x].levels and x not in _design(search)]
    coarseness = tally.distinct / len(usual)
    cost = 2 * (len(key) + len(numbers)) + 1 - coarseness
    terms = getattr(search.stated, "terms", ())  # a rare term falls back on its class
    return Found("looked_up", terms if key == terms[-1:] else key, slips, cost)
