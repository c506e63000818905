"""The encoding of a trial, learned once and saved with every model.

Whatever its file looked like, a trial is one array with a row per person and a column per
variable, in time order. Categories are coded 0, 1, ... and dates as days since 1970.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from msgspec import json
from msgspec.structs import replace

from pybridge.base.documents import Document, VariableIndex, to_json
from pybridge.table.column import Column
from pybridge.table.constraints import Constraint, row_rules, value_constraints
from pybridge.table.formula import Formula, parse_formula
from pybridge.table.rules import inapplicable
from pybridge.table.spec import Label
from pybridge.trial.estimand import NO_ESTIMAND, EstimandSpec
from pybridge.trial.spec import UNPLANNED, AnalysisSpec, Long

Role = Literal["baseline", "arm", "cluster", "visit", "outcome", "time", "event"]
# Results folders hold hashes of schemas, and replicas are seeded by them, so this order is fixed.
_KEY_ORDER = (
    "name", "column", "position", "role", "kind", "visit", "levels", "minimum", "maximum",
    "decimals", "step", "arms", "derived", "slot", "codes", "limits", "notation",
)  # fmt: skip


class Variable(Column, kw_only=True):
    """A column with its role and time in a trial.

    A repeated column of a long table is one variable per visit, named as in "cd4@20". A secondary
    outcome has the role "visit", and is at no `visit`.
    """

    column: str  # the user's column
    position: int  # its rank in the order of the user's table
    role: Role
    visit: int | None = None  # counted from 0
    slot: int | None = None  # of a long table's repeated column: its index in the schedule
    arms: tuple[int, ...] | None = None  # exists in these arms only
    flag: str | None = None  # of a secondary time to an event: its event flag
    events: tuple[Label, ...] = ()  # of that flag: the labels that mean an event

    @property
    def group(self) -> str:
        """The user's column, which in a long table names all of its visits."""
        return self.column

    @property
    def stated_role(self) -> str:
        """The role as a spec names it, which tells a secondary outcome from a visit."""
        return "secondary" if self.role == "visit" and self.visit is None else self.role

    @property
    def saturated(self) -> bool:
        """Every arm has its own effect, however many there are and whatever their order."""
        return self.role == "arm"

    def with_levels(
        self, levels: tuple[Label, ...], stored: Mapping[Label, float] | None = None
    ) -> Self:
        """This variable with other levels, and no trace of an event that is not among them."""
        events = tuple(label for label in self.events if label in levels)
        return replace(super().with_levels(levels, stored), events=events)

    @property
    def follow_up(self) -> bool:
        """Whether it is measured after the arm is given."""
        return self.role not in ("baseline", "arm", "cluster")


class Constant(Document):
    """A column that is the same for everybody."""

    column: Column
    cells: tuple[float | None, ...]  # encoded: one for all rows, or one per visit of a long table


class Layout(Document):
    """The shape of the user's table, in which results are written back."""

    columns: tuple[str, ...]  # the named columns, in the table's order
    id: tuple[str, ...] = ()
    labels: dict[str, str] = {}  # noqa: RUF012  the columns' descriptions in a SAS, Stata or SPSS file
    long: Long | None = None  # with its whole schedule
    visit_codes: tuple[float, ...] = ()  # what a Stata or SPSS file stores for each visit
    empty_rows: bool = False  # a missed visit has a row
    constants: tuple[Constant, ...] = ()

    @property
    def schedule(self) -> tuple[Label, ...]:
        """The visits of a long table, in time order. A wide one has none."""
        return self.long.schedule if self.long else ()


class Schema(Document, dict=True):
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
    estimand: EstimandSpec = NO_ESTIMAND
    cluster_level: tuple[VariableIndex, ...] = ()  # in a model: those constant within a cluster

    @property
    def names(self) -> list[str]:
        """The variables' names, in time order."""
        return [variable.name for variable in self.variables]

    @cached_property
    def arm(self) -> int:
        """The arm's index among the variables."""
        return self.having("arm")[0]

    @property
    def cluster(self) -> int | None:
        """In a cluster-randomized trial, the index of the groups that were assigned to the arms."""
        return next(iter(self.having("cluster")), None)

    @property
    def time_varying(self) -> bool:
        """Whether the arm changes within people. It is then the first visit's treatment."""
        return self.variables[self.arm].slot is not None

    @property
    def times_to_event(self) -> dict[int, int]:
        """The index of each time to an event, and that of its flag. The outcome's is first."""
        others = {j: self.index(v.flag) for j, v in enumerate(self.variables) if v.flag}
        return dict(zip(self.having("time"), self.having("event"), strict=False)) | others

    @cached_property
    def constraints(self) -> list[Constraint]:
        """What a complete row must meet."""
        return value_constraints(self.variables)

    @cached_property
    def missingness_rules(self) -> list[Constraint]:
        """The rules that say when a value may be missing."""
        return [rule for rule in row_rules(self.variables) if rule.on_missingness]

    def index(self, name: str) -> int:
        """A variable's index, from its name."""
        return self.names.index(name)

    def canonical(self) -> dict[str, Any]:
        """Its stored form with the variables' keys in a fixed order, for hashing."""
        content: dict[str, Any] = json.decode(to_json(self))
        content["variables"] = [
            {key: stored[key] for key in _KEY_ORDER if key in stored} | stored
            for stored in content["variables"]
        ]
        return content

    def having(self, *roles: Role) -> list[int]:
        """The indices of the variables with these roles."""
        return [j for j, variable in enumerate(self.variables) if variable.role in roles]

    def visit_of(self, j: int) -> int:
        """A follow-up variable's visit. An outcome that is at none comes after them all."""
        if (visit := self.variables[j].visit) is not None:
            return visit
        return max((v.visit for v in self.variables if v.visit is not None), default=-1) + 1

    def of_column(self, name: str) -> list[int]:
        """The indices of a column's variables: one, or in a long table one per visit."""
        return [j for j, variable in enumerate(self.variables) if variable.column == name]

    @property
    def references(self) -> dict[int, int]:
        """The reference levels that are not the first: a formula compares arms with control."""
        return {self.arm: self.control}

    @property
    def formula_names(self) -> dict[str, list[int]]:
        """A formula's further names: `arm`, and a long table's columns with their visits."""
        aliases: dict[str, list[int]] = {}
        for j, variable in enumerate(self.variables):
            aliases.setdefault(variable.column, []).append(j)
        return {"arm": [self.arm]} | aliases

    def formula(self, text: str) -> Formula:
        """Read a model formula, in which `arm` may stand for the arm's column.

        A repeated column of a long table is its last visit as a response, and otherwise its first.
        """
        survival = self.having("time") + self.having("event")
        return parse_formula(text, self.variables, self.formula_names, survival)

    def event_codes(self, j: int) -> tuple[int, ...]:
        """The levels of variable j that count as an event: the stated ones, or else the second."""
        variable = self.variables[j]
        stated = self.events if variable.role in ("event", "outcome") else variable.events
        return tuple(k for k, label in enumerate(variable.levels) if label in stated) or (1,)

    def happened(self, values: np.ndarray, time: int | None = None) -> np.ndarray:
        """The event indicator per person: 1 for an event, 0 for none and NaN for unknown.

        It is the outcome's, or that of the variable `time`.
        """
        j = self.having("event", "outcome")[0] if time is None else self.times_to_event[time]
        events = self.variables[j].events or self.events
        codes = [k for k, label in enumerate(self.variables[j].levels) if label in events]
        return np.where(np.isnan(values[:, j]), np.nan, np.isin(values[:, j], codes))

    def impossible(self, values: np.ndarray, j: int | None = None) -> np.ndarray:
        """The mask of structural missingness: another arm's, a false `when`, a terminal event.

        With `j`, only that variable's.
        """
        if j is not None:
            return self.unscheduled(values, j) | inapplicable(self.variables, values, j)
        cells = self.unscheduled(values)
        for k, variable in enumerate(self.variables):
            if variable.when or variable.derived:
                cells[:, k] |= inapplicable(self.variables, values, k)
        return cells

    def unscheduled(self, values: np.ndarray, j: int | None = None) -> np.ndarray:
        """The part of `impossible` that the design gives: another arm's, or after follow-up."""
        if j is None:
            cells = np.zeros(values.shape, dtype=bool)
            for k, variable in enumerate(self.variables):
                if variable.arms is not None or self.terminal:
                    cells[:, k] = self.unscheduled(values, k)
            return cells
        variable, rows = self.variables[j], np.zeros(len(values), dtype=bool)
        if variable.arms is not None:
            rows |= ~np.isin(values[:, self.arm], variable.arms)
        if self.terminal and variable.visit is not None:
            rows |= values[:, self.having("time")[0]] < self.visit_times[variable.visit]
        return rows

    def may_be_absent(self, j: int) -> bool:
        """Whether variable j is `impossible` for some people."""
        v = self.variables[j]
        return bool(v.when or v.arms is not None or (self.terminal and v.visit is not None))

    def attendance(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per person and visit of a long table: whether it has a value, and whether it could."""
        visits = len(self.layout.schedule)
        seen, possible = np.zeros((2, len(values), visits), dtype=bool)
        for j, variable in enumerate(self.variables):
            if variable.slot is not None:
                seen[:, variable.slot] |= ~np.isnan(values[:, j])
                possible[:, variable.slot] |= ~self.impossible(values, j)
        return seen, possible
