"""The CPU seconds of `pybridge evaluate`, beside those of another checkout.

python benchmarks/verdict/speed.py [OTHER_CHECKOUT]
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

import pybridge

REPEATS = 3


def wide(seed: int, people: int = 400, variables: int = 200) -> pd.DataFrame:
    """The slowest kind of table: all numbers, and each with missing values of its own."""
    rng, loadings = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.4, (3, 199))
    cells = rng.normal(size=(people, 3)) @ loadings + rng.normal(size=(people, variables - 1))
    cells = np.where(rng.random(cells.shape) < 0.15, np.nan, (50 + 10 * cells).round(1))
    return pd.DataFrame(cells).add_prefix("x").assign(arm=np.arange(people) % 2)


def write(folder: Path) -> None:
    trial = pybridge.data("actg175", folder / "actg175.csv")
    pybridge.write_table(pybridge.generate(trial, seed=1), folder / "actg175-synthetic.csv")
    wide(1).to_csv(folder / "wide.csv", index=False)
    wide(2).to_csv(folder / "wide-synthetic.csv", index=False)
    *early, last, _ = wide(1).columns
    spec = {"arm": "arm", "baseline": early[:150], "visits": early[150:], "outcome": last}
    (folder / "wide.toml").write_text(tomli_w.dumps(spec))


def seconds(checkout: Path, folder: Path, name: str, *options: str) -> float:
    """Of the whole command, from Python's start."""
    command = [sys.executable, "-m", "pybridge", "evaluate", f"{name}.csv", f"{name}-synthetic.csv"]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, "--quiet", *options], cwd=folder, env=environment, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    checkouts = [Path(pybridge.__file__).parent.parent, *(Path(x).resolve() for x in sys.argv[1:])]
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        for name in ("actg175", "wide"):
            for options in ((), ("--out", "report.html")):
                runs = [
                    [seconds(checkout, Path(scratch), name, *options) for checkout in checkouts]
                    for _ in range(REPEATS)
                ]
                print(name, *options, np.min(runs, axis=0).round(2), flush=True)
