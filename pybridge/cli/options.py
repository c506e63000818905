"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from pybridge.base.errors import InputError

T = TypeVar("T", int, float)

Data = Annotated[Path, Argument(metavar="DATA", help="The trial's file.", show_default=False)]
DataOrFolder = Annotated[
    Path, Argument(metavar="DATA", help="The trial's file, or its folder of linked tables.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model saved by `pybridge fit`.")]
SpecFile = Annotated[
    Path | None,
    Option("--spec", metavar="FILE", help="The trial's spec. [default: DATA's name with .toml]"),
]
Out = Annotated[
    Path, Option("--out", metavar="FILE", help="The file to write. Its suffix sets the format.")
]
SyntheticOut = Annotated[
    Path,
    Option(
        "--out",
        metavar="PATH",
        help="The file to write, whose suffix sets the format; or the folder, for linked tables.",
    ),
]
Seed = Annotated[int | None, Option(metavar="N", help="Without it, one is drawn and printed.")]
Engine = Annotated[str, Option(metavar="python|r", help="What fits and imputes.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Print no result, message or progress bar.")]

Jobs = Annotated[int | None, Option(metavar="N", help="Local processes. [default: one per core]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]
PageFile = Annotated[
    Path | None, Option("--out", metavar="FILE", help="Also write an HTML page, with the plots.")
]

Tables = Annotated[
    int | None,
    Option("--m", metavar="N", help="The number of imputations. [default: by the share missing]"),
]
Iterations = Annotated[int, Option(metavar="N", help="Rounds of imputation over the columns.")]
Imputer = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMN=]NAME",
        help="pmm, norm, logreg, polyreg, polr, cart, rf or an installed one: for every column "
        "that it suits, or for one column, and then repeatable. "
        "[default: by the column's type, as in mice]",
    ),
]
Epochs = Annotated[
    int | None,
    Option(metavar="N", help="neural_ode's most passes over the trial. [default: by its size]"),
]
LearningRate = Annotated[float | None, Option(metavar="X", help="neural_ode's step size.")]
Rows = Annotated[
    int | None, Option(metavar="N", help="How many people. [default: as in the real trial]")
]
Complete = Annotated[bool, Option("--complete", help="Leave out the synthetic gaps.")]
Replica = Annotated[
    bool | None,
    Option(
        "--replica/--no-replica",
        help="Choose the people so that the real trial's analyses come out as they did, or else "
        "draw a new trial. [default: a replica from generate with the default method]",
        show_default=False,
    ),
]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def names(text: str) -> list[str]:
    """The items between commas."""
    return [name.strip() for name in text.split(",") if name.strip()]


def numbers(option: str, text: str, kind: type[T], example: str) -> list[T]:
    """The numbers between commas."""
    try:
        return [kind(item) for item in names(text)]
    except ValueError:
        raise InputError(f"{option}: cannot read {text!r}. Write it like {example}.") from None


def imputers(texts: list[str] | None) -> str | dict[str, str] | None:
    """The values of `--imputer` as the API takes them."""
    if not texts:
        return None
    named = {}
    for text in texts:
        head, tilde, formula = text.partition("=~") if "=~" in text else text.partition("= ~")
        column, _, name = (head, "", "~" + formula) if tilde else text.rpartition("=")
        named[column.strip() if tilde else column] = name
    if "" in named and len(texts) > 1:
        raise InputError("Give --imputer once with a name alone, or each time as COLUMN=NAME.")
    return named.get("", named)


def network(epochs: int | None, learning_rate: float | None) -> dict[str, float] | None:
    """The options of neural_ode as the API takes them."""
    return given(epochs=epochs, learning_rate=learning_rate) or None
