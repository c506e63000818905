"""Rows that repeat others: carried forward to a missed visit, or restated as an endpoint."""

import numpy as np

from pybridge.table.expressions import quote
from pybridge.trial.linked.derive.cells import Cells, groups
from pybridge.trial.linked.derive.formulas import ends, evaluate, holds, in_order
from pybridge.trial.linked.derive.rows import Rows, places
from pybridge.trial.linked.spec import AddedRows, TableSpec


def series_of(stated: TableSpec) -> tuple[str, ...]:
    """The columns that split a person's rows into series."""
    return tuple(filter(None, (getattr(stated, key, None) for key in ("parameter", "timepoint"))))


def copies(rule: AddedRows, rows: Rows, stated: TableSpec) -> tuple[np.ndarray, dict[str, Cells]]:
    """The row that each added row copies, and the cells that it has instead."""
    series = groups(rows.person, [rows[name] for name in series_of(stated)])
    order = rule.order or tuple(map(quote, stated.order))
    index = in_order(series, [evaluate(text, rows) for text in order])
    index = index[holds(rule.where, rows)[index]]
    visit = places(rows[rule.visit], rule.visits) if rule.visit else np.full(len(rows), -1)
    copied, to = carried(series, index, visit, len(rule.visits) or 1)
    changed = {}
    if rule.visit and rule.visits:
        changed[rule.visit] = Cells.listed(rule.visits, rows[rule.visit].kind)[to]
    for name, label in rule.set.items():
        changed[name] = Cells.listed([label], rows[name].kind)[0 * copied]
    return copied, changed


def carried(
    series: np.ndarray, index: np.ndarray, visit: np.ndarray, visits: int
) -> tuple[np.ndarray, np.ndarray]:
    """Last observation carried forward: among sorted rows, those carried, and to which visit."""
    parts, at = [], visit[index]
    for k in range(visits):
        latest = ends(series, index[at < k], last=True)
        parts.append(latest[~np.isin(series[latest], series[index[at == k]])])
    return np.concatenate(parts), np.repeat(range(visits), list(map(len, parts)))
