"""mice's controls as options of the command line."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pybridge.base.errors import InputError
from pybridge.cli import options

if TYPE_CHECKING:
    import pandas as pd

_SEQUENCES = ("roman", "arabic", "monotone", "revmonotone")


@dataclass(frozen=True)
class ControlOptions:
    """What `pybridge.impute` calls by the same names."""

    predictors: Annotated[
        str | None,
        Option(
            metavar="quickpred|FILE",
            help="mice's quick selection, or a predictor matrix with the targets in its first "
            "column. [default: every column]",
        ),
    ] = None
    visit: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="The visit sequence, or arabic, monotone or revmonotone. [default: left to right]",
        ),
    ] = None
    where: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table with 1 or TRUE for each cell to impute."),
    ] = None
    ignore: Annotated[
        str | None,
        Option(metavar="CONDITION", help="The rows that are imputed, but shape no model."),
    ] = None
    bounds: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=LOW,HIGH", help="Keep each draw within these. Repeatable."),
    ] = None
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Impute each of its groups apart, such as arms.")
    ] = None
    donors: Annotated[int, Option(metavar="N", help="The nearest cases that pmm draws from.")] = 5
    matchtype: Annotated[int, Option(metavar="0|1|2", help="pmm's type of matching.")] = 1
    plain: Annotated[
        bool, Option("--plain", help="Follow mice even where it leaves gaps or breaks a rule.")
    ] = False
    keep_rules: Annotated[
        bool, Option("--keep-rules", help="With no spec, also keep the rules found in the table.")
    ] = False

    @property
    def files(self) -> list[Path]:
        """The files that they name."""
        matrix = None if self.predictors in (None, "quickpred") else Path(str(self.predictors))
        return [path for path in (matrix, self.where) if path]

    def keywords(self) -> dict[str, Any]:
        """As `pybridge.impute` takes them."""
        given = dict(vars(self))
        if self.predictors not in (None, "quickpred"):
            given["predictors"] = _matrix(Path(self.predictors))
        if self.visit is not None and self.visit not in _SEQUENCES:
            given["visit"] = options.names(self.visit)
        if self.where is not None:
            given["where"] = _flags(self.where).drop(columns="", errors="ignore")
        return given | {"bounds": dict(map(_bounds, self.bounds or ()))}


def _flags(path: Path) -> "pd.DataFrame":
    from pybridge.table.plain_files import read_plain

    frame = read_plain(path).frame.astype(object)
    return frame.map(lambda cell: {"true": 1, "false": 0}.get(str(cell).lower(), cell))


def _matrix(path: Path) -> "pd.DataFrame":
    """A predictor matrix. Without a column of names, its rows are in its columns' order."""
    frame = _flags(path)
    if frame.columns[0] == "" or isinstance(frame.iat[0, 0], str):
        return frame.set_index(frame.columns[0])
    if frame.shape[0] != frame.shape[1]:
        raise InputError(f"{path}: a predictor matrix is square, or names its rows in column 1.")
    return frame.set_axis(frame.columns)


def _bounds(text: str) -> tuple[str, list[float | None]]:
    column, _, ends = text.rpartition("=")
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(","))
    except ValueError:
        raise InputError(f"--bounds: cannot read {text!r}. Write chl=100,300 or chl=0,") from None
    return column, [low, high]
