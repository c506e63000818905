"""Multiple imputation of a trial by chained equations, on either engine."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.base.errors import MethodError, listing, refuse
from pybridge.base.notes import Note, distinct
from pybridge.base.resources import require_memory
from pybridge.base.seeds import settle
from pybridge.engines.protocol import Engine, Event
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.postprocessing import compute_related, put_in_order, recordable
from pybridge.imputation.preparation import Prepared, prepare
from pybridge.trial.trial import Trial

_FEWEST = 5
_MOST = 1000  # of tables, and of iterations
_DRAW_BYTES = 40  # per drawn value, at the peak of imputing and analysing


@dataclass(frozen=True)
class Imputations:
    """m completed tables, held as the trial and the values drawn for its gaps."""

    trial: Trial
    m: int
    cells: dict[int, np.ndarray]  # variable -> (m, its missing cells in row order), as drawn
    imputers: dict[int, str]  # incomplete variable -> its imputer, "constant" or "computed"
    notes: tuple[Note, ...] = ()
    shifted: tuple[int, ...] = ()  # by a δ, which bounds and rounding would blunt

    def table(self, i: int) -> np.ndarray:
        """Completed table i, counted from 0, shaped like `trial.values`. Absent cells stay NaN.

        Whatever is written, summarized or analysed comes from here, and not from `cells`.
        """
        trial, values = self.trial, self.trial.values.copy(order="K")
        for j, cells in self.cells.items():
            # The other imputers give values that somebody has.
            drawn = self.imputers.get(j) == "norm" and j not in self.shifted
            cells = recordable(trial.schema.variables[j], cells[i]) if drawn else cells[i]
            values[:, j][trial.missing[:, j]] = cells
        put_in_order(trial, values)
        if "computed" in self.imputers.values():
            compute_related(trial, values)
        return values


def impute_trial(
    trial: Trial,
    engine: Engine,
    *,
    m: int | None = None,
    iterations: int = 10,
    seed: int,
    imputers: Imputers = None,
    shifts: Mapping[int, np.ndarray | float] | None = None,
    sparing: bool = False,
    policy: DisclosurePolicy = NO_CONTROL,
) -> Imputations:
    """Fill every gap m times. On an ordinary table the values are those of `mice(seed = seed)`.

    m defaults to the largest percentage missing in any variable, and at least 5. `imputers` is
    None for mice's defaults, a name for all the columns that it suits, or a name per column.
    `shifts` moves a variable's draws by a δ, or a δ per person: in its units under "norm", and in
    the log odds of its second level under "logreg". `sparing` drops the predictors that the
    data cannot bear, and a disclosure `policy` those that rest on one or two people.
    """
    m = default_m(trial) if m is None else m
    check_counts(m=m, iterations=iterations)
    count = int(trial.missing.sum())
    require_memory(
        _DRAW_BYTES * m * count, f"Imputing {count:,} values {m:,} times", "Use a smaller m."
    )
    prepared, seed = prepare(trial, imputers, sparing, policy), settle(seed)
    gaps, names, notes = trial.missing.sum(axis=0), trial.schema.names, prepared.notes
    cells = {j: np.full((m, gaps[j]), value) for j, value in prepared.constants.items()}
    moved = _coded_shifts(trial, prepared, shifts or {})
    if prepared.chains is not None:
        draws = engine.impute(replace(prepared.chains, shifts=moved), m, iterations, seed)
        for column, coding in prepared.codings.items():
            drawn, j = draws.cells[column], coding.variable
            if not np.isfinite(drawn).all():
                raise MethodError(
                    f"The {engine.name} engine left gaps in {names[j]!r}. Choose another imputer "
                    "for it, or leave it out of the spec."
                )
            cells[j] = coding.decode(drawn)
        notes += [_note(event, [names[j] for j in prepared.owners]) for event in draws.events]
    return Imputations(trial, m, cells, prepared.imputers, distinct(notes), tuple(shifts or ()))


def check_counts(**counts: int) -> None:
    """Refuse a number of tables or of iterations that is out of range."""
    refuse(
        [
            f"{name} must be a whole number from 1 to {_MOST}, not {count!r}."
            for name, count in counts.items()
            if not isinstance(count, numbers.Integral) or not 1 <= count <= _MOST
        ]
    )


def default_m(trial: Trial) -> int:
    """The largest percentage missing among the people for whom a variable exists; at least 5."""
    shares = trial.missing.sum(axis=0) / np.maximum((~trial.absent).sum(axis=0), 1)
    return max(_FEWEST, round(100 * float(shares.max())))


def _coded_shifts(
    trial: Trial, prepared: Prepared, shifts: Mapping[int, np.ndarray | float]
) -> dict[int, np.ndarray]:
    """The shifts by prepared column, on the engines' scales."""
    for j in shifts:
        if prepared.imputers.get(j) not in ("norm", "logreg"):
            raise MethodError(
                f"δ cannot shift {trial.schema.names[j]!r}, which is not imputed by a regression: "
                "it is constant, follows from other columns or has nothing to predict it."
            )
    return {
        column: np.full(len(trial), shifts[coding.variable] / np.diff(coding.decode(np.arange(2))))
        for column, coding in prepared.codings.items()
        if coding.variable in shifts
    }


def _note(event: Event, names: list[str]) -> Note:
    others = listing(dict.fromkeys(names[k] for k in event.others))
    column = "" if event.column is None else names[event.column]
    return Note("impute", column, f"{event.message} {others}".strip())


def missforest_trial(trial: Trial, iterations: int, seed: int) -> Imputations:
    """One table completed by missForest."""
    from pybridge.imputation.missforest import MissForest

    alone = trial.missing.any(axis=0).sum() == 1
    return impute_trial(trial, MissForest(), m=1, iterations=1 if alone else iterations, seed=seed)
