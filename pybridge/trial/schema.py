"""The encoding of a trial, learned once and saved with every model.

Whatever its file looked like, a trial is one array with a row per person and a column per
variable, in time order. Categories are coded 0, 1, ... and dates as days since 1970.
"""

from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from pybridge.base.documents import Document, VariableIndex
from pybridge.table.dates import DAY_MINUTES, Notation
from pybridge.table.detection_limits import DetectionLimit
from pybridge.trial.spec import DISCRETE, UNPLANNED, AnalysisSpec, Kind, Label, Long

Role = Literal["baseline", "arm", "visit", "outcome", "time", "event"]


class Relation(Document):
    """How a variable follows exactly from others, none of which follows from others in turn."""

    parents: tuple[str, ...]
    # Of numbers: the intercept, then a slope per parent. Of one category: a value per level.
    numbers: tuple[float, ...]


class Variable(Document):
    """One measurement per person. A repeated column of a long table is one variable per visit."""

    name: str
    column: str  # the user's column
    position: int  # its rank in the order of the user's table
    role: Role
    kind: Kind
    visit: int | None = None  # counted from 0
    levels: tuple[Label, ...] = ()  # of a binary, categorical or ordinal variable
    minimum: float | None = None  # as stated or implied by the kind; never a participant's value
    maximum: float | None = None
    decimals: int = 0
    step: int = 1  # of a released number: its values are multiples of this many last decimals
    arms: tuple[int, ...] | None = None  # exists in these arms only
    after: str | None = None  # never less than this earlier variable
    relation: Relation | None = None
    slot: int | None = None  # of a long table's repeated column: its place in the schedule
    codes: tuple[float, ...] = ()  # what a Stata or SPSS file stores for each level
    limits: tuple[DetectionLimit, ...] = ()  # on each side, the outermost first
    notation: Notation | None = None  # of dates without separators, and of times of day

    @property
    def discrete(self) -> bool:
        """Whether its values are codes of `levels`."""
        return self.kind in DISCRETE

    @property
    def follow_up(self) -> bool:
        """Whether it is measured after the arm is given."""
        return self.role not in ("baseline", "arm")

    @property
    def numbered(self) -> bool:
        """Whether it has levels, and they are numbers."""
        return bool(self.levels) and not any(isinstance(label, str) for label in self.levels)

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Its cells as numbers: a level is its label if labels are numbers, or else its code."""
        if not self.numbered:
            return cells
        return np.array([*self.levels, np.nan], float)[np.nan_to_num(cells, nan=-1).astype(int)]

    def censored(self, values: np.ndarray) -> np.ndarray:
        """Which values are substitutes for a detection limit."""
        return np.isin(values, [limit.substitute for limit in self.limits])

    def censor(self, values: np.ndarray) -> np.ndarray:
        """Drawn values, with those beyond a detection limit moved to its substitute.

        Call it after rounding. Without limits, it returns the array that it was given.
        """
        for limit in self.limits:
            if not limit.partial:
                moved = limit.beyond(values) & ~self.censored(values)
                values = np.where(moved, limit.substitute, values)
        return values

    def on_clock(self, minutes: np.ndarray) -> np.ndarray:
        """Times of day on this variable's clock, which may run from noon to noon."""
        overnight = (self.maximum or 0) > DAY_MINUTES
        return minutes + DAY_MINUTES * (overnight & (minutes < DAY_MINUTES / 2))

    def keeping(self, codes: np.ndarray) -> "Variable":
        """This variable with only the levels that have these codes, and no trace of the others."""
        return self.with_levels(tuple(self.levels[code] for code in codes))

    def with_levels(
        self, levels: tuple[Label, ...], stored: Mapping[Label, float] | None = None
    ) -> "Variable":
        """This variable with other levels. It keeps its `codes` if each of them has one."""
        stored = stored or dict(zip(self.levels, self.codes, strict=False))
        codes = tuple(stored[x] for x in levels) if set(levels) <= set(stored) else ()
        kind = "categorical" if self.kind == "binary" and len(levels) > 2 else self.kind
        return msgspec.structs.replace(self, levels=levels, codes=codes, kind=kind)

    def adopt(self, other: "Variable", cells: np.ndarray) -> np.ndarray:
        """The cells of a variable whose levels are among this one's, in this one's codes."""
        if other.levels == self.levels[: len(other.levels)]:
            return cells
        code = {label: k for k, label in enumerate(self.levels)}
        table = np.array([*(code[label] for label in other.levels), np.nan])
        return table[np.nan_to_num(cells, nan=-1).astype(int)]


class Layout(Document):
    """What it takes to give an array the shape of the user's table."""

    columns: tuple[str, ...]  # the named columns, in the table's order
    id: tuple[str, ...] = ()
    labels: dict[str, str] = {}  # noqa: RUF012  the columns' descriptions in a SAS, Stata or SPSS file
    long: Long | None = None  # with its whole schedule
    visit_codes: tuple[float, ...] = ()  # what a Stata or SPSS file stores for each visit
    empty_rows: bool = False  # a missed visit has a row


class Schema(Document):
    """The variables in time order, and the trial's design."""

    variables: tuple[Variable, ...]
    layout: Layout
    control: int = 0  # the control arm's code
    randomized: bool = True
    allocation: tuple[float, ...] = ()  # planned share per arm; empty for the observed shares
    visit_times: tuple[float, ...] = ()
    # The labels of the "event" variable, or of a binary outcome, that mean an event.
    events: tuple[Label, ...] = ()
    terminal: bool = False
    modifiers: tuple[VariableIndex, ...] = ()  # the baseline variables whose effects differ by arm
    analysis: AnalysisSpec = UNPLANNED

    @property
    def names(self) -> list[str]:
        """The variables' names, in time order."""
        return [variable.name for variable in self.variables]

    @property
    def arm(self) -> int:
        """The arm's index among the variables."""
        return self.having("arm")[0]

    @property
    def time_varying(self) -> bool:
        """Whether the arm changes within people. It is then the first visit's treatment."""
        return self.variables[self.arm].slot is not None

    def index(self, name: str) -> int:
        """A variable's index, from its name."""
        return self.names.index(name)

    def having(self, *roles: Role) -> list[int]:
        """The indices of the variables with these roles."""
        return [j for j, variable in enumerate(self.variables) if variable.role in roles]

    def of_column(self, name: str) -> list[int]:
        """The indices of a column's variables: one, or in a long table one per visit."""
        return [j for j, variable in enumerate(self.variables) if variable.column == name]

    def event_codes(self, j: int) -> tuple[int, ...]:
        """The levels of variable j that count as an event: the stated ones, or else the second."""
        variable = self.variables[j]
        stated = self.events if variable.role in ("event", "outcome") else ()
        return tuple(k for k, label in enumerate(variable.levels) if label in stated) or (1,)

    def happened(self, values: np.ndarray) -> np.ndarray:
        """Per person, 1 for an event, 0 for none and NaN for unknown."""
        (j,) = self.having("event", "outcome")
        codes = [k for k, label in enumerate(self.variables[j].levels) if label in self.events]
        return np.where(np.isnan(values[:, j]), np.nan, np.isin(values[:, j], codes))

    def impossible(self, values: np.ndarray, j: int | None = None) -> np.ndarray:
        """The cells that cannot exist: in another arm's column, or after follow-up has ended.

        With `j`, only that variable's.
        """
        if j is None:
            cells = np.zeros(values.shape, dtype=bool)
            for k, variable in enumerate(self.variables):
                if variable.arms is not None or self.terminal:
                    cells[:, k] = self.impossible(values, k)
            return cells
        variable, rows = self.variables[j], np.zeros(len(values), dtype=bool)
        if variable.arms is not None:
            rows |= ~np.isin(values[:, self.arm], variable.arms)
        if self.terminal and variable.visit is not None:
            rows |= values[:, self.having("time")[0]] < self.visit_times[variable.visit]
        return rows

    def attendance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per person and visit of a long table: whether it has a value, and whether it could."""
        visits = len(self.layout.long.schedule) if self.layout.long else 0
        seen, possible = np.zeros((2, len(values), visits), dtype=bool)
        for j, variable in enumerate(self.variables):
            if variable.slot is not None:
                seen[:, variable.slot] |= ~np.isnan(values[:, j])
                possible[:, variable.slot] |= ~self.impossible(values, j)
        return seen, possible
