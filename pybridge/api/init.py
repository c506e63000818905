"""Draft a spec for a user's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.documents import convert
from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note
from pybridge.base.outputs import check_output, replacing
from pybridge.base.results import Result
from pybridge.table import formats
from pybridge.table.spec import FileOptions
from pybridge.trial.draft.guess import draft
from pybridge.trial.draft.plan import DraftSpec
from pybridge.trial.draft.text import as_toml
from pybridge.trial.files import about, tables_with
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

_NOT_READY = "The draft does not read the table yet."


class Draft(Result):
    """A guessed spec: its commented `text`, and the `trial` that it reads, if it reads one."""

    def __init__(self, plan: DraftSpec, result: Trial | InputError, source: str) -> None:
        self._plan, self._result = plan, result
        self.text = as_toml(plan, source)
        self.trial = result if isinstance(result, Trial) else None
        self.left_out = plan.left_out
        notes = [Note("left out", name, why) for name, why in plan.left_out.items()]
        self.notes = (*(self.trial.notes if self.trial else ()), *notes)

    @property
    def spec(self) -> Spec:
        """The spec as drafted."""
        return self._plan.spec()

    def headline(self) -> str:
        if self.trial is None:
            return f"{_NOT_READY} {self._result}"
        return self.trial.headline()

    def to_frame(self) -> pd.DataFrame:
        return self.trial.summary() if self.trial else pd.DataFrame()

    def to_dict(self) -> dict[str, Any]:
        """The draft without the message that stops it, which may quote a participant's cell."""
        content = super().to_dict() | {"spec": self._plan.keys, "ready": self.trial is not None}
        return content if self.trial else content | {"headline": _NOT_READY}


def init(
    data: str | Path | pd.DataFrame,
    arm: str,
    out: str | Path | None = None,
    *,
    id: str | Sequence[str] = (),
    outcome: str | None = None,
    force: bool = False,
    **file: Any,
) -> Draft:
    """Guess a table's spec, and with `out` write it. An existing spec is replaced only by `force`.

    `id` and `outcome` are guessed unless given. `file` takes the keys of the spec's [file] table:
    `sheet`, `encoding`, `header_row`, `decimal` and `date_format`.
    """
    file = {key: value for key, value in file.items() if value is not None}
    options = convert(file, FileOptions, "init")
    given = {"arm": arm, "id": id, "outcome": outcome, "file": file}
    given = {key: value for key, value in given.items() if value or key == "arm"}
    if isinstance(data, pd.DataFrame):
        result, inputs = Draft(*draft(data, given), "a table"), []
    else:
        inputs = [Path(data)]
        formats.check_input(inputs[0])
        if out is not None:
            check_output(out, inputs)
        with about(data):
            result = _of_file(inputs[0], options, given)
    if out is not None:
        out, content = Path(out), result.text.encode()
        if out.is_file() and not force and out.read_bytes() != content:
            raise InputError(
                f"{out} exists, and may hold your corrections. Replace it with --force."
            )
        with replacing(out, inputs) as scratch:
            scratch.write_bytes(content)
    return result


def _of_file(path: Path, options: FileOptions, given: dict[str, Any]) -> Draft:
    (sheet, table), *others = tables_with(path, options, [given["arm"]]).items()
    plan, result = draft(table, given)
    if isinstance(result, Trial) and result.origin:
        result.origin = result.origin.numbered()
    if others:
        names = listing(name for name, _ in others)
        plan.guess("file.sheet", sheet, f"the first with the arm; so have {names}")
    return Draft(plan, result, path.name)
