"""What an expression's tree shows without data: whether it is a condition, a date or linear."""

import ast
from collections.abc import Collection

Linear = tuple[float, dict[str, float]]  # an intercept, and a slope per column
# The functions whose result is one of their arguments, or near one.
_PICKING = ("min", "max", "observed_min", "observed_max", "coalesce", "round", "floor", "ceil")


def is_condition(node: ast.expr) -> bool:
    """Whether its result is true or false."""
    match node:
        case ast.IfExp():
            return is_condition(node.body) and is_condition(node.orelse)
        case ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name(id="is_missing")):
            return True
    return isinstance(node, ast.Compare | ast.BoolOp)


def date_weight(node: ast.expr, dates: Collection[str]) -> float:
    """The days by which a result moves when every date moves by one: 1 for a date, else 0."""
    match node:
        case ast.Name():
            return float(node.id in dates)
        case ast.Call(func=ast.Name(id="date")):
            return 1.0
        case ast.Call(func=ast.Name(id=name)) if name in _PICKING:
            return max(date_weight(argument, dates) for argument in node.args)
        case ast.IfExp():
            return max(date_weight(branch, dates) for branch in (node.body, node.orelse))
    return sum(weight * date_weight(part, dates) for weight, part in _summands(node))


def conjuncts(node: ast.expr) -> list[ast.expr]:
    """The parts that `and` joins."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in conjuncts(value)]
    return [node]


def _summands(node: ast.expr) -> list[tuple[float, ast.expr]]:
    """The weighted parts of which a node is the sum. There are none if it is no such sum."""
    match node:
        case ast.UnaryOp(op=ast.USub()):
            return [(-1.0, node.operand)]
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return [(1.0, node.left), (1.0 if isinstance(node.op, ast.Add) else -1.0, node.right)]
        case ast.BinOp(op=ast.Div()) if divisor := _constant(node.right):
            return [(1 / divisor, node.left)]
        case ast.BinOp(op=ast.Mult()):
            for factor, rest in ((node.right, node.left), (node.left, node.right)):
                if (weight := _constant(factor)) is not None:
                    return [(weight, rest)]
        case ast.Call(func=ast.Name(id="sum" | "mean" | "observed_sum" | "observed_mean" as name)):
            weight = 1.0 if name.endswith("sum") else 1 / len(node.args)
            return [(weight, argument) for argument in node.args]
    return []


def _constant(node: ast.expr) -> float | None:
    if any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return None
    return linear[0] if (linear := as_linear(node)) else None


def as_linear(node: ast.expr) -> Linear | None:
    """Its intercept and slopes, if it is linear in the columns that it names."""
    match node:
        case ast.Name():
            return 0.0, {node.id: 1.0}
        case ast.Constant(value=float() | int() as number):
            return float(number), {}
    intercept, slopes, summands = 0.0, dict[str, float](), _summands(node)
    for weight, summand in summands:
        if (part := as_linear(summand)) is None:
            return None
        intercept += weight * part[0]
        for name, slope in part[1].items():
            slopes[name] = slopes.get(name, 0.0) + weight * slope
    return (intercept, slopes) if summands else None
