from pybridge.base.outputs import check_output
from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    model: options.ModelFile,
    out: options.Out,
    rows: options.Rows = None,
    complete: options.Complete = False,
    seed: options.Seed = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write a synthetic trial from a saved model. It needs neither the real data nor R.

    Example: pybridge sample model.json --out synthetic.csv --rows 5000 --seed 2
    """
    from pybridge import load_model, write_table

    console = Console(json, quiet)
    fitted = load_model(model)
    check_output(out, [model])
    seed = console.seed(seed)
    write_table(fitted.sample(rows, seed=seed, complete=complete), out, [model])
    console.show(fitted, out=out, seed=seed)
    console.say(f"Wrote {out}")
