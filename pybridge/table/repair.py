"""Error localization and correction: moving the imputed cells of a row until it keeps its rules.

This follows the principle of Fellegi and Holt (1976), that as little as possible should change.
Unlike clipping, it piles nothing on a boundary at which the real rows have no pile.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pybridge.table.column import Column
from pybridge.table.constraints import Constraint, extent

_POINTS = 33  # of each grid in a line search, and the donors that are tried
_ZOOMS = 12  # each narrows the grid 16 times, down to the column's precision
_SWEEPS = 10
_ESCALATION = 3  # of a rule's weight in a row, after each sweep that leaves it broken
_ROWS = 2000  # searched together
_HUGE = 1e6  # what a broken rule costs, beside missing a wanted slack by one SD


@dataclass
class _Tracked:
    """A constraint, the rows in which it can be mended, and the slack wanted in each."""

    constraint: Constraint
    rows: np.ndarray  # bool
    wanted: np.ndarray  # (comparisons, rows); NaN for no wish
    scale: float
    weights: np.ndarray

    def broken(self, values: np.ndarray) -> np.ndarray:
        return self.rows & self.constraint.broken(self.constraint.part(values))

    def cost(self, values: np.ndarray, rows: np.ndarray, j: int, cells: np.ndarray) -> np.ndarray:
        """The cost of each of `cells`, shaped (rows, points), as these rows' value of column j."""
        constraint, points = self.constraint, cells.shape[1]
        part = np.repeat(values[np.ix_(rows, constraint.reads)], points, axis=0)
        part[:, constraint.reads.index(j)] = cells.ravel()
        slacks = constraint.slacks(constraint.settled(part)) / self.scale
        cost = _HUGE * constraint.broken(part) * (1 + np.fmax(-slacks, 0).sum(axis=0))
        cost *= np.repeat(self.weights[rows], points)
        wanted = np.repeat(self.wanted[:, rows], points, axis=1) / self.scale
        cost += np.nansum(np.abs(slacks - wanted), axis=0)
        return cost.reshape(cells.shape) * self.rows[rows, None]


@dataclass
class Repair:
    """Mends `values` in place. Only `movable` cells change, and empty derived ones follow them."""

    columns: Sequence[Column]
    real: np.ndarray  # the table before imputation, whose rows are the donors
    values: np.ndarray
    movable: np.ndarray
    _tracked: list[_Tracked] = field(default_factory=list)

    def run(self, constraints: Sequence[Constraint]) -> None:
        """Replace categories and cut values from donors, share out the rest, then move in turn."""
        open_rows = [self.movable[:, list(c.sources)].any(axis=1) for c in constraints]
        wrong = [
            rows & c.breaks(self.values) for c, rows in zip(constraints, open_rows, strict=True)
        ]
        if not np.any(wrong):
            return
        # Seeded by which rows are broken, so that both engines mend alike.
        self._rng = np.random.default_rng(zlib.crc32(np.packbits(wrong).tobytes()))
        table, rows = self.values, np.any(wrong, axis=0)
        self._tracked = [
            self._track(*x, rows) for x in zip(constraints, open_rows, wrong, strict=True)
        ]
        self.values, self.movable = table[rows], self.movable[rows]
        self._from_donors()
        self._share_out()
        self._move_in_turn()
        table[rows] = self.values

    def _move_in_turn(self) -> None:
        """Coordinate descent. Rising weights get it past a standstill (Morris 1993)."""
        sources = sorted({j for t in self._tracked for j in t.constraint.sources}, reverse=True)
        for _ in range(_SWEEPS):
            if not self._involved():
                break
            for j in sources:  # all of them, as one move can break a rule that the next must mend
                if len(rows := self._to_mend(j)):
                    self.values[rows, j] = self._best(j, rows)
            for tracked in self._tracked:
                tracked.weights[tracked.broken(self.values)] *= _ESCALATION

    def _track(
        self, constraint: Constraint, rows: np.ndarray, wrong: np.ndarray, kept: np.ndarray
    ) -> _Tracked:
        """If a share p of the imputed rows pass a limit, they get the least p of real slacks."""
        rows = rows if constraint.rows is None else rows & constraint.rows
        drawn = constraint.slacks(constraint.part(self.values))
        real = constraint.slacks(self.real[:, constraint.reads])
        wanted = np.full_like(drawn, np.nan)
        for own, donors, target in zip(drawn, real, wanted, strict=True):
            beyond, donors = np.flatnonzero(wrong & (own <= 0)), donors[donors >= 0]
            if len(beyond) and len(donors):
                ranks = np.argsort(np.argsort(own[beyond], kind="stable"))
                shares = (ranks + self._rng.random(len(beyond))) / rows.sum()
                target[beyond] = np.quantile(donors, shares, method="inverted_cdf")
        finite = drawn[np.isfinite(drawn)]
        scale = float(finite.std() if len(finite) else 0) or 1.0
        return _Tracked(constraint, rows[kept], wanted[:, kept], scale, np.ones(kept.sum()))

    def _involved(self) -> list[int]:
        """The movable columns of the rules that are still broken, the latest first."""
        broken = (t.constraint for t in self._tracked if t.broken(self.values).any())
        sources = {j for constraint in broken for j in constraint.sources}
        return [j for j in sorted(sources, reverse=True) if self.movable[:, j].any()]

    def _to_mend(self, j: int, flat: bool = False) -> np.ndarray:
        """The rows that break a rule in which column j can move; `flat`, one with no distance."""
        rows = np.zeros(len(self.values), dtype=bool)
        for tracked in self._tracked:
            graded = len(tracked.wanted) and self.columns[j].kind != "categorical"
            if j in tracked.constraint.sources and not (flat and graded):
                rows |= tracked.broken(self.values)
        return np.flatnonzero(rows & self.movable[:, j] & ~np.isnan(self.values[:, j]))

    def _cost(self, j: int, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        own = (tracked for tracked in self._tracked if j in tracked.constraint.sources)
        return sum((t.cost(self.values, rows, j, cells) for t in own), np.zeros(cells.shape))

    def _donors(self, j: int) -> np.ndarray:
        return self.real[~np.isnan(self.real[:, j]), j]

    def _from_donors(self) -> None:
        """Hot deck: where a rule has no distance to close, take a random value that keeps it."""
        for j in self._involved():
            rows = self._to_mend(j, flat=True)
            cells = self._rng.choice(self._donors(j), (len(rows), _POINTS))
            kept = self._cost(j, rows, cells) < _HUGE
            found = kept.any(axis=1)
            self.values[rows[found], j] = cells[found, kept[found].argmax(axis=1)]

    def _share_out(self) -> None:
        """Where several cells could each mend a row, move each in proportion to its variance.

        For a sum of independent normal parts, that is conditioning on the total.
        """
        moves, weights = {}, {}
        for j in self._involved():
            if self.columns[j].kind != "categorical":
                rows, moves[j] = self._to_mend(j), np.zeros(len(self.values))
                moves[j][rows] = self._best(j, rows) - self.values[rows, j]
                weights[j] = self._donors(j).var() / np.where(moves[j], moves[j], np.inf) ** 2
        total = sum(weights.values(), np.full(len(self.values), 1e-300))
        for j, move in moves.items():
            rows = np.flatnonzero((weights[j] > 0) & (weights[j] < total * (1 - 1e-9)))
            cells = self.values[rows, j] + (move * weights[j] / total)[rows]
            if self.columns[j].discrete:
                cells = np.floor(cells + self._rng.random(len(rows)))
            self.values[rows, j] = self._recorded(j, cells)

    def _recorded(self, j: int, cells: np.ndarray) -> np.ndarray:
        column = self.columns[j]
        return cells if column.discrete else column.recordable(cells)

    def _best(self, j: int, rows: np.ndarray) -> np.ndarray:
        """For each row, the cheapest value of column j; of equals, the nearest to its own."""
        parts = [self._search(j, rows[k : k + _ROWS]) for k in range(0, len(rows), _ROWS)]
        return np.concatenate([np.empty(0), *parts])

    def _search(self, j: int, rows: np.ndarray) -> np.ndarray:
        column, donors, own = self.columns[j], self._donors(j), self.values[rows, j, None]
        span, stay = np.ptp(donors) or 1.0, own if column.discrete else own.clip(*extent(column))

        def cheapest(cells: np.ndarray) -> np.ndarray:
            cells = np.c_[stay, np.broadcast_to(cells, (len(rows), cells.shape[-1]))]
            cost = self._cost(j, rows, cells) + 1e-6 * np.abs(cells - own) / span
            return np.take_along_axis(cells, cost.argmin(axis=1)[:, None], axis=1)

        if column.discrete:
            return cheapest(np.unique(donors))[:, 0]
        low, high = np.clip([donors.min() - span, donors.max() + span], *extent(column))
        best, reach = np.full_like(own, (low + high) / 2), (high - low) / 2
        for _ in range(_ZOOMS):
            grid = np.clip(best + reach * np.linspace(-1, 1, _POINTS), low, high)
            best, reach = cheapest(self._recorded(j, grid)), reach / (_POINTS // 2)
            if reach < 10.0**-column.decimals:
                break
        return best[:, 0]
