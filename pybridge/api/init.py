"""Draft a spec for a user's table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

import pandas as pd

from pybridge.api.linked_draft import LinkedDraft, draft_tables
from pybridge.base.arguments import checked
from pybridge.base.documents import convert
from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.base.outputs import check_output, replacing
from pybridge.base.results import Result
from pybridge.table import formats
from pybridge.table.spec import FileOptions
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.guess import draft
from pybridge.trial.draft.text import as_toml, no_outcome
from pybridge.trial.files import tables_with
from pybridge.trial.spec import Spec, several
from pybridge.trial.trial import Trial

_NOT_READY = "The draft does not read the table yet."


class Draft(Result):
    """A guessed spec, as `init` returns it.

    Attributes
    ----------
    text : str
        The spec as TOML, with a comment on each guess.
    trial : Trial or None
        The trial that it reads, or None if it does not read the table yet.
    left_out : dict
        The reason for each column that was left out.
    candidates : list of str
        If no outcome is set, the columns that could be it.
    """

    def __init__(self, plan: DraftSpec, result: Trial | InputError, source: str) -> None:
        self._plan, self._result = plan, result
        self.text = as_toml(plan, source)
        self.trial = result if isinstance(result, Trial) else None
        self.left_out, self.candidates = plan.left_out, plan.candidates
        notes = [Note("left out", name, why) for name, why in plan.left_out.items()]
        self.notes = (*(self.trial.notes if self.trial else ()), *notes)

    @property
    def spec(self) -> Spec:
        """The spec as drafted."""
        return self._plan.spec()

    def headline(self) -> str:
        """The trial's headline, or what stops the draft from reading the table."""
        if self.trial is None:
            return f"{_NOT_READY} {self._result}"
        unset = (
            [] if self.trial.spec and self.trial.spec.outcome else wrap(no_outcome(self._plan), 100)
        )
        return "\n".join([self.trial.headline(), *unset])

    def to_frame(self) -> pd.DataFrame:
        """A row per variable of the trial; empty if the draft reads none."""
        return self.trial.summary() if self.trial else pd.DataFrame()

    def to_dict(self) -> dict[str, Any]:
        """The draft without the message that stops it, which may quote a participant's cell."""
        content = super().to_dict() | {
            "spec": self._plan.content(),
            "ready": self.trial is not None,
        }
        content["candidates"] = self.candidates
        return content if self.trial else content | {"headline": _NOT_READY}


@checked
def init(
    data: str | Path | pd.DataFrame | Mapping[str, pd.DataFrame],
    arm: str | None = None,
    out: str | Path | None = None,
    *,
    id: str | Sequence[str] = (),
    outcome: str | None = None,
    force: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
) -> Draft | LinkedDraft:
    """Draft a spec for a table or for linked tables, by guessing the role and type of each column.

    Columns that could identify people are left out, and a column that may follow randomization
    is kept out of `baseline`. Read the draft before you rely on it.

    Parameters
    ----------
    data : path, DataFrame or dict of DataFrame
        The table. For linked tables, their folder or a dict of them by name.
    arm : str, optional
        The column of the treatment arm. It is guessed only in linked tables.
    out : path, optional
        Where to write the spec, as TOML.
    id : str or sequence of str, optional
        The columns that identify a person. By default they are guessed.
    outcome : str, optional
        The outcome's column; of a time to an event, the time or its flag. By default it is set
        only where the table leaves no doubt.
    force : bool, default False
        Replace a different spec at `out`.
    sheet : str, optional
        The sheet of a workbook, or the object in an .rda file.
    encoding : str, optional
        The encoding of a text file, such as "cp1252".
    header_row : int, optional
        The row of the column names, counted from 1.
    decimal : {".", ","}, optional
        The decimal mark.
    date_format : str, optional
        How dates are written, such as "%d/%m/%Y".

    Returns
    -------
    Draft or LinkedDraft
        The spec, its text, and the trial that it reads.

    Examples
    --------
    >>> age = np.random.default_rng(1).normal(60, 8, 40).round()
    >>> table = pd.DataFrame({"arm": ["drug", "placebo"] * 20, "age": age})
    >>> table["cured"] = [0, 0, 1, 1] * 10
    >>> pybridge.init(table, "arm", outcome="cured").spec.baseline
    ('age',)
    """
    file = {
        "sheet": sheet,
        "encoding": encoding,
        "header_row": header_row,
        "decimal": decimal,
        "date_format": date_format,
    }
    file = {key: value for key, value in file.items() if value is not None}
    options = convert(file, FileOptions, "init")
    given = {"arm": arm, "id": id, "outcome": outcome, "file": file}
    given = {key: value for key, value in given.items() if value or key == "arm"}
    result: Draft | LinkedDraft
    if isinstance(data, Mapping) or (not isinstance(data, pd.DataFrame) and Path(data).is_dir()):
        if outcome is not None:
            raise InputError(
                "Linked tables take no `outcome`. Draft the spec, and edit its tables' `analyses`."
            )
        result, inputs = draft_tables(data, arm, several(id), options, out)
    elif arm is None:
        if not isinstance(data, pd.DataFrame):
            formats.check_input(Path(data))
        raise InputError("Name the column of the treatment arm, with --arm (`arm` in Python).")
    elif isinstance(data, pd.DataFrame):
        result, inputs = Draft(*draft(data, given), "a table"), []
    else:
        inputs = [Path(data)]
        formats.check_input(inputs[0])
        if out is not None:
            check_output(out, inputs)
        with located(data):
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
