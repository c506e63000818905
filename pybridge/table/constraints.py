"""A table's rules as constraints on the columns that are drawn or imputed.

A rule may name derived columns, and a derived column has bounds and levels of its own. A constraint
computes those on the way, so a generator or an imputer has only to ask whether a row is broken.
"""

import ast
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybridge.base.errors import InputError
from pybridge.table.column import Column
from pybridge.table.dependencies import Dependencies, settle
from pybridge.table.expression_values import Labels
from pybridge.table.expressions import Expression, parse, quote
from pybridge.table.rules import broken, inapplicable

_FLOAT_ERROR = 1e-9


@dataclass(frozen=True)
class Inequality:
    """intercept + Σ slope × column ≥ 0, or > 0 if `strict`, in columns that are not derived."""

    intercept: float
    slopes: dict[int, float]
    strict: bool = False

    def slack(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """The left side in each row; NaN where a column is empty."""
        terms = (slope * columns[j].numbers(values[:, j]) for j, slope in self.slopes.items())
        return sum(terms, np.full(len(values), self.intercept))

    def at_best(self, columns: Sequence[Column], unknown: Collection[int]) -> "Inequality | None":
        """What the other columns must meet if the `unknown` ones are to have any value left."""
        best = self.intercept + sum(
            max(slope * end for end in extent(columns[j]))
            for j, slope in self.slopes.items()
            if j in unknown
        )
        rest = Inequality(best, {j: x for j, x in self.slopes.items() if j not in unknown})
        return rest if rest.slopes and not rest.certain(columns) else None

    def certain(self, columns: Sequence[Column]) -> bool:
        """Whether the columns' own bounds imply it."""
        lows = (min(x * end for end in extent(columns[j])) for j, x in self.slopes.items())
        least = self.intercept + sum(lows)
        return self.intercept == np.inf or least > (0 if self.strict else -_FLOAT_ERROR)


def extent(column: Column) -> tuple[float, float]:
    """The least and the greatest number that a column can hold."""
    if column.numbered:
        numbers = column.numbers(np.arange(len(column.levels)))
        return float(numbers.min()), float(numbers.max())
    low, high = column.minimum, column.maximum
    return -np.inf if low is None else low, np.inf if high is None else high


class Constraint:
    """A condition on each row, which is broken where it is false, and not where it is unknown."""

    def __init__(self, graph: Dependencies, condition: Expression, rows: np.ndarray | None = None):
        self.graph, self.condition, self.text = graph, condition, condition.text
        self.rows = rows  # the only ones that it binds, if not all
        # False for the bounds and levels of a derived column, which few draws break.
        self.explicit = True
        self.reads = graph.closure(graph.places(condition.names))  # the columns of a `part`
        self.sources = graph.sources(self.reads)
        self.columns = [graph.columns[j] for j in self.reads]

    @cached_property
    def on_missingness(self) -> bool:
        """Whether it says when a value may be missing, and so is not about a complete table."""
        return _asks_missing(self.condition)

    def part(self, values: np.ndarray) -> np.ndarray:
        """A copy of the columns that it reads, with the empty derived cells computed."""
        return self.settled(values[:, self.reads])

    def settled(self, part: np.ndarray) -> np.ndarray:
        """The same array of the columns that it reads, with its empty derived cells computed."""
        settle(self.columns, part, range(len(self.reads)))
        return part

    def broken(self, part: np.ndarray) -> np.ndarray:
        """The rows of a `part` that break it."""
        return self.condition.evaluate(self.columns, part) == 0

    def breaks(self, values: np.ndarray) -> np.ndarray:
        """The rows of the whole table that break it."""
        wrong = self.broken(self.part(values))
        return wrong if self.rows is None else wrong & self.rows

    def slacks(self, part: np.ndarray) -> np.ndarray:
        """(comparisons, rows): by how much each of its inequalities holds; below 0 if not."""
        found = [
            more.evaluate(self.columns, part) - less.evaluate(self.columns, part)
            for less, _, more in self._comparisons
        ]
        return np.reshape(found, (len(found), len(part)))

    @cached_property
    def _comparisons(self) -> list[tuple[Expression, str, Expression]]:
        """Those between numbers. An equation counts as two."""
        condition, found = self.condition, []
        offered = list(condition.comparisons)
        if isinstance(tree := condition.tree, ast.Compare) and [*map(type, tree.ops)] == [ast.Eq]:
            a, b = (
                Expression(self.text, x, condition.names) for x in (tree.left, *tree.comparators)
            )
            offered = [(a, "<=", b), (b, "<=", a)]
        for less, sign, more in offered:
            with suppress(InputError):  # labels are compared, which have no distance
                for side in (less, more):
                    side.evaluate(self.columns, np.empty((0, len(self.reads))))
                found.append((less, sign, more))
        return found

    @cached_property
    def inequalities(self) -> list[Inequality]:
        """The linear inequalities that it implies, wherever all their columns have a value."""
        found = []
        for less, sign, more in self._comparisons:
            low, high = (_expanded(self.graph, side) for side in (less, more))
            if low is not None and high is not None:
                slopes = {j: high[1].get(j, 0) - low[1].get(j, 0) for j in low[1] | high[1]}
                slopes = {j: slope for j, slope in slopes.items() if slope}
                found.append(Inequality(high[0] - low[0], slopes, sign == "<"))
        return found


class Derivation(Constraint):
    """A derived column agrees with its formula, and has a level for whatever that gives.

    It may differ by its parents' rounding, unless it is `exact`.
    """

    def __init__(self, graph: Dependencies, j: int, exact: bool = True) -> None:
        self.column, self.exact = graph.columns[j], exact
        assert self.column.derived is not None
        self.rule = self.column.derived
        super().__init__(graph, parse(quote(self.column.name)))
        self.text, self._own = f"{self.column.name} = {self.rule.text}", self.reads.index(j)

    @cached_property
    def on_missingness(self) -> bool:
        return _asks_missing(self.rule.expression) or self.rule.expression.skips_missing

    def broken(self, part: np.ndarray) -> np.ndarray:
        formula, cells = self.rule.expression, part[:, self._own]
        if self.exact:
            wrong = np.abs(formula.cells(self.column, self.columns, part) - cells) > 0
        else:
            wrong = broken(self.columns, part, self._own, "derived", self.rule)
        if self.column.discrete and np.isnan(cells).any():
            value = formula.value(self.columns, part)
            known = ~np.isnan(value.codes if isinstance(value, Labels) else value)
            wrong |= known & np.isnan(cells) & ~inapplicable(self.columns, part, self._own)
        return wrong

    @cached_property
    def inequalities(self) -> list[Inequality]:
        """Those of a sum's least and greatest level, which can fail before all parts are known."""
        linear = _expanded(self.graph, self.rule.expression)
        if linear is None or not self.column.numbered:
            return []
        intercept, slopes = linear
        numbered = all(self.graph.columns[k].numbered for k in slopes)
        if not (numbered and all(float(slope).is_integer() for slope in slopes.values())):
            return []  # rounding may bring it back to a level
        return [
            Inequality(sign * (intercept - end), {k: sign * slope for k, slope in slopes.items()})
            for sign, end in zip((1, -1), extent(self.column), strict=True)
        ]

    def slacks(self, part: np.ndarray) -> np.ndarray:
        formula = self.rule.expression
        if self.column.discrete and not (self.column.numbered and formula.linear):
            return np.empty((0, len(part)))
        off = formula.evaluate(self.columns, part) - self.column.numbers(part[:, self._own])
        return np.array([off, -off])


def _asks_missing(expression: Expression) -> bool:
    return not expression.functions.isdisjoint(("is_missing", "count"))


def _expanded(graph: Dependencies, side: Expression) -> tuple[float, dict[int, float]] | None:
    """A linear expression's intercept and slopes, in the columns that are not derived."""
    if side.linear is None:
        return None
    intercept, slopes = side.linear[0], dict[int, float]()
    for name, slope in side.linear[1].items():
        column = graph.columns[j := graph.index[name]]
        if column.discrete and not column.numbered:
            return None
        inner = _expanded(graph, column.derived.expression) if column.derived else (0.0, {j: 1.0})
        if inner is None:
            return None
        intercept += slope * inner[0]
        for k, weight in inner[1].items():
            slopes[k] = slopes.get(k, 0.0) + slope * weight
    return intercept, slopes


def bounds_of(graph: Dependencies, j: int) -> Iterator[Constraint]:
    """Column j's least and greatest value, as far as it has them."""
    column = graph.columns[j]
    for sign, end in zip((">=", "<="), extent(column), strict=True):
        if np.isfinite(end):
            yield Constraint(graph, parse(f"{quote(column.name)} {sign} {float(end)!r}"))


def row_rules(columns: Sequence[Column]) -> list[Constraint]:
    """The columns' `rules`."""
    graph = Dependencies(columns)
    return [Constraint(graph, rule.expression) for column in columns for rule in column.rules]


def value_constraints(columns: Sequence[Column]) -> list[Constraint]:
    """What a complete row must meet: the `rules`, and the bounds and levels of derived columns."""
    graph = Dependencies(columns)
    found = [rule for rule in row_rules(columns) if not rule.on_missingness]
    for j, column in enumerate(columns):
        if column.derived is None:
            continue
        own = [Derivation(graph, j)] if column.discrete else bounds_of(graph, j)
        for constraint in own:
            uncertain = [x for x in constraint.inequalities if not x.certain(columns)]
            # A last box, which is 1 less the others, is what keeps two from being ticked.
            constraint.explicit = bool(uncertain) and column.kind == "binary"
            if column.discrete or uncertain or not constraint.inequalities:
                found.append(constraint)
    return found


def ordered_with(constraints: Sequence[Constraint], j: int, exactly: bool = False) -> list[int]:
    """The columns whose difference from column j is limited; `exactly`, to 0 on one side."""
    found = {
        k
        for constraint in constraints
        if constraint.explicit and j in constraint.sources
        for x in constraint.inequalities
        if len(x.slopes) == 2 and j in x.slopes and not sum(x.slopes.values())
        if not (exactly and (x.intercept or x.strict))
        for k in x.slopes
    }
    return sorted(found - {j})


def breaking(constraints: Sequence[Constraint], values: np.ndarray) -> np.ndarray:
    """The rows that break any of these."""
    rows = np.zeros(len(values), dtype=bool)
    for constraint in constraints:
        rows |= constraint.breaks(values)
    return rows
