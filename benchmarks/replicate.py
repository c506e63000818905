"""What one more replicate of scenario 1A's five methods costs, in calls of R's mice on 1A.

Run `python benchmarks/replicate.py`; it needs R. The cost is the difference in CPU time between a
long study and a short one, so it includes imputing, fitting, drawing, scoring and saving, and
leaves out what is done once. `--profile` shows where it goes.

The authors' script was measured at 10.6 such calls per replicate. Two thirds of that is fitting
the same vine again in every replicate, so both ratios are printed.
"""

import argparse
import cProfile
import pstats
import statistics
import tempfile
import time

from imputation import M, mice_seconds

import pybridge
from pybridge.api.study import run_study

SHORT, LONG, ROUNDS = 2, 42, 3
AUTHORS, VINE_SHARE = 10.6, 2 / 3


def study_seconds(replicates: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = run_study("actg175", folder, only="1A", replicates=replicates, jobs=1)
        taken = time.process_time() - start
        if result.notes:
            raise SystemExit(f"Replicates failed, so the time means nothing: {result.notes}")
        return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true")
    profiled = parser.parse_args().profile
    study_seconds(1)  # loads and compiles
    if profiled:
        with cProfile.Profile() as profile:
            study_seconds(LONG)
        pstats.Stats(profile).sort_stats("cumulative").print_stats("pybridge", 70)
        return

    trial = pybridge.ampute(pybridge.data("actg175-complete"), "actg175/1A").trial
    rounds = [  # in turns, so that a change in the machine's load falls on both
        ((study_seconds(LONG) - study_seconds(SHORT)) / (LONG - SHORT), mice_seconds(trial, M))
        for _ in range(ROUNDS)
    ]
    ours, mice = (statistics.median(times) for times in zip(*rounds, strict=True))
    faster = AUTHORS * mice / ours
    print(f"One more replicate  {ours:.3f} CPU s")
    print(f"One mice call       {mice:.3f} CPU s")
    print(f"Ratio               {ours / mice:.3f} (the target is at most {AUTHORS / 100:.3f})")
    print(f"Times the authors'  {faster:.0f}, or {faster * (1 - VINE_SHARE):.0f} less their refits")


if __name__ == "__main__":
    main()
