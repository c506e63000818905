"""The speed of `estimate`, and the error rates behind docs/validation/planning.md.

`python benchmarks/estimation.py` times multiple imputation with a Cox model on both engines, in CPU
seconds on one thread, after a small first call that loads and compiles. It needs R. The table is
the rotterdam cohort (2,982 people) with 30% of three covariates missing; m = 5, 5 iterations.

`python benchmarks/estimation.py --level` simulates trials with no effect under dropout, and sets
the power of a normal outcome beside the t-test's formula.
"""

import argparse
import statistics
import time

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.engines.python.trees import Forest

DROPOUT = {
    "pattern": "dropout",
    "gaps": {
        "cd420": {"rate": 0.1, "observed": {"cd40": 0.5}},
        "cd496": {"rate": 0.3, "observed": {"cd420": 1.0, "arms": {"1": -1.2}}},
        "cens": {"rate": 0.35, "observed": {"cd496": 0.5}},
    },
}


def seconds(trial: pybridge.Trial, missing: str, engine: str, repeats: int) -> float:
    settings = {"missing": missing, "engine": engine, "seed": 1}
    pybridge.estimate_effects(trial, m=2, iterations=1, **settings)
    times = []
    for _ in range(repeats):
        start = time.process_time()
        pybridge.estimate_effects(trial, m=5, iterations=5, **settings)
        times.append(time.process_time() - start)
    return statistics.median(times)


def speed() -> None:
    gaps = {name: {"rate": 0.3, "observed": {"age": 0.7}} for name in ("nodes", "pgr", "meno")}
    trial = pybridge.ampute(pybridge.data("rotterdam"), {"gaps": gaps}, seed=1).trial
    print(f"{'method':10}{'Python':>8}{'R':>8}{'ratio':>8}")
    for missing in ("mi", "mi_norm", "mi_cart", "mi_rf"):
        ours, theirs = seconds(trial, missing, "python", 3), seconds(trial, missing, "r", 1)
        print(f"{missing:10}{ours:8.3f}{theirs:8.2f}{theirs / ours:8.1f}", flush=True)
    ours, theirs = forests(pybridge.data("rotterdam"))
    print(f"100 trees: {ours:.3f} s, scikit-learn {theirs:.2f} s, ratio {theirs / ours:.1f}")


def forests(trial: pybridge.Trial) -> tuple[float, float]:
    """One column's forest in missForest: grown on 70% of the people, and asked about them all."""
    j, donors = trial.schema.index("pgr"), np.arange(int(0.7 * len(trial)))
    x, y = np.delete(trial.values, j, axis=1), trial.values[donors, j]
    start = time.process_time()
    list(Forest(x.T, donors, y, 0).forest(100, np.random.default_rng(1)))
    middle = time.process_time()
    RandomForestRegressor(min_samples_split=6, max_features="sqrt").fit(x[donors], y).apply(x)
    return middle - start, time.process_time() - middle


def level(replicates: int) -> None:
    trial = pybridge.ampute(pybridge.data("actg175-complete"), DROPOUT, seed=1).trial
    model = pybridge.fit(trial, seed=1)
    none = {"effect": 0, "allocation": {"0": 1, "1": 1}}
    for outcome in ("cd496", "cens"):
        settings = {"outcome": outcome, "replicates": replicates, "seed": 1}
        print(pybridge.power(model, 400, what_if=none, **settings), end="\n\n", flush=True)

    y = stats.norm.ppf((np.arange(2000) + 0.5) / 2000).round(4)
    normal = pybridge.Trial(
        pd.DataFrame({"arm": np.arange(2000) % 2, "y": y}), arm="arm", outcome="y"
    )
    table = pybridge.power(
        pybridge.fit(normal, seed=1),
        [40, 80, 128, 200],
        missing="complete_cases",
        what_if={"effect": 0.5, "block": 2},
        replicates=2 * replicates,
        seed=1,
    ).to_frame()
    df, shift = table.rows - 2, 0.5 * np.sqrt(table.rows / 4)
    cut = stats.t.ppf(0.975, df)
    table["formula"] = stats.nct.sf(cut, df, shift) + stats.nct.sf(cut, df, -shift)
    print(table[["rows", "formula", "power", "power_mc", "type_i_error"]].round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", action="store_true")
    parser.add_argument("--replicates", type=int, default=2000)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        level(arguments.replicates) if arguments.level else speed()
