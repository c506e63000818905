from pybridge.base.errors import InputError
from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.sampling import Sampling
from pybridge.cli.what_if import WhatIfOptions


def command(
    *,
    model: options.ModelFile,
    out: options.SyntheticOut,
    sampling: Sampling,
    what_if: WhatIfOptions,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Write a new synthetic trial from a saved model. It needs neither the real data nor R.

    Example: pybridge sample model.json --out synthetic.csv --rows 5000 --seed 2
    """
    from pybridge import Model, load_model

    fitted, changes = load_model(model), what_if.changes()
    sampling.check(out, fitted)
    if isinstance(fitted, Model):
        fitted = fitted.what_if(**changes)
    elif any(value is not None for value in changes.values()):
        raise InputError("What-if settings are for a model of one table, not of linked tables.")
    sampling.write(fitted, False, console.seed(seed), out, console)
