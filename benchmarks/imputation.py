"""`pybridge.impute` on a table with no spec, against mice, IterativeImputer and miceforest.

    python benchmarks/imputation.py [--rows 25,1000] [--kinds numeric,mixed] [--peers mice]

Every program draws the same number of tables in the same number of sweeps, on one thread, and hands
back the completed tables. Times are CPU seconds of the call, after imports and compilation. The
Python peers are optional, and need only be installed.
"""

import argparse
import importlib.util
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

KINDS = {"numeric": "nnnnnnnn", "binary": "nnnnbbbb", "mixed": "nnnnbbfo"}
MICE = """
library(mice, warn.conflicts = FALSE)
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
for (name in grep("^o", names(data), value = TRUE)) data[[name]] <- as.ordered(data[[name]])
run <- function(data, m, k) complete(mice(data, m, maxit = k, seed = 1, print = FALSE), "long")
invisible(run(head(data, 200), 1, 1))
size <- as.integer(arguments[2:3])
repeats <- if (nrow(data) <= 100) 3 else 1
cat(min(replicate(repeats, sum(system.time(run(data, size[1], size[2]))[1:2]))))
"""


def make_table(kind, rows):
    """Eight correlated columns. All but the first lack a fifth of their values."""
    rng = np.random.default_rng(rows)
    shared, columns = rng.normal(size=rows), {}
    for j, letter in enumerate(KINDS[kind]):
        cells = pd.Series(0.7 * shared + rng.normal(size=rows))
        if letter == "n":
            cells = (50 + 10 * cells).round(2)
        else:
            labels = list({"b": "ab", "f": "abc", "o": "abcd"}[letter])
            cells = pd.qcut(cells, len(labels), labels).cat.set_categories(labels, letter == "o")
        columns[f"{letter}{j}"] = cells.mask(rng.permutation(rows) < rows // 5 * bool(j))
    return pd.DataFrame(columns)


def seconds(call, frame, m, sweeps):
    """The least of as many runs as fit in half a second."""
    call(frame.head(200), 1, 1)
    times = []
    while sum(times) < 0.5:
        start = time.process_time()
        call(frame, m, sweeps)
        times.append(time.process_time() - start)
    return min(times)


def ours(frame, m, sweeps, notes=False):
    import pybridge

    imputed = pybridge.impute(frame, m=m, iterations=sweeps, seed=1)
    return imputed.to_frame(), notes and imputed.notes


def iterative_imputer(frame, m, sweeps):
    """It has no models for categories, and so gets the easier task of their codes as numbers."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    codes = frame.apply(lambda c: c.cat.codes.replace(-1, np.nan) if c.dtype == "category" else c)
    for seed in range(m):
        options = {"sample_posterior": True, "skip_complete": True, "random_state": seed}
        IterativeImputer(max_iter=sweeps, **options).fit_transform(codes)


def miceforest(frame, m, sweeps):
    from miceforest import ImputationKernel

    kernel = ImputationKernel(frame, num_datasets=m, random_state=1)
    kernel.mice(sweeps, num_threads=1)
    for number in range(m):
        kernel.complete_data(number)


def mice_seconds(frame, m, sweeps):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "mice.R")
        frame.to_csv(data, index=False, na_rep="NA")
        script.write_text(MICE)
        command = ["Rscript", script, data, str(m), str(sweeps)]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="25,1000,10000,100000")
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--peers", default="mice,sklearn,miceforest")
    parser.add_argument("--m", type=int, default=5)
    parser.add_argument("--sweeps", type=int, default=5)
    given = parser.parse_args()
    calls = {"sklearn": iterative_imputer, "miceforest": miceforest}
    peers = [
        p for p in given.peers.split(",") if p == "mice" or (p and importlib.util.find_spec(p))
    ]
    print("| Table | Rows | Seconds | With the notes |", *(f"{peer} |" for peer in peers))
    print("|---|" + "--:|" * (3 + len(peers)))
    warnings.simplefilter("ignore")
    for kind in given.kinds.split(","):
        for rows in map(int, given.rows.split(",")):
            job = make_table(kind, rows), given.m, given.sweeps
            own, noted = seconds(ours, *job), seconds(lambda *job: ours(*job, notes=True), *job)
            theirs = [mice_seconds(*job) if p == "mice" else seconds(calls[p], *job) for p in peers]
            ratios = (f"{other / own:.1f} |" for other in theirs)
            print(f"| {kind} | {rows:,} | {own:.3g} | {noted:.3g} |", *ratios, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
