from typing import Annotated

from typer import Option

from pybridge.base.resources import locate
from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    data: options.Data,
    scenario: Annotated[
        str, Option(metavar="FILE", help="A scenario's file, or a bundled one such as actg175/1A.")
    ],
    out: options.Out,
    spec: options.SpecFile = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="[default: the scenario's, or one drawn and printed]")
    ] = None,
    console: Console,
) -> None:
    """Impose gaps on a table, and report the rates reached.

    Example: pybridge ampute actg175-complete.csv --scenario actg175/1A --out gaps.csv
    """
    from pybridge.api.ampute import ampute
    from pybridge.missingness.scenario import read_scenario
    from pybridge.trial.files import check_table_output, write_table

    path = locate(scenario, "scenario")
    stated = read_scenario(path).seed
    trial = console.trial(data, spec)
    check_table_output(out, [*trial.sources, path])
    result = ampute(trial, path, seed=console.seed(stated if seed is None else seed))
    write_table(result.to_frame(), out, [*trial.sources, path])
    console.show(result, out=out, data_notes=trial.notes)
    console.wrote(out)
