"""The rows that a model is fitted on, with their weights and their imputations."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pybridge.table.column import Column
from pybridge.table.design import Term, main_effects

T = TypeVar("T")
_MAX_STACKED_ROWS = 60_000  # rows; a large table takes only as many imputations as fit


@dataclass(frozen=True)
class Cases:
    """Multiply imputed data: m completed tables, stored as one and their imputed cells.

    Without imputations, m is 1.
    """

    values: np.ndarray  # (rows, columns): the first imputation
    imputed: np.ndarray  # (rows, columns) bool
    frequencies: np.ndarray  # frequency weights: 1, or 1/m for a row stacked m times
    weights: np.ndarray | None = None  # such as inverse-probability weights
    draws: Mapping[int, np.ndarray] = field(default_factory=dict)  # column -> (m, imputed cells)
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, values: np.ndarray) -> "Cases":
        """Every row of a table, as it is."""
        values = np.asfortranarray(values)
        return cls(values, np.zeros_like(values, dtype=bool), np.ones(len(values)))

    def completed(self, imputed: np.ndarray, tables: Iterable[np.ndarray]) -> "Cases":
        """These rows with the `imputed` cells taken from each of the `tables`."""
        rows = {int(j): np.flatnonzero(imputed[:, j]) for j in np.flatnonzero(imputed.any(axis=0))}
        cells = [{j: table[rows[j], j] for j in rows} for table in tables]
        draws = {j: np.array([drawn[j] for drawn in cells]) for j in rows}
        values = self.values.copy(order="F")
        for j in rows:
            values[rows[j], j] = draws[j][0]
        return replace(self, values=values, imputed=np.asfortranarray(imputed), draws=draws)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def m(self) -> int:
        """The number of imputations."""
        return max(map(len, self.draws.values()), default=1)

    @property
    def fit_weights(self) -> np.ndarray:
        """Each row's weight in a fit: its frequency times its weight."""
        return self.frequencies if self.weights is None else self.frequencies * self.weights

    def _cached(self, key: Hashable, compute: Callable[[], T], only: str = "") -> T:
        """Memoize what model after model asks. Under the key `only`, just the last is kept."""
        slot = only or key
        if self._cache.get(slot, (None,))[0] != key:
            self._cache[slot] = key, compute()
        return self._cache[slot][1]

    def effects(
        self, columns: Sequence[Column], j: int, min_cell_size: float, trends: bool = False
    ) -> tuple[Term, ...]:
        """Column j's `main_effects` on these rows."""
        if (key := (j, min_cell_size, trends)) not in self._cache:
            found = main_effects(columns, self.values, [j], min_cell_size, self.frequencies, trends)
            self._cache[key] = found
        return self._cache[key]

    def versions(self) -> Iterator[np.ndarray]:
        """Each completed table in turn. One array is reused, so copy what must outlive the step."""
        table = self.values.copy(order="F") if self.draws else self.values
        for i in range(self.m):
            for j, cells in self.draws.items():
                table[self.imputed[:, j], j] = cells[i]
            yield table

    def column(self, j: int, imputation: int = 0) -> np.ndarray:
        """One column in one imputation."""
        cells = self.values[:, j].copy()
        if j in self.draws:
            cells[self.imputed[:, j]] = self.draws[j][imputation]
        return cells

    def where(self, keep: np.ndarray) -> "Cases":
        """The rows that a mask keeps."""
        if keep.all():
            return self
        return self._cached(keep.tobytes(), partial(self._where, keep), only="where")

    def _where(self, keep: np.ndarray) -> "Cases":
        return Cases(
            self.values.T.compress(keep, axis=1).T,
            self.imputed.T.compress(keep, axis=1).T,
            self.frequencies[keep],
            None if self.weights is None else self.weights[keep],
            {j: cells[:, keep[self.imputed[:, j]]] for j, cells in self.draws.items()},
        )

    def only(self, j: int) -> "Cases":
        """Column j alone, as column 0."""
        draws = {0: self.draws[j]} if j in self.draws else {}
        return replace(self, values=self.values[:, [j]], imputed=self.imputed[:, [j]], draws=draws)

    def having(self, columns: Iterable[int]) -> "Cases":
        """The complete cases in these columns."""
        return self.where(~np.isnan(self.values[:, list(columns)]).any(axis=1))

    def mapped(self, functions: Mapping[int, Callable[[np.ndarray], np.ndarray]]) -> "Cases":
        """The same rows, with a function applied to some columns."""
        if not functions:
            return self
        # The functions are held too, so that their id stays their own.
        return self._cached(id(functions), lambda: (functions, self._map(functions)))[1]

    def _map(self, functions: Mapping[int, Callable[[np.ndarray], np.ndarray]]) -> "Cases":
        values = self.values.copy(order="F")
        for j, function in functions.items():
            values[:, j] = function(values[:, j])
        draws = {j: functions.get(j, np.asarray)(cells) for j, cells in self.draws.items()}
        return replace(self, values=values, draws=draws)

    def first(self) -> "Cases":
        """The first imputation alone."""
        return self._cached("first", lambda: replace(self, draws={})) if self.draws else self

    def stacked(
        self, columns: Sequence[int] | None = None, rows: int = _MAX_STACKED_ROWS
    ) -> "Cases":
        """Stacked imputations: a row with an imputed cell appears m times, with frequency 1/m.

        With `columns`, only their cells count. As many imputations are used as fit in `rows`.
        """
        if not self.draws:
            return self
        varying = self.imputed[:, list(self.draws if columns is None else columns)].any(axis=1)
        return self._cached(
            (varying.tobytes(), rows), partial(self._stack, varying, rows), only="stacked"
        )

    def _stack(self, varying: np.ndarray, max_rows: int) -> "Cases":
        if not varying.any() or (m := min(self.m, max_rows // int(varying.sum()))) < 2:
            return self.first()
        parts = [table[varying] for table, _ in zip(self.versions(), range(m), strict=False)]
        rows = np.concatenate([np.flatnonzero(~varying), np.tile(np.flatnonzero(varying), m)])
        return Cases(
            np.asfortranarray(np.concatenate([self.values[~varying], *parts])),
            np.asfortranarray(self.imputed[rows]),
            np.where(varying, self.frequencies / m, self.frequencies)[rows],
            None if self.weights is None else self.weights[rows],
        )
