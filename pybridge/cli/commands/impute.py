from pybridge.cli.console import Console
from pybridge.cli.options import (
    Data,
    Engine,
    Imputer,
    Iterations,
    Json,
    Out,
    Quiet,
    Seed,
    SpecFile,
    Tables,
    imputers,
)


def command(
    data: Data,
    out: Out,
    spec: SpecFile = None,
    m: Tables = None,
    iterations: Iterations = 10,
    imputer: Imputer = None,
    seed: Seed = None,
    engine: Engine = "python",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Fill the real trial's gaps m times, and stack the tables with their numbers in `.imp`.

    The output holds the real people and their ids. It is for analysis, not for sharing.

    Example: pybridge impute actg175.csv --out completed.csv --m 20 --seed 1
    """
    from pybridge.api.impute import impute
    from pybridge.trial.files import check_table_output

    console = Console(json, quiet)
    trial, chosen = console.trial(data, spec), imputers(imputer)
    check_table_output(out, trial.sources)
    seed = console.seed(seed)
    result = impute(trial, m=m, iterations=iterations, imputers=chosen, engine=engine, seed=seed)
    result.save(out)
    console.show(result, out=out)
    console.say(f"Wrote {out}")
