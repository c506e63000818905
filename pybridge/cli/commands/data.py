from typing import Annotated

from typer import Argument

from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="actg175, actg175-complete, pbcseq, rotterdam or lalonde; or, in linked tables, "
            "simulated-adam or simulated-linked.",
        ),
    ],
    out: options.SyntheticOut,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Write a bundled trial, and its spec beside it; or a folder of linked tables.

    Example: pybridge data actg175 --out actg175.csv
    """
    from pybridge.api.data import data

    trial, spec = data(name, out, engine=engine), None
    if isinstance(trial, dict):
        from pybridge.api.init import init

        trial = init(trial).trial
    else:
        spec = out.with_suffix(".toml")
    console.show(trial, out=out, spec=spec)
    console.wrote(out, spec)
