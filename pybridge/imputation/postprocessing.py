"""Post-processing of imputed values: precision, detection limits, bounds and rules.

A row that keeps every rule stays as it was drawn. In any other, only imputed cells change.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.table.column import Column
from pybridge.table.constraints import (
    Constraint,
    Derivation,
    bounds_of,
    breaking,
    value_constraints,
)
from pybridge.table.dependencies import Dependencies, settle
from pybridge.table.precision import rounding_unit
from pybridge.table.repair import Repair
from pybridge.table.rules import all_rules, inapplicable
from pybridge.table.table import Table

_EXACT = 0.95  # the share of real rows that must equal a formula for imputed ones to have to


def keep_rules(table: Table, values: np.ndarray, fixed: Collection[int] = ()) -> np.ndarray:
    """Make a completed table keep its bounds and rules, in place. Returns the cells that changed.

    Empty derived cells are computed (passive imputation), and a value whose `when` turns out false
    is emptied. The columns in `fixed` hold a δ adjustment, which no rule may undo.
    """
    imputed, drawn = table.missing, values.copy(order="K")
    beyond = [
        j
        for j in np.flatnonzero(imputed.any(axis=0)).tolist()
        if j not in fixed and _out_of_bounds(table.columns[j], values[imputed[:, j], j])
    ]
    if not (beyond or any(all_rules(table.columns))):
        return np.zeros_like(imputed)
    columns = [_as_recorded(column, table.values[:, j]) for j, column in enumerate(table.columns)]
    derived = np.array([column.derived is not None for column in columns])
    movable = imputed & ~derived
    constraints = [
        constraint
        for constraint in _constraints(columns, table)
        if imputed[:, constraint.reads].any() and not constraint.sources.intersection(fixed)
    ]
    graph = Dependencies(columns)
    constraints += [bound for j in beyond for bound in bounds_of(graph, j)]

    # An imputer may have drawn derived values. They stay unless they or their parents are at fault.
    if not np.isnan(values[imputed & derived]).all():
        wrong = breaking(constraints, values)
        values[imputed & derived & wrong[:, None]] = np.nan
    Repair(columns, table.values, values, movable).run(constraints)
    settle(columns, values)
    np.copyto(values, table.values, where=~imputed)
    for j in np.flatnonzero(derived).tolist():  # a formula that lacks a parent leaves the draw
        rows = np.isnan(values[:, j]) & ~inapplicable(columns, values, j)
        values[rows, j] = drawn[rows, j]
    return (values != drawn) & ~np.isnan(drawn)


def _out_of_bounds(column: Column, cells: np.ndarray) -> bool:
    low, high = column.minimum, column.maximum
    below = low is not None and (cells < low).any()
    return not column.discrete and bool(below or (high is not None and (cells > high).any()))


def _as_recorded(column: Column, cells: np.ndarray) -> Column:
    """The column with the decimals that its values have, if it states none."""
    decimals = round(-np.log10(rounding_unit(cells, column.decimals)))
    return column if decimals == column.decimals else replace(column, decimals=decimals)


def _constraints(columns: Sequence[Column], table: Table) -> Iterator[Constraint]:
    """The rules, and what an observed value says of the columns that it depends on."""
    graph = Dependencies(columns)
    yield from (rule for rule in value_constraints(columns) if not isinstance(rule, Derivation))
    for j, column in enumerate(columns):
        if column.when is not None:
            yield Constraint(graph, column.when.expression, ~np.isnan(table.values[:, j]))
        if column.derived is not None:
            off = (
                column.derived.expression.cells(column, columns, table.values) - table.values[:, j]
            )
            exact = (off == 0).sum() >= _EXACT * (~np.isnan(off)).sum()
            if not (formula := Derivation(graph, j, exact)).on_missingness:
                yield formula
