"""Results as a matrix of measures by replicates, and their means with Monte Carlo errors."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.base.words import counted
from pybridge.study.parquet import FAILED, KEYS, MethodLog, Unit, read_rows
from pybridge.study.performance import with_variance_and_rmse
from pybridge.study.store import Store

_CHUNK = 2**20  # values summarized at a time
_QUANTILES = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}


class StudyResults:
    """The results in one or more folders. Nothing depends on how they were cut into parts."""

    def __init__(self, roots: Sequence[Path]) -> None:
        for root in roots:
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Name the one that `study` wrote.")
        self.store = Store(roots)
        for root in roots:
            if not any(root in (folder, folder.parent) for folder in self.store.manifests):
                raise InputError(f"{root} holds no results. Make some with `pybridge study`.")
        first = next(iter(self.store.manifests.values()))
        self.manifest = self.store.join(first, "Report them separately.")
        self.counts = Counter(unit.scenario for unit in self.store.done)
        self.scenarios = [name for name in self.manifest.scenarios if name in self.counts]

    def rows(self) -> pd.DataFrame:
        """One row per replicate and measure."""
        frame = pa.concat_tables(self._tables()).to_pandas()
        order = np.lexsort((frame.replicate, self._ranks(frame)))
        for name in (*KEYS, "reason"):
            frame[name] = frame[name].cat.set_categories(sorted(frame[name].cat.categories))
        return frame.iloc[order].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """Per measure: the mean, its Monte Carlo error, the spread and the counts behind them.

        `n` replicates gave a value, and in `failed` the method failed. In any others it worked,
        but the measure could not be computed.
        """
        return self._summary.copy()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        keys, values = self.matrix()
        step = max(1, _CHUNK // values.shape[1])
        pieces = [_describe(values[at : at + step]) for at in range(0, len(keys), step)]
        table = with_variance_and_rmse(
            pd.concat([keys, pd.concat(pieces, ignore_index=True)], axis=1)
        )
        # A method that never worked keeps its row, so that it cannot be overlooked.
        worked = table.groupby(["scenario", "method"]).metric.transform("size") > 1
        table = table[(table.metric != FAILED) | ~worked]
        failed = self.cells.set_index(["scenario", "method"]).failed
        at = pd.MultiIndex.from_frame(table[["scenario", "method"]])
        table.insert(len(KEYS) + 1, "failed", failed.loc[at].to_numpy())
        table.insert(len(KEYS), "replicates", table.scenario.map(self.counts))
        return table.iloc[np.argsort(self._ranks(table))].reset_index(drop=True)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Per scenario and method: replicates, failures and the mean CPU seconds of one.

        That mean leaves out each worker's first run, which may compile, unless there is no other.
        """
        failed: Counter[tuple[str, str]] = Counter()
        seconds = defaultdict(list)
        for name, method, number, position, log in self._entries():
            failed[name, method] += number in log.causes
            seconds[name, method, number in log.cold].append(log.seconds[position])
        return pd.DataFrame(
            [
                (
                    name,
                    method,
                    self.counts[name],
                    failed[name, method],
                    _mean(seconds[name, method, False] or seconds[name, method, True]),
                )
                for name in self.scenarios
                for method in self.manifest.scenarios[name].methods
            ],
            columns=["scenario", "method", "replicates", "failed", "seconds"],
        )

    def failures(self) -> pd.DataFrame:
        """Each cause of failure, with how often it struck and the first replicate that it did."""
        rows = [
            (name, method, log.causes[number], number)
            for name, method, number, _, log in self._entries()
            if number in log.causes
        ]
        table = pd.DataFrame(rows, columns=["scenario", "method", "cause", "replicate"])
        grouped = table.groupby(["scenario", "method", "cause"], as_index=False)
        return grouped.agg(replicates=("replicate", "size"), first=("replicate", "min"))

    def failure_notes(self, scenarios: Collection[str] | None = None) -> tuple[Note, ...]:
        """Per scenario and method with failures, their number and their commonest cause."""
        notes = []
        for (name, method), causes in self.failures().groupby(["scenario", "method"]):
            if scenarios is None or name in scenarios:
                cause = causes.cause[causes.replicates.idxmax()]
                count = f"{causes.replicates.sum():,} of {counted(self.counts[name], 'replicate')}"
                lead = ", most often" * (len(causes) > 1)
                notes.append(Note(name, method, f"failed in {count}{lead}: {cause}"))
        return tuple(notes)

    def note_counts(self) -> dict[tuple[str, str, Note], int]:
        """Per scenario, method and note, the number of replicates that had it."""
        sets: Counter[tuple[str, str, tuple[Note, ...]]] = Counter()
        for name, method, _, position, log in self._entries():
            sets[name, method, log.notes[log.noted[position]]] += 1
        counts: Counter[tuple[str, str, Note]] = Counter()
        for (name, method, notes), count in sets.items():
            for note in notes:
                counts[name, method, note] += count
        return {key: counts[key] for key in sorted(counts, key=lambda key: tuple(map(str, key)))}

    def notes(self) -> pd.DataFrame:
        """What the methods decided on their own, and in how many replicates."""
        rows = [(*map(str, key), count) for key, count in self.note_counts().items()]
        return pd.DataFrame(rows, columns=["scenario", "method", "note", "replicates"])

    def factors(self) -> pd.DataFrame:
        """A row per scenario, and a column per factor of the design."""
        levels = [self.manifest.scenarios[name].factors for name in self.scenarios]
        return pd.DataFrame(levels, index=self.scenarios)

    def plot_data(self, scenario: str) -> dict[str, Any]:
        """Per method, the `plot_data` of the first replicate that has any."""
        found: dict[tuple[int, str], Any] = {}
        for blocks in self.store.parts.values():
            for method, log in blocks[scenario].cells.items() if scenario in blocks else ():
                found |= {(number, method): shown for number, shown in log.plot_data.items()}
        return {method: found[number, method] for number, method in sorted(found, reverse=True)}

    def _entries(self) -> Iterator[tuple[str, str, int, int, MethodLog]]:
        """Per method and unit: scenario, method, replicate, its place in its block, its log."""
        for path, blocks in self.store.parts.items():
            for name, block in blocks.items():
                for position, number in enumerate(block.replicates):
                    if self.store.done[Unit(name, number)] is path:
                        for method, log in block.cells.items():
                            yield name, method, number, position, log

    def _tables(self) -> Iterator[pa.Table]:
        """Each part's rows, less the units that another part also holds."""
        with progress("Reading results", len(self.store.parts)) as advance:
            for path, blocks in self.store.parts.items():
                table = read_rows(path)
                for name, block in blocks.items():
                    spare = [n for n in block.replicates if self.store.done[Unit(name, n)] != path]
                    if spare:
                        import pyarrow.compute as pc

                        twice = (pc.field("scenario") == name) & pc.field("replicate").isin(spare)
                        table = table.filter(~twice)
                if len(table):
                    yield table
                advance(1)

    def matrix(self, metrics: Collection[str] | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        """The measures, or those with these `metrics`, and their values by replicate, or NaN."""
        numbers = np.unique([unit.replicate for unit in self.store.done])
        measures, values = _Measures(), np.empty((0, len(numbers)))
        for table in self._tables():
            if metrics is not None:
                column = table["metric"].chunk(0)
                wanted = np.isin(column.dictionary.to_pylist(), list(metrics))
                table = table.filter(wanted[column.indices.to_numpy()]).combine_chunks()
                if not len(table):
                    continue
            at = measures.find(table)
            if (lacking := len(measures.keys) - len(values)) > 0:
                more = np.full((lacking + len(measures.keys) // 20, len(numbers)), np.nan)
                values = np.concatenate([values, more]) if len(values) else more
            column = np.searchsorted(numbers, table["replicate"].to_numpy())
            values[at, column] = table["value"].to_numpy()
        return pd.DataFrame(list(measures.keys), columns=list(KEYS)), values[: len(measures.keys)]

    def _ranks(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's place: scenarios and methods as the study lists them, measures by name."""
        grouped = table.groupby(list(KEYS), observed=True, sort=False)
        keys = list(grouped.size().index)
        cells = {
            cell: k
            for k, cell in enumerate(zip(self.cells.scenario, self.cells.method, strict=True))
        }
        order = sorted(range(len(keys)), key=lambda k: (cells[keys[k][:2]], keys[k][2:]))
        return np.argsort(order)[grouped.ngroup().to_numpy()]


class _Measures:
    """Numbers the distinct keys of many tables, touching the text of each key only once."""

    def __init__(self) -> None:
        self.keys: list[tuple[str, ...]] = []
        self._labels: list[dict[str, int]] = [{} for _ in KEYS]
        # After each column, the distinct beginnings of keys: one code and the next, in a number.
        self._seen = [pd.Index([], dtype=np.int64) for _ in KEYS]

    def find(self, table: pa.Table) -> np.ndarray:
        """Each row's position in `keys`."""
        at = np.zeros(len(table), dtype=np.int64)
        for k, (name, labels) in enumerate(zip(KEYS, self._labels, strict=True)):
            column = table[name].chunk(0)
            codes = [labels.setdefault(text, len(labels)) for text in column.dictionary.to_pylist()]
            joined = at << 32 | np.array(codes)[column.indices.to_numpy()]
            at = self._seen[k].get_indexer(joined)
            if (at < 0).any():
                self._seen[k] = self._seen[k].append(pd.Index(np.unique(joined[at < 0])))
                at = self._seen[k].get_indexer(joined)
        new = np.flatnonzero(at >= len(self.keys))
        firsts = new[np.unique(at[new], return_index=True)[1]]
        self.keys += zip(*(table[name].take(firsts).to_pylist() for name in KEYS), strict=True)
        return at


def _describe(values: np.ndarray) -> pd.DataFrame:
    ordered, n = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1)  # NaN sorts last
    rows = np.arange(len(values))
    with np.errstate(invalid="ignore", divide="ignore"):
        # Running sums, so that the empty places of other scenarios' replicates change no digit.
        mean = np.nancumsum(ordered, axis=1)[:, -1] / n
        mean = np.where(ordered[:, 0] == ordered[rows, n - 1], ordered[:, 0], mean)
        squares = np.nancumsum((ordered - mean[:, None]) ** 2, axis=1)[:, -1]
        sd = np.where((n > 1) & np.isfinite(mean), np.sqrt(squares / (n - 1)), np.nan)
        table = {"n": n, "mean": mean, "mc_error": sd / np.sqrt(n), "sd": sd}
        for name, share in _QUANTILES.items():
            place = share * np.maximum(n - 1, 0)
            low, high = (ordered[rows, side(place).astype(int)] for side in (np.floor, np.ceil))
            table[name] = np.where(low == high, low, low + (high - low) * (place % 1))
    return pd.DataFrame(table)


def _mean(seconds: Sequence[float | None]) -> float:
    known = [value for value in seconds if value is not None]
    return sum(known) / len(known) if known else np.nan
