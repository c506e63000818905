"""Labels that are cut from a number: at fixed breaks, or at limits in other columns."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybridge.table.expressions import literal, quote
from pybridge.table.rule_search.cuts import cut_text, intervals
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.derive.formulas import Aggregate, evaluate
from pybridge.trial.linked.draft.columns.conditions import FEW
from pybridge.trial.linked.draft.columns.proposals import Proposals, tested
from pybridge.trial.linked.draft.columns.search import LOOSE, ColumnSearch

_CUT = 3.5  # as a cost: above that of a lookup from labels, and below that of one from numbers
_MULTIPLES = (1, 0.5, 1.5, 2, 2.5, 3, 5, 10, 20)  # of a normal range's limit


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
    result = evaluate(text, rows)
    told = result.known
    if np.count_nonzero(np.bincount(result.ranks[told])) < 2:
        return  # the limit only tells which rows have the label
    yield tested(search, column, text, inputs, cost, LOOSE)
    if (rest := tally.cells.known & ~told).sum() <= allowed_slips(tally.unusual) or search.single:
        return
    # Rows without limits, as of derived parameters, have fixed ones or repeat another row's label.
    for name in (
        y
        for y in numbers
        if y in search.stated.structure or not rows[x].differ(rows[y])[told].any()
    ):
        by = tuple(map(quote, filter(None, (search.visit or search.time, name))))
        twin = Aggregate("first", (text,), f"not is_missing({steps[0][1]})", by)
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
