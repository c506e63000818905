"""The formulas of a spec, whose columns mean the same in any table and can be saved with a model.

change ~ arm * base + log(age) + I(age^2) + factor(site)
Surv(days, died) ~ arm + `Karnofsky score`
"""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import InputError, suggest
from pybridge.table.column import Column
from pybridge.table.expression_values import FUNCTIONS
from pybridge.table.formula_syntax import (
    MAX_COLUMNS,
    as_call,
    as_column,
    contrasted,
    in_formula,
    read_formula,
)

_FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt")
_AS_FACTOR, _AS_NUMBER = ("factor", "as.factor", "C"), ("as.numeric", "I")


class Factor(Document):
    """One variable as a formula uses it."""

    name: str  # as results show it
    variable: VariableIndex
    categorical: bool
    function: str = ""
    power: int = 1

    def cells(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """Its codes if it is categorical, or else its numbers. NaN where it has none."""
        cells = values[:, self.variable]
        if self.categorical:
            return cells
        cells = columns[self.variable].numbers(cells)
        with np.errstate(all="ignore"):
            cells = (FUNCTIONS[self.function](cells) if self.function else cells) ** self.power
        return np.where(np.isfinite(cells), cells, np.nan)


class DesignColumn(Document):
    """One column of a formula's design: a product of numbers and of indicators of levels."""

    name: str
    parts: tuple[tuple[Factor, float | None], ...]  # each with its level, if it is categorical

    @property
    def variables(self) -> set[int]:
        """The variables that it is made of."""
        return {factor.variable for factor, _ in self.parts}

    def cells(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """Its value in each row; NaN where a part is missing."""
        product = np.ones(len(values))
        for factor, level in self.parts:
            cells = factor.cells(columns, values)
            product *= cells if level is None else np.where(np.isnan(cells), np.nan, cells == level)
        return product


@dataclass(frozen=True)
class Formula:
    """A response and its terms. For a time to an event, the response is the time."""

    text: str
    response: Factor
    terms: tuple[tuple[Factor, ...], ...]

    def expand(
        self,
        columns: Sequence[Column],
        values: np.ndarray,
        references: Mapping[int, int] | None = None,
    ) -> list[DesignColumn]:
        """The design's columns but the intercept, with the levels that these rows have.

        Factors have treatment contrasts, against the level that `references` gives for their
        column or else the first.
        """
        references = references or {}
        found: list[DesignColumn] = []
        for k, term in enumerate(self.terms):
            options = [
                _levels(
                    columns, values, factor, references, contrasted(term, factor, self.terms[:k])
                )
                for factor in term
            ]
            if len(found) + math.prod(map(len, options)) > MAX_COLUMNS:
                raise InputError(
                    f"The formula {self.text!r} has over {MAX_COLUMNS:,} coefficients. "
                    "Leave out an interaction, or a factor with many levels."
                )
            for chosen in itertools.product(*options):
                name = ":".join(name for name, _ in chosen)
                found.append(
                    DesignColumn(name, tuple(zip(term, (x for _, x in chosen), strict=True)))
                )
        return found


def formula_design(
    columns: Sequence[Column], terms: Sequence[DesignColumn], values: np.ndarray
) -> np.ndarray:
    """The model matrix: an intercept and these terms. A row with a missing value holds NaN."""
    return np.array([np.ones(len(values)), *(term.cells(columns, values) for term in terms)]).T


def _levels(
    columns: Sequence[Column],
    values: np.ndarray,
    factor: Factor,
    references: Mapping[int, int],
    reduced: bool,
) -> list[tuple[str, float | None]]:
    if not factor.categorical:
        return [(factor.name, None)]
    cells, variable = values[:, factor.variable], columns[factor.variable]
    levels = np.unique(cells[~np.isnan(cells)]).tolist()
    levels.sort(key=lambda level: level != references.get(factor.variable))
    labels = [variable.levels[int(x)] if variable.discrete else f"{x:g}" for x in levels]
    return [(f"{factor.name}={a}", b) for a, b in zip(labels, levels, strict=True)][reduced:]


def parse_formula(
    text: str,
    columns: Sequence[Column],
    aliases: Mapping[str, Sequence[int]] | None = None,
    survival: Sequence[int] = (),
) -> Formula:
    """Read a formula over a table's columns.

    An alias is a further name for one or more columns, such as the visits of a repeated measure:
    it means the last as a response, and otherwise the first. `survival` is the time column and
    the event column that `Surv` may name.
    """
    names = [column.name for column in columns]
    named = {**(aliases or {}), **{name: [j] for j, name in enumerate(names)}}
    with in_formula(text):
        written = read_formula(text, names)
        if not written.intercept:
            raise InputError("the intercept cannot be left out here. Remove the -1 or 0.")
        last, first = ({name: places[k] for name, places in named.items()} for k in (-1, 0))
        call = as_call(written.response)
        if call and call.name == "Surv":
            if not survival or [_variable(a, last) for a in call.arguments] != list(survival):
                raise InputError("Surv() takes the time and the event of the spec's outcome.")
            response = Factor(names[survival[0]], survival[0], False)
        else:
            response = _factor(written.response, columns, last)
        terms = dict.fromkeys(
            tuple(dict.fromkeys(_factor(variable, columns, first) for variable in term))
            for term in written.terms
        )
        if any(factor.variable == response.variable for term in terms for factor in term):
            raise InputError("the response is also among its terms.")
    return Formula(text, response, tuple(terms))


def _factor(variable: str, columns: Sequence[Column], places: Mapping[str, int]) -> Factor:
    call = as_call(variable)
    if call is None:
        j = _variable(variable, places)
        return Factor(columns[j].name, j, columns[j].discrete)
    if call.name not in (known := (*_FUNCTIONS, *_AS_FACTOR, *_AS_NUMBER)):
        raise InputError(f"there is no function {call.name!r}. {suggest(call.name, known)}")
    if len(call.arguments) != 1 or call.keywords:
        raise InputError(f"{call.name}() takes one column here.")
    inner, power = call.arguments[0], 1
    if call.name == "I" and (raised := re.fullmatch(r"(.+)\^([1-9])", inner)):
        inner, power = raised[1], int(raised[2])
    j = _variable(inner, places)
    column = columns[j]
    if call.name in _AS_FACTOR:
        return Factor(column.name, j, True)
    if column.kind == "categorical" and not column.numbered:
        raise InputError(f"{column.name!r} is a category, so {call.name}() cannot take it.")
    if call.name in _FUNCTIONS:
        return Factor(f"{call.name}({column.name})", j, False, call.name)
    return Factor(column.name + f"^{power}" * (power > 1), j, False, power=power)


def _variable(text: str, places: Mapping[str, int]) -> int:
    if (name := as_column(text)) is None:
        raise InputError(f"{text} is not a column. Define it under the spec's [derived].")
    if name not in places:
        raise InputError(f"there is no modelled column {name!r}. {suggest(name, places)}")
    return places[name]
