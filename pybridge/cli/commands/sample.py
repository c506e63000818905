from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.sampling import Sampling
from pybridge.cli.what_if import WhatIfOptions


def command(
    *,
    model: options.ModelFile,
    out: options.Out,
    sampling: Sampling,
    what_if: WhatIfOptions,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Write a new synthetic trial from a saved model. It needs neither the real data nor R.

    Example: pybridge sample model.json --out synthetic.csv --rows 5000 --seed 2
    """
    from pybridge import load_model
    from pybridge.trial.files import check_table_output

    check_table_output(out, [model])
    fitted = load_model(model).what_if(**what_if.changes())
    sampling.write(fitted, False, console.seed(seed), out, console)
