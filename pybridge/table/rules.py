"""The rules that a table's rows obey: derived columns, conditions for a value, and row rules.

These are the edit rules of statistical data editing (de Waal, Pannekoek and Scholtus 2011). Each is
an expression that a `Column` holds, whether the user stated it or the search found it.
"""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
from msgspec.structs import replace

from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.base.words import counted
from pybridge.table.column import Column, Rule, column_index
from pybridge.table.expressions import literal, quote
from pybridge.table.precision import rounding_units

C = TypeVar("C", bound=Column)
Form = Literal["derived", "when", "rule"]

_LEADS = {"derived": "{} = ", "when": "{} exists only when ", "rule": ""}
_FLOAT_ERROR = 2e-7  # relative, of a number that was stored in single precision


def all_rules(columns: Sequence[Column]) -> Iterator[tuple[int, Form, Rule]]:
    """Every rule, with its form and the position of the column that holds it."""
    for j, column in enumerate(columns):
        if column.derived:
            yield j, "derived", column.derived
        if column.when:
            yield j, "when", column.when
        for rule in column.rules:
            yield j, "rule", rule


def describe(column: Column, form: Form, rule: Rule) -> str:
    """A rule as notes and reports write it."""
    return _LEADS[form].format(quote(column.name)) + rule.text


def found_note(form: Form, column: str, text: str, slips: int) -> Note:
    """The note that lists a found rule."""
    exceptions = f", with {counted(slips, 'slip')}" if slips else ""
    return Note("rules", "", f"found {_LEADS[form].format(quote(column))}{text}{exceptions}")


def with_rule(column: C, form: Form, rule: Rule) -> C:
    """The column, holding this rule too."""
    if form == "rule":
        return replace(column, rules=(*column.rules, rule))
    return replace(column, **{form: rule})


def without_rules(column: C) -> C:
    """The column with no rule, for a table that lacks the others that they name."""
    return replace(column, derived=None, when=None, rules=())


def holder(columns: Sequence[Column], rule: Rule) -> int:
    """The column that holds a row rule: the last that it names, and one not derived if it can."""
    return max(parents_of(columns, rule), key=lambda j: (not columns[j].derived, j))


def parents_of(columns: Sequence[Column], rule: Rule) -> list[int]:
    """The positions of the columns that a rule reads."""
    return [column_index(columns, name) for name in rule.parents]


def in_dependency_order(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """These names, each after those of them that it depends on. A cycle is refused."""
    try:
        return [n for n in graphlib.TopologicalSorter(parents).static_order() if n in parents]
    except graphlib.CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"Columns depend on each other in a circle: {circle}.") from None


def check_no_cycle(columns: Sequence[Column]) -> None:
    """Refuse formulas and conditions that depend on each other in a circle."""
    reads = {c.name: [n for r in (c.derived, c.when) if r for n in r.parents] for c in columns}
    in_dependency_order({name: parents for name, parents in reads.items() if parents})


def fill_derived(columns: Sequence[Column], values: np.ndarray) -> None:
    """Passive imputation, in place: compute the empty cells of each derived column."""
    formulas = {c.name: (j, c.derived) for j, c in enumerate(columns) if c.derived}
    for name in in_dependency_order({name: rule.parents for name, (_, rule) in formulas.items()}):
        j, rule = formulas[name]
        if (empty := np.isnan(values[:, j])).any():
            empty &= ~inapplicable(columns, values, j) if columns[j].when else True
            np.copyto(values[:, j], rule.expression.cells(columns[j], columns, values), where=empty)


def inapplicable(columns: Sequence[Column], values: np.ndarray, j: int) -> np.ndarray:
    """The rows in which column j has no value by its `when`.

    That is where the condition is false, or where it or the column's formula cannot be told
    because a column that it reads is itself inapplicable.
    """
    column, rows = columns[j], np.zeros(len(values), dtype=bool)
    if not (column.when or (column.derived and any(other.when for other in columns))):
        return rows
    if column.when:
        rows |= column.when.expression.evaluate(columns, values) == 0
    for rule in filter(None, (column.when, column.derived)):
        lacking = [inapplicable(columns, values, k) for k in parents_of(columns, rule)]
        if np.any(lacking):
            unknown = np.isnan(rule.expression.cells(column, columns, values))
            if rule is column.when:
                unknown = np.isnan(rule.expression.evaluate(columns, values))
            rows |= unknown & np.any(lacking, axis=0)
    return rows


def broken(
    columns: Sequence[Column], values: np.ndarray, j: int, form: Form, rule: Rule
) -> np.ndarray:
    """The rows that break a rule of column j. A row that lacks a value to tell does not.

    A derived number may differ from its formula by its own rounding and that of its parents.
    """
    column, expression, cells = columns[j], rule.expression, values[:, j]
    if form != "derived":
        false: np.ndarray = expression.evaluate(columns, values) == 0
        return false if form == "rule" else false & ~np.isnan(cells)
    parents = parents_of(columns, rule)
    expected = expression.cells(column, columns, values)
    known = ~np.isnan(cells) & ~(np.isnan(expected) & np.isnan(values[:, parents]).any(axis=1))
    wrong: np.ndarray = known & (cells != expected)
    if wrong.any() and not column.discrete:
        rows = values[wrong]
        exact = expression.evaluate(columns, rows)
        size = np.maximum(np.abs(exact), np.abs(cells[known]).mean()) * (column.kind != "date")
        slack = rounding_units(cells, column.decimals)[wrong] / 2 + _FLOAT_ERROR * size
        for k in (k for k in parents if not columns[k].discrete and columns[k].kind != "date"):
            units, moved = rounding_units(values[:, k], columns[k].decimals)[wrong], rows.copy()
            # A sum of whole numbers is exact. Anything else may have been computed before rounding.
            moved[:, k] += units / 2 * ((units != 1) | (expression.linear is None))
            slack += np.nan_to_num(np.abs(expression.evaluate(columns, moved) - exact))
        wrong[wrong] = ~(np.abs(cells[wrong] - exact) <= slack * (1 + _FLOAT_ERROR))
    return wrong


def linear_form(columns: Sequence[Column], j: int) -> tuple[float, dict[int, float]] | None:
    """A derived number's intercept and its slope on each parent's cells, if it is linear."""
    rule = columns[j].derived
    if rule is None or (linear := rule.expression.linear) is None:
        return None
    slopes = {column_index(columns, name): slope for name, slope in linear[1].items() if slope}
    plain = slopes and not any(columns[k].discrete for k in (j, *slopes))
    return (linear[0], slopes) if plain else None


def recode_text(name: str, mapping: Mapping[str, str], default: str = "") -> str:
    """A recoding of a column, from literals to literals."""
    pairs = ", ".join(f"{old}: {new}" for old, new in mapping.items())
    return f"recode({quote(name)}, {{{pairs}}}{default and ', ' + default})"


def cell_literal(column: Column, cell: float) -> str:
    """An encoded cell as an expression writes it."""
    return literal(column.levels[int(cell)] if column.discrete else float(cell))
