"""A person's columns that follow from their rows in another table."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import quote
from pybridge.trial.linked.derive.cells import groups, people_in
from pybridge.trial.linked.derive.formulas import Aggregate
from pybridge.trial.linked.draft.columns.conditions import CHOICE, FEW, conjunction
from pybridge.trial.linked.draft.columns.proposals import before_start, probe
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found

_MANY = 10  # people; a rarer flag that goes with an event, such as a death, is modelled


def across(
    people: ColumnSearch, column: str, others: Mapping[ColumnSearch, Sequence[str]]
) -> Iterator[Found | None]:
    """A flag for having such rows, a count of them, or the value at one visit.

    `others` has the other tables, each with the columns that do not depend on this one.
    """
    cells, tally = people.rows[column], people.tally(column)
    counts = [
        Aggregate("rows", where=where, table=search.name)
        for search, names in others.items()
        for where in _subsets(search, names)
    ]
    if tally.distinct == len(tally.common) == 2:
        scheduled = {search.name for search in others if search.stated.kind == "measures"}
        calls = [x for x in counts if tally.unusual >= _MANY or x.table in scheduled]
        yield from _has_rows(people, column, list(map(str, calls)))
    if cells.levels or tally.distinct <= 2:
        return
    texts = list(map(str, counts)) if not cells.form.decimals and cells.kind == "number" else []
    for search, names in others.items():
        texts = [*texts, *map(str, _values(people, column, search, names))]
    for text in texts:
        yield people.verdict(
            column, text, cells.differ(people.value(text)), math.log(50 * len(texts))
        )


def _subsets(search: ColumnSearch, names: Sequence[str]) -> Iterator[str | None]:
    """The rows that are often counted: all, those after the start, or those with a flag."""
    yield None
    if search.stated.kind == "measures":
        values = [x for x in getattr(search.stated, "values", ()) if x in names][:1]
        for test in before_start(search)[::2]:
            later = test.replace(" <= ", " > ")
            yield later
            yield from (f"{later} and not is_missing({quote(x)})" for x in values)
    listed = [search.visit] if search.stated.kind == "measures" else names
    for name in (x for x in listed if x in names and x and search.tally(x).distinct <= 2 * FEW):
        tally = search.tally(name)
        if tally.distinct <= 4 or name == search.visit:
            yield from (f"{quote(name)} == {tally.literal(k)}" for k in tally.common if k)


def _each_parameter(search: ColumnSearch) -> list[str | None]:
    """The series of a table that has few, as one of doses has."""
    if not search.series:
        return [None]
    tally, x = search.tally(search.series[0]), quote(search.series[0])
    return [f"{x} == {tally.literal(k)}" for k in tally.common if k and tally.distinct <= 4]


def _has_rows(people: ColumnSearch, column: str, counts: Sequence[str]) -> Iterator[Found | None]:
    tally = people.tally(column)
    for rank, other in (tally.common, tally.common[::-1]):
        chosen = tally.cells.ranks == rank
        tests = [f"{count} > 0" for count in counts]
        cost = CHOICE
        held = {x: cost for x in tests if (chosen > people.mask(x)).mean() < 0.02}
        picked = conjunction(people, held, lambda mask, y=chosen: int((mask != y).sum()))  # type: ignore[misc]
        if picked.terms:
            text = f"{tally.literal(rank)} if {picked.text} else {tally.literal(other)}"
            yield people.verdict(column, text, picked.mask != chosen, picked.cost)


def _values(
    people: ColumnSearch, column: str, search: ColumnSearch, names: Sequence[str]
) -> Iterator[Aggregate]:
    """The series and visits of a table in which people have the value of their column."""
    cells, rows = people.rows[column], search.rows
    if cells.kind != "number":
        return
    some = probe(people, column)
    theirs = np.flatnonzero(np.isin(rows.person, some))
    part, mine = rows.take(theirs), cells[rows.person[theirs]]
    for name in (x for x in getattr(search.stated, "values", ()) if x in names):
        if rows[name].kind != "number":
            continue
        for where in _each_parameter(search):
            yield from (
                Aggregate(f, (quote(name),), where, table=search.name) for f in ("total", "average")
            )
        hits = theirs[~mine.differ(part[name], cells.form)]
        keys = [x for x in (*search.series, search.visit) if x]
        code = groups(np.zeros(len(hits), int), [rows[x][hits] for x in keys])
        shared = people_in(code, rows.person[hits])
        for best in np.argsort(-shared)[:3]:
            if shared[best] >= max(0.75 * len(some), MIN_CELL_SIZE):
                row = hits[code == best][0]
                ranks = {x: int(rows[x].ranks[row]) for x in keys}
                tests = [
                    f"{quote(x)} == {search.tally(x).literal(k)}" for x, k in ranks.items() if k
                ]
                x, time = (quote(name),), search.chronology
                yield Aggregate("first", x, " and ".join(tests) or None, (), time, search.name)
                for before in before_start(search)[:1] if search.visit else ():
                    where = " and ".join([*tests[:-1], before, f"not is_missing({x[0]})"])
                    yield Aggregate("last", x, where, (), time, search.name)
