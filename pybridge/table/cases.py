"""The rows that a model is fitted on, with their weights and their imputations."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pybridge.table.column import Column
from pybridge.table.design import Term, main_effects

T = TypeVar("T")
_MOST_STACKED = 60_000  # rows; a large table takes only as many versions as fit


@dataclass(frozen=True)
class Cases:
    """A table, or m completed versions of it that differ only in their imputed cells."""

    values: np.ndarray  # (rows, variables): the first version
    imputed: np.ndarray  # (rows, variables) bool
    people: np.ndarray  # how much of a person each row is: 1, or 1/m once versions are stacked
    weights: np.ndarray | None = None
    draws: Mapping[int, np.ndarray] = field(default_factory=dict)  # variable -> (m, imputed cells)
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, values: np.ndarray) -> "Cases":
        """Every row of a table, as it is."""
        values = np.asfortranarray(values)
        return cls(values, np.zeros_like(values, dtype=bool), np.ones(len(values)))

    def completed(self, imputed: np.ndarray, tables: Iterable[np.ndarray]) -> "Cases":
        """These rows with the `imputed` cells taken from each of the `tables`."""
        rows = {int(j): np.flatnonzero(imputed[:, j]) for j in np.flatnonzero(imputed.any(axis=0))}
        cells = [{j: table[rows[j], j] for j in rows} for table in tables]
        draws = {j: np.array([version[j] for version in cells]) for j in rows}
        values = self.values.copy(order="F")
        for j in rows:
            values[rows[j], j] = draws[j][0]
        return replace(self, values=values, imputed=np.asfortranarray(imputed), draws=draws)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def m(self) -> int:
        """The number of versions."""
        return max(map(len, self.draws.values()), default=1)

    @property
    def mass(self) -> np.ndarray:
        """Each row's weight in a fit."""
        return self.people if self.weights is None else self.people * self.weights

    def _once(self, key: Hashable, compute: Callable[[], T], only: str = "") -> T:
        """Stage after stage asks the same of the same cases. Of a kind, `only` the last is kept."""
        slot = only or key
        if self._kept.get(slot, (None,))[0] != key:
            self._kept[slot] = key, compute()
        return self._kept[slot][1]

    def effects(
        self, variables: Sequence[Column], j: int, min_cell_size: float, trends: bool = False
    ) -> tuple[Term, ...]:
        """Variable j's `main_effects` on these rows."""
        found = partial(
            main_effects, variables, self.values, [j], min_cell_size, self.people, trends
        )
        return self._once((j, min_cell_size, trends), found)

    def versions(self) -> Iterator[np.ndarray]:
        """Each version in turn. One array is reused, so copy what must outlive the step."""
        table = self.values.copy(order="F") if self.draws else self.values
        for i in range(self.m):
            for j, cells in self.draws.items():
                table[self.imputed[:, j], j] = cells[i]
            yield table

    def column(self, j: int, version: int = 0) -> np.ndarray:
        """One variable in one version."""
        cells = self.values[:, j].copy()
        if j in self.draws:
            cells[self.imputed[:, j]] = self.draws[j][version]
        return cells

    def where(self, keep: np.ndarray) -> "Cases":
        """The rows that a mask keeps."""
        if keep.all():
            return self
        return self._once(keep.tobytes(), partial(self._where, keep), only="where")

    def _where(self, keep: np.ndarray) -> "Cases":
        return Cases(
            self.values.T.compress(keep, axis=1).T,
            self.imputed.T.compress(keep, axis=1).T,
            self.people[keep],
            None if self.weights is None else self.weights[keep],
            {j: cells[:, keep[self.imputed[:, j]]] for j, cells in self.draws.items()},
        )

    def only(self, j: int) -> "Cases":
        """Variable j alone, as variable 0."""
        draws = {0: self.draws[j]} if j in self.draws else {}
        return replace(self, values=self.values[:, [j]], imputed=self.imputed[:, [j]], draws=draws)

    def having(self, variables: Iterable[int]) -> "Cases":
        """The rows in which none of these variables is empty."""
        return self.where(~np.isnan(self.values[:, list(variables)]).any(axis=1))

    def mapped(self, functions: Mapping[int, Callable[[np.ndarray], np.ndarray]]) -> "Cases":
        """The same rows, with a function applied to some variables."""
        if not functions:
            return self
        # The functions are held too, so that their id stays their own.
        return self._once(id(functions), lambda: (functions, self._map(functions)))[1]

    def _map(self, functions: Mapping[int, Callable[[np.ndarray], np.ndarray]]) -> "Cases":
        values = self.values.copy(order="F")
        for j, function in functions.items():
            values[:, j] = function(values[:, j])
        draws = {j: functions.get(j, np.asarray)(cells) for j, cells in self.draws.items()}
        return replace(self, values=values, draws=draws)

    def first(self) -> "Cases":
        """The first version alone."""
        return self._once("first", lambda: replace(self, draws={})) if self.draws else self

    def stacked(self, variables: Sequence[int] | None = None, rows: int = _MOST_STACKED) -> "Cases":
        """One table in which a row appears once per version if it has an imputed cell.

        With `variables`, only their cells count. There are as many versions as fit in `rows`.
        """
        if not self.draws:
            return self
        varying = self.imputed[:, list(self.draws if variables is None else variables)].any(axis=1)
        return self._once(
            (varying.tobytes(), rows), partial(self._stack, varying, rows), only="stacked"
        )

    def _stack(self, varying: np.ndarray, most: int) -> "Cases":
        if not varying.any() or (m := min(self.m, most // int(varying.sum()))) < 2:
            return self.first()
        parts = [table[varying] for table, _ in zip(self.versions(), range(m), strict=False)]
        rows = np.concatenate([np.flatnonzero(~varying), np.tile(np.flatnonzero(varying), m)])
        return Cases(
            np.asfortranarray(np.concatenate([self.values[~varying], *parts])),
            np.asfortranarray(self.imputed[rows]),
            np.where(varying, self.people / m, self.people)[rows],
            None if self.weights is None else self.weights[rows],
        )
