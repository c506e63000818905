from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.controls import ControlOptions


def command(
    *,
    data: Annotated[
        Path,
        Argument(metavar="DATA", help="Any table, or a trial with its spec.", show_default=False),
    ],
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
    m: Annotated[
        int | None,
        Option(
            "--m", metavar="N", help="Imputations. [default: 5; with a spec, by the share missing]"
        ),
    ] = None,
    iterations: Annotated[
        int | None,
        Option(metavar="N", help="Rounds over the columns. [default: 5; with a spec, 10]"),
    ] = None,
    imputer: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]NAME",
            help="A method of mice, such as pmm or rf: for every column that it suits, or for "
            "one, and then repeatable. 'bmi=~kg/m^2' computes a column, and 'bmi=' leaves it. "
            "[default: by the column's type]",
        ),
    ] = None,
    controls: ControlOptions,
    include_original: Annotated[
        bool,
        Option("--include-original", help="Put the incomplete table first, for mice's as.mids."),
    ] = False,
    r_script: Annotated[
        Path | None, Option(metavar="F.R", help="Also write the plain R that gives this result.")
    ] = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Fill a table's gaps m times, and stack the tables with their numbers in `.imp`.

    With no spec, the values are those of R's mice. The output holds the real people and their ids:
    it is for analysis, not for sharing.

    Example: pybridge impute actg175.csv --out completed.csv --m 20 --seed 1
    """
    from pybridge.api.impute import impute
    from pybridge.api.imputed import check_stack
    from pybridge.base.errors import InputError
    from pybridge.base.outputs import check_output, replacing, together
    from pybridge.trial.files import check_table_output

    trial, chosen = console.trial_or_table(data, spec), options.imputers(imputer)
    inputs = [*trial.sources, *controls.files]
    check_table_output(out, inputs)
    console.check_page(report, inputs)
    if r_script is not None:
        check_output(r_script, inputs)
        if r_script.resolve() in {path.resolve() for path in (out, report) if path}:
            raise InputError(f"{r_script} is named twice. Give --r-script a file of its own.")
    check_stack(trial, m)
    if family is not None and fit is None:
        raise InputError("--family goes with --fit. Give the model's formula.")
    seed = console.seed(seed)
    result = impute(
        trial,
        m=m,
        iterations=iterations,
        imputers=chosen,
        engine=engine,
        seed=seed,
        **controls.keywords(),
    )
    pooled = None if fit is None else result.fit(fit, family).pool()
    with together():
        result.save(out, include_original)
        if r_script is not None:
            with replacing(r_script, inputs) as scratch:
                scratch.write_text(result.r_script(), encoding="utf-8")
        if report is not None:
            result.check().save(report)
    console.show(
        result, out=out, report=report, r_script=r_script, pooled=pooled and pooled.to_dict()
    )
    console.show_below(pooled)
    console.wrote(out, report, r_script)
