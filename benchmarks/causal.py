"""The propensity study and the study of marginal structural models: speed, and published figures.

`python benchmarks/causal.py` times one replicate of each, all methods included, on both engines, in
CPU seconds on one thread after a first that loads and compiles. It needs R. Then it times the whole
simulated propensity grid through the runner, at `--replicates`, and scales that to 1,000.

`python benchmarks/causal.py --choi DIR` sets a propensity study's results beside Choi et al.'s
Table 1, and exits with 1 if a mean is off by over 0.025 or an SD by over 15%.
"""

import argparse
import tempfile
import time

import pandas as pd
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.study.design import Case, Replicate
from pybridge.study.kinds import read_study
from pybridge.study.replicates import Ready

MECHANISMS = ("MCAR", "MAR", "MNAR")
# Per estimator and method, the mean and SD under each mechanism.
CHOI = {
    ("weighting", "crude"): [(1.298, 0.123)] * 3,
    ("weighting", "full_data"): [(0.006, 0.109)] * 3,
    ("weighting", "complete_cases"): [(0.014, 0.152), (0.007, 0.165), (0.012, 0.166)],
    ("weighting", "indicator"): [(0.189, 0.111), (0.172, 0.123), (0.149, 0.122)],
    ("weighting", "mi"): [(0.011, 0.113), (0.010, 0.122), (0.029, 0.123)],
    ("weighting", "mi-outcome"): [(0.186, 0.110), (0.185, 0.120), (0.215, 0.118)],
    ("weighting", "mi_indicator"): [(0.011, 0.112), (0.010, 0.122), (0.011, 0.122)],
    ("weighting", "mi_indicator-outcome"): [(0.187, 0.110), (0.185, 0.120), (0.160, 0.119)],
    ("matching", "full_data"): [(0.044, 0.085)] * 3,
    ("matching", "complete_cases"): [(0.043, 0.121), (0.024, 0.128), (0.025, 0.129)],
    ("matching", "indicator"): [(0.238, 0.095), (0.259, 0.099), (0.231, 0.098)],
    ("matching", "mi"): [(0.047, 0.086), (0.052, 0.092), (0.069, 0.095)],
    ("matching", "mi-outcome"): [(0.219, 0.087), (0.244, 0.090), (0.248, 0.091)],
    ("matching", "mi_indicator"): [(0.048, 0.087), (0.050, 0.092), (0.052, 0.093)],
    ("matching", "mi_indicator-outcome"): [(0.218, 0.087), (0.243, 0.090), (0.211, 0.088)],
}


def replicate_seconds(case: Case, engine: str, replicates: int) -> float:
    ready, start = Ready(case, engine, 1, ""), time.process_time()
    for number in range(1, replicates + 1):
        replicate = Replicate(number, number)
        analysis = ready.analysis(replicate)
        for method in case.methods:
            analysis.run(method, replicate)
    return (time.process_time() - start) / replicates


def engines() -> None:
    print(f"{'study':12}{'scenario':24}{'Python':>8}{'R':>8}{'ratio':>8}")
    for study, name, replicates in (
        ("propensity", "MAR-50-effect0", 10),
        ("msm", "both+dropout-25-n5000", 1),
    ):
        case = next(case for case in read_study(study)[1] if case.name == name)
        small = replace(case.analyst.approach, m=2, iterations=1)
        brief = Case(**vars(case) | {"analyst": replace(case.analyst, approach=small)})
        seconds = []
        for engine, repeats in (("python", 3), ("r", 1)):
            replicate_seconds(brief, engine, 1)
            seconds.append(replicate_seconds(case, engine, repeats * replicates))
        ours, theirs = seconds
        print(f"{study:12}{name:24}{ours:8.3f}{theirs:8.2f}{theirs / ours:8.1f}", flush=True)


def grid(replicates: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = pybridge.run_study("propensity", folder, replicates=replicates, jobs=1)
        minutes = (time.process_time() - start) / 60 * 1000 / replicates
    if result.notes:
        raise SystemExit(f"Replicates failed, so the time means nothing: {result.notes}")
    print(
        f"The grid, scaled from {replicates:,} replicates to 1,000: {minutes:.1f} CPU minutes, or "
        f"{minutes / 2:.1f} on each of two cores (the target is at most 15)"
    )


def choi(folder: str) -> None:
    summary = pybridge.report_study(folder).to_frame().query("metric == 'estimate'")
    ours = summary.set_index(["comparison", "method", "scenario"])
    table = pd.DataFrame(
        [
            (*key, name, *ours.loc[(*key, f"{name}-50-effect0"), ["n", "mean", "sd"]], *published)
            for key, row in CHOI.items()
            for name, published in zip(MECHANISMS, row, strict=True)
        ],
        columns=["estimator", "method", "mechanism", "n", "mean", "sd", "choi_mean", "choi_sd"],
    )
    means, sds = (table["mean"] - table.choi_mean).abs(), (table.sd / table.choi_sd - 1).abs()
    print(table.round(3).to_string(index=False))
    print(f"Largest differences: {means.max():.3f} in a mean, {sds.max():.1%} in an SD")
    raise SystemExit(int(means.max() > 0.025 or sds.max() > 0.15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choi", metavar="DIR")
    parser.add_argument("--replicates", type=int, default=20)
    options = parser.parse_args()
    if options.choi:
        choi(options.choi)
    with threadpool_limits(1):
        engines()
    grid(options.replicates)


if __name__ == "__main__":
    main()
