"""What a column depends on through its formula and its `when`, and computing in that order."""

from collections.abc import Callable, Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from msgspec.structs import replace

from pybridge.table.column import Column, Rule
from pybridge.table.rules import C, inapplicable


class Dependencies:
    """The graph in which a column's parents are those that its formula and its `when` read."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.index = {column.name: j for j, column in enumerate(columns)}

    def places(self, names: Iterable[str]) -> list[int]:
        """The positions of these columns."""
        return [self.index[name] for name in names]

    def parents(self, j: int) -> list[int]:
        """The columns that column j's formula and `when` name."""
        column = self.columns[j]
        rules = (rule for rule in (column.derived, column.when) if rule is not None)
        return [k for rule in rules for k in self.places(rule.parents) if k != j]

    def closure(self, start: Iterable[int]) -> list[int]:
        """These columns and all their ancestors, with parents first."""
        graph: dict[int, list[int]] = {}
        waiting = list(start)
        while waiting:
            if (j := waiting.pop()) not in graph:
                graph[j] = self.parents(j)
                waiting += graph[j]
        try:
            return list(TopologicalSorter(dict(sorted(graph.items()))).static_order())
        except CycleError:  # two columns that each exist only when the other does
            return sorted(graph, key=lambda j: (self.columns[j].derived is not None, j))

    def sources(self, start: Iterable[int]) -> frozenset[int]:
        """Of these columns and their ancestors, those that are not derived."""
        return frozenset(j for j in self.closure(start) if self.columns[j].derived is None)

    def inputs(self, j: int) -> frozenset[int]:
        """The columns, not themselves derived, from which column j's value is computed."""
        if (formula := self.columns[j].derived) is None:
            return frozenset([j])
        return frozenset().union(*map(self.inputs, self.places(formula.parents)))

    def ruled(self) -> list[int]:
        """The columns that have a formula or a `when`, with parents first."""
        own = {j for j, column in enumerate(self.columns) if column.derived or column.when}
        return [j for j in self.closure(own) if j in own]


def forgetting(columns: Sequence[C], names: Collection[str]) -> tuple[C, ...]:
    """The columns without any rule that involves the named ones."""

    def kept(rule: Rule | None, holder: str = "") -> Rule | None:
        return rule if rule and not any(x in names for x in (holder, *rule.parents)) else None

    return tuple(
        replace(
            column,
            derived=kept(column.derived, column.name),
            when=kept(column.when, column.name),
            rules=tuple(filter(kept, column.rules)),
        )
        for column in columns
    )


def settle(
    columns: Sequence[Column], values: np.ndarray, order: Sequence[int] | None = None
) -> None:
    """Compute the empty derived cells, and empty the cells whose `when` is false, in place."""
    _apply_rules(columns, values, order, lambda cells, computed: np.isnan(cells))


def recompute(columns: Sequence[Column], values: np.ndarray) -> None:
    """`settle` a complete table whose other cells have changed: every derived cell is computed."""
    values[:, [column.derived is not None for column in columns]] = np.nan
    settle(columns, values)


def refresh(columns: Sequence[Column], values: np.ndarray) -> None:
    """`recompute` for a table with missing values. No empty cell is filled.

    A derived value stays as it is where its formula lacks a parent.
    """
    _apply_rules(columns, values, None, lambda cells, computed: ~np.isnan(cells + computed))


def _apply_rules(
    columns: Sequence[Column],
    values: np.ndarray,
    order: Sequence[int] | None,
    replaced: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> None:
    """Apply each formula to the cells that are `replaced`, and then each `when`."""
    for j in Dependencies(columns).ruled() if order is None else order:
        column, cells = columns[j], values[:, j]
        if column.derived is not None:
            computed = column.derived.expression.cells(column, columns, values)
            np.copyto(cells, computed, where=replaced(cells, computed))
        if column.when is not None:
            cells[inapplicable(columns, values, j)] = np.nan
