"""Multiple imputation by chained equations (MICE; van Buuren and Groothuis-Oudshoorn 2011).

This is the way in for any table, on either engine. `pybridge.missingness.trial_imputation` adds
what a trial knows, and `pybridge.engines.python.chained` runs the iterations.
"""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pybridge.base.errors import MethodError, listing, refuse
from pybridge.base.notes import Note, distinct
from pybridge.base.resources import require_memory
from pybridge.base.seeds import settle
from pybridge.engines.protocol import Chains, Draws, Engine, Event
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.postprocessing import keep_rules, recordable
from pybridge.imputation.predictor_selection import AS_MICE, PredictorOptions
from pybridge.imputation.preparation import PreparedTable, prepare
from pybridge.table.table import Table

Shifts = Mapping[int, np.ndarray | float]  # column -> its δ, or a δ per row

_FEWEST = 5
_MOST = 1000  # of tables, and of iterations
_DRAW_BYTES = 40  # per drawn value, at the peak of imputing and analysing


@dataclass(frozen=True)
class Imputations:
    """m completed tables, held as the incomplete table and the values imputed; mice's `mids`."""

    data: Table
    m: int
    cells: dict[int, np.ndarray]  # column -> (m, its missing cells in row order), as drawn
    imputers: dict[int, str]  # incomplete column -> its imputer's name, "constant" or "computed"
    notes: tuple[Note, ...] = ()
    rounded: tuple[int, ...] = ()  # the columns whose draws still need their precision
    # Modelled column -> (2, iterations, m): mice's `chainMean` and `chainVar`.
    moments: dict[int, np.ndarray] = field(default_factory=dict)
    shifted: tuple[int, ...] = ()  # the columns with a δ adjustment, which no rule may undo

    def table(self, i: int) -> np.ndarray:
        """Completed table i, counted from 0, shaped like `data.values`. Absent cells stay NaN.

        Whatever is written, summarized or analysed comes from here, and not from `cells`.
        """
        values = self._drawn(i)
        keep_rules(self.data, values, self.shifted)
        return values

    def rule_notes(self) -> list[Note]:
        """A note for each column in which a draw broke a rule or a bound, and was replaced."""
        tables = (keep_rules(self.data, self._drawn(i), self.shifted) for i in range(self.m))
        counts, drawn = sum(cells.sum(axis=0) for cells in tables), self.data.missing.sum(axis=0)
        return [
            Note(
                "impute",
                name,
                f"{count:,} of {self.m * total:,} imputed values broke a rule or a bound, and were "
                "replaced by ones that keep it",
            )
            for name, count, total in zip(self.data.names, np.ravel(counts), drawn, strict=True)
            if count
        ]

    def _drawn(self, i: int) -> np.ndarray:
        data, values = self.data, self.data.values.copy(order="K")
        for j, cells in self.cells.items():
            drawn = recordable(data.columns[j], cells[i]) if j in self.rounded else cells[i]
            values[:, j][data.missing[:, j]] = drawn
        return values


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
    check_counts(m=m, iterations=iterations)
    counts, names, shifts = table.missing.sum(axis=0), table.names, shifts or {}
    count = int(counts.sum())
    require_memory(
        _DRAW_BYTES * m * count, f"Imputing {count:,} values {m:,} times", "Use a smaller m."
    )
    prepared, seed = prepare(table, imputers, options), settle(seed)
    cells = {j: np.full((m, counts[j]), value) for j, value in prepared.constants.items()}
    moved, notes = _coded_shifts(table, prepared, shifts), prepared.notes
    moments = {}
    if prepared.chains is not None:
        draws = sampler(replace(prepared.chains, shifts=moved), m, iterations, seed)
        for k, coding in prepared.codings.items():
            if not np.isfinite(draws.cells[k]).all():
                raise MethodError(
                    f"The engine left gaps in {names[coding.source]!r}. Choose another imputer "
                    "for it, or leave that column out."
                )
            cells[coding.source] = coding.decode(draws.cells[k])
            if k in draws.moments:
                mean, variance = draws.moments[k]
                mean = mean * coding.scale + coding.offset + (coding.codes is not None)
                moments[coding.source] = np.array([mean, variance * coding.scale**2])
        notes += [_note(event, [names[j] for j in prepared.sources]) for event in draws.events]
    used = dict.fromkeys(prepared.computed, "computed") | dict.fromkeys(cells, "constant")
    used |= {j: imputer.name for j, imputer in prepared.imputers.items()}
    rounded = tuple(
        j
        for j, imputer in prepared.imputers.items()
        if imputer.new_values and not table.columns[j].discrete
        if j not in shifts  # bounds and rounding would blunt a δ
    )
    return Imputations(table, m, cells, used, distinct(notes), rounded, moments, tuple(shifts))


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
    return Note("impute", column, f"{event.message} {others}".strip())
