from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.cli import analysis, options
from pybridge.cli.console import Console
from pybridge.cli.figures import FigureFiles
from pybridge.cli.longitudinal import LongitudinalFlags
from pybridge.cli.what_if import WhatIfOptions


def command(
    *,
    model: options.ModelFile,
    rows: Annotated[
        str, Option(metavar="N,...", help="The sizes to try: people in all arms, before dropout.")
    ],
    out: options.PageFile = None,
    plots: FigureFiles,
    missing: analysis.Missing = "no_gaps,complete_cases,ipw,mi",
    estimator: analysis.Estimator = None,
    outcome: analysis.Outcome = None,
    adjust: Annotated[
        str | None,
        Option(
            metavar="all|none|COLUMN,...",
            help="The baseline columns to adjust for. [default: as the spec's analysis, or none]",
        ),
    ] = None,
    responder: analysis.Responder = None,
    subgroup: analysis.Subgroup = None,
    margin: analysis.Margin = None,
    better: analysis.Better = None,
    exposure: analysis.Exposure = None,
    stratify: analysis.Stratify = "",
    alpha: analysis.Alpha = 0.05,
    target: Annotated[float, Option(metavar="POWER", help="The power to find a size for.")] = 0.8,
    replicates: Annotated[int, Option(metavar="N", help="Simulated trials per size.")] = 1000,
    refits: Annotated[
        int, Option(metavar="N", help="Carry the model's own uncertainty, by N refits such as 50.")
    ] = 0,
    longitudinal: LongitudinalFlags,
    what_if: WhatIfOptions,
    m: Annotated[int, Option("--m", metavar="N", help="The number of imputations.")] = 20,
    iterations: options.Iterations = 5,
    imputer: options.Imputer = None,
    folder: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the replicates here, to resume or add more.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Power, type I error, bias and coverage by sample size, under the trial's own dropout.

    The method no_gaps analyses the same trials as if nobody had dropped out.

    Example: pybridge power model.json --rows 200,400,800 --dropout 0.2 --out power.html
    """
    from pybridge.api.power import power
    from pybridge.synth.model import read_model

    console.check_page(out, [model])
    result = power(
        read_model(model),
        options.numbers("--rows", rows, int, "200,400,1000"),
        missing=analysis.methods(missing),
        what_if=what_if.changes(),
        replicates=replicates,
        refits=refits,
        alpha=alpha,
        target=target,
        engine=engine,
        seed=seed if folder else console.seed(seed),  # a folder remembers its own
        jobs=jobs,
        scheduler=scheduler,
        folder=folder,
        estimator=estimator,
        outcome=outcome,
        adjust=None if adjust is None else analysis.covariates(adjust),
        responder=responder,
        subgroup=options.names(subgroup or ""),
        margin=margin,
        better=better,
        exposure=exposure,
        stratify=options.names(stratify),
        **longitudinal.settings(),
        m=m,
        iterations=iterations,
        imputers=options.imputers(imputer),
    )
    console.show_and_save(result, out, plots)
