"""Where a trial's rows stood in the user's table, so that a result lines up with that table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.trial.people import PeopleRows


@dataclass(frozen=True)
class RowOrigin:
    """The user's index, and each person's rows as positions in it."""

    index: pd.Index
    rows: np.ndarray  # (people,), or of a long table (people, visits) with -1 for no row

    @classmethod
    def of(cls, frame: pd.DataFrame, people: PeopleRows) -> "RowOrigin":
        """The origin of the people that were gathered from `uniquely_indexed(frame)`."""
        rows = uniquely_indexed(frame).index.get_indexer(people.table.index)
        if people.spec.long:
            rows = np.where(people.row_at < 0, -1, rows[people.row_at])
        return cls(frame.index, rows)

    def numbered(self) -> "RowOrigin":
        """The same rows, under the index that `read_table` gives a file."""
        return RowOrigin(pd.RangeIndex(len(self.index)), self.rows)

    def wide(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with a row per person, under the user's index."""
        return table.set_axis(_take(self.index, self.rows))

    def long(self, table: pd.DataFrame, person: np.ndarray, slot: np.ndarray) -> pd.DataFrame:
        """A table of these people's visits, in the user's order and under the user's index.

        A visit that had no row stands beside the person's previous one, under a new label.
        """
        rows = self.rows[person, slot]
        beside = pd.DataFrame(self.rows).where(self.rows >= 0).ffill(axis=1).bfill(axis=1)
        order = np.argsort(beside.to_numpy()[person, slot], kind="stable")
        rows, index = rows[order], self.index
        if added := int((rows < 0).sum()):
            rows[rows < 0] = len(index) + np.arange(added)
            index = index.append(_new_labels(index, added).set_names(index.names))
        return table.iloc[order].set_axis(_take(index, rows))


def uniquely_indexed(frame: pd.DataFrame) -> pd.DataFrame:
    """The table, with its rows numbered afresh if their labels do not tell them apart."""
    repeats = isinstance(frame, pd.DataFrame) and not frame.index.is_unique
    return frame.reset_index(drop=True) if repeats else frame


def _take(index: pd.Index, rows: np.ndarray) -> pd.Index:
    """The labels of these rows. A whole RangeIndex stays one, which pandas does not save."""
    return index if np.array_equal(rows, np.arange(len(index))) else index[rows]


def _new_labels(index: pd.Index, count: int) -> pd.Index:
    """Labels that no row has: the next whole numbers, or else "added N" at every level."""
    if pd.api.types.is_integer_dtype(index):
        return pd.RangeIndex(first := int(index.max()) + 1, first + count)
    labels = pd.Index([f"added {k}" for k in range(1, len(index) + count + 1)])
    labels = labels[~labels.isin(index.get_level_values(0).astype(str))][:count]
    if isinstance(index, pd.MultiIndex):
        return pd.MultiIndex.from_arrays([labels] * index.nlevels)
    return labels
