from typing import Annotated

from typer import Option

from pybridge.base.errors import InputError
from pybridge.base.outputs import check_output
from pybridge.cli.console import Console
from pybridge.cli.options import Data, Engine, Json, Out, Quiet, Seed, SpecFile


def command(
    data: Data,
    out: Out,
    spec: SpecFile = None,
    m: Annotated[
        int | None,
        Option(
            "--m",
            metavar="N",
            help="The number of tables. [default: the largest percentage missing, at least 5]",
        ),
    ] = None,
    iterations: Annotated[int, Option(metavar="N", help="Rounds over the columns.")] = 10,
    imputer: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]NAME",
            help="pmm, norm, logreg, polyreg or polr: for every column that it suits, or for one "
            "column, and then repeatable. [default: by the column's type, as in mice]",
        ),
    ] = None,
    seed: Seed = None,
    engine: Engine = "python",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Fill the real trial's gaps m times, and stack the tables with their numbers in `.imp`.

    The output holds the real people and their ids. It is for analysis, not for sharing.

    Example: pybridge impute actg175.csv --out completed.csv --m 20 --seed 1
    """
    from pybridge.api.impute import impute
    from pybridge.trial.files import read_trial

    console = Console(json, quiet)
    trial, imputers = read_trial(data, spec), _imputers(imputer or [])
    check_output(out, trial.sources)
    seed = console.seed(seed)
    result = impute(trial, m=m, iterations=iterations, imputers=imputers, engine=engine, seed=seed)
    result.save(out)
    console.show(result, out=out)
    console.say(f"Wrote {out}")


def _imputers(given: list[str]) -> str | dict[str, str]:
    named = {column: name for column, _, name in (text.rpartition("=") for text in given)}
    if "" in named and len(given) > 1:
        raise InputError("Give --imputer once with a name alone, or each time as COLUMN=NAME.")
    return named.get("", named)
