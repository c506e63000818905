"""The formulas that could give a column. Each family screens a few rows, and tests what is left."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pybridge.table.expressions import literal, parse, quote
from pybridge.table.rule_search.formula_text import durations
from pybridge.trial.linked.derive.cells import Cells, groups
from pybridge.trial.linked.derive.formulas import Aggregate, evaluate
from pybridge.trial.linked.draft import conventions
from pybridge.trial.linked.draft.columns.conditions import FEW, picking
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found

Proposals = Iterator[Found | None]
Family = Callable[[ColumnSearch, str, Sequence[str]], Proposals]  # of a column, from these inputs
Screened = Iterator[tuple[str, float]]  # formulas that give a few rows, with their cost
_TESTED = 16  # formulas of one family
_PROBED, _MATCHED = 16, 0.75  # the rows of a screen, and the share of them that must agree
_EITHER = ("coalesce(a, b)", "observed_min(a, b)", "observed_max(a, b)")
_TEMPLATES: dict[tuple[str, ...], Sequence[str]] = {  # by the kinds of the result, of a and of b
    ("number", "number", "number"): (
        *("a - b", "abs(a - b)", "a - b + 1", "a + b", "100 * (a - b) / b", *_EITHER),
        *("a / b", "a * b", "100 * a / b"),
    ),
    ("number", "date", "date"): (
        *("a - b", "a - b + 1", *(text for text, _ in durations("b", "a"))),
        *("floor(a) - floor(b) + (floor(a) >= floor(b))", "24 * (a - b)"),
    ),
    ("date", "date", "number"): ("a + b", "a + b - 1", "a + b - (b > 0)", "a - b"),
    ("date", "date", "date"): ("floor(a)", *_EITHER),
    ("date", "date", "time"): ("a + b / 1440",),
    ("time", "date", "date"): ("a % 1 * 1440",),
}
_RATIOS = ("a / b", "a * b", "100 * a / b")  # of a person's row, these are left to `find_rules`


def tested(
    search: ColumnSearch,
    column: str,
    text: str,
    inputs: Sequence[str],
    cost: float,
    loose: float = 0.0,
) -> Found | None:
    """The verdict on a formula, with a condition if the column is blank where it gives a value."""
    cells = search.rows[column]
    if (column, text) not in search.memo:
        search.memo[column, text] = cells.differ(evaluate(text, search.rows))
    wrong = search.memo[column, text]
    spare = wrong & ~cells.known
    if (
        spare.any()
        and search.tally(column).distinct > 2
        and search.verdict(column, text, wrong & ~spare, cost, loose)
    ):
        picked = picking(search, inputs, cells.known, among=cells.known | spare)
        if picked.terms:
            text = f"({text})" if " if " in text else text
            text, cost = f"{text} if {picked.text}", cost + picked.cost
            wrong = np.where(picked.mask, wrong, cells.known)
    return search.verdict(column, text, wrong, cost, loose)


def probe(search: ColumnSearch, column: str) -> np.ndarray:
    """A few rows in which a column has a value, and if possible not its commonest."""
    if ("probe", column) not in search.memo:
        cells = search.rows[column]
        unusual = cells.known & (cells.ranks != search.tally(column).counts.argmax())
        search.memo["probe", column] = search.sample(
            unusual if unusual.any() else cells.known, _PROBED
        )
    rows: np.ndarray = search.memo["probe", column]
    return rows


def matches(cells: Cells, rows: np.ndarray, other: Cells) -> bool:
    """Whether another column's cells are mostly those of these rows."""
    if bool(cells.levels) != bool(other.levels) or (not cells.levels and cells.kind != other.kind):
        return False
    if cells.levels:
        return sum(map(operator.eq, cells[rows].tolist(), other.tolist())) >= _MATCHED * len(rows)
    return bool(cells[rows].differ(other, cells.form).mean() <= 1 - _MATCHED)


def family(screen: Callable[[ColumnSearch, str], Screened]) -> Family:
    """The family that screens once for a column, and tests a formula when its inputs are there."""

    def proposals(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
        if (screen, column) not in search.memo:
            search.memo[screen, column] = list(screen(search, column))
        known = {*inputs, *search.series, search.visit, search.time}  # which may be constant
        usable = (x for x in search.memo[screen, column] if Found("derived", x[0]).parents <= known)
        for text, cost in itertools.islice(usable, _TESTED):
            yield (found := tested(search, column, text, inputs, cost))
            if found and not found.slips:
                return

    return proposals


@family
def repeats(search: ColumnSearch, column: str) -> Screened:
    """Another column under a new name, perhaps only in some rows."""
    rows = probe(search, column)
    for name in search.near(column):
        if matches(search.rows[column], rows, search.rows[name][rows]):
            yield quote(name), 1.0


@family
def arithmetic(search: ColumnSearch, column: str) -> Screened:
    """Changes, ratios, study days and durations, and dates from those."""
    cells, rows = search.rows[column], probe(search, column)
    unit = 0.501 * 10.0**-cells.form.decimals + 1e-6 * np.abs(cells.values[rows])
    operands = [Cells(np.zeros(0), name=name) for name in "ab"]
    for (kind, *kinds), templates in _TEMPLATES.items():
        first, second = (search.of_kind(search.near(column), each) for each in kinds)
        if kind != cells.kind or not first or not second:
            continue
        a, b = (np.array([search.rows[x].values[rows] for x in names]) for names in (first, second))
        pairs = np.array(np.broadcast_arrays(a[:, None], b[None])).reshape(2, -1).T
        unfit = _RATIOS if search.single else ()
        if kinds[0] == "date" and conventions.first([column], conventions.STUDY_DAY):
            templates = sorted(templates, key=lambda x: "(a >= b)" not in x)  # it has no day 0
        for template in (parse(x) for x in templates if x not in unfit):
            result = template.evaluate(operands, pairs).reshape(len(a), len(b), -1)
            shares = (np.abs(result - cells.values[rows]) <= unit).mean(axis=2)
            ranked = sorted(np.argwhere(shares >= _MATCHED), key=lambda at: -shares[*at])
            texts = dict.fromkeys(
                template.renamed({"a": first[i], "b": second[j]})
                for i, j in ranked[:200]
                if first[i] != second[j] or "b" not in template.names
            )
            yield from ((text, math.log(10 * shares.size)) for text in texts)


@family
def of_other_rows(search: ColumnSearch, column: str) -> Screened:
    """A value from other rows of the series: the baseline, the least, the previous, the total."""
    for by in () if search.single else dict.fromkeys([search.series, ()]):
        yield from ((text, 5.0) for text in _from_series(search, column, by))


def _from_series(search: ColumnSearch, column: str, by: tuple[str, ...]) -> Iterator[str]:
    """The formulas over a series that give a few rows of a column."""
    cells, rows, near = search.rows[column], probe(search, column), search.near(column)
    group, quoted, time = search.sorted(by, ())[0], tuple(map(quote, by)), search.chronology
    peers = np.flatnonzero(np.isin(group, group[rows]))
    source, own, at = search.rows.take(peers), cells[peers], np.searchsorted(peers, rows)
    fixed = len(np.unique(groups(group[peers], [own])[own.known])) < 1.1 * len(set(group[rows]))
    names = search.own(near if fixed else set(near) & set(search.stated.structure))
    for name in (x for x in near if x in names and bool(source[x].levels) == bool(cells.levels)):
        x, texts = quote(name), list[str]()
        hit = ~own.differ(source[name], cells.form) & own.known
        if fixed and np.isin(group[rows], group[peers][hit]).mean() >= _MATCHED:
            texts += map(str, _picks(search, near, name, quoted))
        if name in search.stated.structure and name not in (*by, search.visit):
            previous = str(Aggregate("previous", (x,), None, quoted, time))
            texts += [] if fixed else [previous] + [f"{x} - {previous}"] * (not cells.levels)
            if source[name].kind == "number":
                sums = ("total", "average") if fixed else ("running_total",)
                texts += [
                    str(Aggregate(f, (x,), None, quoted, () if fixed else time)) for f in sums
                ]
        yield from (text for text in texts if matches(cells, rows, evaluate(text, source)[at]))


def _picks(
    search: ColumnSearch, inputs: Sequence[str], name: str, by: tuple[str, ...]
) -> Iterator[Aggregate]:
    """The usual ways to pick one value of a series."""
    x, time = (quote(name),), search.chronology
    for flag in search.own(inputs):
        tally = search.tally(flag)
        if tally.distinct == 2 or flag == search.visit:
            for rank in [rank for rank in tally.common if rank][:FEW]:
                yield Aggregate("first", x, f"{quote(flag)} == {tally.literal(rank)}", by)
    held = f"not is_missing({x[0]})"
    for where in (None, held, *(f"{test} and {held}" for test in before_start(search))):
        yield Aggregate("last", x, where, by, time)
        yield Aggregate("first", x, where, by, time)
    if not search.rows[name].levels:
        yield from (Aggregate(end, x, held, by, x) for end in ("first", "last"))


def before_start(search: ColumnSearch) -> list[str]:
    """The conditions that a row is not after the person's start, and that it is before."""
    start = getattr(search.spec.tables[search.spec.people], "start", None)
    if not search.time:
        return []
    dated = search.rows[search.time].kind == "date"
    marks = ([quote(start)] if start else []) if dated else ["0", "1"]
    return [f"{quote(search.time)} {sign} {mark}" for mark in marks for sign in ("<=", "<")]


@family
def texts(search: ColumnSearch, column: str) -> Screened:
    """Text that joins two other columns, such as a shift from "NORMAL" to "HIGH"."""
    cells, rows = search.rows[column], probe(search, column)
    if not cells.levels:
        return
    whole = list(map(str, cells[rows].tolist()))
    parts = {x: list(map(str, search.rows[x][rows].tolist())) for x in search.near(column)}
    for a in (x for x in parts if all(map(str.startswith, whole, parts[x]))):
        for b in (x for x in parts if x != a and all(map(str.endswith, whole, parts[x]))):
            middles = {
                text[len(start) : len(text) - len(end)]
                for text, start, end in zip(whole, parts[a], parts[b], strict=True)
            }
            if len(middles) == 1 and all(parts[a] + parts[b]) and parts[a] != whole != parts[b]:
                text = f"paste({quote(a)}, {literal(middles.pop())}, {quote(b)})"
                yield text.replace(" '',", ""), 2.0
