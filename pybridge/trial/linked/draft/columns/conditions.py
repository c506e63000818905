"""Conditions that pick rows, and the flags that they set: on all such rows, or on the first."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import quote
from pybridge.table.rule_search.formula_text import threshold_text
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.derive.cells import groups
from pybridge.trial.linked.derive.formulas import Aggregate, ends, evaluate
from pybridge.trial.linked.draft.columns.search import LOOSE, ColumnSearch, Found
from pybridge.trial.linked.draft.conventions import FIRST_OCCURRENCE, first
from pybridge.trial.linked.spec import People

FEW = 12  # the values of a column that a condition may list, unless it is of the structure
_LAGS = (1, 2, 3, 7, 14, 28, 30, 60, 90)  # the days after treatment that are often still counted
_ONE_EACH = 0.7  # as `LOOSE`, for a flag on one row of each series, which programs rely on
_MOST_TERMS, _MOST_DATES = 4, 8
CHOICE = math.log(50)  # the cost of choosing one condition
_Way = tuple[tuple[str, ...], tuple[str, ...], bool]  # groups, their order, and whether the last


@dataclass(frozen=True)
class Conjunction:
    """Conditions that must all hold, with the rows that they pick."""

    terms: tuple[str, ...]
    mask: np.ndarray
    errors: int
    cost: float

    @property
    def text(self) -> str | None:
        """As a formula writes it."""
        return " and ".join(self.terms) or None


def necessary(
    search: ColumnSearch, inputs: Sequence[str], chosen: np.ndarray, lax: float = 0.0
) -> dict[str, float]:
    """The conditions that nearly all the chosen rows meet, and not all rows do, with their cost."""
    found, count = {}, int(np.count_nonzero(chosen))
    few = max(int(allowed_slips(count)), int(lax * count))
    proposed = [
        *(each for name in inputs for each in _on_values(search, name, chosen, few)),
        *((text, 0.0) for text in _on_time(search, inputs)),
        *(each for name in search.own(inputs) for each in _on_size(search, name, chosen)),
    ]
    for text, cost in proposed:
        mask = search.mask(text)
        if count - np.count_nonzero(mask & chosen) <= few and not mask.all():
            found[text] = CHOICE + cost
    return found


def conjunction(
    search: ColumnSearch, conditions: Mapping[str, float], errors: Callable[[np.ndarray], int]
) -> Conjunction:
    """Forward selection of the conditions that leave the fewest errors. Ties go to the earliest."""
    everything = np.ones(len(search.rows), bool)
    best = Conjunction((), everything, errors(everything), 0.0)
    while best.errors and conditions and len(best.terms) < _MOST_TERMS:
        left = {text: errors(best.mask & search.mask(text)) for text in conditions}
        # A fitted condition must mend more rows than it could by luck.
        price = {text: 0.5 + (conditions[text] - CHOICE) / 2 for text in conditions}
        text = min(left, key=lambda text: left[text] + price[text])
        if left[text] + price[text] >= best.errors:
            break
        mask = best.mask & search.mask(text)
        best = Conjunction((*best.terms, text), mask, left[text], best.cost + conditions[text])
        conditions = {x: cost for x, cost in conditions.items() if (mask > search.mask(x)).any()}
    return best


def picking(
    search: ColumnSearch, inputs: Sequence[str], chosen: np.ndarray, among: np.ndarray | bool = True
) -> Conjunction:
    """The conditions that best pick the chosen rows from among some."""
    conditions = necessary(search, inputs, chosen)
    return conjunction(search, conditions, lambda x: int(np.count_nonzero((x != chosen) & among)))


def flags(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Iterator[Found | None]:
    """A column with two values, of which one may be a blank."""
    tally, ranks = search.tally(column), search.rows[column].ranks
    if tally.distinct != 2 or len(tally.common) != 2:
        return
    for rank, other in itertools.permutations(tally.common[::-1]):
        if not rank:
            continue
        chosen, yes, no = ranks == rank, tally.literal(rank), tally.literal(other)
        conditions = necessary(search, inputs, chosen)
        plain = conjunction(search, conditions, _mismatches(chosen))
        once = first([column], FIRST_OCCURRENCE)
        options = [(plain.text, plain)] if plain.terms and not once else []
        if (plain.errors or once) and not search.single:
            options += _outermost(search, inputs, chosen, conditions)
        for text, picked in options:
            loose = (
                0.0 if picked is plain else _ONE_EACH if search.stated.kind == "measures" else LOOSE
            )
            if picked.errors <= max(loose, LOOSE) * tally.unusual:
                told = not other or evaluate(str(text), search.rows).known.all()
                test = text if told else f"coalesce({text}, false)"
                formula = f"{yes} if {test}" + f" else {no}" * bool(other)
                wrong = search.rows[column].differ(evaluate(formula, search.rows))
                yield search.verdict(column, formula, wrong, picked.cost, loose)


def _mismatches(chosen: np.ndarray) -> Callable[[np.ndarray], int]:
    return lambda mask: int(np.count_nonzero(mask != chosen))


def _outermost(
    search: ColumnSearch, inputs: Sequence[str], chosen: np.ndarray, conditions: dict[str, float]
) -> list[tuple[str, Conjunction]]:
    """The chosen rows as each group's first or last that meets some conditions, in some order."""
    count = int(np.count_nonzero(chosen))
    certain = [search.mask(text) for text in conditions if not (chosen > search.mask(text)).any()]
    tightest = np.all([np.ones(len(chosen), bool), *certain], axis=0)

    def picks(way: _Way, mask: np.ndarray) -> np.ndarray:
        group, index = search.sorted(*way[:2])
        return ends(group, index[mask[index]], way[2])

    def errors(way: _Way, mask: np.ndarray) -> int:
        picked = picks(way, mask)
        return count + len(picked) - 2 * int(np.count_nonzero(chosen[picked]))

    hits: dict[_Way, np.ndarray] = {}
    for way in itertools.product(
        _groupings(search, inputs, chosen), _orders(search, inputs), (False, True)
    ):
        picked = picks(way, tightest)
        hits[way] = picked[chosen[picked]]
        if len(picked) == len(hits[way]) == count:
            break
    ways = sorted(hits, key=lambda way: -len(hits[way]))[:2]
    if ways and len(hits[ways[0]]) < 0.9 * count:
        ways += _by_parameter(search, hits)
    found = []
    for way in (way for way in ways if errors(way, tightest) < 1.5 * count):
        where = conjunction(search, conditions, partial(errors, way))
        name = "is_last" if way[2] else "is_first"
        call = Aggregate(name, (), where.text, tuple(map(quote, way[0])), way[1])
        found.append((str(call), replace(where, cost=where.cost + CHOICE)))
    return found


def _by_parameter(search: ColumnSearch, hits: Mapping[_Way, np.ndarray]) -> list[_Way]:
    """One order for some parameters and another for the rest, as the worst is high or low."""
    sized = [way for way in hits if len(way[1]) > len(search.chronology)]
    if not search.series:
        return []
    tally = search.tally(search.series[0])
    right = {x: np.bincount(tally.cells.ranks[hits[x]], minlength=len(tally.counts)) for x in sized}
    pairs = [(a, b) for a, b in itertools.combinations(sized, 2) if a[::2] == b[::2]]
    for a, b in sorted(pairs, key=lambda ab: -np.maximum(right[ab[0]], right[ab[1]]).sum())[:1]:
        if listed := [tally.literal(k) for k in tally.common if right[a][k] > right[b][k]]:
            size = f"{a[1][0]} if {quote(search.series[0])} in [{', '.join(listed)}] else {b[1][0]}"
            return [(a[0], (size, *search.chronology), a[2])]
    return []


def _groupings(
    search: ColumnSearch, inputs: Sequence[str], chosen: np.ndarray
) -> list[tuple[str, ...]]:
    """The coarsest groups of a person's rows that hold at most one chosen row."""
    few = [name for name in search.own(inputs) if 2 < search.tally(name).distinct <= 5 * FEW]
    more = dict.fromkeys([*getattr(search.stated, "terms", ()), *few])
    found: dict[int, tuple[str, ...]] = {}
    rows = search.rows.take(np.flatnonzero(chosen))
    for by in ((), search.series, *((*search.series, x) for x in more if x not in search.series)):
        group = groups(rows.person, [rows[name] for name in by])
        if len(group) - len(pd.unique(group)) <= allowed_slips(len(group)):
            if set(by) <= set(search.series):
                return [by]
            found.setdefault(int(np.count_nonzero(np.bincount(search.group(by)))), by)
    return [found[size] for size in sorted(found)[:2]]


def _orders(search: ColumnSearch, inputs: Sequence[str]) -> list[tuple[str, ...]]:
    """By time, or by a number or a grade and then by time."""
    own, time = search.own(inputs), search.chronology
    numbers = [x for x in search.of_kind(own, "number") if search.tally(x).distinct > 2]
    numbers = [x for x in numbers if search.varies(x)]
    sizes = [
        quote(x) for x in (*numbers, *search.of_kind(own, "ordinal")) if x not in search.series
    ]
    sizes += [f"abs({quote(x)})" for x in numbers if np.nanmin(search.rows[x].values) < 0]
    orders = [time, *((*time, quote(x)) for x in numbers if x in search.stated.unique)]
    for size in sizes:
        orders += [(size, *time)] + [(f"-{size}", *time)] * (size in map(quote, numbers))
    return list(dict.fromkeys([*orders, ()]))


def _on_values(
    search: ColumnSearch, name: str, chosen: np.ndarray, few: int
) -> Iterator[tuple[str, float]]:
    """That a column has a value, or has none, or has one of those that the chosen rows have."""
    tally, x, own = search.tally(name), quote(name), search.is_own(name)
    if tally.counts[0] and (own or tally.distinct == 2):
        if np.count_nonzero(tally.cells.known & chosen) <= few:
            yield f"is_missing({x})", 0.0
        elif tally.distinct > 2:
            yield f"not is_missing({x})", 0.0
    listable = 10 * FEW if name in (*search.series, search.visit) else FEW + 2 if own else 2
    if tally.distinct > listable or tally.cells.kind == "date":
        return
    counts = np.bincount(tally.cells.ranks[chosen], minlength=len(tally.counts))
    strays = counts <= np.minimum(few, 0.02 * tally.counts * chosen.mean())
    inside = [rank for rank in tally.common if rank and not strays[rank]]
    outside = [rank for rank in tally.common if rank and strays[rank]]
    if inside and tally.cells.kind == "number" and tally.distinct > 3 and name not in search.series:
        yield f"{x} >= {tally.literal(inside[0])}", 1.0
        yield f"{x} <= {tally.literal(inside[-1])}", 1.0
    for ranks, one, several in ((outside, "!=", "not in"), (inside, "==", "in")):
        if ranks and (
            len(inside) < tally.distinct if ranks is inside else len(ranks) < len(inside)
        ):
            listed = ", ".join(map(tally.literal, ranks))
            text = f"{x} {several} [{listed}]" if ranks[1:] else f"{x} {one} {listed}"
            yield (
                text,
                math.log(math.comb(len(inside) + len(outside), len(ranks))) * bool(ranks[1:]),
            )


def _on_time(search: ColumnSearch, inputs: Sequence[str]) -> Iterator[str]:
    """That a row is before or after one of the person's dates."""
    if not search.time:
        return
    t, cells, people = quote(search.time), search.rows[search.time], search.spec.tables
    life = next(stated for stated in people.values() if isinstance(stated, People))
    if cells.kind == "date":
        theirs = [x for x in search.of_kind(inputs, "date") if not search.is_own(x)]
        marks = [quote(x) for x in theirs[:_MOST_DATES]]
    else:
        marks = [
            "0",
            "1",
            *(quote(x) for x in search.of_kind((x for x in inputs if x == life.end), "number")),
        ]
    for mark in marks:
        for test in (f"{t} {sign} {mark}" for sign in (">=", ">", "<=", "<")):
            yield test
            if not cells.known.all():
                yield f"(is_missing({t}) or {test})"
        if 0.5 < search.mask(f"{t} <= {mark}").mean() < 1:
            yield from (f"{t} <= {mark} + {lag}" for lag in _LAGS)


def _on_size(search: ColumnSearch, name: str, chosen: np.ndarray) -> Iterator[tuple[str, float]]:
    """That a number is past a round limit, which several people are on either side of."""
    cells, person = search.rows[name], search.rows.person
    if cells.kind != "number" or search.tally(name).distinct <= FEW + 2:
        return
    for sign in (1, -1) if (cells.known & chosen).any() else ():
        x = sign * cells.values
        least = np.nanmin(x[chosen])
        short = x < least
        if short.mean() > 0.1 and len(pd.unique(person[short])) >= MIN_CELL_SIZE:
            text = threshold_text(quote(name), x[short].max(), least, sign, True)
            yield text, math.log(search.tally(name).distinct) + 2
