"""Recodings: codes beside their labels, and categories that are nested in others."""

import math

import numpy as np

from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.table.rules import cell_literal, recode_text

_ROWS = 240  # of a screen
_MAX_UNLISTED = 0.1  # the share of rows whose label is too rare for a recoding to quote


def recodings(search: Search) -> None:
    """Columns that have one value for each level of a category."""
    labels = [k for k in search.usable if search.columns[k].discrete]
    own = np.array(search.usable, int)
    pairs = []
    for k in labels:
        rows = search.sample(search.known[:, k], _ROWS + 2 * search.distinct[k])
        rows = rows[search.values[rows, k].argsort(kind="stable")]
        others = own[(search.distinct[own] <= search.distinct[k]) & (own != k)]
        cells, same = search.values[np.ix_(rows, others)], np.diff(search.values[rows, k]) == 0
        steps = np.diff(cells, axis=0)[same]
        varied = np.abs(np.diff(cells[np.random.default_rng(0).permutation(len(rows))], axis=0)) > 0
        close = (np.abs(steps) > 0).sum(axis=0) <= 0.15 * varied.sum(axis=0) + 4
        pairs += [(j, k) for j in others[close].tolist()]
    # The latest and least observed is derived, from the coarsest and earliest column that gives it.
    pairs.sort(key=lambda pair: (search.distinct[pair[1]], pair[1] != search.roles.arm, pair[1]))
    pairs.sort(key=lambda pair: _standing(search, pair[0]))
    for j, k in pairs:
        # An outcome that the arm happens to separate is a result, not a restatement.
        result = j in search.roles.outcomes and search.restates_arm(k)
        if search.derivable(j) and not result and search.may_depend(j, [k]):
            candidate = _recoding(search, j, k, math.log(len(labels) * len(own)))
            if candidate:
                search.accept(candidate)


def _standing(search: Search, j: int) -> tuple[float, ...]:
    column = search.columns[j]
    return -search.times[j], column.discrete, search.known[:, j].sum(), not column.numbered, -j


def _recoding(search: Search, j: int, k: int, cost: float) -> Candidate | None:
    both = search.known[:, j] & search.known[:, k]
    x, (found, y) = search.values[:, k], np.unique(search.values[both, j], return_inverse=True)
    counts = np.zeros((len(search.columns[k].levels), len(found)), int)
    np.add.at(counts, (x[both].astype(int), y), 1)
    if not both.any() or both.sum() - counts.max(axis=1).sum() > allowed_slips(len(y)):
        return None
    usual = found[counts.argmax(axis=1)]
    listed = [
        c for c, cell in enumerate(usual) if search.common((x == c) & (search.values[:, j] == cell))
    ]
    rows = np.isin(x, listed)
    if len(set(usual[listed])) < 2 or (search.known[:, k] & ~rows).mean() > _MAX_UNLISTED:
        return None
    parent, column = search.columns[k], search.columns[j]
    mapping = {cell_literal(parent, code): cell_literal(column, usual[code]) for code in listed}
    default = cell_literal(column, usual[max(listed, key=lambda code: counts[code].sum())])
    text = recode_text(parent.name, mapping, default * (len(listed) < len(usual)))
    return Candidate("derived", j, text, cost + len(listed) * math.log(len(found)), rows)
