"""The speed of the MMRM and of reference-based imputation, behind docs/validation/analyses.md.

`python benchmarks/longitudinal.py [--rscript PATH]` times `estimate_effects` on three trials from
PYBRIDGE_TEST_DATA, in CPU seconds on one thread. PATH is the Rscript of an R with mmrm, which is
then timed in the same run. Otherwise, and for rbmi, the peers' times are those recorded below.

`python benchmarks/longitudinal.py --power` times `power` for jump to reference.

`python benchmarks/longitudinal.py --level NAME` gives the error rates of one of LEVELS.
"""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.engines import get_engine


class Case(NamedTuple):
    file: str
    columns: tuple[str, str, str, str, str]  # the id, the visit, the outcome, the arm; and control
    baseline: list[str]
    by_visit: bool
    recorded: tuple[float, float, float]  # of mmrm 0.3.18 and rbmi 1.6.0, for each of TASKS


TASKS = {
    "Kenward-Roger": {"estimator": "mmrm"},
    "jackknife": {"missing": "j2r"},
    "1,000 draws": {"missing": "j2r", "inference": "rubin", "draws": 1000},
}
CASES = {
    "antidepressant": Case(
        "trials/antidepressant.csv",
        ("PATIENT", "VISIT", "CHANGE", "THERAPY", "PLACEBO"),
        ["BASVAL"],
        True,
        (0.133, 25, 140),
    ),
    "fev_data": Case(
        "reference/longitudinal/fev_data.csv",
        ("USUBJID", "AVISIT", "FEV1", "ARMCD", "PBO"),
        ["RACE", "SEX"],
        False,
        (0.095, 26, 120),
    ),
    "1,000 × 10 visits": Case(
        "reference/longitudinal/timing_trial.csv",
        ("id", "visit", "y", "arm", "placebo"),
        ["base"],
        True,
        (53, 9400, 9400),
    ),
}

LEVELS = {  # the people, and the options
    "mmrm": (60, {"estimator": "mmrm", "missing": "mar"}),
    "jackknife": (200, {"missing": "j2r"}),
    "rubin": (200, {"missing": "j2r", "inference": "rubin", "draws": 20}),
}


def timed(trial, repeats, **options):
    times = []
    for _ in range(repeats + 1):  # the first one loads
        start = time.process_time()
        result = pybridge.estimate_effects(trial, adjust=True, seed=1, **options)
        times.append(time.process_time() - start)
    return statistics.median(times[1:]), result.to_frame().iloc[-1]


def mmrm_seconds(rscript, path, case, ours):
    person, visit, y, arm, control = case.columns
    terms = [f"{name}*{visit}" if case.by_visit else name for name in case.baseline]
    formula = f"{y} ~ {' + '.join(terms)} + {arm}*{visit} + us({visit} | {person})"
    repeats = "15" if case.recorded[0] < 1 else "1"
    command = [rscript, Path(__file__).with_name("mmrm.R"), path, formula, repeats, arm, control]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    seconds, *figures = map(float, done.stdout.split())
    np.testing.assert_allclose(figures, [ours.estimate, ours.standard_error], rtol=1e-3)
    return seconds


def speed(rscript, names):
    print(f"{'':36}{'pybridge':>9}{'peer':>9}{'ratio':>8}")
    for name in names or CASES:
        case = CASES[name]
        person, visit, y, arm, control = case.columns
        path = Path(os.environ["PYBRIDGE_TEST_DATA"]) / case.file
        roles = {"id": person, "arm": arm, "control": control, "visits": [y], "outcome": y}
        trial = pybridge.Trial(
            pd.read_csv(path), **roles, baseline=case.baseline, long={"visit": visit}
        )
        for (task, options), peer in zip(TASKS.items(), case.recorded, strict=True):
            repeats = 3 if peer > 100 else 15
            seconds, row = timed(trial, repeats, by_visit=case.by_visit, **options)
            if live := rscript and "estimator" in options:
                peer = mmrm_seconds(rscript, path, case, row)
            source = "same run" if live else "recorded"
            print(f"{name:20}{task:16}{seconds:9.4f}{peer:9.4g}{peer / seconds:8.0f}  {source}")


def power():
    """1,000 trials of 300 people and five visits, and as many with no effect."""
    rng, names = np.random.default_rng(1), [f"y{k}" for k in range(6)]
    arm, lags = np.arange(600) % 2, np.arange(6)
    y = rng.multivariate_normal(np.zeros(6), 0.7 ** np.abs(lags[:, None] - lags), 600)
    y += 0.1 * np.outer(arm, lags)
    gone = np.logical_or.accumulate(rng.random((600, 5)) < 0.06, axis=1)
    y[:, 1:][gone | (rng.random((600, 5)) < 0.04)] = np.nan
    frame = pd.DataFrame(y.round(3), columns=names).assign(arm=arm)
    roles = {"baseline": names[:1], "visits": names[1:-1], "outcome": names[-1]}
    model = pybridge.fit(pybridge.Trial(frame, arm="arm", control=0, **roles), seed=1)
    start = time.process_time()
    print(pybridge.power(model, 300, missing="j2r", adjust=True, seed=1, jobs=1))
    print(f"{time.process_time() - start:.0f} CPU seconds")


def with_dropout(rng, people, effect):
    """Columns y0, arm, y1, y2, y3. People leave more often on the drug, and after a high score."""
    arm, score, gone = np.arange(people) % 2, rng.normal(size=people), np.zeros(people, bool)
    columns = [score, arm]
    for visit in (1, 2, 3):
        gone = gone | (rng.logistic(size=people) < -2.8 + arm + 0.8 * columns[-1 - (visit == 1)])
        score = 0.7 * score + np.sqrt(0.51) * rng.normal(size=people)
        columns.append(np.where(gone, np.nan, score + effect * arm * visit / 3))
    return np.array(columns).T


def level(name, trials=4000):
    """Under jump to reference, the true effect is that on treatment times the share who stay."""
    people, options = LEVELS[name]
    rng, engine = np.random.default_rng(1), get_engine("python")
    frame = pd.DataFrame(with_dropout(rng, 500, 0), columns=["y0", "arm", "y1", "y2", "y3"])
    roles = {"baseline": ["y0"], "visits": ["y1", "y2"], "outcome": "y3"}
    schema = pybridge.Trial(frame, arm="arm", control=0, **roles).schema
    for label, effect in (("type I error", 0.0), ("1 - coverage", 0.5)):
        stay = 1 - np.isnan(with_dropout(rng, 2_000_000, effect)[1::2, -1]).mean()
        truth, missed = effect * (1 if name == "mmrm" else stay), 0
        for seed in range(trials):
            trial = pybridge.Trial.from_values(schema, with_dropout(rng, people, effect))
            lower, upper = (
                analyse(trial, AnalysisOptions(**options), engine, seed).estimates[0].limits()
            )
            missed += not lower <= truth <= upper
        print(f"{name}: {label} {missed / trials:.4f}; {stay:.0%} stay on the drug", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript")
    parser.add_argument("--trial", action="append", choices=CASES)
    parser.add_argument("--power", action="store_true")
    parser.add_argument("--level", choices=LEVELS)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.level:
            level(arguments.level)
        else:
            power() if arguments.power else speed(arguments.rscript, arguments.trial)
