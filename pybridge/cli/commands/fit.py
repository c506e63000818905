from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.base.outputs import check_output
from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    data: options.Data,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The model's file, in JSON.")],
    spec: options.SpecFile = None,
    method: options.Method = None,
    baseline: options.Baseline = None,
    vine: options.Vine = None,
    m: options.Tables = None,
    iterations: options.Iterations = 10,
    imputer: options.Imputer = None,
    epochs: options.Epochs = None,
    learning_rate: options.LearningRate = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Fit a model of a trial and save it. Others can sample from it without the data.

    Example: pybridge fit actg175.csv --out model.json --seed 1
    """
    from pybridge import fit

    console = Console(json, quiet)
    trial = console.trial(data, spec)
    check_output(out, trial.sources)
    seed = console.seed(seed)
    model = fit(
        trial,
        method,
        engine=engine,
        seed=seed,
        baseline=baseline,
        vine=vine,
        m=m,
        iterations=iterations,
        imputers=options.imputers(imputer),
        network=options.network(epochs, learning_rate),
    )
    model.save(out)
    console.show(model, out=out, seed=seed, data_notes=trial.notes)
    console.say(f"Wrote {out}")
