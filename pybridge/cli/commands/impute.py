from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    data: options.Data,
    out: options.Out,
    spec: options.SpecFile = None,
    fit: Annotated[
        str | None,
        Option(metavar="FORMULA", help="Fit a model such as 'y ~ x + log(z)', and pool it."),
    ] = None,
    family: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Of --fit: gaussian, binomial, poisson or cox. [default: as suits the response]",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="F.html", help="A page that checks the imputation. It holds real values."),
    ] = None,
    m: options.Tables = None,
    iterations: options.Iterations = 10,
    imputer: options.Imputer = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Fill the real trial's gaps m times, and stack the tables with their numbers in `.imp`.

    The output holds the real people and their ids. It is for analysis, not for sharing.

    Example: pybridge impute actg175.csv --out completed.csv --m 20 --seed 1
    """
    from pybridge.api.impute import impute
    from pybridge.api.imputed import check_stack
    from pybridge.base.errors import InputError
    from pybridge.trial.files import check_table_output

    trial, chosen = console.trial(data, spec), options.imputers(imputer)
    check_table_output(out, trial.sources)
    console.check_page(report, trial.sources)
    check_stack(trial, m)
    if family is not None and fit is None:
        raise InputError("--family goes with --fit. Give the model's formula.")
    seed = console.seed(seed)
    result = impute(trial, m=m, iterations=iterations, imputers=chosen, engine=engine, seed=seed)
    pooled = None if fit is None else result.fit(fit, family).pool()
    result.save(out)
    if report is not None:
        result.check().save(report)
    console.show(result, out=out, report=report, pooled=pooled and pooled.to_dict())
    if pooled and not (console.json or console.quiet):
        print(f"\n{pooled}")
    console.wrote(out, report)
