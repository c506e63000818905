from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pybridge.cli import analysis, options
from pybridge.cli.console import Console
from pybridge.cli.figures import FigureFiles


def command(
    *,
    data: options.DataOrFolder,
    synthetic: Annotated[
        Path,
        Argument(metavar="SYNTHETIC", help="The synthetic file or folder, from any generator."),
    ],
    spec: options.SpecFile = None,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Write the report.")] = None,
    outcome: analysis.Outcome = None,
    adjust: analysis.Adjust = None,
    estimator: analysis.Estimator = None,
    exposure: analysis.Exposure = None,
    stratify: analysis.Stratify = "",
    subgroup: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Also compare the effect in its levels. Repeatable."),
    ] = None,
    formula: Annotated[
        list[str] | None,
        Option(metavar="'Y ~ TERMS'", help="Also compare this regression. Repeatable."),
    ] = None,
    generator: Annotated[
        str | None, Option(metavar="TEXT", help="What made the table, for the report to state.")
    ] = None,
    holdout: Annotated[
        Path | None, Option(metavar="PATH", help="Real people whom the generator never saw.")
    ] = None,
    real_complete: Annotated[
        Path | None, Option(metavar="FILE", help="The real table before its gaps, if known.")
    ] = None,
    synthetic_complete: Annotated[
        Path | None, Option(metavar="FILE", help="The synthetic table before its gaps.")
    ] = None,
    plots: FigureFiles,
    seed: Annotated[int, Option(metavar="N", help="Sets the random splits.")] = 0,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Say whether a synthetic trial can stand in for the real one, and is safe to share.

    Example: pybridge evaluate actg175.csv synthetic.csv --out report.html
    """
    from pybridge.api.evaluate import evaluate
    from pybridge.base.outputs import together
    from pybridge.cli.starting import import_bare_xgboost

    console.check_page(out, [data, synthetic, spec, holdout, real_complete, synthetic_complete])
    import_bare_xgboost()
    result = evaluate(
        console.trial_or_linked(data, spec),
        synthetic,
        outcome=outcome,
        adjust=None if adjust is None else analysis.covariates(adjust),
        estimator=estimator,
        exposure=exposure,
        stratify=options.names(stratify),
        subgroups=subgroup or (),
        formulas=formula or (),
        generator=generator,
        holdout=holdout,
        real_complete=real_complete,
        synthetic_complete=synthetic_complete,
        engine=engine,
        seed=seed,
    )
    with together():
        if out is not None:
            result.save(out)
        written = plots.write(result.page)
    console.show(result, out=out, figures=written)
    if written:
        console.say(f"Wrote {len(written)} figures into {plots.figures}")
    console.say("For the report, add --out report.html" if out is None else f"Wrote {out}")
