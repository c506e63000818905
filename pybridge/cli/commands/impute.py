from pybridge.cli import options
from pybridge.cli.console import Console


def command(
    *,
    data: options.Data,
    out: options.Out,
    spec: options.SpecFile = None,
    m: options.Tables = None,
    iterations: options.Iterations = 10,
    imputer: options.Imputer = None,
    seed: options.Seed = None,
    engine: options.Engine = "python",
    console: Console,
) -> None:
    """Fill the real trial's gaps m times, and stack the tables with their numbers in `.imp`.

    The output holds the real people and their ids. It is for analysis, not for sharing.

    Example: pybridge impute actg175.csv --out completed.csv --m 20 --seed 1
    """
    from pybridge.api.impute import impute
    from pybridge.api.imputed import check_stack
    from pybridge.trial.files import check_table_output

    trial, chosen = console.trial(data, spec), options.imputers(imputer)
    check_table_output(out, trial.sources)
    check_stack(trial, m)
    seed = console.seed(seed)
    result = impute(trial, m=m, iterations=iterations, imputers=chosen, engine=engine, seed=seed)
    console.show_and_save(result, out)
