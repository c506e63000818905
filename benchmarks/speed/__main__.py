"""Time every feature, through the command line and the Python API, beside its fastest peer.

Run `python benchmarks/speed`, with R and the `benchmarks` extra. Times are CPU seconds on one
thread, each in a new process. A command is compared with the peer's whole script, from a cold start
to the file; a call with the peer's work alone. A peer is stopped once it has clearly lost, and its
ratio is then a lower bound.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import NamedTuple

from features import FEATURES, Feature

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_ALL_COUNTED = {"JOBLIB_MULTIPROCESSING": "0"}
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}  # a clone keeps its bytecode, as the peers do
_ENVIRONMENT = os.environ | _ONE_THREAD | _ALL_COUNTED | _AS_INSTALLED
_PYBRIDGE = str(Path(sys.executable).with_name("pybridge"))
_LOST = 2.5  # times the command's seconds, and a few more to start, after which a peer is stopped
_START = 4


class Run(NamedTuple):
    cold: float
    warm: float
    megabytes: float
    stopped: bool = False  # before it had a result, so that all three are lower bounds


def run(command: list[str], folder: Path, limit: float = 3600) -> Run:
    """One process. A command has no `warm`, and a failure raises with what it printed."""
    (record := folder / "times.json").write_text("")
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=_ENVIRONMENT, stdout=log, stderr=log)
    stopper = threading.Timer(limit, process.kill)  # a limit on CPU time would coarsen its clock
    stopper.start()
    _, status, usage = os.wait4(process.pid, 0)
    stopper.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    out_of_time = process.returncode == -signal.SIGKILL
    seconds, times = usage.ru_utime + usage.ru_stime, {}
    for line in record.read_text().splitlines():
        times |= json.loads(line)
    if process.returncode and not out_of_time:
        raise RuntimeError((folder / "log.txt").read_text().strip().rpartition("\n")[2])
    warm = times.get("warm", seconds - times.get("ready", seconds))
    stopped = out_of_time and "cold" not in times
    return Run(times.get("cold", seconds), warm, usage.ru_maxrss / 1024, stopped)


def job(name: str, folder: Path, limit: float = 3600) -> Run:
    return run([sys.executable, str(Path(__file__).with_name("job.py")), name], folder, limit)


def measure(name: str, feature: Feature, folder: Path, rows: int) -> list[dict]:
    """The command and the call, each beside the peer that was fastest there."""
    command = run([_PYBRIDGE, *feature.command.format(rows=rows).split()], folder)
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out.toml").unlink(missing_ok=True)
    call, limit, peers = job(f"calls:{name}", folder), _LOST * command.cold + _START, {}
    if name in ("sample", "power") and not (folder / "sdv.pkl").exists():
        job("peers:sdv_store", folder)
    for tool, peer in feature.peers.items():
        try:
            peers[tool] = job(peer, folder, limit)
        except RuntimeError as error:
            print(f"{tool} failed: {error}", file=sys.stderr)
    found = []
    for way, ours, side in (("command", command, 0), ("API", call, 1)):
        row = {"feature": name, "way": way, "seconds": ours[side], "MB": ours.megabytes}
        if peers:
            tool, best = min(peers.items(), key=lambda peer: peer[1][side])
            row |= {"peer": tool, "peer seconds": best[side], "peer MB": best.megabytes}
            row |= {"ratio": best[side] / ours[side], "at least": best.stopped}
        found.append(row)
    return found


def first_waits(folder: Path) -> None:
    """`--help` beside importing pandas, and `generate` on ACTG 175 beside SDV: the best of five."""
    job("tables:make:.:actg175:0:0", folder)
    generate = [_PYBRIDGE, *FEATURES["generate"].command.split()]
    importing = [sys.executable, "-c", "import pandas"]
    for name, ours, theirs in (
        ("--help", partial(run, [_PYBRIDGE, "--help"]), partial(run, importing)),
        ("generate, ACTG 175", partial(run, generate), partial(job, "peers:sdv_generate")),
    ):
        own, other = (min(side(folder) for _ in range(5)).cold for side in (ours, theirs))
        print(f"{name}: {own:.2f} s against {other:.2f} s, a ratio of {other / own:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="*", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 2000, 20_000])
    parser.add_argument("--shapes", nargs="+", default=["narrow", "wide"])
    parser.add_argument("--seed", type=int, default=2027, help="of the tables; tune on another")
    parser.add_argument("--out", type=Path, help="a CSV file for every figure")
    given, found = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        job(f"tables:make:.:narrow:200:{given.seed}", Path(scratch))
        job("calls:compile_loops", Path(scratch))
        for shape, rows in ((s, r) for s in given.shapes for r in given.rows if given.features):
            (folder := Path(scratch, f"{shape}-{rows}")).mkdir()
            for maker in {"linked" if "linked" in name else "make:." for name in given.features}:
                job(f"tables:{maker}:{shape}:{rows}:{given.seed}", folder)
            for name in given.features:
                for row in measure(name, FEATURES[name], folder, rows):
                    found.append({"shape": shape, "rows": rows} | row)
                    print(json.dumps(found[-1]), file=sys.stderr, flush=True)
        if len(given.features) in (0, len(FEATURES)):
            first_waits(Path(scratch))
    if found:
        from summary import summarize  # only now, as a child starts with its parent's peak memory

        summarize(found, given.out)


if __name__ == "__main__":
    main()
