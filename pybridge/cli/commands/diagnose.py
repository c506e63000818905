from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.base.outputs import check_output
from pybridge.cli.console import Console
from pybridge.cli.options import Data, Engine, Json, Quiet, Seed, SpecFile


def command(
    data: Data,
    spec: SpecFile = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page.")] = None,
    trees: Annotated[
        int | None,
        Option(
            metavar="N", help="Of each forest. [default: 1000; fewer past 10 columns with gaps]"
        ),
    ] = None,
    seed: Seed = None,
    engine: Engine = "python",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Find what each column's gaps depend on, and which missing-data method suits them.

    It takes cohorts too: the spec's arm is then the exposure.

    Example: pybridge diagnose actg175.csv --out gaps.html
    """
    from pybridge.api.diagnose import diagnose
    from pybridge.report.page import check_page_name

    console = Console(json, quiet)
    trial = console.trial(data, spec)
    if out is not None:
        check_page_name(check_output(out, trial.sources))
    result = diagnose(trial, trees=trees, engine=engine, seed=console.seed(seed))
    if out is not None:
        result.save(out)
    console.show(result, out=out)
    if out is not None:
        console.say(f"Wrote {out}")
