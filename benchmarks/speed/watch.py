"""The CPU time of a process, which is stopped once it has clearly lost.

A job appends to times.json, as it goes, its CPU seconds once the input is read ("ready"), once the
result is written ("cold"), and of the work alone ("warm"): the least of a few repeats.
"""

import json
import math
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_ALL_COUNTED = {"JOBLIB_MULTIPROCESSING": "0"}
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}  # a clone keeps its bytecode, as the peers do
ENVIRONMENT = os.environ | _ONE_THREAD | _ALL_COUNTED | _AS_INSTALLED
_POLL = 0.1  # seconds


class Run(NamedTuple):
    cold: float
    warm: float
    megabytes: float
    stopped: bool = False  # before it had a result, so that all three are lower bounds


class Limit(NamedTuple):
    """A job without a result is stopped once it is past both."""

    cold: float = math.inf
    warm: float = math.inf


UNLIMITED = Limit()


def times(folder: Path) -> dict[str, float]:
    lines = (folder / "times.json").read_text().split("\n")[:-1]
    return {key: value for line in lines for key, value in json.loads(line).items()}


def watch(pid: int, folder: Path, limit: Limit, start: float = 0) -> Run:
    """Wait for a child, whose start took `start` seconds elsewhere. A failure raises its output."""
    process, stopped = psutil.Process(pid), False
    while not (ended := os.wait4(pid, os.WNOHANG if limit != UNLIMITED else 0))[0]:
        spent, known = sum(process.cpu_times()[:2]), times(folder)
        worked = spent - known.get("ready", math.inf)
        if "cold" not in known and start + spent > limit.cold and worked > limit.warm:
            os.kill(pid, signal.SIGKILL)
            stopped = True
        time.sleep(_POLL)
    _, status, usage = ended
    if status and not stopped:
        raise RuntimeError((folder / "log.txt").read_text().strip()[-500:])
    spent, known = usage.ru_utime + usage.ru_stime, times(folder)
    warm = known.get("warm", spent - known.get("ready", spent))
    return Run(start + known.get("cold", spent), warm, usage.ru_maxrss / 1024, stopped)


def run(command: list[str], folder: Path, limit: Limit = UNLIMITED, **variables: str) -> Run:
    """One new process. A command has no `warm`."""
    (folder / "times.json").write_text("")
    with (folder / "log.txt").open("w") as log:
        environment = ENVIRONMENT | variables
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    process.returncode = 0  # it is waited for here, and not by Popen
    return watch(process.pid, folder, limit)
