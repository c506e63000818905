"""What the product decided on its own, kept as data on every result."""

from collections.abc import Iterable

import msgspec

from pybridge.base.words import some

_NAMED = 4  # columns named in one line


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """One decision or warning, such as a dropped predictor or a fit that did not converge.

    Notes are saved with models and shown in reports, so they never quote a participant's value
    or a rare label.
    """

    step: str  # "data", "impute", "observe", "generate", "release", "R", ...
    column: str  # empty when the note concerns the whole table
    message: str
    kind: str = ""  # names the event, where code acts on it; the message may then be reworded

    def __str__(self) -> str:
        place = f"{self.step} ({self.column})" if self.column else self.step
        return f"{place}: {self.message}"


def brief(notes: Iterable[Note], most: int | None = None) -> list[str]:
    """The notes as lines, one for all the columns with the same message, and `most` at most."""
    columns: dict[tuple[str, str], list[str]] = {}
    for note in notes:
        columns.setdefault((note.step, note.message), []).append(note.column)
    groups = list(columns.items())
    if most is not None and len(groups) > most:
        groups.sort(key=lambda group: (group[0][0] not in ("data", "release"), -len(group[1])))
    lines = [
        str(Note(step, some(filter(None, names), _NAMED), message))
        for (step, message), names in groups[:most]
    ]
    rest = len(groups) - len(lines)
    return lines + [f"and {rest} more, which --json and `.notes` list"] * bool(rest)


def distinct(notes: Iterable[Note]) -> tuple[Note, ...]:
    """The notes in their order, each once."""
    return tuple(dict.fromkeys(notes))
