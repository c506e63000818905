"""The propensity study and the study of marginal structural models: speed, and published figures.

`python benchmarks/causal.py` times one replicate of each, all methods included, on both engines, in
CPU seconds on one thread after a first that loads and compiles. It needs R. The engines take turns,
and the median of the turns is shown. Then it times the whole simulated propensity grid through the
runner, at `--replicates`, and scales that to 1,000.

`python benchmarks/causal.py --choi DIR` sets a propensity study's results, under both true effects,
beside Choi et al.'s Table 1. It exits with 1 if a mean is off by over 0.025 or an SD by over 15%.

`python benchmarks/causal.py --msm DIR` holds each scenario of the msm study to the findings of
Segura-Buisan et al., as `findings` puts them in numbers. It exits with 1 if one is missed.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.study.design import Replicate, StudyScenario
from pybridge.study.kinds import read_study
from pybridge.study.replicates import PreparedScenario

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


def replicate_seconds(case: StudyScenario, engine: str, replicates: int) -> float:
    ready, start = PreparedScenario(case, engine, 1, ""), time.process_time()
    for number in range(1, replicates + 1):
        replicate = Replicate(number, number)
        analysis = ready.analysis(replicate)
        for method in case.methods:
            analysis.run(method, replicate)
    return (time.process_time() - start) / replicates


def engines() -> None:
    print(f"{'study':12}{'scenario':24}{'Python':>8}{'R':>8}{'ratio':>8}  over the turns")
    for study, name, turns, replicates in (
        ("propensity", "MAR-50-effect0", 5, (50, 5)),
        ("msm", "both+dropout-25-n5000", 1, (3, 1)),
    ):
        design, scenarios = read_study(study)
        case = next(case for case in scenarios if case.name == name)
        brief = next(
            one
            for one in replace(design, m=2, iterations=1).build_scenarios(Path())
            if one.name == name
        )
        runs = dict(zip(("python", "r"), replicates, strict=True))
        for engine in runs:
            replicate_seconds(brief, engine, 2)
        seconds = np.array(
            [[replicate_seconds(case, *run) for run in runs.items()] for _ in range(turns)]
        )
        (ours, theirs), ratios = np.median(seconds, axis=0), seconds[:, 1] / seconds[:, 0]
        print(
            f"{study:12}{name:24}{ours:8.4f}{theirs:8.3f}{np.median(ratios):8.1f}  "
            f"{ratios.min():.1f} to {ratios.max():.1f}",
            flush=True,
        )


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


def choi(folder: str) -> bool:
    summary = pybridge.report_study(folder).to_frame().query("metric == 'estimate'")
    ours, rows = summary.set_index(["comparison", "method", "scenario"]), []
    for effect, (key, published) in product((0, 1), CHOI.items()):
        for name, (mean, sd) in zip(MECHANISMS, published, strict=True):
            found = ours.loc[(*key, f"{name}-50-effect{effect}"), ["n", "mean", "sd"]]
            rows.append((effect, *key, name, *found, mean + effect, sd))
    names = ["effect", "estimator", "method", "mechanism", "n", "mean", "sd"]
    table = pd.DataFrame(rows, columns=[*names, "choi_mean", "choi_sd"])
    means, sds = (table["mean"] - table.choi_mean).abs(), (table.sd / table.choi_sd - 1).abs()
    print(table.round(3).to_string(index=False))
    print(f"Largest differences: {means.max():.3f} in a mean, {sds.max():.1%} in an SD")
    return bool((means <= 0.025).all() and (sds <= 0.15).all())


# A finding, a figure, that figure's Monte Carlo error, and whether it is within the tolerance.
Verdict = tuple[str, float, float, bool]


def findings(name: str, errors: pd.DataFrame) -> Iterator[Verdict]:
    """One scenario's. `errors` has a column per method, in percent of the true effect."""

    def bias(what: str, method: str, most: float, allowed_errors: int = 0) -> Verdict:
        mean, error = errors[method].mean(), errors[method].sem()
        return f"{what}: bias of {method}", mean, error, abs(mean) <= most + allowed_errors * error

    def lead(what: str, method: str, least: float, most: float = np.inf) -> Verdict:
        squares = errors[["ipw", method]] ** 2
        means = squares.mean()
        ratio = np.sqrt(means.ipw / means[method])
        error = ratio / 2 * (squares.ipw / means.ipw - squares[method] / means[method]).sem()
        return f"{what}: RMSE of ipw over {method}", ratio, error, least < ratio <= most

    gaps, rate, _, variant = f"{name}-".split("-")[:4]
    if variant.startswith("skew"):
        for method in ("mi_norm", "mi"):
            yield bias("skewed, within 8%", method, 8)
            yield lead("skewed, over 1", method, 1)
    elif variant.startswith("misspecified"):
        yield bias("misspecified, within 6%", "mi_norm", 6)
        yield lead("misspecified, over 1", "mi_norm", 1)
    elif not variant:
        for method in ("ipw", "mi_norm"):
            yield bias("normal, within 3% and two errors", method, 3, 2)
        if gaps == "dropout":
            yield lead("dropout alone, 0.9 to 1.15", "mi_norm", 0.9, 1.15)
        elif rate == "25":
            yield lead("gaps at 25%, over 1.7", "mi_norm", 1.7)
        else:
            yield lead("gaps at 10%, over 1", "mi_norm", 1)


def msm(folder: str) -> bool:
    report = pybridge.report_study(folder)
    rows, verdicts = report.rows().query("metric == 'relative_bias'"), []
    for name, own in rows.groupby("scenario", observed=True, sort=False):
        errors = own.pivot(index="replicate", columns="method", values="value")
        verdicts += [(name, len(errors), *verdict) for verdict in findings(name, errors)]
    names = ["scenario", "replicates", "finding", "figure", "mc_error", "met"]
    table = pd.DataFrame(verdicts, columns=names)
    print(table.round(2).to_string(index=False), end="\n\n")
    overall = table.groupby("finding", sort=False).agg(
        scenarios=("met", "size"),
        met=("met", "sum"),
        least=("figure", "min"),
        most=("figure", "max"),
        largest_error=("mc_error", "max"),
    )
    print(overall.round(2).to_string())
    print(f"Failed fits: {report.results.cells.failed.sum()}")
    return bool(table.met.all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choi", metavar="DIR")
    parser.add_argument("--msm", metavar="DIR")
    parser.add_argument("--replicates", type=int, default=20)
    options = parser.parse_args()
    if checks := [check(at) for check, at in ((choi, options.choi), (msm, options.msm)) if at]:
        raise SystemExit(int(not all(checks)))
    with threadpool_limits(1):
        engines()
    grid(options.replicates)


if __name__ == "__main__":
    main()
