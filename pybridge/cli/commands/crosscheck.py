from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pybridge.base.errors import refuse
from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="A trial or any table. [default: the published scenarios]"),
    ] = None,
    spec: options.SpecFile = None,
    published: Annotated[
        bool, Option("--published", help="Compare one engine with the authors' own script.")
    ] = False,
    only: Annotated[str | None, Option(metavar="1A,1B", help="Just these scenarios.")] = None,
    m: Annotated[int | None, Option("--m", metavar="N", help="Imputations. [default: 5]")] = None,
    iterations: Annotated[
        int | None, Option(metavar="N", help="Rounds of imputation. [default: 10; with no spec, 5]")
    ] = None,
    imputer: options.Imputer = None,
    plain: Annotated[bool, Option("--plain", help="Compare `impute --plain` with mice.")] = False,
    engine: Annotated[
        str | None, Option(metavar="python|r", help="With --published. [default: python]")
    ] = None,
    replicates: Annotated[
        int | None,
        Option(metavar="N", help="With --published, for mean scores; 0 for none. [default: 10]"),
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="With --published. [default: one per core]")
    ] = None,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Compare Python with R and mice, or with the published results. Exits with 1 if they differ.

    Example: pybridge crosscheck --only 1A,1B
    """
    from pybridge.api.crosscheck import crosscheck, crosscheck_published

    of_published = options.given(engine=engine, replicates=replicates, jobs=jobs)
    of_engines = options.given(
        m=m, iterations=iterations, imputers=options.imputers(imputer), plain=plain or None
    )
    if published:
        if of_engines or data or spec:
            refuse(
                ["--published has its own data and imputation. Leave out DATA and those options."]
            )
        result = crosscheck_published(only=only, seed=seed, **of_published)
    else:
        refuse([f"--{name} goes with --published. Leave it out." for name in of_published])
        refuse(["--spec describes DATA. Name the trial's file too."] * bool(spec and not data))
        trial = None if data is None else console.trial_or_table(data, spec)
        result = crosscheck(trial, only=only, seed=console.seed(seed), **of_engines)
    console.show(result)
    if not result.agrees:
        raise Exit(1)
