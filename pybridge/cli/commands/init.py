import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    data: options.DataOrFolder,
    arm: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The assigned treatment. It is guessed only in a folder."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The spec to write. [default: DATA with .toml]")
    ] = None,
    id: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The id. Repeat it for a compound one.")
    ] = None,
    outcome: Annotated[str | None, Option(metavar="COLUMN", help="The outcome.")] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet, or an .rda file's object.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1252, for text that is not UTF-8.")
    ] = None,
    header_row: Annotated[
        int | None, Option(metavar="N", min=1, help="The row with the columns' names.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, where 1,234 is unclear.")
    ] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y, where 01/02/2024 is unclear.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a spec that exists.")] = False,
    console: Console,
) -> None:
    """Draft a commented spec for your own trial. What you do not state is guessed, and marked.

    Example: pybridge init trial.csv --arm treatment --out trial.toml
    """
    from pybridge.api.init import Draft, init
    from pybridge.trial.files import spec_beside

    out = out or spec_beside(data)
    drafted = partial(
        init,
        data,
        arm,
        id=id or (),
        force=force,
        sheet=sheet,
        encoding=encoding,
        header_row=header_row,
        decimal=decimal,
        date_format=date_format,
    )
    at_terminal = sys.stdin.isatty() and sys.stderr.isatty() and console.prints_text
    if at_terminal and outcome is None and data.is_file() and (force or not out.exists()):
        first = drafted()
        outcome = _ask_for_outcome(first.candidates if isinstance(first, Draft) else [])
    draft = drafted(out, outcome=outcome)
    console.show(draft, out=out)
    if draft.trial is None and console.json:
        console.say(draft.headline())
    task = "Correct it as said above" if draft.trial is None else "Check its guesses"
    console.say(f"Wrote {out}. {task} before you generate.")


def _ask_for_outcome(candidates: list[str]) -> str | None:
    """The candidate that the user picks, by its number or name. An empty answer picks none."""
    if not candidates:
        return None
    known = {str(k): name for k, name in enumerate(candidates, 1)}
    lines = [f"{k:>4}  {name}" for k, name in known.items()]
    print("The table does not show which is the outcome:", *lines, sep="\n", file=sys.stderr)
    known |= {name.casefold(): name for name in candidates}
    while True:
        print("Its number or name (Enter for none): ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip().casefold()
        if not answer or answer in known:
            return known.get(answer)
