"""Keys, rules, filled columns, the holdout share, and time and memory, on a folder of tables.

    python benchmarks/linked/figures.py FOLDER [--arm COLUMN] [--only validity holdout alarms speed]

Everything comes from an unedited draft. For the holdout share, a random half of the people is
fitted, and the other half is held out. Ten times the people is ten copies of each, under new ids.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import pybridge
from pybridge.trial.linked.folder import read_folder
from pybridge.trial.linked.simulated import Frames

PARTS = ("validity", "holdout", "alarms", "speed")


def validity(trial: pybridge.LinkedTrial, seeds: int) -> None:
    model = pybridge.fit(trial, seed=1)
    for seed in range(1, seeds + 1):
        result = pybridge.evaluate(trial, model.replica(seed=seed).tables)
        scores, rules = result.to_frame(), result.rules()
        keys = scores.value[scores.metric.isin(["orphan_rows", "repeated_keys"])].sum()
        kept = rules[rules.real == 0]
        print(
            f"seed {seed}: {keys:.0f} broken keys; of {len(kept)} rules that every real person "
            f"keeps, {(kept.synthetic > 0).sum()} are broken; {len(rules) - len(kept)} others; "
            f"{result.score('filled_columns'):.1%} of columns filled; {result.verdict.state}"
        )
        for finding in (*result.verdict.fidelity.findings, *result.verdict.disclosure.findings):
            print(f"  {finding.flag}: {finding.text}")


def halves(trial: pybridge.LinkedTrial, tables: Frames, seeds: int) -> Iterator[tuple]:
    """Per seed, a random half of the people under their own draft, and the other half."""
    key = trial.spec.id
    ids = tables.get(trial.spec.people, next(iter(tables.values())))[key].unique()
    for seed in range(1, seeds + 1):
        half = np.random.default_rng(seed).permutation(ids)[: len(ids) // 2]
        fitted, held_out = (
            {name: table[table[key].isin(half) == side] for name, table in tables.items()}
            for side in (True, False)
        )
        yield seed, pybridge.init(fitted, trial.spec.arm).trial, held_out


def alarms(trial: pybridge.LinkedTrial, tables: Frames, seeds: int) -> None:
    """False alarms: the other half is a true second sample."""
    for seed, real, other in halves(trial, tables, seeds):
        verdict = pybridge.evaluate(real, other).verdict
        print(f"halves {seed}: {verdict.state}")
        for finding in (*verdict.fidelity.findings, *verdict.disclosure.findings):
            print(f"  {finding.flag}: {finding.text}")


def holdout(trial: pybridge.LinkedTrial, tables: Frames, seeds: int) -> None:
    shares = []
    for seed, real, held_out in halves(trial, tables, seeds):
        result = pybridge.evaluate(real, pybridge.generate(real, seed=seed), holdout=held_out)
        shares.append(result.score("holdout_share"))
        for finding in result.verdict.disclosure.findings:
            print(f"  {finding.flag}: {finding.text}")
    print(f"holdout share: {np.mean(shares):.2f} ({min(shares):.2f} to {max(shares):.2f})")


def tenfold(trial: pybridge.LinkedTrial, tables: Frames, out: Path) -> None:
    def copy(table: pd.DataFrame, k: int) -> pd.DataFrame:
        ids = table[[name for name in trial.spec.ids if name in table]]
        step = 10**7 * (k + 1)
        new = {
            n: x + step if x.dtype.kind in "if" else f"{k + 1}" + x.astype(str).str.zfill(8)
            for n, x in ids.items()
        }
        return table.assign(**new)

    copies = {name: pd.concat(copy(table, k) for k in range(10)) for name, table in tables.items()}
    pybridge.write_tables({name: x.reset_index(drop=True) for name, x in copies.items()}, out)


def timed(*arguments: object) -> str:
    """A command's CPU seconds and peak memory. A small process starts it, lest it count ours."""
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(f'{u.ru_utime + u.ru_stime:.1f} s, {u.ru_maxrss / 1024:,.0f} MB')"
    )
    command = [sys.executable, "-m", "pybridge", *map(str, arguments), "--quiet"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", starter, *command], env=one_thread)
    return f"{arguments[0]} {printed.decode().strip()}"


def speed(folder: Path, arm: str, scratch: Path) -> None:
    spec, out = scratch / f"{folder.name}.toml", scratch / f"{folder.name}-synthetic"
    print(folder.name, timed("init", folder, "--arm", arm, "--out", spec), end="; ", flush=True)
    print(
        timed("generate", folder, "--spec", spec, "--out", out, "--seed", 1), end="; ", flush=True
    )
    print(timed("evaluate", folder, out, "--spec", spec, "--out", scratch / "report.html"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arm")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    trial = pybridge.init(given.folder, given.arm).trial
    tables = read_folder(given.folder, trial.spec)
    if "validity" in given.only:
        validity(trial, given.seeds)
    if "holdout" in given.only:
        holdout(trial, tables, given.seeds)
    if "alarms" in given.only:
        alarms(trial, tables, given.seeds)
    if "speed" in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            speed(given.folder, trial.spec.arm, Path(scratch))
            tenfold(trial, tables, Path(scratch, "tenfold"))
            speed(Path(scratch, "tenfold"), trial.spec.arm, Path(scratch))


if __name__ == "__main__":
    main()
