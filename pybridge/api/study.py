"""Running a simulation study."""

import numbers
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError, choose
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.base.words import counted
from pybridge.study import runner
from pybridge.study.design import MOST_REPLICATES
from pybridge.study.kinds import read_study
from pybridge.study.store import Shard
from pybridge.study.summaries import Results


class StudyRun(Result):
    """What a folder holds after a run. `report` summarizes it."""

    def __init__(self, folder: Path, ran: int) -> None:
        self.folder, self.ran = folder, ran
        self.results = Results([folder])
        self.notes = (*_version_notes(self.results), *failure_notes(self.results))

    def headline(self) -> str:
        return f"{progress_line(self.results)}\nRun now: {self.ran:,}"

    def to_frame(self) -> pd.DataFrame:
        """Per scenario and method: replicates, failures and the mean CPU seconds of one."""
        return self.results.cells

    def summary(self) -> pd.DataFrame:
        totals = {"replicates": "first", "failed": "sum", "seconds": "sum"}
        table = self.results.cells.groupby("scenario", sort=False, as_index=False).agg(totals)
        return table.rename(columns={"seconds": "CPU seconds each"})


def progress_line(results: Results) -> str:
    """The study, and how much of it is done."""
    manifest, done = results.manifest, results.counts.total()
    asked = max(done, sum(manifest.asked.values()))
    share = f"{done:,} of " * (done < asked) + counted(asked, "replicate")
    scenarios = counted(len(results.scenarios), "scenario")
    return (
        f"{manifest.about or 'A study'}\n{share} over {scenarios}, with seed "
        f"{manifest.seed} on the {manifest.engine.title()} engine; "
        f"{counted(results.cells.failed.sum(), 'failure')}"
    )


def _version_notes(results: Results) -> Iterator[Note]:
    if unchecked := results.manifest.unchecked:
        message = f"the earliest results do not record their version of {', '.join(unchecked)}"
        yield Note("study", "", f"{message}; if it has changed since, use a new folder")


def failure_notes(results: Results) -> tuple[Note, ...]:
    """Per method and scenario with failures, their number and their commonest cause."""
    notes = []
    for (name, method), causes in results.failures().groupby(["scenario", "method"]):
        cause = causes.cause[causes.replicates.idxmax()]
        count = f"{causes.replicates.sum():,} of {counted(results.counts[name], 'replicate')}"
        lead = ", most often" * (len(causes) > 1)
        notes.append(Note(name, method, f"failed in {count}{lead}: {cause}"))
    return tuple(notes)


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
) -> StudyRun:
    """Run a study's file, or a bundled one such as "actg175", into the folder `out`.

    Call it again to resume, or to add replicates or scenarios. `replicates`, `seed` and `engine`
    override the file's. `only` names scenarios. `shard` is "I/N". The work goes to `jobs` local
    processes, by default one per core, or to the Dask cluster at `scheduler`.
    """
    design, cases = read_study(file)
    if replicates is not None:
        if not isinstance(replicates, numbers.Integral) or not 1 <= replicates <= MOST_REPLICATES:
            raise InputError(f"Replicates must be from 1 to {MOST_REPLICATES:,}, not {replicates}.")
        design = replace(design, replicates=int(replicates))
    if seed is not None:
        design = replace(design, seed=seed)
    if engine is not None:
        design = replace(design, engine=engine.lower())
    share = Shard() if shard is None else Shard.parse(shard)
    if share.first > design.replicates:
        raise InputError(
            f"Shard {shard} would be empty, with {counted(design.replicates, 'replicate')}. "
            "Use fewer shards."
        )
    names = chosen(only, [case.name for case in cases])
    ran = runner.run_study(
        design, cases, Path(out), only=names, shard=share, jobs=jobs, scheduler=scheduler
    )
    return StudyRun(share.folder(Path(out)) if ran else Path(out), ran)


def chosen(only: str | Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """The scenarios that `only` lists, as "1A,1B" or one by one, in the study's order."""
    listed = only.split(",") if isinstance(only, str) else only or names
    wanted = {choose("scenario", name.strip(), {n: n for n in names}) for name in listed}
    return [name for name in names if name in wanted]
