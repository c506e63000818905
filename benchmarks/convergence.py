"""How often `impute` warns that its chains have not mixed, at m = 5 and 5 iterations.

`python benchmarks/convergence.py` prints the table of docs/validation/imputation.md. Whether a
table's chains have truly mixed by then is judged from a long run of many chains.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pybridge
from pybridge.engines import get_engine

ITERATIONS, RUNS, TABLES = 5, 40, 40
CHAINS, LONG = 100, 30


def random_table(rng: np.random.Generator) -> pd.DataFrame:
    """Numbers and binary columns, some rare, with dropout or scattered missing values."""
    rows, width = rng.choice([40, 150, 600]), rng.integers(3, 9)
    correlation, rate = rng.choice([0.2, 0.4, 0.6, 0.9, 0.97]), rng.choice([0.03, 0.15, 0.35])
    x = rng.normal(size=(rows, 1))
    shared = 0.6 * x + 0.8 * rng.normal(size=(rows, 1))
    y = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, width))
    risk = rng.choice([0, 1]) * x + rng.logistic(size=(rows, rng.choice([1, width])))
    table = pd.DataFrame(y).add_prefix("y")
    for name in table.columns[2::3]:
        table[name] = np.where(table[name] > table[name].quantile(rng.choice([0.5, 0.9])), "b", "a")
    missing = np.broadcast_to(risk > np.quantile(risk, 1 - rate), y.shape)
    return table.mask(missing).assign(x=x)


def tables() -> Iterator[tuple[str, pd.DataFrame]]:
    for seed in range(TABLES):
        yield "simulated", random_table(np.random.default_rng(seed))
    for name in ("nhanes", "nhanes2", "airquality"):
        yield (
            name,
            get_engine("r").package_table("datasets" if name == "airquality" else "mice", name),
        )
    yield "boys, numbers", get_engine("r").package_table("mice", "boys").iloc[:, :5]


def truth(table: pd.DataFrame) -> str:
    """By the chain means' bias at the fifth iteration, and their correlation five apart."""
    long = pybridge.impute(table, m=CHAINS, iterations=LONG, seed=0)
    bias, memory = 0.0, 0.0
    for trace in long.chain_means.values():
        if (late := trace[LONG // 2 :]).std() > 0:
            bias = max(bias, abs(trace[ITERATIONS - 1].mean() - late[-5:].mean()) / late.std())
            pairs = late[:-ITERATIONS].ravel(), late[ITERATIONS:].ravel()
            memory = max(memory, np.corrcoef(*pairs)[0, 1])
    if bias < 0.3 and memory < 0.1:
        return "mixed"
    return "not mixed" if bias > 1 or memory > 0.3 else "between"


def main() -> None:
    rows = []
    for number, (name, table) in enumerate(tables()):
        state = truth(table)
        for seed in range(1, RUNS + 1):
            check = pybridge.impute(table, m=5, iterations=ITERATIONS, seed=seed).check().to_frame()
            highest = check.r_hat_mean.max()
            rows.append((name, state, number, not check.mixed.all(), highest > 1.1, highest))
    names = ["source", "truth", "table", "warned", "R-hat over 1.1", "highest R-hat"]
    runs = pd.DataFrame(rows, columns=names)
    how = dict(zip(names[2:], ["nunique", "mean", "mean", "median"], strict=True))
    for keys in (["truth"], ["truth", "source"]):
        print(runs.groupby(keys).agg(how).round(3), end="\n\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
