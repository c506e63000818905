from pybridge.cli import options, what_if
from pybridge.cli.console import Console


def command(
    model: options.ModelFile,
    out: options.Out,
    rows: options.Rows = None,
    complete: options.Complete = False,
    allocation: what_if.Allocation = None,
    block: what_if.Block = None,
    strata: what_if.Strata = None,
    effect: what_if.Effect = None,
    dropout: what_if.Dropout = None,
    delta: what_if.Delta = None,
    delta_arms: what_if.DeltaArms = None,
    seed: options.Seed = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a synthetic trial from a saved model. It needs neither the real data nor R.

    Example: pybridge sample model.json --out synthetic.csv --rows 5000 --seed 2
    """
    from pybridge import load_model
    from pybridge.trial.files import check_table_output, write_table

    console = Console(json, quiet)
    check_table_output(out, [model])
    changes = what_if.changes(
        allocation=allocation,
        block=block,
        strata=strata,
        effect=effect,
        dropout=dropout,
        delta=delta,
        delta_arms=delta_arms,
    )
    fitted = load_model(model).what_if(**changes)
    seed = console.seed(seed)
    write_table(fitted.sample(rows, seed=seed, complete=complete), out, [model])
    console.show(fitted, out=out, seed=seed)
    console.say(f"Wrote {out}")
