"""When an event ends: never, after some time, with follow-up, or as the next episode starts."""

from typing import Self

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.endpoints import NEARLY_ALL

OPEN, TIMED, AT_LIMIT, AT_NEXT = range(4)


class Ends(Document):
    """The end of each record. Those of one episode have the same duration."""

    name: str
    in_window: bool  # they keep to the table's `until`, and not just to follow-up
    apart: float | None  # if a term's episodes never overlap, the least time between two
    manner: Attribute
    duration: Attribute

    @classmethod
    def fit(
        cls,
        name: str,
        end: np.ndarray,
        rows: pd.DataFrame,
        records: Records,
        window: np.ndarray,
        follow_up: np.ndarray,
        moved: np.ndarray,
    ) -> Self:
        """`rows` have each record's `phase` and `time`, in the order of the `records`.

        Those that a link has `moved` to end at some date keep their duration, without a limit.
        """
        time, following = rows.time.to_numpy(), _following(rows)
        in_window = bool(np.mean(~(end > window[records.person])) >= NEARLY_ALL)
        limit = np.where(moved, np.inf, (window if in_window else follow_up)[records.person])
        pauses, apart = (following - end)[np.isfinite(following - end)], None
        for least in (0.0, 1.0):
            if len(pauses) and np.mean(pauses >= least) >= NEARLY_ALL:
                apart = least
        meets = following - end == (np.nan if apart is None else apart)
        manner = np.select([np.isnan(end), end >= limit, meets], [OPEN, AT_LIMIT, AT_NEXT], TIMED)
        _add_time_left(records, limit - time)
        chosen = Attribute.of_numbers("(manner)", manner, records)
        lengths = Cells((end - time).clip(0))
        duration = Attribute.fit(name, lengths, records, manner == TIMED, limit - time)
        del records.features[name]
        return cls(name, in_window, apart, chosen, duration)

    def draw(
        self,
        rows: pd.DataFrame,
        records: Records,
        window: np.ndarray,
        follow_up: np.ndarray,
        moved: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Each record's end, as a time since the person's start."""
        time, limits = rows.time.to_numpy(), window if self.in_window else follow_up
        limit = np.where(moved, np.inf, limits[records.person])
        _add_time_left(records, limit - time)
        manner = self.manner.values(records, rng)
        if self.apart is not None:
            limit = np.minimum(limit, _following(rows) - self.apart).clip(time)
        duration = self.duration.values(records, rng, limit - time)
        first = np.maximum.accumulate(np.arange(len(time)) * ~rows.duplicated().to_numpy())
        reaches = (manner >= AT_LIMIT) & np.isfinite(limit)
        return np.select([reaches, manner >= TIMED], [limit, time + duration[first]], np.nan)


def _following(rows: pd.DataFrame) -> np.ndarray:
    """The start of the term's next episode in the same phase, or infinity."""
    episode = np.cumsum(~rows.duplicated().to_numpy()) - 1
    starts = rows.drop_duplicates().groupby(["person", "term", "phase"]).time.shift(-1)
    return starts.fillna(np.inf).to_numpy()[episode]


def _add_time_left(records: Records, left: np.ndarray) -> None:
    records.features["(time left)"] = np.log2(1 + np.nan_to_num(left, posinf=0).clip(0)).astype(int)
