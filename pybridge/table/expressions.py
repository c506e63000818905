"""Expressions over a table's columns: formulas and conditions. Evaluating one runs no code.

weight / (height / 100) ** 2
smoker == 'yes' and 21 <= `date@Week 4` - randomized <= 35
"""

import ast
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pybridge.base.errors import InputError, located, suggest
from pybridge.table import expression_values as ops
from pybridge.table.expression_forms import Linear, as_linear, conjuncts, date_weight, is_condition
from pybridge.table.expression_syntax import column_names, literal, quote, rename, syntax_tree
from pybridge.table.expression_values import FUNCTIONS, Labels, Value
from pybridge.table.labels import by_code, matcher
from pybridge.table.precision import to_precision
from pybridge.table.spec import Label

__all__ = ["Expression", "literal", "parse", "quote"]

_ARITHMETIC: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: lambda x, y: x**y + 0 * x * y,
}  # fmt: skip
_TESTS: dict[type, np.ufunc] = {
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip
_SHOWN = 80  # characters of an expression in a message

Aliases = Mapping[str, int] | None  # further names for columns, with their positions


class Encoding(Protocol):
    """What an expression needs to know of a column."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def levels(self) -> tuple[Label, ...]: ...
    @property
    def codes(self) -> tuple[float, ...]: ...
    @property
    def decimals(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Expression:
    """A parsed expression. Missing values propagate, and dates count in days."""

    text: str
    tree: ast.expr
    names: tuple[str, ...]  # the columns that it reads

    def evaluate(
        self, columns: Sequence[Encoding], values: np.ndarray, aliases: Aliases = None
    ) -> np.ndarray:
        """Its number in each row of encoded values. A condition is 1, 0, or NaN for unknown."""
        value = self.value(columns, values, aliases)
        with _blaming(self.text):
            return _finite(ops.numbers(value), len(values))

    def cells(
        self, target: Encoding, columns: Sequence[Encoding], values: np.ndarray
    ) -> np.ndarray:
        """Its result as cells of `target`: rounded numbers, or codes; NaN where it has no level."""
        if not target.levels:
            return to_precision(self.evaluate(columns, values), target.decimals)
        value = self.value(columns, values)
        if self.is_condition and (codes := _false_and_true(target)):
            return _finite(by_code(codes, value), len(values))
        with _blaming(self.text):
            if not isinstance(value, Labels):
                value = ops.as_labels(np.round(ops.numbers(value), _decimals(target.levels)))
        codes = list(map(matcher(target.levels, target.codes), value.levels))
        return _finite(value.mapped(codes), len(values))

    def check(
        self, columns: Sequence[Encoding], aliases: Aliases = None, condition: bool = False
    ) -> None:
        """Refuse unknown columns and labels, sums of text and, if asked, all but a condition."""
        value = self.value(columns, np.empty((0, len(columns))), aliases, strict=True)
        with _blaming(self.text):
            if condition and not self.is_condition:
                raise InputError("it must be true or false, as in age >= 18 or smoker == 'yes'.")
            if isinstance(value, list):
                ops.numbers(value)

    def value(
        self,
        columns: Sequence[Encoding],
        values: np.ndarray,
        aliases: Aliases = None,
        strict: bool = False,
    ) -> Value:
        """Its numbers or `Labels`. With `strict`, a label that its column lacks is refused."""
        places = {**(aliases or {}), **{column.name: j for j, column in enumerate(columns)}}
        with _blaming(self.text), np.errstate(all="ignore"):
            for name in self.names:
                if name not in places:
                    raise InputError(f"there is no column {name!r}. {suggest(name, places)}")
            read = {n: _read(columns[places[n]], values[:, places[n]], strict) for n in self.names}
            return _value(self.tree, read)

    def renamed(self, names: Mapping[str, str]) -> str:
        """Its text with other names for some columns."""
        return rename(self.text, dict(names))

    @property
    def is_condition(self) -> bool:
        """Whether its result is true or false."""
        return is_condition(self.tree)

    def gives_date(self, columns: Sequence[Encoding]) -> bool:
        """Whether its result is a date, as a date plus a duration or the earlier of two is."""
        dates = {column.name for column in columns if column.kind == "date"}
        return bool(np.isclose(date_weight(self.tree, dates), 1))

    @functools.cached_property
    def linear(self) -> Linear | None:
        """Its intercept and slopes, if it is a linear function of its columns' numbers."""
        return as_linear(self.tree)

    @functools.cached_property
    def functions(self) -> frozenset[str]:
        """The names of the functions that it calls."""
        calls = (node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return frozenset(getattr(function, "id", "") for function in calls)

    @property
    def skips_missing(self) -> bool:
        """Whether it passes over a missing input, and so may change once that is filled in."""
        return any(name == "coalesce" or name.startswith("observed_") for name in self.functions)

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """The pieces of text that it quotes."""
        constants = (n.value for n in ast.walk(self.tree) if isinstance(n, ast.Constant))
        return tuple(dict.fromkeys(x for x in constants if isinstance(x, str)))

    @functools.cached_property
    def comparisons(self) -> list[tuple["Expression", str, "Expression"]]:
        """The inequalities that must all hold for it to be true, as (less, "<" or "<=", more)."""
        found = []
        for node in conjuncts(self.tree):
            if isinstance(node, ast.Compare):
                sides = itertools.pairwise(map(self._part, (node.left, *node.comparators)))
                for (left, right), op in zip(sides, node.ops, strict=True):
                    sign = "<" if isinstance(op, ast.Lt | ast.Gt) else "<="
                    if isinstance(op, ast.Lt | ast.LtE):
                        found.append((left, sign, right))
                    elif isinstance(op, ast.Gt | ast.GtE):
                        found.append((right, sign, left))
        return found

    def _part(self, node: ast.expr) -> "Expression":
        read = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        return Expression(self.text, node, tuple(name for name in self.names if name in read))


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Read an expression. docs/reference/rules.md gives the language."""
    with _blaming(text):
        return Expression(text, syntax_tree(text), column_names(text))


def _blaming(text: str) -> AbstractContextManager[None]:
    shown = text if len(text) <= _SHOWN else text[:_SHOWN] + "..."
    return located(f'In "{shown}"')


def _read(column: Encoding, cells: np.ndarray, strict: bool) -> Value:
    if not column.levels:
        return cells
    ordered = column.kind != "categorical"
    labels = Labels(cells, column.levels, column.name, ordered, column.codes, strict)
    return labels if any(isinstance(x, str) for x in column.levels) else ops.numbers(labels)


def _finite(x: np.ndarray, rows: int) -> np.ndarray:
    return np.where(np.isfinite(x), x, np.full(rows, np.nan))


def _decimals(levels: Sequence[Label]) -> int:
    return max(len(literal(x).partition(".")[2]) * isinstance(x, float) for x in levels)


def _false_and_true(target: Encoding) -> list[int | None]:
    """The codes of a flag's labels for no and yes, if it has such labels."""
    find = matcher(target.levels)
    for pair in (("no", "yes"), ("n", "y"), ("", "y"), ("unchecked", "checked")):
        if None not in (codes := [find(label) for label in pair]):
            return codes
    return []


def _value(node: Any, read: Mapping[str, Value]) -> Value:
    def of(child: ast.expr) -> Value:
        return _value(child, read)

    match node:
        case ast.Name():
            return read[node.id]
        case ast.Constant(value=str() as text):
            return Labels(np.array(0.0), (text,))
        case ast.Constant():
            return np.array(node.value, float)
        case ast.BinOp():
            x = _ARITHMETIC[type(node.op)](ops.numbers(of(node.left)), ops.numbers(of(node.right)))
            return np.where(np.isinf(x), np.nan, x)
        case ast.UnaryOp(op=ast.Not()):
            return 1 - ops.truth(of(node.operand))
        case ast.UnaryOp():
            return ops.numbers(of(node.operand)) * (-1 if isinstance(node.op, ast.USub) else 1)
        case ast.BoolOp():
            join = ops.every if isinstance(node.op, ast.And) else ops.either
            return join(*map(of, node.values))
        case ast.Compare():
            sides = itertools.pairwise(map(of, (node.left, *node.comparators)))
            return ops.every(*(_test(op, *pair) for op, pair in zip(node.ops, sides, strict=True)))
        case ast.IfExp():
            return ops.select(ops.truth(of(node.test)), [of(node.orelse), of(node.body)])
        case ast.Call(func=ast.Name(id=name)):
            return FUNCTIONS[name](*map(of, node.args))
        case ast.Dict():
            return list(zip(map(of, node.keys), map(of, node.values), strict=True))  # type: ignore[arg-type]
    return list(map(of, node.elts))


def _test(op: ast.cmpop, left: Value, right: Value) -> np.ndarray:
    if isinstance(op, ast.In):
        return ops.among(left, right)
    if isinstance(op, ast.NotIn):
        return 1 - ops.among(left, right)
    return ops.compare(_TESTS[type(op)], left, right)
