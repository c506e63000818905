"""Fitting and sampling, beside SDV's GaussianCopula and CTGAN.

Run `python benchmarks/generation.py` with the `benchmarks` extra. Each job runs in its own
process, on one thread, and reports its CPU seconds and that process's peak memory.
"""

import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from imputation import dropout_trial
from threadpoolctl import threadpool_limits

import pybridge

Job = Callable[[], Callable[[], object]]  # it prepares, and returns what is to be timed


def scenario() -> pybridge.Trial:
    return pybridge.ampute(pybridge.data("actg175-complete"), "actg175/1B").trial


def fit_and_sample(method: str, trial: Callable[[], pybridge.Trial]) -> Callable[[], object]:
    pybridge.generate(scenario(), method, seed=0, baseline="chain", m=2)  # loads compiled loops
    return partial(pybridge.generate, trial(), method, seed=1)


def million(method: str) -> Callable[[], object]:
    return partial(pybridge.fit(scenario(), method, seed=1).sample, 1_000_000, seed=1)


def sdv(name: str) -> Callable[[], object]:
    os.environ["JOBLIB_MULTIPROCESSING"] = "0"  # or CTGAN works in processes that are not timed
    from sdv import single_table
    from sdv.metadata import Metadata

    warnings.simplefilter("ignore")
    trial = scenario()
    table = trial.to_frame()[trial.schema.names].astype(float)
    kinds = {v.name: "categorical" if v.discrete else "numerical" for v in trial.schema.variables}
    columns = {column: {"sdtype": kind} for column, kind in kinds.items()}
    metadata = Metadata.load_from_dict({"tables": {"trial": {"columns": columns}}})

    def run() -> object:
        synthesizer = getattr(single_table, name)(metadata)
        synthesizer.fit({"trial": table})
        return synthesizer.sample(len(table))

    return run


def measure(job: Job, runs: int) -> tuple[float, float]:
    run, seconds = job(), []
    with threadpool_limits(1):
        for _ in range(runs):
            start = time.process_time()
            run()
            seconds.append(time.process_time() - start)
    return statistics.median(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


JOBS: dict[str, tuple[Job, int]] = {
    "1B, fit and sample: calibrated": (partial(fit_and_sample, "calibrated", scenario), 9),
    "1B, fit and sample: GaussianCopula": (partial(sdv, "GaussianCopulaSynthesizer"), 5),
    "1B, fit and sample: CTGAN": (partial(sdv, "CTGANSynthesizer"), 1),
    "a million rows: calibrated": (partial(million, "calibrated"), 1),
    "a million rows: mi, with the vine": (partial(million, "mi"), 1),
} | {
    f"{people:,} people, 71 columns: {method}": (
        partial(fit_and_sample, method, partial(dropout_trial, people)),
        1,
    )
    for method in ("calibrated", "mi")
    for people in (2_000, 20_000)
}


def main() -> None:
    print(f"{'':42}{'CPU s':>8}{'peak MB':>9}{'times the first':>17}")
    times = []
    for name, (job, runs) in JOBS.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, peak = process.submit(measure, job, runs).result()
        times.append(seconds)
        print(f"{name:42}{seconds:8.2f}{peak:9.0f}{seconds / times[0]:17.1f}", flush=True)


if __name__ == "__main__":
    main()
