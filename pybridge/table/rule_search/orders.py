"""Inequalities: windows between dates, the order of numbers or dates, floors and ceilings."""

import math
from statistics import NormalDist

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import literal
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips, beyond_chance, count
from pybridge.table.rules import all_rules

_ROWS = 200  # of a screen
_NEIGHBOURS = 10  # the values beside a floor or a ceiling, whose counts it must exceed
_EDGE = 0.15  # of a window: each such end holds at least half of its share of dates
_FAR = 4  # SDs of a difference, beyond which it is positive without any rule
_RANK_STEP = 1.5
_MIN_CROSSINGS = 3  # by chance, among dates; with fewer, their margins keep them in order anyway


def windows(search: Search) -> None:
    """Dates that fall within a few days of a planned time after another."""
    dates = [j for j in search.quantities if search.columns[j].kind == "date"]
    spans: dict[int, dict[int, tuple[int, int]]] = {k: {} for k in dates}
    planned = {
        j
        for _, form, rule in all_rules(search.columns)
        if form == "rule" and len(rule.expression.comparisons) > 1
        for j in search.named(rule.text)[:1]
    }
    cells = search.values[:, dates]
    for j in (j for j in dates if j not in planned and search.roles.person is None):
        earlier = count(cells >= search.values[:, [j]]) <= allowed_slips(len(cells)) + MIN_CELL_SIZE
        starts = set(np.compress(earlier, dates).tolist()) - search.ancestors(j)
        found = [w for k in starts if (w := _window(search, j, k))]
        for (width, k, low), candidate in sorted(found, key=lambda each: each[0]):
            if search.accept(candidate):
                apart = (m for m, (a, b) in spans[k].items() if b < low or low + width < a)
                search.explained += [{j, m} for m in apart]  # their order follows
                spans[k][j] = low, low + width
                break


def _window(search: Search, j: int, k: int) -> tuple[tuple[int, int, int], Candidate] | None:
    """The days from date k to date j, if they vary by less than their number. With its rank."""
    days = search.values[:, j] - search.values[:, k]
    ranked = np.sort(days[~np.isnan(days)])
    if len(ranked) < 4 * MIN_CELL_SIZE:
        return None
    few = int(allowed_slips(len(ranked)))
    span = ranked[-1 - few] - ranked[few]
    ranked = ranked[(ranked >= ranked[few] - span / 4) & (ranked <= ranked[-1 - few] + span / 4)]
    # Each end is a mean of the minimum cell size, rounded inward, and so is nobody's extreme.
    ends = ranked[:MIN_CELL_SIZE].mean(), ranked[-MIN_CELL_SIZE:].mean()
    low, high = math.ceil(ends[0]), math.floor(ends[1])
    if not 0 < low <= high <= 3 * low:
        return None
    edge = _EDGE * (high - low)
    sharp = min((ranked <= low + edge).mean(), (ranked >= high - edge).mean()) > _EDGE / 2
    if not sharp and ((days < low) | (days > high)).any():  # it tails off, and is no window
        return None
    text = f"{low} <= {search.name(j)} - {search.name(k)} <= {high}"
    trimmed = (days >= ranked[0]) & (days <= ranked[-1]) & ((days < low) | (days > high))
    dates = sum(column.kind == "date" for column in search.columns)
    cost = 2 * math.log(dates * len(ranked))
    return (high - low, k, low), Candidate("rule", j, text, cost, ~trimmed)


def orders(search: Search) -> None:
    """Numbers or dates of which one is never above the other, although their ranges overlap."""
    columns = search.columns
    dates = [j for j in search.quantities if columns[j].kind == "date"]
    numbers = [
        j
        for j in search.quantities
        if search.distinct[j] > 2 and columns[j].kind not in ("date", "categorical")
        if not columns[j].derived
    ]
    for own in (dates, numbers):
        held: dict[int, set[int]] = {j: set() for j in own}  # the columns that each is not above
        for low, high in _ordered_pairs(search, own):
            if high in held[low]:
                continue
            if search.is_explained(low, high) or _accept_order(search, low, high, len(own)):
                for j in own:
                    if j == low or low in held[j]:
                        held[j] |= {high, *held[high]}


def _ordered_pairs(search: Search, own: list[int]) -> list[tuple[int, int]]:
    """The pairs that seldom cross, but would if shuffled. The nearest come first."""
    cells = search.numbers[np.ix_(search.shuffled[:_ROWS], own)]
    whole, pairs = search.numbers[:, own], []
    at_most = _crossings_by_chance(whole)
    for k in range(len(own)):
        crossings = count(cells < cells[:, [k]])
        near = np.flatnonzero((crossings <= 2 + 0.04 * len(cells)) & (at_most[k] >= _MIN_CROSSINGS))
        known = ~np.isnan(gaps := cells[:, near] - cells[:, [k]])
        gaps, size = np.where(known, gaps, 0), count(known)
        close = crossings[near] <= 2 + 0.04 * size
        if search.columns[own[k]].kind != "date":
            mean = gaps.sum(axis=0) / size
            close &= ~(mean**2 > _FAR**2 * ((gaps**2).sum(axis=0) / size - mean**2))
            # A pair that crosses about as often when it is shuffled cannot pass.
            close &= count(cells[:, near] < cells[::-1, [k]]) >= 2 * crossings[near] - 2
        near = near[close]
        near = near[count(whole[:, near] < whole[:, [k]]) <= allowed_slips(at_most[k, near])]
        for m in near[near != k]:
            both = ~np.isnan(whole[:, m] - whole[:, k])
            low, high = whole[both, k], whole[both, m]
            if len(low) and (crossed := (high < low).sum()) <= allowed_slips(len(low)):
                by_chance = len(low) - np.searchsorted(np.sort(low), high, "right").mean()
                if by_chance >= _MIN_CROSSINGS and crossed <= allowed_slips(by_chance):
                    pairs.append(((high - low).mean(), own[k], own[m]))
    return [(low, high) for _, low, high in sorted(pairs)]


def _crossings_by_chance(cells: np.ndarray) -> np.ndarray:
    """Per pair of columns, at most how many rows of the first would exceed the second if shuffled.

    It is a rank sum, on all the values of each; rows that lack either can only lower it.
    """
    ranked, known = np.sort(cells, axis=0), (~np.isnan(cells)).astype(np.float32)
    sizes = known.sum(axis=0).astype(int)
    # The second is rounded down to a grid of its ranks, which is finest among its least values.
    steps = np.unique(np.append(0, _RANK_STEP ** np.arange(math.log(len(cells), _RANK_STEP))) // 1)
    widths = np.diff(np.minimum(np.append(steps, len(cells)), sizes[:, None]))
    grid = np.nan_to_num(ranked[steps.astype(int)].T, nan=np.inf)
    order = grid.argsort(axis=None)
    points, above, pairs = grid.ravel()[order], np.empty(grid.size), np.empty((len(sizes),) * 2)
    for k, size in enumerate(sizes):
        above[order] = size - np.searchsorted(ranked[:size, k], points, "right")
        pairs[k] = np.einsum("ij,ij->i", above.reshape(grid.shape), widths)
    bound: np.ndarray = pairs / np.maximum(known.T @ known, 1)
    return bound


def _accept_order(search: Search, low: int, high: int, columns: int) -> bool:
    both = search.known[:, low] & search.known[:, high]
    a, b = search.numbers[both, low], search.numbers[both, high]
    unit = 10.0 ** -max(search.columns[j].decimals for j in (low, high))
    chance = close = None
    if search.columns[low].kind != "date":
        # Closely related numbers that differ by much on average seldom cross, with no rule.
        if not _reaches_equality(a, b, unit):
            return False
        close = _normal_share_below(b - a, -unit / 2)
        if min(a.min(), b.min()) > 0:
            close = min(close, _normal_share_below(np.log((b + unit / 2) / a), 0))
    elif (a <= b).all():  # a person's events have an order, so the sign test is enough
        chance = close = 0.5
    near = ((b > a) & (b - a < 3.5 * unit)).sum() / 3  # as many ties as there would be
    if close is not None and (a > b).sum() > allowed_slips(close * len(a)):
        return False
    strict = near > -math.log(1e-3) and not (a == b).any()
    text = f"{search.name(low)} {'<' if strict else '<='} {search.name(high)}"
    cost = math.log(columns * (columns - 1))
    return search.accept(Candidate("rule", high, text, cost, chance=chance, close=close))


def _reaches_equality(a: np.ndarray, b: np.ndarray, unit: float) -> bool:
    """Whether the rows come up to the line a = b, as they do if that is what holds them back.

    Where they end well short of it, as ages in years do of weights in kilograms, the order is an
    accident of the units. The nearest row must be no further from the line than from the tenth
    percentile: a spacing test of an endpoint, on ratios if both columns are sizes.
    """
    rows = (a <= b) & ((a != 0) | (b != 0))
    a, b = a[rows], b[rows]
    gaps = np.maximum(b - a - unit, 0)
    gaps = np.sort(gaps / b if len(a) and a.min() >= 0 else gaps)
    inner = min(max(len(gaps) // 10, _NEIGHBOURS), len(gaps) - 1)
    return len(gaps) > 0 and bool(2 * gaps[0] <= gaps[inner])


def _normal_share_below(x: np.ndarray, limit: float) -> float:
    """The share below a limit of the normal law that fits x, but for its slips."""
    x = x[x >= limit]
    return NormalDist(x.mean(), x.std()).cdf(limit) if len(x) and x.std() > 0 else 0.0


def limits(search: Search) -> None:
    """Floors and ceilings: an end of a column's range at which its values pile up."""
    own = [j for j in search.quantities if search.distinct[j] > _NEIGHBOURS]
    for j in own:
        column, cells = search.columns[j], search.values[:, j]
        if column.discrete or column.kind == "date" or column.limits or column.notation:
            continue
        if column.derived or not search.roles.admits("rule", {j}):
            continue
        values, counts = np.unique(cells[search.known[:, j]], return_counts=True)
        for sign, step, bound in ((">=", 1, column.minimum), ("<=", -1, column.maximum)):
            sizes = counts[::step]
            # A value beyond the end is a slip only if it is alone, and far from it.
            apart = np.abs(np.diff(values[::step][:2]))[0] > np.nanstd(cells) / 2
            at = int(sizes[0] <= min(allowed_slips(sizes[1]), MIN_CELL_SIZE - 1) and apart)
            end, beside = values[::step][at], sizes[at + 1 : at + 1 + _NEIGHBOURS]
            text = f"{search.name(j)} {sign} {literal(float(end))}"
            if end == bound or any(rule.text == text for rule in search.columns[j].rules):
                continue
            if len(beside) < 2 or sizes[at] < 2 * beside.max():
                continue
            # With no limit, a row near the end would be as likely to have any recordable value.
            steps = np.abs(np.diff(values[::step][at : at + 1 + _NEIGHBOURS]))
            rows, chance = int(sizes[at] + beside.sum()), steps.sum() / (steps.sum() + steps.min())
            cost, people = math.log(2 * len(own) * (at + 1)), search.people(cells == end)
            piled = beyond_chance(int(beside.sum()), rows, chance, chance, cost, people / sizes[at])
            if piled and people >= MIN_CELL_SIZE:
                search.add("rule", j, text)
