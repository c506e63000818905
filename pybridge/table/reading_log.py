"""The errors and notes from reading a table, collected to be reported together."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing, refuse
from pybridge.base.notes import Note
from pybridge.base.words import counted


class ReadingLog:
    """The problems that stop the reading, and the notes that do not."""

    def __init__(self, source: str = "") -> None:
        self.source = source
        self.problems: list[str] = []
        self.notes: list[Note] = []
        self.arm_changes = ""  # within whom; it names a participant, and so is no note

    def note(self, column: str, message: str) -> None:
        """Record a decision. It is saved with models, so it must quote no participant's value."""
        self.notes.append(Note("data", column, message))

    @contextmanager
    def collecting(self, stop: bool = False) -> Iterator[None]:
        """Record an `InputError` that the block raises. Then go on, or `stop` with all found."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
            if stop:
                self.raise_problems()

    def raise_problems(self) -> None:
        """Raise the problems found so far, if there are any."""
        refuse(list(dict.fromkeys(self.problems)), self.source)


class CellError(InputError):
    """A message about some cells of a column: their values, their first row, and the `complaint`.

    `discreet` says the same without the values, for what is stored or passed on.
    """

    def __init__(self, cells: pd.Series, bad: np.ndarray, complaint: str) -> None:
        found = cells[bad]
        shown = [f"{x:.15g}" if isinstance(x, float) else str(x)[:60] for x in found.unique()]
        more = f" and {counted(len(found) - 1, 'other')}" if len(found) > 1 else ""
        where = f"in row {found.index[0]}{more}{complaint}"
        super().__init__(f"Column {cells.name!r} has {listing(shown, 4)} {where}")
        self.bad = np.asarray(bad)
        self.discreet = f"it has a cell {where}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)  # the cells stay in their process


class NotANumberError(CellError):
    """A column of numbers has cells of other text."""


class DecimalMarkError(CellError):
    """A column holds numbers, but its mark could be one of decimals or of thousands."""
