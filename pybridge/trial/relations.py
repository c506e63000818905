"""Exact relations among variables: a change from baseline, an arm stored twice, dates in order.

A variable that follows from others is not modelled or imputed. It is computed from them, so the
relation holds in every table that pybridge writes.
"""

import numpy as np
from msgspec.structs import replace

from pybridge.trial.schema import Relation, Schema, Variable

# The people who must bear a relation out, beyond those that fitting it uses up.
_WITNESSES = 8
_PER_LEVEL = 3
_TRIAL_ROWS = 200  # spare rows on which a relation is looked for before all rows check it


def learn_relations(schema: Schema, values: np.ndarray) -> Schema:
    """The schema with each variable's `relation` and `after` filled in from the data."""
    variables = list(schema.variables)
    gaps = np.isnan(values)
    # Of a related group, the last in this order is the one computed: the least observed, and
    # then a difference rather than the measurement, which has bounds to keep.
    order = sorted(
        range(len(variables)),
        key=lambda j: (not _essential(variables[j]), gaps[:, j].sum(), (values[:, j] < 0).any(), j),
    )
    free: list[int] = []
    for j in order:
        seen = ~gaps[:, j]
        relation = None
        if not _essential(variables[j]):
            blocked = gaps[seen].any(axis=0)
            parents = [k for k in free if not blocked[k]]
            relation = _find(variables, j, parents, values[seen])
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


def _essential(variable: Variable) -> bool:
    return variable.role in ("arm", "time", "event")


def _find(variables: list[Variable], j: int, parents: list[int], x: np.ndarray) -> Relation | None:
    y = x[:, j]
    if len(y) < _WITNESSES or y.min() == y.max():
        return None
    for k in parents:
        parent = variables[k]
        # An outcome that the arm happens to separate is a result, not a restatement.
        if parent.discrete and not (parent.role == "arm" and variables[j].role == "outcome"):
            table = _lookup(x[:, k].astype(int), len(parent.levels), y)
            if table is not None:
                return Relation((parent.name,), tuple(table.tolist()))
    numeric = [k for k in parents if not variables[k].discrete]
    if variables[j].discrete or not numeric:
        return None
    numbers = _linear(x[:, numeric], y)
    if numbers is None:
        return None
    used = np.flatnonzero(numbers[1:])
    names = tuple(variables[numeric[k]].name for k in used)
    return Relation(names, (float(numbers[0]), *numbers[1:][used].tolist()))


def _lookup(codes: np.ndarray, levels: int, y: np.ndarray) -> np.ndarray | None:
    table = np.zeros(levels)
    table[codes] = y
    if len(y) < levels + _WITNESSES or (table[codes] != y).any():
        return None
    return table if np.bincount(codes, minlength=levels).min() >= _PER_LEVEL else None


def _linear(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """The intercept and slopes that give `y` exactly, if there are any."""
    rows = np.unique(np.linspace(0, len(y) - 1, x.shape[1] + _TRIAL_ROWS).astype(int))
    part, target = x[rows] - x[rows].mean(axis=0), y[rows] - y[rows].mean()
    spread = np.linalg.norm(part, axis=0)
    part /= np.where(spread > 0, spread, 1)
    room = len(rows) - _WITNESSES - 1
    chosen = np.argsort(-np.abs(target @ part), kind="stable")[: max(room, 0)]
    scaled = np.linalg.lstsq(part[:, chosen], target, rcond=None)[0]
    size = np.linalg.norm(target)
    if np.linalg.norm(target - part[:, chosen] @ scaled) > 1e-9 * size:
        return None
    real = np.abs(scaled) > 1e-7 * size
    slopes = np.zeros(x.shape[1])
    slopes[chosen[real]] = [float(f"{s:.11g}") for s in scaled[real] / spread[chosen[real]]]
    rest = y - x @ slopes
    varying = len(y) - np.unique(y, return_counts=True)[1].max()
    if np.ptp(rest) > 1e-8 * y.std() or varying < real.sum() + _WITNESSES or not real.any():
        return None
    return np.array([np.round(np.median(rest), 9), *slopes])


def _latest_before(values: np.ndarray, j: int, earlier: list[int]) -> int | None:
    """Of the earlier dates that never come after date j, the nearest to it."""
    waits = {}
    for k in earlier:
        wait = values[:, j] - values[:, k]
        wait = wait[~np.isnan(wait)]
        if len(wait) >= _WITNESSES and wait.min() >= 0:
            waits[k] = float(np.median(wait))
    return min(waits, key=waits.__getitem__, default=None)
