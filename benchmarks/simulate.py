"""What the runner adds to a user's method: CPU time per replicate and method, and peak memory.

Usage: python benchmarks/simulate.py [REPLICATES]

The same source and method are also run in a bare loop, whose time is taken off.
"""

import resource
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import pybridge


def make_table(rng):
    return pd.DataFrame({"y": rng.normal(size=20)})


def trivial(table):
    return table.to_numpy().mean(), 20**-0.5


def peak():
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"peak {kilobytes * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f} MB"


def main(replicates):
    rng, start = np.random.default_rng(1), time.process_time()
    for _ in range(replicates):
        trivial(make_table(rng))
    bare = time.process_time() - start
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        study = pybridge.simulate(
            make_table, {"mean": trivial}, truth=0, replicates=replicates, seed=1, out=out, jobs=1
        )
        coverage = study.performance().coverage.item()
        taken = time.process_time() - start
        print(f"{replicates:,} replicates: {taken:.1f} CPU s, and {bare:.1f} in a bare loop")
        print(f"Overhead {1000 * (taken - bare) / replicates:.2f} ms each; {peak()}")
        study.save(out)
        print(f"With the report, {peak()}. Coverage {coverage:.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
