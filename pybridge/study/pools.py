"""Where tasks run: in this process, on the local cores, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from typing import Any

from pybridge.base.errors import InputError
from pybridge.base.resources import available_memory

_WORKER_BYTES = 500e6  # about what a local worker holds, with its libraries loaded
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# loky restarts a worker that grows by 300 MB, as one does that loads R.
_ROOM = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}


class Pool:
    """Runs each task at once, in this process. The others subclass it."""

    deaths: tuple[type[BaseException], ...] = ()  # what a task raises when its worker has died
    remote = False  # whether tasks run in other processes

    def room(self) -> int:
        """How many tasks to keep submitted."""
        return 1

    def submit(self, task: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        """Start a task."""
        future: Future[Any] = Future()
        try:
            future.set_result(task(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def check(self) -> None:
        """Raise if no task can ever finish."""

    def close(self, forget: Callable[[], None]) -> None:
        """Abandon the tasks in flight. A worker that lives on calls `forget`."""
        forget()


class LocalPool(Pool):
    """Fresh processes, since forked ones would inherit R. A dead one is replaced."""

    deaths, remote = (BrokenExecutor,), True

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._executor = self._start()

    def _start(self) -> Any:
        from loky import ProcessPoolExecutor

        executor = ProcessPoolExecutor(
            self.jobs, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD | _ROOM
        )
        with _ignoring_interrupts():  # the first task starts the workers, which inherit this
            executor.submit(int)
        return executor

    def room(self) -> int:
        return self.jobs + 1  # so that no worker waits while a part is saved

    def submit(self, task: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        try:
            return self._executor.submit(task, *arguments)
        except BrokenExecutor:
            self._executor.shutdown(kill_workers=True)
            self._executor = self._start()
            return self.submit(task, *arguments)

    def close(self, forget: Callable[[], None]) -> None:
        with _ignoring_interrupts():  # a second Ctrl-C would leave semaphores
            self._executor.shutdown(kill_workers=True)


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Ignore Ctrl-C for a while. Only the main thread can, or needs to."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before or signal.SIG_DFL)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def open_pool(jobs: int | None, scheduler: str | None, tasks: int) -> Pool:
    """A cluster if one is named, or else `jobs` local workers: by default, one per core.

    There are fewer by default where the memory would not hold that many.
    """
    from loky import cpu_count

    if jobs is not None and (scheduler is not None or jobs < 1):
        raise InputError(
            "Give either a number of jobs, of 1 or more, or a scheduler, whose workers are used."
        )
    if scheduler is not None:
        from pybridge.study.cluster import DaskPool

        return DaskPool(scheduler)
    jobs = min(jobs or min(cpu_count(), int(available_memory()[0] / _WORKER_BYTES)), tasks)
    return LocalPool(jobs) if jobs > 1 else Pool()
