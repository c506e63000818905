"""Sparse regressions of many columns on the same terms, which share their cross-products."""

from dataclasses import dataclass

import numpy as np

from pybridge.table.rule_search.search import Search
from pybridge.table.rule_search.sparse_fit import (
    exact_terms,
    forward_selection,
    from_correlations,
    promising,
    standardized,
)

_ROWS, _MIN_ROWS = 400, 10  # on which columns are selected
_NEAREST = 150  # predictors of one column, in a wider table


@dataclass(frozen=True)
class Terms:
    """Columns on the scale of a regression, with the slack that their rounding gives each cell."""

    columns: list[int]
    cells: np.ndarray
    slack: np.ndarray


class Screen:
    """The terms that give each target exactly, in a random sample of the rows that have it."""

    def __init__(self, search: Search, targets: Terms, terms: Terms) -> None:
        self.targets, self.terms, self.shuffled = targets, terms, search.shuffled
        self.columns = np.array(terms.columns)
        self.by_term = terms.cells.T.take(self.shuffled, axis=1)
        x = standardized(self.by_term[:, :_ROWS].T)
        self.among = x.T @ x
        self.along = standardized(targets.cells[self.shuffled[:_ROWS]]).T @ x

    def parents(self, target: int, unused: set[int]) -> list[int] | None:
        """The columns that give the target at this place, without those that are `unused`."""
        at = np.flatnonzero(~np.isnan(self.targets.cells[:, target])[self.shuffled])[:_ROWS]
        if len(at) < _MIN_ROWS:
            return None
        own, rows = self._predictors(target, unused), self.shuffled[at]
        y = self.targets.cells[rows, target]
        if at[-1] + 1 == len(at) == min(len(self.shuffled), _ROWS):  # the shared rows
            proposed = from_correlations(
                self.along[target, own], lambda k: self.among[own[k]].take(own), len(at)
            )
        else:
            proposed = forward_selection(standardized(self._cells(at, own)), y)
        if not promising(*proposed):
            return None

        def slack(chosen: list[int]) -> np.ndarray:
            return self.terms.slack[np.ix_(rows, own[chosen])]

        x, y_slack = self._cells(at, own), self.targets.slack[rows, target]
        found = exact_terms(x, y, proposed, slack, y_slack)
        return None if found is None else self.columns[own[found]].tolist()

    def _cells(self, at: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.by_term[own, : at[-1] + 1].take(at, axis=1).T

    def _predictors(self, target: int, unused: set[int]) -> np.ndarray:
        """The places of the usable terms; in a wide table, the nearest and the most correlated."""
        own = np.flatnonzero(~np.isin(self.columns, list(unused), kind="table"))
        if len(own) <= _NEAREST:
            return own
        chosen, half = np.zeros(len(own), bool), _NEAREST // 2
        apart = np.abs(self.columns[own] - self.targets.columns[target])
        chosen[apart.argsort(kind="stable")[:half]] = True
        chosen[(-np.abs(self.along[target, own])).argsort(kind="stable")[:half]] = True
        return own[chosen]
