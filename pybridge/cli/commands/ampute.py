from typing import Annotated

from typer import Option

from pybridge.cli.console import Console
from pybridge.cli.options import Data, Json, Out, Quiet, SpecFile


def command(
    data: Data,
    scenario: Annotated[
        str, Option(metavar="FILE", help="A scenario's file, or a bundled one such as actg175/1A.")
    ],
    out: Out,
    spec: SpecFile = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="[default: the scenario's, or one drawn and printed]")
    ] = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Impose gaps on a table, and report the rates reached.

    Example: pybridge ampute actg175-complete.csv --scenario actg175/1A --out gaps.csv
    """
    from pybridge.api.ampute import ampute
    from pybridge.missing.scenario import locate, read_scenario
    from pybridge.trial.files import read_trial, write_table

    console = Console(json, quiet)
    path = locate(scenario, "scenario")
    stated = read_scenario(path).seed
    trial = read_trial(data, spec)
    result = ampute(trial, path, seed=console.seed(stated if seed is None else seed))
    write_table(result.to_frame(), out, [*trial.sources, path])
    console.show(result, out=out)
    console.say(f"Wrote {out}")
