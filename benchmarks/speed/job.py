"""A job's process: `python job.py module:function[:argument ...]`, in a small table's folder.

It imports what the job needs, once. Then for each line of its input, a folder and a limit, it times
the job in a fork of itself, and prints that time with the imports' added.
"""

import json
import os
import resource
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

from features import Work
from watch import Limit, watch

# Seconds. Longer work runs once: a peer's with whatever it loads on first use, and ours without.
_REPEATED_UNDER = 3, 1.5
_ENOUGH = 0.2  # seconds of repeats


def record(**times: float) -> None:
    with Path("times.json").open("a") as file:
        print(json.dumps(times), file=file)


def timed(work: Work) -> tuple[object, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def do(work: Work, short: float) -> None:
    record(ready=time.process_time())
    result, first = timed(work)
    if hasattr(result, "to_csv"):
        result.to_csv("job.csv", index=False)
    record(cold=time.process_time(), warm=first)
    del result
    repeats: list[float] = []
    while first < short and sum(repeats) < _ENOUGH and len(repeats) < 20:
        repeats.append(timed(work)[1])
        record(warm=min(first, *repeats))


def fork(prepare: Callable[[], Work], folder: Path, short: float) -> int:
    (folder / "times.json").write_text("")
    if pid := os.fork():
        return pid
    try:
        os.chdir(folder)
        log = os.open("log.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        do(prepare(), short)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(name: str) -> None:
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no answer
    module, function, *arguments = name.split(":")
    prepare = partial(getattr(import_module(module), function), *arguments)
    if (work := prepare()) is None:  # it only wrote files
        return
    if own := module == "calls" and not arguments:  # its command shows what loading costs
        work()
    start = time.process_time() - timed(prepare)[1]  # each fork reads its own input
    loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    for folder, limit in map(json.loads, sys.stdin):
        try:
            run = watch(
                fork(prepare, Path(folder), _REPEATED_UNDER[own]),
                Path(folder),
                Limit(*limit),
                start,
            )
            answer: object = run._replace(megabytes=max(run.megabytes, loaded))
        except RuntimeError as error:
            answer = str(error)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
