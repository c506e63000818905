"""Cuts: groups and flags that are intervals of a number, or of several."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import literal, parse
from pybridge.table.labels import means_yes
from pybridge.table.rule_search.constants import roundest
from pybridge.table.rule_search.formula_text import threshold_text
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips, count, upper_ends
from pybridge.table.rule_search.sparse_fit import forward_selection, standardized, without_outliers
from pybridge.table.rules import cell_literal

_ROWS = 240  # of a screen
_MAX_GROUPS = 12  # cut from one number


def cuts(search: Search) -> None:
    """Groups and flags that are intervals of one number."""
    numbers = np.array(search.quantities, int)
    screens = {j: _of_every_level(search, j) for j in _groupings(search)}
    if not screens:
        return
    screened = np.unique(np.concatenate(list(screens.values())))
    ranks = _ranks(search.numbers[np.ix_(screened, numbers)])
    for j, rows in screens.items():
        finer = search.distinct[numbers] > search.distinct[j]
        runs = _runs(ranks[np.searchsorted(screened, rows)][:, finer], search.values[rows, j])
        cost = math.log(len(search.usable) * max(finer.sum(), 1))
        close = numbers[finer][runs <= search.distinct[j] + 8 + len(rows) // 20].tolist()
        _best_cut(search, j, [search.name(k) for k in close if search.may_depend(j, [k])], cost)


def _of_every_level(search: Search, j: int) -> np.ndarray:
    """About equally many rows of each level, in random order."""
    per_level = [
        search.sample(search.values[:, j] == code, _ROWS // 2 // search.distinct[j] + 3)
        for code in np.unique(search.values[search.known[:, j], j])
    ]
    return np.random.default_rng(0).permutation(np.concatenate(per_level))


def _ranks(x: np.ndarray) -> np.ndarray:
    """Each cell's rank among its column's distinct values, from 1; or 0 if it is missing."""
    order, ranks = x.argsort(axis=0), np.empty(x.shape, np.int32)
    rises = np.diff(np.take_along_axis(x, order, axis=0), axis=0, prepend=-np.inf) > 0
    np.put_along_axis(ranks, order, rises.cumsum(axis=0), axis=0)
    return ranks * ~np.isnan(x)


def _runs(ranks: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The runs statistic: how often y changes along each column's order. Ties keep their order."""
    # A cell's rank, row and level make one integer, which sorts many times as fast as a key.
    # They take 19, 8 and 4 bits: enough for _ROWS and _MAX_GROUPS.
    rows_and_levels = 16 * np.arange(len(y)) + np.unique(y, return_inverse=True)[1]
    keys = np.ascontiguousarray((ranks << 12 | rows_and_levels.astype(np.int32)[:, None]).T)
    keys.sort()
    return count((((keys[:, 1:] ^ keys[:, :-1]) & 15 > 0) & (keys[:, :-1] >> 12 > 0)).T)


def flags_of_two(search: Search) -> None:
    """Flags that are cut from several numbers, as a responder is from their ratio."""
    own = [k for k in search.quantities if search.distinct[k] > _MAX_GROUPS]
    if len(own) < 2:
        return
    cells = without_outliers(search.numbers[:, own])
    screened = search.shuffled[: 2 * _ROWS]
    screen = standardized(cells[screened])
    for j in _groupings(search):
        if search.distinct[j] == 2:
            rows = search.sample(search.known[:, j], 2 * _ROWS)
            ready = screen if np.array_equal(rows, screened) else standardized(cells[rows])
            chosen, left = forward_selection(ready, search.values[rows, j], 3)
            if left < 0.7:
                texts = list(_contrasts(search, j, sorted(own[k] for k in chosen)))
                _best_cut(search, j, texts, math.log(3 * len(search.usable) * len(own) ** 2))
                _either_cut(search, j, [own[k] for k in chosen], math.log(4 * len(own)))


def _either_cut(search: Search, j: int, numbers: list[int], cost: float) -> None:
    """A flag that is set where any of some numbers is past its limit, as hypertension is."""
    numbers = sorted(k for k in numbers if search.columns[k].kind != "date")
    rows = search.known[:, [j, *numbers]].all(axis=1)
    x, y = search.numbers[np.ix_(rows, numbers)], search.values[rows, j]
    if not search.derivable(j) or len(cells := np.unique(y)) != 2 or len(numbers) < 2:
        return
    for cell, other in (cells, cells[::-1]):
        sides = np.sign(x[y == cell].mean(axis=0) - x[y == other].mean(axis=0))
        signed = x * sides
        ends = upper_ends(signed[y == other], signed[y == cell])
        past = (signed > ends) & (y == cell)[:, None]
        alone = past & (past.sum(axis=1) == 1)[:, None]
        needed = np.flatnonzero(alone.sum(axis=0) >= MIN_CELL_SIZE)
        if len(needed) > 1 and all(search.common(search.values[:, j] == c) for c in cells):
            tests = " or ".join(
                threshold_text(
                    search.name(numbers[k]), ends[k], signed[alone[:, k], k].min(), sides[k], True
                )
                for k in needed
            )
            yes, no = (cell_literal(search.columns[j], c) for c in (cell, other))
            text = tests if (yes, no) == ("1", "0") else f"{yes} if {tests} else {no}"
            each = cost + math.log(len(y))
            if search.accept(Candidate("derived", j, text, len(needed) * each, fitted=len(needed))):
                return


def _contrasts(search: Search, j: int, columns: list[int]) -> Iterator[str]:
    for pair in itertools.combinations(columns, 2):
        first, second = map(search.name, pair)
        if search.may_depend(j, pair):
            yield f"{second} - {first}"
            if all(search.columns[k].kind != "date" for k in pair):
                yield from (f"{second} / {first}", f"{first} / {second}")


def _groupings(search: Search) -> list[int]:
    """The columns with few values that may yet be derived, the latest first."""
    few = [j for j in search.usable if search.distinct[j] <= _MAX_GROUPS and search.derivable(j)]
    return [j for j in few[::-1] if search.columns[j].discrete or search.distinct[j] == 2]


def _best_cut(search: Search, j: int, numbers: list[str], cost: float) -> None:
    found = filter(None, (_cut(search, j, number, cost) for number in numbers))
    for _, candidate in sorted(found, key=lambda each: each[0]):
        if search.accept(candidate):
            return


def _cut(search: Search, j: int, number: str, cost: float) -> tuple[int, Candidate] | None:
    """Column j as intervals of an expression, with the rows that the breaks leave wrong."""
    x, y = parse(number).evaluate(search.columns, search.values), search.values[:, j]
    x = np.where(np.abs(x) < 1e5, x.round(10), x)
    both = ~np.isnan(x) & search.known[:, j]
    groups = [cell for cell in np.unique(y[both]) if search.common(both & (y == cell))]
    if len(groups) < 2:
        return None
    found = intervals(x[both], y[both], groups)
    rows = int((both & np.isin(y, groups)).sum())
    if found is None or found[2] > len(found[1]) * allowed_slips(rows):
        return None
    groups, gaps, wrong = found
    labels = [cell_literal(search.columns[j], cell) for cell in groups]
    dated = len(named := search.named(number)) == 1 and search.columns[named[0]].kind == "date"
    text = cut_text(number, gaps, labels, dated)
    cost += len(gaps) * math.log(rows) + math.lgamma(len(groups) + 1)
    return wrong, Candidate("derived", j, text, cost, fitted=1)


def intervals(
    x: np.ndarray, y: np.ndarray, groups: list[float]
) -> tuple[list[float], list[tuple[float, float]], int] | None:
    """Some values of y in the order of x, the gaps in x that best part them, and the errors."""
    groups = sorted(groups, key=lambda cell: np.median(x[y == cell]))
    rows = np.flatnonzero(np.isin(y, groups))
    rows = rows[x[rows].argsort(kind="stable")]
    ranks, x = (y[rows, None] == groups).argmax(axis=1), x[rows]
    gaps, wrong = [], 0
    between = np.flatnonzero(np.diff(x) > 0)
    for rank in range(1, len(groups) if len(between) else 0):
        above = ranks >= rank
        errors = (np.cumsum(above) + (~above).sum() - np.cumsum(~above))[between]
        at, wrong = between[errors.argmin()], wrong + int(errors.min())
        gaps.append((float(x[at]), float(x[at + 1])))
    return (groups, gaps, wrong) if gaps and sorted(set(gaps)) == gaps else None


def cut_text(number: str, gaps: list[tuple[float, float]], labels: list[str], dated: bool) -> str:
    """The cut at the roundest breaks, which either all start their intervals or all end them."""
    starts = [roundest(low + 1e-6 * (high - low), high) for low, high in gaps]
    ends = [roundest(low, high - 1e-6 * (high - low)) for low, high in gaps]
    rounder = [start[1] - end[1] for start, end in zip(starts, ends, strict=True)]
    # Where no row tells, a flag's threshold counts as met, as in "a fall of at least 50%".
    flagged = len(gaps) == 1 and means_yes(labels[0].strip("'"))
    closed = not dated and min(rounder) >= 0 and (max(rounder) > 0 or flagged)
    breaks = [literal(at) for at, _ in (ends if closed else starts)]
    if dated:
        days = (np.datetime64(math.floor((low + high) / 2) + 1, "D") for low, high in gaps)
        breaks = [literal(str(day)) for day in days]
    if len(gaps) == 1:
        low, high = (
            f"{number} {sign} {breaks[0]}" for sign in (("<=", ">") if closed else ("<", ">="))
        )
        if labels in (["0", "1"], ["1", "0"]):
            return high if labels[1] == "1" else low
        return f"{labels[1]} if {high} else {labels[0]}"
    if closed:
        steps = (
            f"{label} if {number} <= {at} else " for label, at in zip(labels, breaks, strict=False)
        )
        return "".join(steps) + labels[-1]
    return f"cut({number}, [{', '.join(breaks)}], [{', '.join(labels)}])"
