from typing import Annotated

from typer import Argument

from pybridge.cli.console import Console
from pybridge.cli.options import Engine, Json, Out, Quiet


def command(
    name: Annotated[
        str,
        Argument(metavar="NAME", help="actg175, actg175-complete, pbcseq, rotterdam or lalonde."),
    ],
    out: Out,
    engine: Engine = "python",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a bundled trial, and its spec beside it.

    Example: pybridge data actg175 --out actg175.csv
    """
    from pybridge.api.data import data

    console = Console(json, quiet)
    spec = out.with_suffix(".toml")
    console.show(data(name, out, engine=engine), out=out, spec=spec)
    console.say(f"Wrote {out} and {spec}")
