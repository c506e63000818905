from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.base.errors import InputError
from pybridge.base.outputs import check_folder, together
from pybridge.cli import analysis, options
from pybridge.cli.console import Console
from pybridge.cli.figures import FigureFiles
from pybridge.cli.longitudinal import LongitudinalFlags

_MOST_STEPS = 10_000


def command(
    *,
    data: options.Data,
    spec: options.SpecFile = None,
    out: options.PageFile = None,
    tables: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write the page's tables into this folder, as CSV."),
    ] = None,
    plots: FigureFiles,
    estimator: analysis.Estimator = None,
    missing: Annotated[
        str | None,
        Option(
            metavar="METHOD,...",
            help=f"{analysis.METHODS} The first is the primary analysis. [default: by_reason if "
            "the spec's estimand departs from MAR; else mar for mmrm; else mi]",
        ),
    ] = None,
    outcome: analysis.Outcome = None,
    adjust: analysis.Adjust = None,
    responder: analysis.Responder = None,
    subgroup: analysis.Subgroup = None,
    margin: analysis.Margin = None,
    better: analysis.Better = None,
    exposure: analysis.Exposure = None,
    stratify: analysis.Stratify = "",
    longitudinal: LongitudinalFlags,
    auxiliary: Annotated[
        bool, Option(help="Let weights and imputations use the columns outside the model.")
    ] = True,
    use_outcome: Annotated[bool, Option(help="Let them use the outcome and the visits.")] = True,
    tipping: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Shift this column's imputed values, to find where the conclusion changes. The "
            "outcome is shifted by arm.",
        ),
    ] = None,
    deltas: Annotated[
        str | None,
        Option(
            metavar="FROM:TO:STEP|N,...", help="The shifts. [default: 21 around the tipping point]"
        ),
    ] = None,
    bootstrap: Annotated[
        int | None,
        Option(metavar="N", help="Resamples behind the intervals. [default: 500 for msm, else 0]"),
    ] = None,
    loss_weights: Annotated[
        str | None,
        Option(
            metavar="X,X,X",
            help="Of mtnn's tasks: the covariates, the arm, the gaps. [default: 1,1,1 for "
            "weighted_regression, else the arm's is 10 per person]",
        ),
    ] = None,
    alpha: analysis.Alpha = 0.05,
    m: Annotated[
        int | None,
        Option("--m", metavar="N", help="Imputations. [default: % with a gap; at least 20]"),
    ] = None,
    iterations: Annotated[
        int | None,
        Option(metavar="N", help="Of imputation. [default: 10, or 1 for one incomplete column]"),
    ] = None,
    imputer: options.Imputer = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Estimate each arm's effect against control, under one missing-data method or several.

    Example: pybridge estimate actg175.csv --outcome cd496 --missing complete_cases,ipw,mi
    """
    from pybridge.api.estimate import estimate_effects

    trial = console.trial(data, spec)
    console.check_page(out, trial.sources)
    check_folder(tables)
    result = estimate_effects(
        trial,
        estimator=estimator,
        missing=None if missing is None else analysis.methods(missing),
        outcome=outcome,
        adjust=None if adjust is None else analysis.covariates(adjust),
        responder=responder,
        subgroup=None if subgroup is None else options.names(subgroup),
        margin=margin,
        better=better,
        exposure=exposure,
        stratify=options.names(stratify),
        **longitudinal.settings(),
        auxiliary=auxiliary,
        use_outcome=use_outcome,
        m=m,
        iterations=iterations,
        imputers=options.imputers(imputer),
        tipping=tipping,
        deltas=None if deltas is None else _deltas(deltas),
        bootstrap=bootstrap,
        loss_weights=None if loss_weights is None else _loss_weights(loss_weights),
        alpha=alpha,
        engine=engine,
        seed=console.seed(seed),
    )
    with together():
        files = [] if tables is None else result.save_tables(tables)
        files += plots.write(result.page)
        if out is not None:
            result.save(out)
    console.show(result, out=out, **({"files": files} if files else {}))
    console.wrote(out, tables, plots.figures)


def _loss_weights(text: str) -> list[float]:
    return options.numbers("--loss-weights", text, float, "1,1000,1")


def _deltas(text: str) -> list[float]:
    example = "-10:10:2.5 or -5,0,5"
    numbers = options.numbers("--deltas", text.replace(":", ","), float, example)
    if ":" not in text:
        return numbers
    first, last, step = numbers if len(numbers) == 3 else (0, 0, 0)
    if not (step > 0 and 0 < (last - first) / step < _MOST_STEPS):
        raise InputError(f"--deltas: cannot use {text!r}. Write it like {example}.")
    return [round(first + k * step, 12) for k in range(int((last - first) / step + 1e-9) + 1)]
