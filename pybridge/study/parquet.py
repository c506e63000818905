"""A part: the results of some replicates, as one Parquet file.

The rows are the results, which a seed fixes. What it does not fix, such as timings, is in the
file's footer, so a part is written and counted whole.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pybridge.base.documents import Document, to_json
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.metrics.score import Score
from pybridge.study.design import MethodOutput

FAILED = "failed"  # the metric of the one row that a failed method leaves; `reason` is the cause
KEYS = ("scenario", "method", "comparison", "metric", "variable")
_TEXT = (*KEYS, "reason")
_FOOTER = b"pybridge"


class Unit(NamedTuple):
    """The least work that is stored: all the methods of a scenario, in one replicate."""

    scenario: str
    replicate: int


class MethodLog(Document):
    """One method in one scenario. `seconds` and `noted` run over the block's replicates."""

    seconds: list[float | None]  # of CPU
    causes: dict[int, str]  # replicate -> why it failed
    notes: list[tuple[Note, ...]]  # each distinct set of them
    noted: list[int]  # which set
    plot_data: dict[int, Any] = msgspec.field(name="exhibits")  # by replicate
    # The replicates that were a worker's first, whose time includes imports and compilation.
    cold: list[int] = []  # noqa: RUF012


class ScenarioLog(Document):
    """One scenario in a part."""

    digest: str  # of its settings
    replicates: list[int]
    cells: dict[str, MethodLog]


class ResultsPart:
    """Collects results: `start` a unit, then `add` each of its methods."""

    def __init__(self) -> None:
        self.blocks: dict[str, ScenarioLog] = {}
        self._scores: list[Score] = []
        self._runs: list[tuple[str, str, int, int, int]] = []

    def start(self, scenario: str, digest: str, replicate: int, seed: int) -> None:
        """Begin a unit."""
        self._unit = scenario, replicate, seed
        self.blocks.setdefault(scenario, ScenarioLog(digest, [], {})).replicates.append(replicate)

    def add(
        self, method: str, output: MethodOutput | str, seconds: float | None, cold: bool = False
    ) -> None:
        """Record what a method gave, or why it failed. It is `cold` on a worker's first run."""
        scenario, replicate, seed = self._unit
        log = self.blocks[scenario].cells.setdefault(method, MethodLog([], {}, [], [], {}))
        log.seconds.append(seconds and round(seconds, 5))
        if cold:
            log.cold.append(replicate)
        if isinstance(output, str):
            log.causes[replicate] = output
            output = MethodOutput([Score("", FAILED, "", np.nan, output)])
        if (notes := tuple(output.notes)) not in log.notes:
            log.notes.append(notes)
        log.noted.append(log.notes.index(notes))
        if output.plot_data is not None:
            log.plot_data[replicate] = output.plot_data
        self._scores += output.scores
        self._runs.append((scenario, method, replicate, seed, len(output.scores)))

    def to_bytes(self) -> bytes:
        """The file."""
        scenarios, methods, replicates, seeds, sizes = zip(*self._runs, strict=True)
        run = np.repeat(np.arange(len(sizes)), sizes)
        scores = self._scores
        table = pa.table(
            {
                "scenario": pa.array(scenarios).take(run),
                "method": pa.array(methods).take(run),
                "replicate": pa.array(replicates, pa.int32()).take(run),
                "seed": pa.array(seeds, pa.int32()).take(run),
                "comparison": pa.array([score.comparison for score in scores], pa.string()),
                "metric": pa.array([score.metric for score in scores], pa.string()),
                "variable": pa.array([score.variable for score in scores], pa.string()),
                "value": pa.array([score.value for score in scores], pa.float64()),
                "reason": pa.array([score.reason for score in scores], pa.string()),
            }
        )
        file = pa.BufferOutputStream()
        with pq.ParquetWriter(
            file,
            table.schema,
            compression="zstd",
            use_dictionary=[name for name in table.column_names if name != "value"],
            write_page_checksum=True,
            store_schema=False,
        ) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({_FOOTER: to_json(self.blocks)})
        return bytes(file.getvalue())


def read_blocks(path: Path) -> dict[str, ScenarioLog]:
    """What a part holds, from its footer alone."""
    with _reading(path):
        footer = (pq.read_metadata(path).metadata or {}).get(_FOOTER, b"")
        return msgspec.json.decode(footer, type=dict[str, ScenarioLog])


def read_rows(path: Path) -> pa.Table:
    """A part's rows, with its text as dictionaries."""
    with (
        _reading(path),
        pq.ParquetFile(path, read_dictionary=_TEXT, page_checksum_verification=True) as file,
    ):
        return file.read(use_threads=False).replace_schema_metadata().combine_chunks()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, msgspec.DecodeError):
        raise InputError(
            f"{path} cannot be read: it is damaged, or not from pybridge. Remove it, and run the "
            "study again to redo the replicates that it held."
        ) from None
