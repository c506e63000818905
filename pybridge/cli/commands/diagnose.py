from typing import Annotated

from typer import Option

from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.figures import FigureFiles


def command(
    *,
    data: options.Data,
    spec: options.SpecFile = None,
    out: options.PageFile = None,
    plots: FigureFiles,
    trees: Annotated[
        int | None,
        Option(
            metavar="N", help="Of each forest. [default: 1000; fewer past 10 columns with gaps]"
        ),
    ] = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Find what each column's gaps depend on, and which missing-data method suits them.

    It takes cohorts too: the spec's arm is then the exposure.

    Example: pybridge diagnose actg175.csv --out gaps.html
    """
    from pybridge.api.diagnose import diagnose

    trial = console.trial(data, spec)
    console.check_page(out, trial.sources)
    result = diagnose(trial, trees=trees, engine=engine, seed=console.seed(seed))
    console.show_and_save(result, out, plots)
