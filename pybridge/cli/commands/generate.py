from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    data: options.Data,
    out: options.Out,
    spec: options.SpecFile = None,
    method: options.Method = None,
    rows: options.Rows = None,
    complete: options.Complete = False,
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
    """Write a synthetic version of a trial, with gaps like the real one's.

    Example: pybridge generate actg175.csv --out synthetic.csv --seed 1
    """
    from pybridge import fit
    from pybridge.trial.files import check_table_output, write_table

    console = Console(json, quiet)
    trial = console.trial(data, spec)
    check_table_output(out, trial.sources)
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
    write_table(model.sample(rows, seed=seed, complete=complete), out, trial.sources)
    console.show(model, out=out, seed=seed, data_notes=trial.notes)
    console.say(f"Wrote {out}")
