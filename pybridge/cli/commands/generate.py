from pybridge.cli import options
from pybridge.cli.console import Console
from pybridge.cli.fitting import Fitting
from pybridge.cli.sampling import Sampling


def command(
    *,
    data: options.DataOrFolder,
    out: options.SyntheticOut,
    spec: options.SpecFile = None,
    sampling: Sampling,
    fitting: Fitting,
    seed: options.Seed = None,
    console: Console,
) -> None:
    """Write a synthetic version of a trial, on which its analyses give the real answers.

    Example: pybridge generate actg175.csv --out synthetic.csv --seed 1
    """

    trial = console.trial_or_linked(data, spec)
    sampling.check(out, trial)
    seed = console.seed(seed)
    model = fitting.fit(trial, seed)
    sampling.write(model, model.replicable, seed, out, console, data_notes=trial.notes)
