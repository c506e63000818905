"""Drawing any number of a model's people, block by block."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pybridge.base.documents import to_json
from pybridge.base.errors import InputError
from pybridge.base.progress import progress
from pybridge.base.resources import require_memory
from pybridge.synth.fitted_model import FittedModel

_MOST_CELLS = 500_000_000  # rows × variables of one sample; 4 GB as an array
_BYTES_PER_CELL, _BYTES_PER_ROW = 48, 64  # at the peak, with the table as it is written
_BLOCK = 16_384  # rows drawn at a time, so that a block's columns stay in the processor's cache


@dataclass
class Sampler:
    """Random samples of one fitted model."""

    fitted: FittedModel

    def checked_rows(self, rows: int | None) -> int:
        """A sample's size, by default the real trial's. It must be in range and fit in memory."""
        rows, width = (
            self.fitted.people if rows is None else rows,
            len(self.fitted.schema.variables),
        )
        most = _MOST_CELLS // width
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"The number of rows must be from 1 to {most:,}, not {rows!r}.")
        needed = int(rows) * (_BYTES_PER_CELL * width + _BYTES_PER_ROW)
        require_memory(needed, f"Sampling {rows:,} people", "Ask for fewer rows.")
        return int(rows)

    def blocks(
        self, rows: int, seed: int, shared: dict[Any, np.ndarray] | None = None
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block's rows, and its complete and observed table. `shared` caches baselines."""
        fitted = self.fitted
        if clusters := fitted.draw_clusters(rows, (seed, 0)):  # which no block may cut
            start = fitted.draw_baseline(rows, (seed, 0), clusters)
            yield slice(rows), *fitted.draw_follow_up(start, (seed, 0), clusters)
            return
        with progress("Sampling", rows) as advance:
            for first in range(0, rows, _BLOCK):
                size, stream = min(_BLOCK, rows - first), (seed, first)
                if shared is None:
                    baseline = fitted.draw_baseline(size, stream)
                elif (key := (self._baseline_hash, stream, size)) in shared:
                    baseline = shared[key]
                else:
                    baseline = shared[key] = fitted.draw_baseline(size, stream)
                yield slice(first, first + size), *fitted.draw_follow_up(baseline, stream)
                advance(size)

    @cached_property
    def _baseline_hash(self) -> bytes:
        """Equal for two models that draw the same people from the same seed."""
        return hashlib.sha256(
            to_json((self.fitted.schema.canonical(), self.fitted.baseline))
        ).digest()
