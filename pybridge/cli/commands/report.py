from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pybridge.base.outputs import together
from pybridge.cli.console import Console
from pybridge.cli.figures import FigureFiles


def command(
    *,
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="A study's results. Several are merged.")
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write. [default: the first DIR]")
    ] = None,
    only: Annotated[
        str | None, Option(metavar="1A,1B", help="Draw figures for just these scenarios.")
    ] = None,
    plots: FigureFiles,
    console: Console,
) -> None:
    """Summarize a study in summary.csv and report.html.

    Example: pybridge report results
    """
    from pybridge.api.report import report_study

    result, folder = report_study(*folders, only=only), out or folders[0]
    with together():
        written = result.save(folder)
        plots.write(result.page)
    console.show(result, summary=folder / "summary.csv", page=folder / "report.html")
    console.wrote(*written, plots.figures)
