"""Running a simulation study."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, choose
from pybridge.base.notes import Note
from pybridge.base.resources import locate
from pybridge.base.results import Result
from pybridge.base.words import counted
from pybridge.report.study.page import progress_line, study_title
from pybridge.study import runner
from pybridge.study.design import MOST_REPLICATES, Study, StudyScenario
from pybridge.study.kinds import read_study
from pybridge.study.own.python_code import importing_from
from pybridge.study.store import Shard
from pybridge.study.summaries import StudyResults


class StudyRun(Result):
    """What `run_study` did, and what the folder now holds. `report_study` summarizes it.

    Attributes
    ----------
    folder : Path
        Where the results are.
    ran : int
        The replicates that this call ran, counted over all scenarios.
    notes : tuple of Note
        Each method's failures, with their commonest cause.

    Examples
    --------
    >>> run = pybridge.run_study("propensity", "out", only="MAR-50-effect0", replicates=1, jobs=1)
    >>> list(run.to_frame())
    ['scenario', 'method', 'replicates', 'failed', 'seconds']
    """

    def __init__(self, folder: Path, ran: int) -> None:
        self.folder, self.ran = folder, ran
        self.results = StudyResults([folder])
        self.notes = (*_version_notes(self.results), *self.results.failure_notes())

    def headline(self) -> str:
        return f"{study_title(self.results)}\n{progress_line(self.results)}\nRun now: {self.ran:,}"

    def to_frame(self) -> pd.DataFrame:
        """Per scenario and method: replicates, failures and the mean CPU seconds of one."""
        return self.results.cells

    def summary(self) -> pd.DataFrame:
        totals = {"replicates": "first", "failed": "sum", "seconds": "sum"}
        table = self.results.cells.groupby("scenario", sort=False, as_index=False).agg(totals)
        return table.rename(columns={"seconds": "CPU seconds each"})


def _version_notes(results: StudyResults) -> Iterator[Note]:
    if unchecked := results.manifest.unchecked:
        message = f"the earliest results do not record their version of {', '.join(unchecked)}"
        yield Note("study", "", f"{message}; if it has changed since, use a new folder")


@checked
def run_study(
    file: str | Path,
    out: str | Path,
    *,
    replicates: int | None = None,
    only: str | Sequence[str] | None = None,
    seed: int | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    allow_code: bool = False,
) -> StudyRun:
    """Run a simulation study into a folder. Call it again to resume, or to add to it.

    Parameters
    ----------
    file : str or Path
        A study's TOML file, a folder with a study.toml, or a bundled study such as "actg175".
    out : str or Path
        The folder for the results.
    replicates : int, optional
        The replicates per scenario, in place of the file's.
    only : str or sequence of str, optional
        The scenarios to run, as "1A,1B" or one by one. By default all.
    seed : int, optional
        In place of the file's. Without either, the folder's is kept or one is drawn.
    engine : {"python", "r"}, optional
        In place of the file's.
    jobs : int, optional
        The number of local processes. By default one per core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of `jobs`.
    shard : str, optional
        "I/N" runs replicate I and every Nth after it, so that N machines can share the work.
    allow_code : bool, default False
        Run the functions that the file names as "module:function" or "script.R:function".

    Returns
    -------
    StudyRun
        The counts of replicates and failures, and the time taken.

    Examples
    --------
    >>> options = {"only": "MAR-50-effect0", "jobs": 1}
    >>> pybridge.run_study("propensity", "results", replicates=2, **options).ran
    2
    >>> pybridge.run_study("propensity", "results", replicates=3, **options).ran
    1
    """
    with importing_from(locate(file, "study").parent) if allow_code else nullcontext():
        design, scenarios = read_study(file, allow_code)
        design = overridden(design, replicates, seed, engine)
        return StudyRun(*run_scenarios(design, scenarios, Path(out), only, jobs, scheduler, shard))


def overridden(
    design: Study, replicates: int | None, seed: int | None, engine: str | None
) -> Study:
    """The study with those of these options that are given."""
    if replicates is not None:
        if not 1 <= replicates <= MOST_REPLICATES:
            raise InputError(f"Replicates must be from 1 to {MOST_REPLICATES:,}, not {replicates}.")
        design = replace(design, replicates=int(replicates))
    if seed is not None:
        design = replace(design, seed=seed)
    if engine is not None:
        design = replace(design, engine=engine.lower())
    return design


def run_scenarios(
    design: Study,
    scenarios: Sequence[StudyScenario],
    out: Path,
    only: str | Sequence[str] | None,
    jobs: int | None,
    scheduler: str | None,
    shard: str | None,
) -> tuple[Path, int]:
    """Run what the folder lacks. Returns the folder to read, and the replicates run."""
    share = Shard() if shard is None else Shard.parse(shard)
    if share.first > design.replicates:
        raise InputError(
            f"Shard {shard} would be empty, with {counted(design.replicates, 'replicate')}. "
            "Use fewer shards."
        )
    names = select_scenarios(only, [scenario.name for scenario in scenarios])
    ran = runner.run_study(
        design, scenarios, out, only=names, shard=share, jobs=jobs, scheduler=scheduler
    )
    return share.folder(out) if ran else out, ran


def select_scenarios(only: str | Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """The scenarios that `only` lists, as "1A,1B" or one by one, in the study's order."""
    listed = only.split(",") if isinstance(only, str) else only or names
    wanted = {choose("scenario", name.strip(), {n: n for n in names}) for name in listed}
    return [name for name in names if name in wanted]
