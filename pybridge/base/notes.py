"""What the product decided on its own, kept as data on every result."""

from collections.abc import Iterable

import msgspec


class Note(msgspec.Struct, frozen=True):
    """One decision or warning, such as a dropped predictor or a fit that did not converge.

    Notes are saved with models and shown in reports, so they never quote a participant's value
    or a rare label.
    """

    step: str  # "data", "impute", "observe", "generate", "release", "R", ...
    column: str  # empty when the note concerns the whole table
    message: str

    def __str__(self) -> str:
        place = f"{self.step}, {self.column}" if self.column else self.step
        return f"{place}: {self.message}"


def distinct(notes: Iterable[Note]) -> tuple[Note, ...]:
    """The notes in their order, each once."""
    return tuple(dict.fromkeys(notes))
