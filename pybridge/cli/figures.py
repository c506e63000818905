"""The options that write a page's figures as files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pybridge.base.outputs import check_folder

if TYPE_CHECKING:
    from pybridge.report.page import Page


@dataclass(frozen=True)
class FigureFiles:
    """Where the figures go, if anywhere. Making one refuses what could not be written."""

    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each figure into this folder.")
    ] = None
    figure_format: Annotated[str, Option(metavar="svg|pdf", help="The figures' format.")] = "svg"

    def __post_init__(self) -> None:
        if self.figures is not None or self.figure_format != "svg":
            from pybridge.report.page import check_figure_format

            check_figure_format(self.figure_format)
            check_folder(self.figures)

    def write(self, page: Callable[[], "Page"]) -> list[Path]:
        """Write them if that was asked for, and return the files."""
        return [] if self.figures is None else page().save_figures(self.figures, self.figure_format)
