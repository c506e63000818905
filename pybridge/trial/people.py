"""The reshaping of a wide or long table's rows into people and visits."""

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.base.words import counted
from pybridge.table.reading_log import ReadingLog
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import ColumnSpec, Label
from pybridge.trial.rows import filtered, first_values, number_people, select, who
from pybridge.trial.schedule import place_rows
from pybridge.trial.spec import Spec


class PeopleRows:
    """The people who have an arm, and the row of each at each visit.

    The `real` table must have all that its spec names. Another may lack the filter's columns.
    """

    schedule: tuple[Label, ...] = ()
    varying = False  # the arm changes within people, and so is a treatment per visit
    screened: pd.DataFrame | None = None  # if some people have no arm: the table with them too
    row_at: np.ndarray  # of a long table: (people, visits), with -1 for no row

    def __init__(self, table: pd.DataFrame, spec: Spec, log: ReadingLog, real: bool) -> None:
        self.spec, self.log = spec, log
        self.table = select(table, spec, log, real)
        self.cleaner = spec.cleaner(table, log)
        placing = (spec.long.column,) if spec.long else ()
        if not len(table) or not {*spec.ids, spec.arm, *placing} <= set(self.table.columns):
            log.raise_problems()
        with log.collecting(stop=True):
            self.table = filtered(self.table, spec, self.cleaner)
            self._identify(real)
            if spec.long:
                self.schedule, slot = place_rows(
                    self.table[spec.long.column], self.person, spec.long, self.cleaner
                )
                self._place(slot)
                if self.varying:
                    self._require_first_treatment()
                rows = np.flatnonzero(self._placed)
                self._check_duplicates(
                    rows, self.person[rows] * len(self.schedule) + self._slot[rows]
                )

    def __len__(self) -> int:
        return int(self.person.max()) + 1

    @property
    def ids(self) -> pd.DataFrame | None:
        """The ids, one row per person."""
        if not self.spec.ids:
            return None
        first = ~pd.Series(self.person).duplicated().to_numpy()
        return self._ids.iloc[first].reset_index(drop=True).convert_dtypes()

    @property
    def times(self) -> np.ndarray | None:
        """By person and visit, the actual time of a row that was moved to a scheduled one."""
        long = self.spec.long
        if not (long and long.time and long.schedule):
            return None
        cells = self.cleaner.clean(self.table[long.time], ColumnSpec("continuous"), naming=True)
        return np.where(self.row_at >= 0, cells.to_numpy()[self.row_at], np.nan)

    def repeated(self, name: str) -> bool:
        """Whether this is a long table's column with a value per visit."""
        if name == self.spec.arm:
            return self.varying
        return bool(self.spec.long) and name in self.spec.measured

    def cells(self, name: str, stated: ColumnSpec) -> pd.Series:
        """A clean column. A repeated one is empty in the rows that are at no visit."""
        cells = self.table[name]
        naming = name == self.spec.arm
        if not self.repeated(name) or self._placed.all():
            return self.cleaner.clean(cells, stated, naming)
        clean = self.cleaner.clean(cells[self._placed], stated, naming)
        rows = np.where(self._placed, np.cumsum(self._placed) - 1, -1)
        return pd.Series(clean.array.take(rows, allow_fill=True), cells.index, name=name)

    def at(self, values: np.ndarray, slot: int) -> np.ndarray:
        """Each person's value at one visit, from a value per row."""
        rows = self.row_at[:, slot]
        return np.where(rows >= 0, values[rows], np.nan)

    def once(self, name: str, values: np.ndarray) -> np.ndarray:
        """Each person's value of a time-invariant column, from a value per row."""
        if not self.spec.long:
            return values
        first, differing = first_values(values, self.person)
        if not len(differing):
            return first
        changing = len(np.unique(self.person[differing]))
        if name in self.spec.baseline and changing > len(self) / 10:
            self.log.note(name, "it changes between visits; the first visit's is the baseline")
            return self.at(values, 0)
        raise InputError(
            f"Column {name!r} changes within {self._name(differing)}. Correct the cells, or name "
            "it in `visits` if it is measured at each visit."
        )

    def _identify(self, real: bool) -> None:
        spec, table, cleaner = self.spec, self.table, self.cleaner
        arm = pd.factorize(cleaner.clean(table[spec.arm], spec.column(spec.arm), naming=True))[0]
        ids = pd.DataFrame(index=table.index)
        for name in spec.ids:
            ids[name] = cleaner.ids(table[name]).array
            if (blank := ids[name].isna().to_numpy() & (arm >= 0)).any():
                raise InputError(
                    f"The id {name!r} is empty in {counted(int(blank.sum()), 'row')}, first in "
                    f"row {table.index[blank][0]}. Fill it in, or remove the row."
                )
        self._ids = ids
        self.person = number_people(ids) if spec.long else np.arange(len(table))
        given, changing = first_values(np.where(arm < 0, np.nan, arm), self.person)
        self.varying = bool(len(changing))
        if self.varying:
            self.log.arm_changes = self._name(changing)
            if not real:
                raise InputError(
                    f"The arm {spec.arm!r} changes within {self._name(changing)}. A time-varying "
                    "treatment cannot be compared: name the arm that was assigned."
                )
            people = counted(len(np.unique(self.person[changing])), "person", "people")
            self.log.note(spec.arm, f"it changes within {people}: a time-varying treatment")
        if np.isnan(given).all():
            raise InputError(f"Nobody has an arm: column {spec.arm!r} is empty.")
        if spec.ids and not spec.long:  # a row without an arm may be somebody's later visit
            owner = number_people(ids)
            rows = np.flatnonzero(np.bincount(owner, arm >= 0)[owner])
            self._check_duplicates(rows, owner[rows])
        if not self._exclude(np.isnan(given), "an arm").all():
            self.screened = table

    def _exclude(self, lacking: np.ndarray, what: str) -> np.ndarray:
        """Drop the people who lack something. Returns the rows that stay."""
        keep = ~lacking[self.person]
        if lacking.any():
            people = counted(int(lacking.sum()), "person", "people")
            self.log.note(self.spec.arm, f"left out {people} without {what}")
            self.table, self._ids = self.table[keep], self._ids[keep]
            self.person = pd.factorize(self.person[keep])[0]
        return keep

    def _require_first_treatment(self) -> None:
        """The first visit's treatment stands for the arm, so everyone must have one."""
        given = self.cells(self.spec.arm, self.spec.column(self.spec.arm)).notna().to_numpy()
        known = (self.row_at >= 0) & given[self.row_at]
        first = known[:, known.any(axis=0).argmax()]
        self._place(self._slot[self._exclude(~first, "a treatment at the first visit")])

    def _place(self, slot: np.ndarray) -> None:
        cells = len(self) * len(self.schedule) * len(self.spec.measured)
        check_limit("cells", cells, "State a coarser `schedule` under [long].")
        self._slot, self._placed = slot, slot >= 0
        self.row_at = np.full((len(self), len(self.schedule)), -1)
        rows = np.flatnonzero(self._placed)
        self.row_at[self.person[rows], slot[rows]] = rows

    def _check_duplicates(self, rows: np.ndarray, cell: np.ndarray) -> None:
        """Report any of these rows that share a `cell`: a person, or a person's visit."""
        again = np.flatnonzero(pd.Series(cell).duplicated())
        if not len(again):
            return
        first, second = rows[cell == cell[again[0]]][:2]
        visit, what = "", "id"
        remedy = "add [long] for a row per visit or [filter] for one per event"
        if self.spec.long:
            visit = f" at visit {self.schedule[self._slot[first]]}"
            what, remedy = "id and visit", "keep one parameter or record with [filter]"
        self.log.problems.append(
            f"Rows {self.table.index[first]} and {self.table.index[second]} are both "
            f"{who(self._ids, first)}{visit} ({counted(len(again), 'row')} with a duplicate "
            f"{what}). Remove the duplicates, {remedy}, or list more columns in `id` if ids "
            "restart at each site."
        )

    def _name(self, rows: np.ndarray) -> str:
        people = counted(len(np.unique(self.person[rows])), "person", "people")
        return f"{people}, first {who(self._ids, rows[0])} in row {self.table.index[rows[0]]}"
