from pathlib import Path
from typing import Annotated

from typer import Option

from pybridge.base.outputs import check_output
from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.fitting import Fitting


def command(
    *,
    data: options.DataOrFolder,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The model's file, in JSON.")],
    spec: options.SpecFile = None,
    fitting: Fitting,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Fit a model of a trial and save it. Others can sample from it without the data.

    Example: pybridge fit actg175.csv --out model.json --seed 1
    """

    trial = console.trial_or_linked(data, spec)
    check_output(out, trial.sources)
    seed = console.seed(seed)
    model = fitting.fit(trial, seed)
    model.save(out)
    console.show(model, out=out, seed=seed, data_notes=trial.notes)
    console.wrote(out)
