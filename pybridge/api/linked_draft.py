"""Draft a spec for linked tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.base.outputs import check_output
from pybridge.base.results import Result
from pybridge.table.spec import FileOptions
from pybridge.trial.linked.folder import read_file, table_files
from pybridge.trial.linked.trial import LinkedTrial

_UNSAFE = "it looks like free text or an identifier, so it stays empty"
_MAY_BE_NO_TABLE = (".txt", ".json")  # a README, a model, or Define-JSON


class LinkedDraft(Result):
    """A guessed spec of linked tables, as `init` returns it.

    Attributes
    ----------
    text : str
        The spec as TOML, with comments.
    spec : LinkedSpec
        The same, as `LinkedTrial` and `read_linked` take it.
    trial : LinkedTrial
        The trial that it reads.
    left_out : dict
        The reason for each table that is left out, and each column that will be empty.
    """

    def __init__(self, trial: LinkedTrial, left_out: dict[str, str], source: str) -> None:
        from pybridge.trial.linked.draft.text import as_toml

        named = {f"{name}.{x}" for name, table in trial.spec.tables.items() for x in table.named}
        left_out = {name: why for name, why in left_out.items() if name not in named} | {
            f"{name}.{column}": left_out.get(f"{name}.{column}", _UNSAFE)
            for name, table in trial.spec.tables.items()
            for column in table.empty
            if trial.tables[name][column].count() or f"{name}.{column}" in left_out
        }
        self.trial, self.spec, self.left_out = trial, trial.spec, left_out
        self.text = as_toml(trial.spec, left_out, source)
        self.notes = (*trial.notes, *(Note("left out", *item) for item in left_out.items()))

    def headline(self) -> str:
        """The trial's headline, with its id and arm."""
        return f"{self.trial.headline()}\nThe id is {self.spec.id}, and the arm {self.spec.arm}."

    def to_frame(self) -> pd.DataFrame:
        """A row per table of the trial."""
        return self.trial.to_frame()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"spec": self.spec, "ready": True}


def draft_tables(
    data: str | Path | Mapping[str, pd.DataFrame],
    arm: str | None,
    ids: Sequence[str],
    options: FileOptions,
    out: str | Path | None,
) -> tuple[LinkedDraft, list[Path]]:
    """The draft for a folder or a dict of tables, and the files that were read."""
    from pybridge.trial.linked.draft.guess import draft_linked

    if len(ids) > 1:
        raise InputError(f"Linked tables share one id, not {listing(ids)}. Join them in a column.")
    given = (arm, next(iter(ids), None), msgspec.to_builtins(options))
    if isinstance(data, Mapping):
        if wrong := [name for name, table in data.items() if not isinstance(table, pd.DataFrame)]:
            raise InputError(f"`data` must hold DataFrames, and {listing(wrong)} is none.")
        return LinkedDraft(*draft_linked(data, *given), "linked tables"), []
    files = table_files(Path(data))
    if out is not None:
        check_output(out, files.values())
    tables, unread = {}, {}
    for name, path in files.items():
        try:
            tables[name] = read_file(path, options)
        except InputError:
            kind = path.suffix.lower()
            if kind not in _MAY_BE_NO_TABLE or _usual(kind, files):
                raise
            unread[path.name] = "it cannot be read as a table"
    with located(data):
        trial, left_out = draft_linked(tables, *given)
    trial.sources = tuple(files.values())
    return LinkedDraft(trial, unread | left_out, Path(data).resolve().name), list(trial.sources)


def _usual(suffix: str, files: Mapping[str, Path]) -> bool:
    """Whether most of the folder's files have this suffix, so that each is meant as a table."""
    return sum(path.suffix.lower() == suffix for path in files.values()) > len(files) / 2
