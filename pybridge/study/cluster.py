"""A running Dask cluster as a pool. Data and results travel over its network; no disk is shared."""

import logging
import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from pybridge.base.errors import SetupError
from pybridge.base.words import size
from pybridge.study.pools import Pool

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 60  # after which a silent scheduler is taken for lost
_WORKER_SECONDS = 600  # a queue may be slow to start a cluster's workers
_PAUSE_SECONDS = 20  # in which a paused worker with nothing in hand may yet free some memory
_RESUME = "run the study again to resume."


class DaskPool(Pool):
    """Workers may come, go or pause. A cluster that can do no more is an error, not a wait."""

    remote = True

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise SetupError(
                "A scheduler needs Dask. In pybridge's source folder: pip install '.[dask]'"
            ) from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise SetupError(
                f"No Dask scheduler answers at {address}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        logging.getLogger("distributed.client").addFilter(_without_traceback)
        self.deaths = (KilledWorker,)
        self._address, self._executor = address, self._client.get_executor(pure=False)
        self._tasks: WeakValueDictionary[str, Future[Any]] = WeakValueDictionary()
        self._paused: dict[str, float] = {}  # worker -> since when it has had nothing in hand
        self._workers, self._staffed = 0, time.monotonic()
        self.check()

    def room(self) -> int:
        return max(1, 2 * self._workers)

    def submit(self, task: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        key = f"pybridge-{secrets.token_hex(16)}"
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # once per worker
            future = self._tasks[key] = self._executor.submit(partial(task, *arguments), key=key)
        return future

    def check(self) -> None:
        """Also cancel the tasks that wait on a paused worker, so that they are sent to another."""
        workers, now = self._ask("identity")["workers"], time.monotonic()
        self._workers = sum(worker["status"] == "running" for worker in workers.values())
        self._paused = {
            name: self._paused.get(name, now)
            for name, worker in workers.items()
            if worker["status"] == "paused"
            and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        stuck = [name for name, since in self._paused.items() if now - since > _PAUSE_SECONDS]
        if workers:
            self._staffed = now
        elif now - self._staffed > _WORKER_SECONDS:
            raise SetupError(
                f"The scheduler at {self._address} has had no worker for {_WORKER_SECONDS} s. "
                f"Start some with `dask worker`, and {_RESUME}"
            )
        if stuck and len(stuck) == len(workers):
            first = workers[stuck[0]]
            raise SetupError(
                f"Every Dask worker has paused near its memory limit: {stuck[0]} holds "
                f"{size(first['metrics']['memory'])} of {size(first['memory_limit'])}. Start them "
                f"again with a higher --memory-limit, and {_RESUME}"
            )
        if stuck:
            held = self._ask("processing")
            for key in (key for name in stuck for key in held.get(name, ())):
                if future := self._tasks.get(key):
                    future.cancel()

    def close(self, forget: Callable[[], None]) -> None:
        with suppress(SetupError), self._connected():
            self._client.run(forget, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_SECONDS)
        logging.getLogger("distributed.client").removeFilter(_without_traceback)

    def _ask(self, request: str) -> Any:
        """The scheduler's answer. The client's own calls wait for ever, and list five workers."""
        with self._connected():
            call = getattr(self._client.scheduler, request)
            return self._client.sync(call, callback_timeout=_ANSWER_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except Exception as error:  # a client that loses its scheduler mid-call may raise anything
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise SetupError(
                f"The scheduler at {self._address} has gone. Start it again, and {_RESUME}"
            ) from None


def _without_traceback(record: logging.LogRecord) -> bool:
    """The client logs its attempts to reconnect as tracebacks; `check` says what they mean."""
    return not record.exc_info
