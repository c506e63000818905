"""Values and expressions as R code. A user's text only ever appears as an escaped string."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pybridge.base.errors import InputError
from pybridge.table.column import Column
from pybridge.table.expressions import Expression
from pybridge.table.labels import matcher
from pybridge.table.spec import Label

_WIDTH = 96
_SIGNS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%%",
    ast.FloorDiv: "%/%", ast.And: "&", ast.Or: "|", ast.Not: "!", ast.USub: "-", ast.UAdd: "+",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_FUNCTIONS = {name: name for name in ("sqrt", "exp", "log", "log2", "log10", "log1p", "abs")}
_FUNCTIONS |= {"floor": "floor", "ceil": "ceiling", "min": "pmin", "max": "pmax"}
_FUNCTIONS |= {"is_missing": "is.na"}


def literal(value: Label | None) -> str:
    """A string, a logical or a number. None and NaN are NA."""
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    if value is None or np.isnan(float(value)):
        return "NA"
    if isinstance(value, bool):
        return str(value).upper()
    return repr(float(value)).removesuffix(".0").replace("inf", "Inf")


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if " " <= character <= "~" else f"\\U{{{ord(character):x}}}"


def vector(values: Iterable[Any]) -> str:
    """`c(...)`, over as many lines as it takes."""
    lines = [""]
    for text in map(literal, values.tolist() if isinstance(values, np.ndarray) else values):
        if len(lines[-1]) + len(text) > _WIDTH:
            lines.append("")
        lines[-1] += text + ", "
    return "c(" + "\n  ".join(map(str.rstrip, lines)).removesuffix(",") + ")"


def level_labels(column: Column) -> list[str]:
    """A column's levels as R spells them."""
    return [x if isinstance(x, str) else literal(x) for x in column.levels]


def formula(
    expression: Expression, target: Column, columns: Mapping[str, tuple[Column, str]]
) -> str:
    """An expression that gives cells of `target`. `columns` holds the R code for each name."""
    code = _Translation(expression.text, columns).of(expression.tree)
    if not target.discrete:
        return f"as.numeric({code})" if expression.is_condition else code
    labels = level_labels(target)
    if expression.is_condition:  # whichever levels stand for false and true
        flag = Column("flag", "continuous")
        probe = Expression("", ast.parse("flag > 0", mode="eval").body, ("flag",))
        codes = probe.cells(target, [flag], np.array([[0.0], [1.0]]))
        code = f"{vector(None if np.isnan(k) else labels[int(k)] for k in codes)}[1 + {code}]"
    return f"factor({code}, {vector(labels)})"


class _Translation:
    def __init__(self, text: str, columns: Mapping[str, tuple[Column, str]]) -> None:
        self.text, self.columns = text, columns

    def of(self, node: Any, beside: Any = None) -> str:
        """R code for a node. A label is spelled as in the column that it stands `beside`."""
        match node:
            case ast.Name():
                column, code = self.columns[node.id]
                if column.numbered and isinstance(column.levels[0], bool):
                    return f'({code} == "TRUE")'
                return f"as.numeric(as.character({code}))" if column.numbered else code
            case ast.Constant(value=str() as text) if isinstance(beside, ast.Name):
                column = self.columns[beside.id][0]
                if column.kind == "date":
                    return f"as.numeric(as.Date({literal(text)}))"
                found = matcher(column.levels, column.codes)(text)
                return literal(text if found is None else column.levels[found])
            case ast.Constant():
                return literal(node.value)  # type: ignore[arg-type]
            case ast.BinOp():
                return f"({self.of(node.left)} {_SIGNS[type(node.op)]} {self.of(node.right)})"
            case ast.UnaryOp():
                return f"({_SIGNS[type(node.op)]}{self.of(node.operand)})"
            case ast.BoolOp():
                return "(" + f" {_SIGNS[type(node.op)]} ".join(map(self.of, node.values)) + ")"
            case ast.Compare():
                sides = [node.left, *node.comparators]
                return "(" + " & ".join(map(self._test, sides, node.ops, sides[1:])) + ")"
            case ast.IfExp():
                parts = (self._cells(part) for part in (node.test, node.body, node.orelse))
                return f"ifelse({', '.join(parts)})"
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node.args)
        return f"c({', '.join(self.of(item, beside) for item in node.elts)})"

    def _cells(self, node: ast.expr) -> str:
        text = isinstance(node, ast.Name) and self.columns[node.id][0].discrete
        return f"as.vector({self.of(node)})" if text else self.of(node)

    def _test(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> str:
        a, b = self.of(left, right), self.of(right, left)
        if isinstance(op, ast.In | ast.NotIn):
            return f"ifelse(is.na({a}), NA, {'!' * isinstance(op, ast.NotIn)}({a} %in% {b}))"
        return f"{a} {_SIGNS[type(op)]} {b}"

    def _call(self, name: str, nodes: list[Any]) -> str:
        if name == "recode":
            keys = ", ".join(self.of(key, nodes[0]) for key in nodes[1].keys)
            values = [*map(self.of, [*nodes[1].values, *nodes[2:]]), "NA"]
            place = f"match({self.of(nodes[0])}, c({keys}), {len(nodes[1].keys) + 1})"
            return f"c({', '.join(values)})[{place}]"
        parts = list(map(self.of, nodes))
        match name, parts:
            case "sum" | "mean", _:
                return f"(({' + '.join(parts)}){f' / {len(parts)}' * (name == 'mean')})"
            case "round", [x, *decimals]:  # R's own rounds a half to the even number
                scale = f"10^{decimals[0] if decimals else 0}"
                return f"(sign({x}) * floor(abs({x}) * {scale} + 0.5 + 1e-9) / {scale})"
            case "cut", [x, breaks, *labels]:
                index = f"findInterval({x}, {breaks})"
                return f"{labels[0]}[1 + {index}]" if labels else index
            case "date", [text]:
                return f"as.numeric(as.Date({text}))"
        if name not in _FUNCTIONS:
            raise InputError(f'"{self.text}" cannot be written as R, which has no {name}().')
        return f"{_FUNCTIONS[name]}({', '.join(parts)})"
