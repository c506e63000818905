"""Deterministic relations among columns: a change score, a recoded category, dates in order.

A derived column is not modelled or imputed. It is computed from its parents (passive imputation),
so the relation holds in every table that pybridge writes.
"""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from pybridge.table.column import Column, Rule
from pybridge.table.expressions import literal, quote
from pybridge.table.rules import cell_literal, linear_text, recode_text, with_rule

C = TypeVar("C", bound=Column)

# The residual degrees of freedom that a relation needs, so that it is no coincidence.
_MIN_SUPPORT = 8
_MIN_PER_LEVEL = 3
_SAMPLE_ROWS = 200  # on which a relation is looked for before all rows check it


def learn_relations(
    columns: Sequence[C],
    values: np.ndarray,
    primary: Collection[int] = (),
    times: Sequence[Any] | None = None,
    unrelated: Collection[tuple[int, int]] = (),
) -> tuple[C, ...]:
    """The columns with the `relation` and, among dates, the `after` that the values show.

    The `primary` columns are never computed. `times` orders the columns in time, with ties.
    `unrelated` holds pairs (j, k) in which column j is not to be read as a recoding of category k.
    """
    columns, values = list(columns), np.asfortranarray(values)
    empty = np.isnan(values)
    incomplete = empty.any(axis=0)

    def precedence(j: int) -> tuple[Any, ...]:
        """Of a related group, the last by this key is the one computed.

        That is the least observed; then a difference, as the measurement has bounds to keep; then
        the latest; then a total, as a part computed from it could fall below zero.
        """
        cells, time = values[:, j], times[j] if times else 0
        size = 0 if columns[j].discrete else np.fmax.reduce(cells, initial=0)
        return j not in primary, empty[:, j].sum(), (cells < 0).any(), time, size

    free: list[int] = []
    for j in sorted(range(len(columns)), key=precedence):
        relation = None
        if j not in primary and not columns[j].derived:
            observed = np.flatnonzero(~empty[:, j])
            sample = observed[:: max(len(observed) // (len(columns) + _SAMPLE_ROWS), 1)]
            parents = [
                k
                for k in sorted(free)
                if (j, k) not in unrelated and not (incomplete[k] and empty[observed, k].any())
            ]
            relation = _find_relation(columns, j, parents, values, sample, observed)
        if relation is None:
            free += [] if columns[j].derived else [j]
        else:
            columns[j] = replace(columns[j], derived=relation)
    dates = [j for j in sorted(free) if columns[j].kind == "date"]
    for rank, j in enumerate(dates):
        start = _latest_before(values, j, dates[:rank])
        if columns[j].after is None and start is not None:
            text = f"{quote(columns[start].name)} <= {quote(columns[j].name)}"
            columns[j] = with_rule(columns[j], "rule", Rule(text, True))
    return tuple(columns)


def _find_relation(
    columns: Sequence[Column],
    j: int,
    parents: list[int],
    values: np.ndarray,
    sample: np.ndarray,
    observed: np.ndarray,
) -> Rule | None:
    """Column j as a recoding of one category, or as a linear function of numeric parents.

    It is looked for on the `sample` rows, and checked on all those `observed`.
    """
    sampled, y = values[sample], values[observed, j]
    if len(y) < _MIN_SUPPORT or y.min() == y.max():
        return None
    for k in parents:
        parent = columns[k]
        if not parent.discrete:
            continue
        levels = len(parent.levels)
        if (
            _recoding(sampled[:, k], levels, sampled[:, j]) is None
            or len(y) < levels + _MIN_SUPPORT
        ):
            continue
        codes = values[observed, k]
        table = _recoding(codes, levels, y)
        if (
            table is not None
            and np.bincount(codes.astype(int), None, levels).min() >= _MIN_PER_LEVEL
        ):
            pairs = zip(parent.levels, table, strict=True)
            mapping = {literal(old): cell_literal(columns[j], new) for old, new in pairs}
            return Rule(recode_text(parent.name, mapping), True)
    numeric = [k for k in parents if not columns[k].discrete]
    if columns[j].discrete or not numeric:
        return None
    slopes = _exact_slopes(sampled[:, numeric], sampled[:, j])
    used = [k for k, slope in zip(numeric, slopes, strict=True) if slope]
    if not used:
        return None
    slopes = slopes[slopes != 0]
    rest = y - values[np.ix_(observed, used)] @ slopes
    varying = len(y) - np.unique(y, return_counts=True)[1].max()
    if np.ptp(rest) > 1e-8 * y.std() or varying < len(used) + _MIN_SUPPORT:
        return None
    named = {columns[k].name: slope for k, slope in zip(used, slopes.tolist(), strict=True)}
    return Rule(linear_text(float(np.round(np.median(rest), 9)), named), True)


def _recoding(codes: np.ndarray, levels: int, y: np.ndarray) -> np.ndarray | None:
    """Each level's value of y, if it has only one."""
    table, codes = np.zeros(levels), codes.astype(int)
    table[codes] = y
    return table if (table[codes] == y).all() else None


def _exact_slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The slopes that give `y` exactly, but for a constant; all 0 if there are none."""
    x, y = x - x.mean(axis=0), y - y.mean()
    spread, size = np.linalg.norm(x, axis=0), np.linalg.norm(y)
    x /= np.where(spread > 0, spread, 1)
    chosen = np.argsort(-np.abs(y @ x), kind="stable")[: max(len(y) - _MIN_SUPPORT - 1, 0)]
    scaled = np.linalg.lstsq(x[:, chosen], y, rcond=None)[0]
    slopes = np.zeros(x.shape[1])
    if np.linalg.norm(y - x[:, chosen] @ scaled) <= 1e-9 * size:
        real = np.abs(scaled) > 1e-7 * size
        slopes[chosen[real]] = [float(f"{s:.11g}") for s in scaled[real] / spread[chosen[real]]]
    return slopes


def _latest_before(values: np.ndarray, j: int, earlier: list[int]) -> int | None:
    """Of the earlier dates that never come after date j, the nearest to it."""
    waits = {}
    for k in earlier:
        wait = values[:, j] - values[:, k]
        wait = wait[~np.isnan(wait)]
        if len(wait) >= _MIN_SUPPORT and wait.min() >= 0:
            waits[k] = float(np.median(wait))
    return min(waits, key=waits.__getitem__, default=None)
