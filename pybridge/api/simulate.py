"""A simulation study of the user's own methods."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.api.report import StudyReport
from pybridge.api.study import overridden, run_scenarios
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.notes import distinct
from pybridge.report.study.tables import performance_cells
from pybridge.study.estimation import EstimationStudy
from pybridge.study.own.method import NOTE_STEP
from pybridge.study.own.parts import SimulationParts
from pybridge.study.own.scenarios import simulation_scenarios
from pybridge.study.summaries import StudyResults
from pybridge.trial.trial import Trial

_PRINTED = ("bias", "empirical_se", "model_se", "coverage")


class Simulation(StudyReport):
    """What `simulate` found. `performance()` gives the measures, and `save` writes the report.

    Attributes
    ----------
    folder : Path
        Where the results are.
    ran : int
        The replicates that this call ran, counted over all scenarios.
    notes : tuple of Note
        Each method's failures, and which coefficient was taken where no `term` was named.
    """

    def __init__(self, folder: Path, ran: int) -> None:
        super().__init__(StudyResults([folder]))
        self.folder, self.ran = folder, ran
        noted = (note for *_, note in self.results.note_counts() if note.step == NOTE_STEP)
        self.notes = distinct([*self.notes, *noted])

    def summary(self) -> pd.DataFrame:
        """The main measures, with their Monte Carlo errors in brackets."""
        table = self.performance()
        keys = [
            key for key in ("scenario", "estimand") if key in table and table[key].nunique() > 1
        ]
        shown = table[[*keys, "method"]].join(performance_cells(table, _PRINTED))
        return shown.assign(Failed=table.failed) if table.failed.any() else shown


@checked
def simulate(
    source: Callable[..., Any] | pd.DataFrame | Trial | str | Path,
    methods: Mapping[str, Any],
    *,
    truth: float | Mapping[str, float] | Callable[..., Any] | str | None = None,
    mechanism: Callable[..., Any] | Mapping[str, Any] | str | Path | None = None,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    analysis: Callable[..., Any] | str | None = None,
    family: str | None = None,
    term: str | None = None,
    spec: Mapping[str, Any] | str | Path | None = None,
    resample: bool = False,
    m: int = 5,
    iterations: int = 5,
    replicates: int = 100,
    seed: int | None = None,
    out: str | Path | None = None,
    about: str = "",
    only: str | Sequence[str] | None = None,
    engine: str = "python",
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
) -> Simulation:
    """A simulation study (Morris, White and Crowther 2019) of your own and the bundled methods.

    Wherever a function is taken, "script.R:function" names one in R. A function gets those of the
    grid's parameters, `rng` (a NumPy generator) and `seed` that it names.
    docs/reference/simulate.md has the details.

    Parameters
    ----------
    source : callable, DataFrame, Trial, str or Path
        A function `f(rng)` that returns a DataFrame, or one table or its file.
    methods : dict
        By name, each method. It is a function `f(table)` that returns `(estimate,
        standard_error)`, a formula, a bundled name such as "mi", a scikit-learn imputer, or a
        generator with `fit` and `sample`. `analysis` follows whatever gives tables. A tuple
        states the steps itself, as in `(KNNImputer(), "y ~ arm")`.
    truth : float, dict, callable or str, optional
        The true value, one per term, a function of the grid's parameters, or the name of one. For
        a complete table it is by default the analysis of that table.
    mechanism : callable, dict, str or Path, optional
        A function `f(table, rng)` that returns the table with values deleted, or a scenario.
    grid : dict or list of dict, optional
        The values of each parameter. Every combination is a scenario.
    analysis : str or callable, optional
        A formula, or a function like a method's. By default a trial's own analysis. In a plain
        table it is the regression of `y` on `arm` and the other columns.
    family : {"gaussian", "binomial", "poisson", "cox"}, optional
        Of the formulas. By default a response of numbers is gaussian.
    term : str, optional
        The coefficient that `truth` is of. By default the arm's, or else the formula's first.
    spec : dict, str or Path, optional
        A spec, which makes each of the source's tables a trial.
    resample : bool, default False
        Draw the rows of a fixed table with replacement in each replicate.
    m, iterations : int, default 5
        The tables and passes of the bundled multiple imputation. The grid may vary them.
    replicates : int, default 100
        Per scenario.
    seed : int, optional
        By default the folder's is kept, or one is drawn.
    out : str or Path, optional
        The folder for the results. Call again to resume, or to add replicates or scenarios.
        Changed code or settings are refused. Without it, the results last as long as the result.
    about : str, optional
        The report's title.
    only : str or sequence of str, optional
        The scenarios to run, such as "n=100 effect=0.5". By default all.
    engine : {"python", "r"}, default "python"
        Of the bundled methods and the formulas.
    jobs : int, optional
        The number of local processes. By default one per core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of `jobs`.
    shard : str, optional
        "I/N" runs replicate I and every Nth after it, so that N machines can share the work.

    Returns
    -------
    Simulation
        The performance measures, each replicate's results, and the report.

    Examples
    --------
    >>> def make_table(rng, n):
    ...     return pd.DataFrame({"y": rng.normal(0.5, size=n)})
    >>> methods = {"mean": lambda table: (table.y.mean(), table.y.sem())}
    >>> study = pybridge.simulate(
    ...     make_table, methods, truth=0.5, grid={"n": [25, 100]}, replicates=200, seed=1, jobs=1
    ... )
    >>> study.performance()[["n", "method", "empirical_se"]].round(1)
         n method  empirical_se
    0   25   mean           0.2
    1  100   mean           0.1
    """
    if out is None and shard is not None:
        raise InputError("A shard needs a folder for its results. Give `out`.")
    design = overridden(EstimationStudy(kind="simulate", about=about), replicates, seed, engine)
    parts = SimulationParts(
        source=source,
        methods=methods,
        mechanism=mechanism,
        truth=truth,
        grid=grid,
        analysis=analysis,
        family=family,
        term=term,
        spec=spec,
        resample=resample,
        m=m,
        iterations=iterations,
    )
    folder = Path(tempfile.mkdtemp(prefix="pybridge-") if out is None else out)
    owner: Any = parts  # whose end removes a temporary folder
    try:
        scenarios = simulation_scenarios(parts)
        result = Simulation(*run_scenarios(design, scenarios, folder, only, jobs, scheduler, shard))
        owner = result.results
        return result
    finally:
        parts.note_state()
        if out is None:
            weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
