"""Multiple imputation by chained equations (MICE; van Buuren and Groothuis-Oudshoorn 2011).

This is the way in for analyses and generators, and `plan` for users' controls.
`pybridge.missingness.trial_imputation` adds what a trial knows, and
`pybridge.engines.python.chained` runs the iterations.
"""

import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pybridge.base.errors import MethodError, listing, refuse
from pybridge.base.notes import Note, distinct
from pybridge.base.resources import require_memory
from pybridge.base.seeds import settle
from pybridge.engines.protocol import LEFT_OUT, SPLIT_TIES, Chains, Draws, Engine, Event
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.postprocessing import keep_rules
from pybridge.imputation.predictor_selection import AS_MICE, Dropped, PredictorOptions
from pybridge.imputation.preparation import prepare
from pybridge.imputation.prepared_table import PreparedTable
from pybridge.table.plain_table import UNROUNDED
from pybridge.table.table import Table

Shifts = Mapping[int, np.ndarray | float]  # column -> its δ, or a δ per row

TIED_DONORS = "tied donors"  # the kind of the note that R's library may split their tie
_FEWEST = 5
_MOST = 1000  # of tables, and of iterations
_DRAW_BYTES = 40  # per drawn value, at the peak of imputing and analysing


@dataclass(frozen=True)
class Imputations:
    """m completed tables, held as the incomplete table and the values imputed; mice's `mids`."""

    data: Table
    m: int
    cells: dict[int, np.ndarray]  # column -> (m, its imputed cells in row order), as drawn
    imputers: dict[int, str]  # incomplete column -> its imputer's name, "constant" or "computed"
    notes: tuple[Note, ...] = ()
    rounded: tuple[int, ...] = ()  # the columns whose draws still need their precision
    # Modelled column -> (2, iterations, m): mice's `chainMean` and `chainVar`.
    moments: dict[int, np.ndarray] = field(default_factory=dict)
    fixed: tuple[int, ...] = ()  # the columns that no rule may move, as with a δ adjustment
    where: np.ndarray | None = None  # the cells imputed, if those may not be the missing ones
    stream: np.ndarray | None = None  # where the random stream stopped
    plain: bool = False  # the draws stay as they are, whatever rule they break
    dropped: Dropped = Dropped.NONE

    @property
    def imputed(self) -> np.ndarray:
        """The cells that were imputed; mice's `where`."""
        return self.data.missing if self.where is None else self.where

    @property
    def named_moments(self) -> dict[str, np.ndarray]:
        """`moments` by the columns' names, in their order."""
        names = self.data.names
        return {names[j]: both for j, both in sorted(self.moments.items())}

    def table(self, i: int) -> np.ndarray:
        """Completed table i, counted from 0, shaped like `data.values`. Absent cells stay NaN.

        Whatever is written, summarized or analysed comes from here, and not from `cells`.
        """
        values = self.drawn(i)
        self._keep_rules(values)
        return values

    def rule_notes(self, ending: str = "") -> list[Note]:
        """A note for each column in which a draw broke a rule or a bound, and was replaced."""
        counts = sum(self._keep_rules(self.drawn(i)).sum(axis=0) for i in range(self.m))
        drawn = self.imputed.sum(axis=0)
        return [
            Note(
                "impute",
                name,
                f"{count:,} of {self.m * total:,} imputed values broke a rule or a bound, and were "
                f"replaced by ones that keep it{ending}",
            )
            for name, count, total in zip(self.data.names, np.ravel(counts), drawn, strict=True)
            if count
        ]

    def rows_that_break_rules(self) -> int:
        """Over all the tables, the rows in which a draw breaks a rule or a bound."""
        return sum(int(self._keep_rules(self.drawn(i)).any(axis=1).sum()) for i in range(self.m))

    def drawn(self, i: int) -> np.ndarray:
        """Table i as the engine left it, before any rule is kept."""
        data, values = self.data, self.data.values.copy(order="K")
        for j, cells in self.cells.items():
            drawn = data.columns[j].recordable(cells[i]) if j in self.rounded else cells[i]
            values[:, j][self._rows[j]] = drawn
        return values

    @cached_property
    def _rows(self) -> dict[int, np.ndarray]:
        return {j: self.imputed[:, j].nonzero()[0] for j in self.cells}

    @cached_property
    def _as_imputed(self) -> Table:
        """The table in which exactly the imputed cells are missing."""
        if np.array_equal(self.imputed, self.data.missing):
            return self.data
        values = np.where(self.imputed, np.nan, self.data.values)
        return replace(self.data, values=values, absent=np.isnan(values) & ~self.imputed)

    def _keep_rules(self, values: np.ndarray) -> np.ndarray:
        if self.plain:
            return np.zeros_like(self.imputed)
        return keep_rules(self._as_imputed, values, self.fixed)


def impute_table(
    table: Table,
    engine: Engine,
    *,
    m: int | None = None,
    iterations: int = 10,
    seed: int,
    imputers: Imputers = None,
    shifts: Shifts | None = None,
    options: PredictorOptions = AS_MICE,
) -> Imputations:
    """Impute every missing value m times. On an ordinary table they equal `mice(seed = seed)`.

    `shifts` is the δ adjustment of a sensitivity analysis. It moves a column's draws in its own
    units under "norm", and in the log odds of its second level under "logreg".
    """
    m = default_m(table) if m is None else m
    return run_sampler(table, engine.impute, m, iterations, seed, imputers, options, shifts)


def run_sampler(
    table: Table,
    sampler: Callable[[Chains, int, int, int], Draws],
    m: int,
    iterations: int,
    seed: int,
    imputers: Imputers,
    options: PredictorOptions,
    shifts: Shifts | None = None,
) -> Imputations:
    """Prepare the table, call `sampler(chains, m, iterations, seed)`, and decode what it draws."""
    check_size(table, m, iterations)
    prepared = prepare(table, imputers, options)
    moved = _coded_shifts(table, prepared, shifts or {})
    if prepared.chains is not None:
        prepared = replace(prepared, chains=replace(prepared.chains, shifts=moved))
    found = draw_imputations(table, prepared, sampler, m, iterations, settle(seed))
    rounded = tuple(j for j in found.rounded if j not in (shifts or {}))  # which would blunt a δ
    return replace(found, rounded=rounded, fixed=tuple(shifts or {}))


def draw_imputations(
    table: Table,
    prepared: PreparedTable,
    sampler: Callable[[Chains, int, int, int], Draws],
    m: int,
    iterations: int,
    seed: int,
    may_stay_missing: Collection[int] = (),
) -> Imputations:
    """Run the sampler on a prepared table. A cell that it leaves empty is an error."""
    names, notes, moments = table.names, list(prepared.notes), {}
    where = table.missing if prepared.where is None else prepared.where
    cells = {j: np.full((m, where[:, j].sum()), value) for j, value in prepared.constants.items()}
    draws = Draws({}) if prepared.chains is None else sampler(prepared.chains, m, iterations, seed)
    for k, coding in prepared.codings.items():
        j = coding.source
        if empty := np.count_nonzero(~np.isfinite(draws.cells[k])):
            if j not in may_stay_missing:
                raise MethodError(
                    f"The engine left gaps in {names[j]!r}. Choose another imputer for it, or "
                    "leave that column out. A passive predictor must have a value in every row."
                )
            message = f"{empty:,} of {draws.cells[k].size:,} cells could not be given a value"
            notes.append(Note("impute", names[j], message))
        cells[j] = coding.decode(draws.cells[k])
        if k in draws.moments:
            mean, variance = draws.moments[k]
            mean = mean * coding.scale + coding.offset + (coding.codes is not None)
            moments[j] = np.array([mean, variance * coding.scale**2])
    notes += [_note(event, [names[j] for j in prepared.sources]) for event in draws.events]
    used = dict.fromkeys(prepared.computed, "computed") | dict.fromkeys(cells, "constant")
    used |= {j: imputer.name for j, imputer in prepared.imputers.items()}
    rounded = tuple(
        j
        for j, imputer in prepared.imputers.items()
        if imputer.new_values and not table.columns[j].discrete
        if table.columns[j].decimals != UNROUNDED
    )
    dropped = prepared.dropped
    if any(event.message == LEFT_OUT for event in draws.events):
        dropped |= Dropped.COLLINEAR
    found = (table, m, cells, used, distinct(notes), rounded, moments)
    return Imputations(*found, where=prepared.where, stream=draws.stream, dropped=dropped)


def check_size(table: Table, m: int, iterations: int) -> None:
    """Refuse a run that is out of range, or whose draws the memory could not hold."""
    check_counts(m=m, iterations=iterations)
    count = int(table.missing.sum())
    require_memory(
        _DRAW_BYTES * m * count, f"Imputing {count:,} values {m:,} times", "Use a smaller m."
    )


def check_counts(**counts: int) -> None:
    """Refuse a number of tables or of iterations that is out of range."""
    refuse(
        [
            f"{name} must be a whole number from 1 to {_MOST}, not {count!r}."
            for name, count in counts.items()
            if not isinstance(count, numbers.Integral) or not 1 <= count <= _MOST
        ]
    )


def default_m(table: Table) -> int:
    """The largest percentage missing in any column, among the cells that exist; at least 5."""
    shares = table.missing.sum(axis=0) / np.maximum((~table.absent).sum(axis=0), 1)
    return max(_FEWEST, round(100 * float(shares.max())))


def _coded_shifts(table: Table, prepared: PreparedTable, shifts: Shifts) -> dict[int, np.ndarray]:
    """The shifts by prepared column, on the engines' scales."""
    for j in shifts:
        if j not in prepared.imputers or not prepared.imputers[j].shifts:
            raise MethodError(
                f"δ cannot shift {table.names[j]!r}, which is not imputed by a regression: "
                "it is constant, follows from other columns or has nothing to predict it."
            )
    return {
        k: np.full(len(table), shifts[coding.source] / np.diff(coding.decode(np.arange(2))))
        for k, coding in prepared.codings.items()
        if coding.source in shifts
    }


def _note(event: Event, names: list[str]) -> Note:
    others = listing(dict.fromkeys(names[k] for k in event.others))
    column = "" if event.column is None else names[event.column]
    kind = TIED_DONORS if event.message == SPLIT_TIES else ""
    return Note("impute", column, f"{event.message} {others}".strip(), kind)
