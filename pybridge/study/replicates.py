"""What a worker does: prepare a scenario, and run replicates."""

import pickle
import random
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from pybridge.base.errors import (
    InputError,
    MemoryLimitError,
    PybridgeError,
    SetupError,
    out_of_memory,
)
from pybridge.base.progress import wanted
from pybridge.base.seeds import derive, repeatable
from pybridge.missingness.mechanisms import Mechanism
from pybridge.study.design import PreparedAnalysis, Replicate, StudyScenario
from pybridge.study.parquet import ResultsPart, Unit
from pybridge.study.registered import Parts, registering
from pybridge.study.sending import GLOBAL_GENERATORS, serialize
from pybridge.study.versions import changes, versions

T = TypeVar("T")

# These stop the run, and are never counted as a method's failure.
ENVIRONMENT_ERRORS = (SetupError, MemoryLimitError, MemoryError, OSError, ImportError)
_ONE_AT_A_TIME = threading.Lock()  # a Dask worker may have several threads, and R has one
_held: dict[str, "WorkerPlan"] = {}


class _CompleteTable(NamedTuple):
    complete: Any
    ampute: Callable[[int], Any]  # from a seed, the table with missing values


class PreparedScenario:
    """A scenario whose fixed work is done, such as fitting generators to a fixed table."""

    def __init__(self, scenario: StudyScenario, engine: str, seed: int, digest: str) -> None:
        self.scenario, self.engine, self.digest = scenario, engine, digest
        self.table: _CompleteTable | None = None
        self.fixed: PreparedAnalysis | None = None
        self.warm: set[str] = set()  # the methods that this worker has run
        stated = scenario.missingness.seed
        # A first table shows a fault of the scenario or the settings before any replicate runs.
        table = self._draw(seed)
        first = self._analysis(table, derive(seed, scenario.name) if stated is None else stated)
        if scenario.source.fixed:
            self.table = table
            self.fixed = None if scenario.redraw_mask else first
        if in_advance := getattr(self.fixed, "prepare", None):
            for method in scenario.methods:
                # A method that fails here is tried again in each replicate, and counted there.
                _attempt(in_advance, method, fatal=(*ENVIRONMENT_ERRORS, InputError))

    def analysis(self, replicate: Replicate) -> PreparedAnalysis:
        """The analysis of this replicate's table."""
        if self.fixed is not None:
            return self.fixed
        table = self.table or self._draw(derive(replicate.seed, "source"))
        if self.scenario.mechanism:
            return self._analysis(table, replicate.seed)
        return self._analysis(table, derive(replicate.seed, "gaps", self.scenario.name))

    def _draw(self, seed: int) -> _CompleteTable:
        scenario, complete = self.scenario, self.scenario.source.draw(seed)
        if scenario.mechanism:
            return _CompleteTable(complete, partial(scenario.mechanism, complete))
        stated = Mechanism(scenario.missingness, complete, f"scenario {scenario.name}")
        return _CompleteTable(complete, stated.impose)

    def _analysis(self, table: _CompleteTable, seed: int) -> PreparedAnalysis:
        return self.scenario.analyst.analysis(table.complete, table.ampute(seed), self.engine)


@dataclass(frozen=True)
class WorkerPlan:
    """All that a worker needs. It gets it once, and keeps it."""

    seed: int
    engine: str
    versions: dict[str, str]
    scenarios: dict[str, PreparedScenario]
    parts: Parts  # those that the main process has registered


def replicate_seed(seed: int, number: int) -> int:
    """A replicate's seed, from the study's seed and its own number alone."""
    return derive(seed, "replicate", number)


def prepare(
    scenario: StudyScenario,
    engine: str,
    seed: int,
    digest: str,
    expected: dict[str, str],
    parts: Parts,
) -> PreparedScenario:
    """Do a scenario's work that no replicate changes."""
    with _working(), registering(parts):
        _check_versions(engine, expected)
        return PreparedScenario(scenario, engine, seed, digest)


def prepare_sent(arguments: bytes) -> bytes:
    """`prepare` in another process. A pool's own pickler cannot send all that `serialize` can."""
    return serialize(prepare(*pickle.loads(arguments)), "The study")


def run(
    key: str, units: Sequence[Unit], plan: WorkerPlan | bytes | None
) -> tuple[bytes, float] | None:
    """The results of `units` as a Parquet file, and the seconds that they took.

    None says that this worker does not hold the plan called `key` yet, and must be sent it.
    """
    with _working():
        if key not in _held:
            if plan is None:
                return None
            # The bytes were made by this run's own process, and never read from a file.
            loaded = pickle.loads(plan) if isinstance(plan, bytes) else plan
            _check_versions(loaded.engine, loaded.versions)
            _held.clear()
            _held[key] = loaded
        start = time.perf_counter()
        with registering(_held[key].parts):
            return _run(_held[key], units).to_bytes(), time.perf_counter() - start


def forget(key: str) -> None:
    """Drop a plan, and the data in it, from a worker that outlives the run."""
    _held.pop(key, None)


def lost(plan: WorkerPlan, units: Iterable[Unit], cause: str) -> bytes:
    """The Parquet file that records every method of `units` as failed."""
    part = ResultsPart()
    for name, number in units:
        prepared = plan.scenarios[name]
        part.start(name, prepared.digest, number, replicate_seed(plan.seed, number))
        for method in prepared.scenario.methods:
            part.add(method, cause, None)
    return part.to_bytes()


def _run(plan: WorkerPlan, units: Sequence[Unit]) -> ResultsPart:
    part, replicate = ResultsPart(), None
    for name, number in units:
        if replicate is None or replicate.number != number:
            replicate = Replicate(number, replicate_seed(plan.seed, number))
        prepared = plan.scenarios[name]
        part.start(name, prepared.digest, number, replicate.seed)
        analysis = _attempt(prepared.analysis, replicate)
        for method in prepared.scenario.methods:
            seed_global_generators(replicate.seed)
            start = time.process_time()
            output = (
                analysis if isinstance(analysis, str) else _attempt(analysis.run, method, replicate)
            )
            part.add(method, output, time.process_time() - start, method not in prepared.warm)
            prepared.warm.add(method)
    return part


def _attempt(
    step: Callable[..., T],
    *arguments: Any,
    fatal: tuple[type[Exception], ...] = ENVIRONMENT_ERRORS,
) -> T | str:
    """What `step` returns, or why it failed. A `fatal` error stops the run instead."""
    try:
        return step(*arguments)
    except fatal:
        raise
    except Exception as error:
        if out_of_memory(error):
            raise MemoryError from error
        return (
            str(error) if isinstance(error, PybridgeError) else f"{type(error).__name__}: {error}"
        )


def seed_global_generators(seed: int) -> None:
    """Seed what a user's code may draw from unasked: NumPy's, Python's and PyTorch's generators."""
    for generator in GLOBAL_GENERATORS.values():
        generator.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def keeping_global_generators() -> Iterator[None]:
    """Leave the caller's random streams as they were. Within, they also give any missing seed."""
    numpy, python = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    token = repeatable.set(True)
    try:
        yield
    finally:
        repeatable.reset(token)
        np.random.set_state(numpy)  # noqa: NPY002
        random.setstate(python)


@contextmanager
def _working() -> Iterator[None]:
    """One task at a time, on one thread, so that every machine adds up numbers in one order."""
    import scipy.linalg  # noqa: F401  its BLAS must be loaded to be limited

    token = wanted.set(False)
    try:
        with _ONE_AT_A_TIME, threadpool_limits(1), keeping_global_generators():
            yield
    finally:
        wanted.reset(token)


def _check_versions(engine: str, expected: dict[str, str]) -> None:
    if changed := list(changes(expected, versions(engine))):
        raise SetupError(
            f"A worker has other software than this command: {'; '.join(changed)}. Install the "
            "same versions everywhere, for example by using the image."
        )
