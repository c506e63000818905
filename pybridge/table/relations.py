"""Exact relations among variables: a change from baseline, an arm stored twice, dates in order.

A variable that follows from others is not modelled or imputed. It is computed from them, so the
relation holds in every table that pybridge writes.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from pybridge.trial.schema import Relation, Schema, Variable

# The people who must bear a relation out, beyond those that fitting it uses up.
_WITNESSES = 8
_PER_LEVEL = 3
_SPARE_ROWS = 200  # on which a relation is looked for before all rows check it


def learn_relations(schema: Schema, values: np.ndarray) -> Schema:
    """The schema with each variable's `relation` and `after` filled in from the data."""
    variables = list(schema.variables)
    values = np.asfortranarray(values)
    gaps = np.isnan(values)
    some = gaps.any(axis=0)
    order = sorted(range(len(variables)), key=lambda j: _precedence(variables[j], values[:, j]))
    free: list[int] = []
    for j in order:
        relation = None
        if not _essential(variables[j]):
            seen = np.flatnonzero(~gaps[:, j])
            spare = seen[:: max(len(seen) // (len(variables) + _SPARE_ROWS), 1)]
            parents = [k for k in sorted(free) if not (some[k] and gaps[seen, k].any())]
            relation = _find(variables, j, parents, values, spare, seen)
        if relation is None:
            free.append(j)
        else:
            variables[j] = replace(variables[j], relation=relation)
    dates = [j for j in sorted(free) if variables[j].kind == "date"]
    for rank, j in enumerate(dates):
        start = _latest_before(values, j, dates[:rank])
        if variables[j].after is None and start is not None:
            variables[j] = replace(variables[j], after=variables[start].name)
    return replace(schema, variables=tuple(variables))


def fill_related(schema: Schema, values: np.ndarray) -> None:
    """Fill, in place, the gaps of each variable that follows from others."""
    for j, variable in enumerate(schema.variables):
        if variable.relation is None:
            continue
        parents = [schema.index(name) for name in variable.relation.parents]
        numbers = np.array(variable.relation.numbers)
        rows = np.isnan(values[:, j]) & ~np.isnan(values[:, parents]).any(axis=1)
        known = values[np.ix_(rows, parents)]
        if schema.variables[parents[0]].discrete:
            values[rows, j] = numbers[known[:, 0].astype(int)]
        else:
            values[rows, j] = np.round(numbers[0] + known @ numbers[1:], variable.decimals)


def _precedence(variable: Variable, cells: np.ndarray) -> tuple[Any, ...]:
    """Of a related group, the last by this key is the one computed.

    That is the least observed; then a difference, as the measurement has bounds to keep; then the
    latest; then a total, as a part computed from it could fall below zero.
    """
    time = variable.follow_up, np.inf if variable.visit is None else variable.visit
    size = 0 if variable.discrete else np.fmax.reduce(cells, initial=0)
    return not _essential(variable), np.isnan(cells).sum(), (cells < 0).any(), time, size


def _essential(variable: Variable) -> bool:
    return variable.role in ("arm", "time", "event")


def _find(
    variables: list[Variable],
    j: int,
    parents: list[int],
    values: np.ndarray,
    spare: np.ndarray,
    seen: np.ndarray,
) -> Relation | None:
    """Look for a relation on the `spare` rows, and check it on all those `seen`."""
    few, y = values[spare], values[seen, j]
    if len(y) < _WITNESSES or y.min() == y.max():
        return None
    for k in parents:
        parent = variables[k]
        # An outcome that the arm happens to separate is a result, not a restatement.
        if not parent.discrete or (parent.role == "arm" and variables[j].role == "outcome"):
            continue
        levels = len(parent.levels)
        if _lookup(few[:, k], levels, few[:, j]) is None or len(y) < levels + _WITNESSES:
            continue
        codes = values[seen, k]
        table = _lookup(codes, levels, y)
        if table is not None and np.bincount(codes.astype(int), None, levels).min() >= _PER_LEVEL:
            return Relation((parent.name,), tuple(table.tolist()))
    numeric = [k for k in parents if not variables[k].discrete]
    if variables[j].discrete or not numeric:
        return None
    slopes = _slopes(few[:, numeric], few[:, j])
    used = [k for k, slope in zip(numeric, slopes, strict=True) if slope]
    if not used:
        return None
    slopes = slopes[slopes != 0]
    rest = y - values[np.ix_(seen, used)] @ slopes
    varying = len(y) - np.unique(y, return_counts=True)[1].max()
    if np.ptp(rest) > 1e-8 * y.std() or varying < len(used) + _WITNESSES:
        return None
    numbers = (float(np.round(np.median(rest), 9)), *slopes.tolist())
    return Relation(tuple(variables[k].name for k in used), numbers)


def _lookup(codes: np.ndarray, levels: int, y: np.ndarray) -> np.ndarray | None:
    """Each level's value of y, if it has only one."""
    table, codes = np.zeros(levels), codes.astype(int)
    table[codes] = y
    return table if (table[codes] == y).all() else None


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The slopes that give `y` exactly, but for a constant; all 0 if there are none."""
    x, y = x - x.mean(axis=0), y - y.mean()
    spread, size = np.linalg.norm(x, axis=0), np.linalg.norm(y)
    x /= np.where(spread > 0, spread, 1)
    chosen = np.argsort(-np.abs(y @ x), kind="stable")[: max(len(y) - _WITNESSES - 1, 0)]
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
        if len(wait) >= _WITNESSES and wait.min() >= 0:
            waits[k] = float(np.median(wait))
    return min(waits, key=waits.__getitem__, default=None)
