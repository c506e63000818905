"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="The trial's file.", show_default=False)]
SpecFile = Annotated[
    Path | None,
    Option("--spec", metavar="FILE", help="The trial's spec. [default: DATA's name with .toml]"),
]
Out = Annotated[
    Path, Option("--out", metavar="FILE", help="The file to write. Its suffix sets the format.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Without it, one is drawn and printed.")]
Engine = Annotated[str, Option(metavar="python|r", help="What fits and imputes.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Print no result, message or progress bar.")]
