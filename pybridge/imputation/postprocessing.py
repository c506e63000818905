"""Post-processing of imputed values: bounds, precision, detection limits, order and relations.

Only imputed cells move, each by the least that makes it a value its column could hold.
"""

import numpy as np

from pybridge.table.column_types import to_precision
from pybridge.table.relations import fill_related
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.trial import Trial

_ROUNDING = 1e-9  # of the last recorded decimal


def recordable(variable: Variable, cells: np.ndarray) -> np.ndarray:
    """Numbers within the variable's bounds, at its precision, and censored at its limits."""
    return _within(variable, cells, *_bounds(variable))


def put_in_order(trial: Trial, values: np.ndarray) -> None:
    """Move imputed values, in place, so that no end comes before its start."""
    schema, imputed = trial.schema, trial.missing
    pairs = [(schema.index(v.after), j) for j, v in enumerate(schema.variables) if v.after]
    latest: dict[int, np.ndarray] = {}  # per start, the most that its successors allow
    for start, end in reversed(pairs):
        allowed = np.fmin(latest.get(end, np.inf), _bounds(schema.variables[end])[1])
        allowed = np.where(imputed[:, end], allowed, values[:, end])
        latest[start] = np.fmin(latest.get(start, np.inf), allowed)
    for start, most in latest.items():
        late = imputed[:, start] & (values[:, start] > most)
        values[late, start] = most[late]
    for start, end in pairs:
        early = imputed[:, end] & (values[:, end] < values[:, start])
        values[early, end] = values[early, start]


def compute_related(trial: Trial, values: np.ndarray) -> None:
    """Fill, in place, the variables that follow from others, and keep their bounds as well.

    Where one would pass a bound, its imputed parents move, the latest first, so that the relation
    still holds. Only where they cannot does the bound win over the relation.
    """
    schema = trial.schema
    bounded = [
        j
        for j, v in enumerate(schema.variables)
        if v.relation and not v.discrete and np.isfinite(_bounds(v)).any()
    ]
    for j in bounded:
        _move_parents(schema, j, values, trial.missing)
    fill_related(schema.variables, values)
    for j in bounded:
        rows = trial.missing[:, j]
        values[rows, j] = np.clip(values[rows, j], *_bounds(schema.variables[j]))
    values[trial.absent] = np.nan


def _move_parents(schema: Schema, j: int, values: np.ndarray, imputed: np.ndarray) -> None:
    relation = schema.variables[j].relation
    assert relation is not None
    parents = [schema.index(name) for name in relation.parents]
    if schema.variables[parents[0]].discrete:  # it then takes observed values only
        return
    intercept, slopes = relation.numbers[0], np.array(relation.numbers[1:])
    for k, slope in sorted(zip(parents, slopes, strict=True), reverse=True):
        rows = np.flatnonzero(imputed[:, j] & imputed[:, k])
        rest = intercept + values[np.ix_(rows, parents)] @ slopes - slope * values[rows, k]
        low, high = ((end - rest) / slope for end in _bounds(schema.variables[j]))
        low, high = (low, high) if slope > 0 else (high, low)
        out = (values[rows, k] < low) | (values[rows, k] > high)
        parent, rows = schema.variables[k], rows[out]
        values[rows, k] = recordable(parent, _within(parent, values[rows, k], low[out], high[out]))


def _within(
    variable: Variable, cells: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
) -> np.ndarray:
    """Clip and round, inwards where an end falls between two recorded values."""
    step = 10.0**-variable.decimals
    near = to_precision(np.clip(cells, low, high), variable.decimals)
    near += step * (near < low - _ROUNDING * step) - step * (near > high + _ROUNDING * step)
    return variable.censor(to_precision(near, variable.decimals))


def _bounds(variable: Variable) -> tuple[float, float]:
    low, high = variable.minimum, variable.maximum
    return -np.inf if low is None else low, np.inf if high is None else high
