"""Speed on scenario 1A of the published study, beside R's mice and the authors' script.

Run `python benchmarks/published.py`; it needs R. Times are CPU seconds on one thread, as medians.

One more replicate of 1A's five methods is the difference between a long study and a short one, so
it includes imputing, fitting, drawing, scoring and saving, and leaves out what is done once. The
authors' script was measured at 10.6 calls of mice per replicate. Two thirds of that is fitting the
same vine again in every replicate, so both ratios are printed.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.engines.r.session import find_home
from pybridge.metrics.published import PublishedScores
from pybridge.trial.align import align

M, ITERATIONS = 25, 10
SHORT, LONG, ROUNDS = 2, 42, 3
AUTHORS, VINE_SHARE = 10.6, 2 / 3


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median CPU time of a call."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def mice_seconds(trial: pybridge.Trial) -> float:
    """The time that R itself reports for the call, without its start or the file's reading."""
    factors = [variable.name for variable in trial.schema.variables if variable.discrete]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trial.csv")
        pd.DataFrame(trial.values, columns=trial.schema.names).to_csv(file, index=False)
        script = [find_home() / "bin" / "Rscript", Path(__file__).with_name("mice.R"), file]
        command = [*map(str, (*script, M, ITERATIONS)), *factors]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return float(subprocess.check_output(command, env=one_thread))


def study(replicates: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = pybridge.run_study("actg175", folder, only="1A", replicates=replicates, jobs=1)
    if result.notes:
        raise SystemExit(f"Replicates failed, so the time means nothing: {result.notes}")


def one_more_replicate() -> float:
    return (cpu_seconds(partial(study, LONG)) - cpu_seconds(partial(study, SHORT))) / (LONG - SHORT)


def main() -> None:
    complete = pybridge.data("actg175-complete")
    trial = pybridge.ampute(complete, "actg175/1A").trial
    study(1)  # loads and compiles
    impute = partial(pybridge.impute, trial, m=M, iterations=ITERATIONS, seed=1)
    rounds = [  # in turns, so that a change in the machine's load falls on all
        (cpu_seconds(impute, 5), one_more_replicate(), mice_seconds(trial)) for _ in range(ROUNDS)
    ]
    imputing, replicate, mice = map(statistics.median, zip(*rounds, strict=True))
    faster = AUTHORS * mice / replicate
    print(f"Imputation          {imputing:.3f} s; mice {mice:.2f} s, {mice / imputing:.0f} times")
    print(f"One more replicate  {replicate:.3f} s, or {replicate / mice:.3f} calls of mice")
    print(f"Times the authors'  {faster:.0f}, or {faster * (1 - VINE_SHARE):.0f} less their refits")

    model, scores = pybridge.fit(trial, seed=1), PublishedScores(trial, complete)
    pair = [align(trial, model.sample(seed=1, complete=whole))[1] for whole in (False, True)]
    print(f"The paper's scores  {cpu_seconds(partial(scores.score, *pair, 1), 51):.3f} s")
    print(f"A million rows      {cpu_seconds(partial(model.sample, 10**6, seed=1)):.1f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
