from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.fitting import Fitting
from pybridge.cli.sampling import Sampling


def command(
    *,
    data: options.Data,
    out: options.Out,
    spec: options.SpecFile = None,
    sampling: Sampling,
    fitting: Fitting,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Write a synthetic version of a trial, on which its analyses give the real answers.

    Example: pybridge generate actg175.csv --out synthetic.csv --seed 1
    """
    from pybridge.trial.files import check_table_output

    trial = console.trial(data, spec)
    check_table_output(out, trial.sources)
    seed = console.seed(seed)
    model = fitting.fit(trial, seed)
    sampling.write(model, model.replicable, seed, out, console, data_notes=trial.notes)
