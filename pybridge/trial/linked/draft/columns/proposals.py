"""The formulas that could give a column. Each family screens a few rows, and tests what is left."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybridge.table.expressions import literal, parse, quote
from pybridge.table.rule_search.formula_text import durations
from pybridge.table.rule_search.groups import cut_text, intervals
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.derive.cells import Cells, groups
from pybridge.trial.linked.derive.formulas import Call, evaluate
from pybridge.trial.linked.draft import conventions
from pybridge.trial.linked.draft.columns.conditions import FEW, picking
from pybridge.trial.linked.draft.columns.search import LOOSE, ColumnSearch, Found

Proposals = Iterator[Found | None]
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
_CUT = 3.5  # as a cost: above that of a lookup from labels, and below that of one from numbers
_MULTIPLES = (1, 0.5, 1.5, 2, 2.5, 3, 5, 10, 20)  # of a normal range's limit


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


def repeats(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """Another column under a new name, perhaps only in some rows."""
    rows = probe(search, column)
    for name in inputs:
        if matches(search.rows[column], rows, search.rows[name][rows]):
            yield tested(search, column, quote(name), inputs, 1.0)


def arithmetic(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """Changes, ratios, study days and durations, and dates from those."""
    if ("arithmetic", column) not in search.memo:
        search.memo["arithmetic", column] = list(_screened(search, column))
    for texts, cost in search.memo["arithmetic", column]:
        usable = (text for text in texts if set(parse(text).names) <= set(inputs))
        for text in itertools.islice(usable, 3):
            yield (found := tested(search, column, text, inputs, cost))
            if found and not found.slips:
                return


def _screened(search: ColumnSearch, column: str) -> Iterator[tuple[list[str], float]]:
    """For each template, its formulas that give a few rows of a column, and their cost."""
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
            yield list(texts), math.log(10 * shares.size)


def cuts(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """Groups that are intervals of a number, as visits are windows of the study day."""
    everything = np.ones(len(search.rows), bool)
    for name in (x for x in search.of_kind(inputs, "number") if x != search.visit):
        if ("cut", column, name) not in search.memo:
            search.memo["cut", column, name] = _cut(search, column, name, everything)
        if text := search.memo["cut", column, name]:
            breaks = search.tally(column).distinct - 1
            cost = math.log(len(inputs)) + breaks * math.log(search.tally(name).distinct)
            found = tested(search, column, text, inputs, cost, LOOSE * (breaks > 1))
            yield found and replace(found, cost=_CUT)


def _cut(search: ColumnSearch, column: str, name: str, among: np.ndarray) -> str | None:
    tally, x = search.tally(column), search.rows[name].values.round(10)
    if not 1 < len(tally.common) <= 3 * FEW or search.tally(name).distinct <= tally.distinct:
        return None
    y = tally.cells.ranks
    both = among & ~np.isnan(x) & (y > 0)
    for rows in (search.sample(both, 300), np.flatnonzero(both)):
        ordered = y[rows][x[rows].argsort(kind="stable")]
        changes = np.count_nonzero(np.diff(ordered))
        if changes > tally.distinct + 0.4 * (len(rows) - np.bincount(ordered, minlength=1).max()):
            return None
    present = [float(rank) for rank in tally.common if (y[both] == rank).any()]
    found = intervals(x[both], y[both], present) if present[1:] else None
    if not found:
        return None
    ranks, gaps, _ = found
    gaps = [
        _stated_limit(search, y == rank, *gap) for rank, gap in zip(ranks[1:], gaps, strict=True)
    ]
    labels = [tally.literal(int(rank)) for rank in ranks]
    return cut_text(quote(name), gaps, labels, dated=False)


def _stated_limit(
    search: ColumnSearch, window: np.ndarray, low: float, high: float
) -> tuple[float, float]:
    """A gap before a window, narrowed to the window's lower limit if some column states one."""
    names = [] if search.single else search.of_kind(search.rows.names, "number")
    held = (search.rows[name].values[window] for name in names)
    limits = [x[0] for x in held if low < x[0] <= high and (x == x[0]).all() and x[0] % 1 == 0]
    return (max(min(limits) - 1, low), min(limits)) if limits else (low, high)


def ranges(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """Labels that compare a number with limits in other columns: low, normal, high, or a grade."""
    tally, rows = search.tally(column), search.rows
    ranks = sorted((rank for rank in tally.common if rank), key=tally.counts.__getitem__)
    numbers = [x for x in search.of_kind(search.own(inputs), "number") if x not in search.series]
    if not 1 < len(ranks) <= tally.distinct <= 7 or len(numbers) < 2:
        return
    y, steps = tally.cells.ranks, []
    for k, rank in enumerate(ranks[:-1]):
        chosen = search.sample(y == rank, 200)
        others = search.sample(np.isin(y, ranks[k + 1 :]), 200)
        if step := _comparison(search, numbers, chosen, others, y == rank, np.isin(y, ranks[k:])):
            steps.append((tally.literal(rank), *step))
    if not steps:
        return
    text = "".join(f"{label} if {test} else " for label, test, _ in steps) + tally.literal(
        ranks[-1]
    )
    cost, x = len(steps) * math.log(36 * len(numbers) ** 2), steps[0][2]
    yield tested(search, column, text, inputs, cost, LOOSE)
    told = evaluate(text, rows).known
    if (rest := tally.cells.known & ~told).sum() <= allowed_slips(tally.unusual):
        return
    # Rows without limits, as of derived parameters, have fixed ones or repeat another row's label.
    for name in (
        y
        for y in numbers
        if y in search.stated.structure or not rows[x].differ(rows[y])[told].any()
    ):
        by = tuple(map(quote, filter(None, (search.visit or search.time, name))))
        twin = Call("first", (text,), f"not is_missing({steps[0][1]})", by)
        for other in (
            _cut(search, column, name, rest),
            name not in search.stated.structure and twin,
        ):
            if other:
                yield tested(search, column, f"coalesce({text}, {other})", inputs, 2 * cost, LOOSE)


def _comparison(
    search: ColumnSearch,
    numbers: Sequence[str],
    chosen: np.ndarray,
    others: np.ndarray,
    inside: np.ndarray,
    among: np.ndarray,
) -> tuple[str, str] | None:
    """The inequality that best tells the chosen rows from the others, and its left side."""
    values = np.array([search.rows[x].values[np.append(chosen, others)] for x in numbers])
    scaled = np.multiply.outer(_MULTIPLES, values)[:, None]
    left, wanted = values[None, :, None], np.arange(values.shape[1]) < len(chosen)
    told = ~np.isnan(left + scaled)
    best: list[tuple[float, str, str]] = []
    for sign, test in ((">", np.greater), ("<", np.less)):
        met = test(left, scaled)
        hits, due = (met & wanted).sum(axis=3), (told & wanted).sum(axis=3)
        score = (hits - 0.5) / np.maximum(due + (met & ~wanted).sum(axis=3), 1) * (hits > 2)
        for m, i, j in np.argwhere(score >= max(np.sort(score.ravel())[-12:][0], 0.6))[:24]:
            if search.tally(numbers[i]).distinct > search.tally(numbers[j]).distinct:
                limit = f"{literal(_MULTIPLES[m])} * " * bool(m) + quote(numbers[j])
                for text in (f"{quote(numbers[i])} {sign}{x} {limit}" for x in ("", "=")):
                    wrong = (search.mask(text) != inside) & among
                    best.append((int(np.count_nonzero(wrong)), text, numbers[i]))
    errors, text, name = min(best, key=lambda each: each[0], default=(np.inf, "", ""))
    return (text, name) if errors < inside.sum() else None


def of_other_rows(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """A value from other rows of the series: the baseline, the least, the previous, the total."""
    if ("other rows", column) not in search.memo:
        groupings = () if search.single else dict.fromkeys([search.series, ()])
        texts = [text for by in groupings for text in _from_series(search, column, by)]
        search.memo["other rows", column] = texts
    for text in search.memo["other rows", column]:
        if Found("derived", text).parents <= {*inputs, *search.stated.structure} - {column}:
            yield (found := tested(search, column, text, inputs, 5.0))
            if found and not found.slips:
                return


def _from_series(search: ColumnSearch, column: str, by: tuple[str, ...]) -> Iterator[str]:
    """The formulas over a series that give a few rows of a column."""
    cells, rows, near = search.rows[column], probe(search, column), search.near(column)
    group, quoted, time = search.sorted(by, ())[0], tuple(map(quote, by)), search.chronology
    peers = np.flatnonzero(np.isin(group, group[rows]))
    source, own, at = search.rows.take(peers), cells[peers], np.searchsorted(peers, rows)
    fixed = len(np.unique(groups(group[peers], [own])[own.known])) < 1.1 * len(set(group[rows]))
    for name in (x for x in search.own(near) if bool(source[x].levels) == bool(cells.levels)):
        x, texts = quote(name), list[str]()
        hit = ~own.differ(source[name], cells.form) & own.known
        if fixed and np.isin(group[rows], group[peers][hit]).mean() >= _MATCHED:
            texts += map(str, _picks(search, near, name, quoted))
        if name in search.stated.structure and name not in by:
            previous = str(Call("previous", (x,), None, quoted, time))
            texts += [] if fixed else [previous] + [f"{x} - {previous}"] * (not cells.levels)
            if source[name].kind == "number":
                sums = ("total", "average") if fixed else ("running_total",)
                texts += [str(Call(f, (x,), None, quoted, () if fixed else time)) for f in sums]
        yield from (text for text in texts if matches(cells, rows, evaluate(text, source)[at]))


def _picks(
    search: ColumnSearch, inputs: Sequence[str], name: str, by: tuple[str, ...]
) -> Iterator[Call]:
    """The usual ways to pick one value of a series."""
    x, time = (quote(name),), search.chronology
    for flag in search.own(inputs):
        tally = search.tally(flag)
        if tally.distinct == 2 or flag == search.visit:
            for rank in [rank for rank in tally.common if rank][:FEW]:
                yield Call("first", x, f"{quote(flag)} == {tally.literal(rank)}", by)
    held = f"not is_missing({x[0]})"
    for where in (None, held, *(f"{test} and {held}" for test in before_start(search))):
        yield Call("last", x, where, by, time)
        yield Call("first", x, where, by, time)
    if not search.rows[name].levels:
        yield from (Call(end, x, held, by, x) for end in ("first", "last"))


def before_start(search: ColumnSearch) -> list[str]:
    """The conditions that a row is not after the person's start, and that it is before."""
    start = getattr(search.spec.tables[search.spec.people], "start", None)
    if not search.time:
        return []
    dated = search.rows[search.time].kind == "date"
    marks = ([quote(start)] if start else []) if dated else ["0", "1"]
    return [f"{quote(search.time)} {sign} {mark}" for mark in marks for sign in ("<=", "<")]


def texts(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Proposals:
    """Text that joins two other columns, such as a shift from "NORMAL" to "HIGH"."""
    cells, rows = search.rows[column], probe(search, column)
    if not cells.levels:
        return
    whole = list(map(str, cells[rows].tolist()))
    parts = {x: list(map(str, search.rows[x][rows].tolist())) for x in inputs}
    for a in (x for x in parts if all(map(str.startswith, whole, parts[x]))):
        for b in (x for x in parts if x != a and all(map(str.endswith, whole, parts[x]))):
            middles = {
                text[len(start) : len(text) - len(end)]
                for text, start, end in zip(whole, parts[a], parts[b], strict=True)
            }
            if len(middles) == 1 and all(parts[a] + parts[b]) and parts[a] != whole != parts[b]:
                text = f"paste({quote(a)}, {literal(middles.pop())}, {quote(b)})"
                yield tested(search, column, text.replace(" '',", ""), inputs, 2.0)
