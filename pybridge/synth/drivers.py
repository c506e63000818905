"""The drawn variables through which an outcome is moved, if it is derived or tied."""

import numpy as np

from pybridge.table.constraints import ordered_with
from pybridge.table.dependencies import Dependencies, recompute
from pybridge.table.grid import unit
from pybridge.trial.schema import Schema


def driving_variables(schema: Schema, j: int, values: np.ndarray) -> dict[int, float]:
    """The drawn variables that move endpoint j, the main one first, and its mean slope on each.

    That is j itself, or a time's event flag. For a change, a responder flag or a total, it is the
    latest input that has an effect among these people, and the others in follow-up that act alike.
    A number that is mostly tied with an earlier one is moved through that one too.
    """
    j = schema.having("event")[0] if schema.variables[j].role == "time" else j
    if schema.variables[j].derived is None:
        return dict.fromkeys([*_mostly_equal(schema, j, values), j], 1.0)
    inputs = sorted(Dependencies(schema.variables).inputs(j), reverse=True)
    later = [k for k in inputs if schema.variables[k].follow_up]
    found = {k: np.ma.masked_invalid(slopes(schema, j, k, values)).mean() for k in later}
    found = {k: float(slope) for k, slope in found.items() if slope}
    return {k: slope for k, slope in found.items() if slope * found[max(found)] > 0}


def _mostly_equal(schema: Schema, j: int, values: np.ndarray) -> list[int]:
    """The earlier numbers in follow-up that bound number j, and that it equals in most people."""
    variables, half = schema.variables, (~np.isnan(values[:, j])).sum() / 2
    return [
        k
        for k in ordered_with(schema.constraints, j, exactly=True)
        if k < j and variables[k].follow_up and not (variables[j].discrete or variables[k].discrete)
        if (values[:, k] == values[:, j]).sum() > half
    ]


def slopes(schema: Schema, j: int, k: int, values: np.ndarray) -> np.ndarray:
    """Each row's change in variable j per unit of variable k, by a central difference."""
    if j == k:
        return np.ones(len(values))
    variable, reads = schema.variables[k], Dependencies(schema.variables).closure([j])
    step = unit(variable) * max(np.round(np.nanstd(values[:, k]) / 2 / unit(variable)), 1)
    ends = (0, len(variable.levels) - 1) if variable.discrete else (-np.inf, np.inf)
    x, y = [np.clip(values[:, k] + shift, *ends) for shift in (-step, step)], []
    for cells in x:
        part = values[:, reads]
        part[:, reads.index(k)] = cells
        recompute([schema.variables[i] for i in reads], part)
        y.append(schema.variables[j].numbers(part[:, reads.index(j)]))
    return (y[1] - y[0]) / np.where(x[1] > x[0], x[1] - x[0], np.nan)
