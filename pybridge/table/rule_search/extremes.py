"""Columns that are the greatest or least of others: a best attempt, a first date, "any event"."""

import math

import numpy as np

from pybridge.table.rule_search.scoring import scored, term, ticked
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips, count
from pybridge.table.rule_search.sparse_fit import complete

_ROWS = 64, 400  # of two screens


def extremes(search: Search) -> None:
    """Columns that never fall short of some others, or never exceed them, and always equal one."""
    flags = [j for j in search.usable if ticked(search, j)]
    own = [j for j in sorted({*search.quantities, *flags}) if not search.restates_arm(j)]
    if len(own) < 3:
        return
    cells = np.asfortranarray(scored(search, own))
    screens = [np.asfortranarray(cells[search.shuffled[:rows]]) for rows in _ROWS]
    for at, j in reversed(list(enumerate(own))):
        for function, sign in (("max", 1), ("min", -1)) if search.derivable(j) else ():
            near = np.arange(len(own))
            for screen in screens:
                x, y = screen[:, near], screen[:, [at]]
                few = count(x > y if sign > 0 else x < y) <= 2 + len(screen) // 50
                near = near[few & (x == y).any(axis=0)]
            if not _may_cover(cells[:, near[near != at]], cells[:, at]):
                continue
            near = np.array([k for k in near if k != at and search.may_depend(j, [own[k]])])
            if len(near) < 2 or not search.derivable(j):
                continue
            parents = [own[near[k]] for k in _cover(sign * cells[:, near], sign * cells[:, at])]
            if len(parents) > 1:
                text = f"{function}({', '.join(term(search, k) for k in parents)})"
                if search.fits_incomplete_rows(j, f"observed_{text}") and not ticked(search, j):
                    text = f"observed_{text}"
                if labels := ticked(search, j):
                    text = f"{labels[0]} if {text} == 1 else {labels[1]}"
                cost = (len(parents) + 1) * math.log(2 * len(own)) - math.lgamma(len(parents) + 1)
                _accept(search, Candidate("derived", j, text, cost), parents)


def _may_cover(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether y equals some column in nearly half of its rows, as a formula must that passes."""
    known = (~np.isnan(y)).sum()
    return bool((x == y[:, None]).any(axis=1).sum() >= known / 2 - allowed_slips(known))


def _cover(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Greedy set cover: columns that are not above y, and between them equal it in every row."""
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    above, ranked = count(x > y[:, None]), np.sort(y)
    equal = (x == y[:, None]) & (above <= allowed_slips(len(y)))  # chance allows no more
    slipping = np.flatnonzero(equal.any(axis=0) & (above > 0))
    below = np.searchsorted(ranked, x[:, slipping]) * ~np.isnan(x[:, slipping])
    equal[:, slipping] &= above[slipping] <= allowed_slips(below.sum(axis=0) / len(y))
    chosen, left, gains = list[int](), np.ones(len(y), bool), count(equal)
    while gains.max() > 0:
        chosen.append(int(gains.argmax()))
        gains -= count(equal[left & equal[:, chosen[-1]]])
        left &= ~equal[:, chosen[-1]]
    for k in chosen[:]:  # a row that only one column explains may be a slip
        others = equal[:, [m for m in chosen if m != k]].any(axis=1)
        if (equal[:, k] & ~others).sum() < 2:
            chosen.remove(k)
    return sorted(chosen)


def _accept(search: Search, candidate: Candidate, parents: list[int]) -> None:
    """The formula must also beat its best parent, which a near copy of the column would not."""
    cells = complete(scored(search, (candidate.column, *parents)))
    if (cells[:, 1:] != cells[:, :1]).sum(axis=0).min() > 2 * allowed_slips(len(cells)):
        search.accept(candidate)
