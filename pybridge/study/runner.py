"""Runs the replicates that a folder lacks, and saves each batch as it ends."""

import pickle
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from pybridge.base.errors import InputError, SetupError
from pybridge.base.progress import progress
from pybridge.base.resources import require_memory
from pybridge.base.seeds import settle
from pybridge.study import replicates
from pybridge.study.design import Study, StudyScenario
from pybridge.study.manifest import Manifest, describe
from pybridge.study.parquet import Unit
from pybridge.study.pools import Pool, open_pool
from pybridge.study.registered import portable_parts
from pybridge.study.replicates import WorkerPlan
from pybridge.study.sending import serialize
from pybridge.study.store import Shard, Store, Writer, writing

_BATCH_SECONDS = 4.0  # long enough to make a batch's overhead small, short enough to lose
_MOST_UNITS = 2000  # in a batch
_POLL_SECONDS = 2.0
_UNIT_BYTES = 150  # in the queue, or among those done
# A unit that was in flight when a worker died this often is run with nothing beside it, so
# that the next deaths are its own. After two of those it is recorded as failed.
_ISOLATE_AFTER, _FAIL_AFTER = 2, 4
_DIED = "its worker died each time that it was tried"


def run_study(
    study: Study,
    scenarios: Sequence[StudyScenario],
    root: Path,
    *,
    only: Sequence[str],
    shard: Shard,
    jobs: int | None,
    scheduler: str | None,
) -> int:
    """Bring the scenarios in `only` up to the study's replicates. Returns the units run."""
    if study.seed is None and shard.parts > 1:
        raise InputError("Shards must share a seed. Put `seed` in the study's file, or give one.")
    asked = len(only) * study.replicates // shard.parts
    require_memory(
        _UNIT_BYTES * asked, f"Keeping track of {asked:,} replicates", "Run fewer, or use --shard."
    )
    with writing(root, shard) as writer:
        store = Store([root])
        earlier = next((manifest.seed for manifest in store.manifests.values()), None)
        seed = settle(earlier if study.seed is None else study.seed)
        manifest = store.join(
            describe(study, scenarios, seed, dict.fromkeys(only, study.replicates)),
            "Restore what has changed, or choose another folder.",
        )
        units = deque(
            unit
            for number in range(shard.first, study.replicates + 1, shard.parts)
            for name in only
            if (unit := Unit(name, number)) not in store.done
        )
        count = len(units)
        if not units:
            writer.begin(manifest)
            return 0
        needed = {unit.scenario for unit in units}
        pool, key = open_pool(jobs, scheduler, count), secrets.token_hex(8)
        try:
            plan = _prepare(
                pool, [scenario for scenario in scenarios if scenario.name in needed], manifest
            )
            writer.begin(manifest)
            with progress("Replicates", count) as advance:
                _Batches(pool, plan, key, units, writer, advance).run()
        finally:
            pool.close(partial(replicates.forget, key))
        return count


def _prepare(pool: Pool, scenarios: Sequence[StudyScenario], manifest: Manifest) -> WorkerPlan:
    """Do each scenario's unchanging work once, on whichever worker is free."""
    seed, engine, versions = manifest.seed, manifest.engine, manifest.versions
    parts = portable_parts() if pool.remote else {}
    waiting, ready = deque(scenarios), {}
    running: dict[Future[Any], StudyScenario] = {}
    deaths: Counter[str] = Counter()
    with progress("Preparing scenarios", len(scenarios)) as advance:
        while waiting or running:
            while waiting and len(running) < pool.room():
                scenario = waiting.popleft()
                arguments = scenario, engine, seed, manifest.digest(scenario.name), versions, parts
                if pool.remote:
                    task = pool.submit(replicates.prepare_sent, serialize(arguments, "The study"))
                else:
                    task = pool.submit(replicates.prepare, *arguments)
                running[task] = scenario
            for scenario, result in _finished(pool, running):
                result = pickle.loads(result) if isinstance(result, bytes) else result
                if isinstance(result, replicates.PreparedScenario):
                    ready[scenario.name] = result
                    advance(1)
                    continue
                deaths[scenario.name] += result is _DIED
                if deaths[scenario.name] == _FAIL_AFTER:
                    raise SetupError(
                        f"Workers keep dying while they prepare scenario {scenario.name}. They may "
                        "be short of memory: use fewer jobs."
                    )
                waiting.append(scenario)
    return WorkerPlan(seed, engine, versions, ready, parts)


def _finished(pool: Pool, running: dict["Future[Any]", Any]) -> Iterator[tuple[Any, Any]]:
    """Wait a while, and take each finished task out of `running`, with its result.

    That is `_DIED` if its worker died, and None if it has only to be sent again.
    """
    done, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
    for future in done | {future for future in running if future.cancelled()}:
        try:
            result = future.result()
        except CancelledError:
            result = None
        except pool.deaths:
            result = _DIED
        except (ImportError, OSError) as error:
            raise SetupError(
                f"A worker could not go on: {error}. Mend that, and run the study again to resume."
            ) from None
        except MemoryError:
            raise SetupError(
                "A worker ran out of memory. Run it again with fewer jobs or more memory, to "
                "resume; or ask for smaller tables."
            ) from None
        yield running.pop(future), result
    pool.check()


class _Batches:
    """Cuts the units into batches of a few seconds, and sees each one saved."""

    def __init__(
        self,
        pool: Pool,
        plan: WorkerPlan,
        key: str,
        units: deque[Unit],
        writer: Writer,
        advance: Callable[[int], None],
    ) -> None:
        self.pool, self.plan, self.key, self.writer = pool, plan, key, writer
        self.waiting, self.advance = units, advance
        self.payload = serialize(plan, "The study") if pool.remote else plan
        self.running: dict[Future[Any], list[Unit]] = {}
        self.suspects: deque[Unit] = deque()
        self.deaths: Counter[Unit] = Counter()
        self.size = 1

    def run(self) -> None:
        while self.waiting or self.suspects or self.running:
            if self.suspects:
                if not self.running:
                    self._submit([self.suspects[0]], self.payload)
            else:
                while self.waiting and len(self.running) < self.pool.room():
                    self._submit(self._batch(), None)
            for batch, result in _finished(self.pool, self.running):
                if result is None:
                    self._submit(batch, self.payload)
                elif result is _DIED:
                    self._retry(batch)
                else:
                    content, seconds = result
                    fitting = int(_BATCH_SECONDS * len(batch) / max(seconds, 1e-6))
                    self.size = max(1, min(fitting, _MOST_UNITS))
                    self._save(batch, content)

    def _batch(self) -> list[Unit]:
        """Whole replicates, whose scenarios share work, and no more than a fair share."""
        waiting, batch = self.waiting, [self.waiting.popleft()]
        size = min(self.size, len(waiting) // self.pool.room())
        while waiting and (len(batch) < size or waiting[0].replicate == batch[-1].replicate):
            batch.append(waiting.popleft())
        return batch

    def _submit(self, batch: list[Unit], payload: WorkerPlan | bytes | None) -> None:
        self.running[self.pool.submit(replicates.run, self.key, batch, payload)] = batch

    def _retry(self, batch: list[Unit]) -> None:
        self.deaths.update(batch)
        for unit in reversed(batch):
            if self.deaths[unit] < _ISOLATE_AFTER:
                self.waiting.appendleft(unit)
            elif self.deaths[unit] == _ISOLATE_AFTER:
                self.suspects.append(unit)
            elif self.deaths[unit] == _FAIL_AFTER:
                self._save([unit], replicates.lost(self.plan, [unit], _DIED))

    def _save(self, batch: list[Unit], content: bytes) -> None:
        self.writer.add(batch[0], content)
        if self.suspects and batch == [self.suspects[0]]:
            self.suspects.popleft()
        self.advance(len(batch))
