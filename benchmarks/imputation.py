"""Multiple imputation of scenario 1A (1,342 rows, m = 25, 10 iterations) by pybridge and its peers.

Run `python benchmarks/imputation.py`. It needs R and the `benchmarks` extra. All times are CPU
seconds on one thread, after a small first call that loads and compiles. Each peer runs its own
default imputers. `--large` adds the Python engine on 2,000 and 20,000 people.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.engines.r.session import find_home

M, ITERATIONS = 25, 10


def ours(trial: pybridge.Trial, m: int) -> None:
    pybridge.impute(trial, m=m, iterations=ITERATIONS, seed=1)


def table(trial: pybridge.Trial) -> pd.DataFrame:
    frame = pd.DataFrame(trial.values, columns=trial.schema.names)
    return frame.astype({v.name: "category" for v in trial.schema.variables if v.discrete})


def miceforest(trial: pybridge.Trial, m: int) -> None:
    from miceforest import ImputationKernel

    kernel = ImputationKernel(table(trial), m, save_all_iterations_data=False, random_state=1)
    kernel.mice(ITERATIONS, num_threads=1)


def statsmodels(trial: pybridge.Trial, m: int) -> None:
    from statsmodels.imputation.mice import MICEData

    frame = table(trial)
    factors = [v.name for v in trial.schema.variables if len(v.levels) > 2]
    frame = pd.get_dummies(frame, columns=factors, drop_first=True, prefix_sep="_").astype(float)
    frame.columns = [name.replace(".", "_") for name in frame.columns]  # they go into formulas
    for _ in range(m):
        MICEData(frame).update_all(ITERATIONS)


def seconds(tool: Callable[[pybridge.Trial, int], None], trial: pybridge.Trial, m: int) -> float:
    tool(trial, 1)
    with threadpool_limits(1):
        start = time.process_time()
        tool(trial, m)
        return time.process_time() - start


def mice_seconds(trial: pybridge.Trial, m: int) -> float:
    """The time that R itself reports for the call, without its start or the file's reading."""
    factors = [variable.name for variable in trial.schema.variables if variable.discrete]
    with tempfile.TemporaryDirectory() as folder:
        table(trial).to_csv(file := Path(folder, "trial.csv"), index=False)
        script = [find_home() / "bin" / "Rscript", Path(__file__).with_name("mice.R"), file]
        command = [*map(str, (*script, m, ITERATIONS)), *factors]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        return float(subprocess.check_output(command, env=one_thread))


def dropout_trial(people: int) -> pybridge.Trial:
    """60 baseline columns, 10 of them factors, and 10 visits by which 40% have left."""
    rng = np.random.default_rng(0)
    columns = {
        f"x{j}": rng.normal(size=people) if j % 6 else rng.choice(list("abcd"), people)
        for j in range(60)
    }
    baseline, level, present = list(columns), columns["x1"], np.ones(people, dtype=bool)
    columns["arm"] = rng.integers(0, 2, people)
    for k in range(10):
        present &= rng.random(people) > 0.1 / (1 + np.exp(-level))
        level = level + 0.1 * columns["arm"] + rng.normal(0, 0.6, people)
        columns[f"v{k}"] = np.where(present, level, np.nan)
    visits = list(columns)[-10:]
    return pybridge.Trial(pd.DataFrame(columns), arm="arm", baseline=baseline, visits=visits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large = parser.parse_args().large

    trial = pybridge.ampute(pybridge.data("actg175-complete"), "actg175/1A").trial
    tools = {  # with the number of runs whose median is taken
        "pybridge": (partial(seconds, ours), 9),
        "mice": (mice_seconds, 3),
        "miceforest": (partial(seconds, miceforest), 1),
        "statsmodels MICE": (partial(seconds, statsmodels), 1),
    }
    times = []
    print(f"{'':18}{'CPU s':>8}{'times pybridge':>16}")
    for name, (tool, runs) in tools.items():
        times.append(statistics.median(tool(trial, M) for _ in range(runs)))
        print(f"{name:18}{times[-1]:8.3f}{times[-1] / times[0]:16.1f}", flush=True)

    for people in (2_000, 20_000) if large else ():
        taken = seconds(ours, dropout_trial(people), 40)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{people:,} people, 71 columns, m = 40: {taken:.1f} s; process peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
