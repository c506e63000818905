"""The encoding of a trial, learned once and saved with every model.

Whatever its file looked like, a trial is one array with a row per person and a column per
variable, in time order. Categories are coded 0, 1, ... and dates as days since 1970.
"""

from typing import Literal

import msgspec
import numpy as np

from pybridge.base.documents import Document
from pybridge.trial.spec import Kind, Label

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
    arms: tuple[int, ...] | None = None  # exists in these arms only
    after: str | None = None  # never less than this earlier variable
    relation: Relation | None = None

    @property
    def discrete(self) -> bool:
        """Whether its values are codes of `levels`."""
        return self.kind in ("binary", "categorical", "ordinal")

    @property
    def follow_up(self) -> bool:
        """Whether it is measured after the arm is given."""
        return self.role not in ("baseline", "arm")

    def keeping(self, codes: np.ndarray) -> "Variable":
        """This variable with only the levels that have these codes, and no trace of the others."""
        return msgspec.structs.replace(self, levels=tuple(self.levels[code] for code in codes))


class Layout(Document):
    """What it takes to give an array the shape of the user's table."""

    columns: tuple[str, ...]  # the named columns, in the table's order
    id: tuple[str, ...] = ()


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
    modifiers: tuple[int, ...] = ()  # the baseline variables whose effects differ by arm

    @property
    def names(self) -> list[str]:
        """The variables' names, in time order."""
        return [variable.name for variable in self.variables]

    @property
    def arm(self) -> int:
        """The arm's index among the variables."""
        return self.having("arm")[0]

    def index(self, name: str) -> int:
        """A variable's index, from its name."""
        return self.names.index(name)

    def having(self, *roles: Role) -> list[int]:
        """The indices of the variables with these roles."""
        return [j for j, variable in enumerate(self.variables) if variable.role in roles]

    def happened(self, values: np.ndarray) -> np.ndarray:
        """Per person, 1 for an event, 0 for none and NaN for unknown."""
        (j,) = self.having("event", "outcome")
        codes = [k for k, label in enumerate(self.variables[j].levels) if label in self.events]
        return np.where(np.isnan(values[:, j]), np.nan, np.isin(values[:, j], codes))

    def impossible(self, values: np.ndarray) -> np.ndarray:
        """The cells that cannot exist: in another arm's column, or after follow-up has ended."""
        cells = np.zeros(values.shape, dtype=bool)
        arm = values[:, self.arm]
        end = values[:, self.having("time")[0]] if self.terminal else None
        for j, variable in enumerate(self.variables):
            if variable.arms is not None:
                cells[:, j] = ~np.isin(arm, variable.arms)
            if end is not None and variable.visit is not None:
                cells[:, j] |= end < self.visit_times[variable.visit]
        return cells
