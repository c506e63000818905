"""One variable of an event, given its term, its person's arm and the variables before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.linked.events.numbers import Numbers
from pybridge.synth.linked.events.trees import Choice, choose
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells, Kind, people_in

_PREVIOUS = "(previous)"
_FEW = 12  # distinct numbers, which are taken for labels


@dataclass
class Records:
    """Rows by person, in series such as a person's rows of one term, and what is known of each."""

    person: np.ndarray
    series: np.ndarray
    features: dict[str, np.ndarray]
    chained: bool = False  # a series' first row depends on the last of the person's one before

    def __len__(self) -> int:
        return len(self.person)

    @property
    def rank(self) -> np.ndarray:
        """Each row's place, from 0, among those that depend on each other."""
        chain = self.person if self.chained else self.series
        return np.arange(len(self)) - np.searchsorted(chain, chain)

    def previous(self, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For rows that are not first: the code before, and whether its series is another."""
        return 2 * codes[rows - 1] + 3 + (self.series[rows - 1] != self.series[rows])


class Attribute(Document):
    """One column: a label, or a bin of `numbers` and then a place in it. The last code is blank."""

    name: str
    kind: Kind
    choice: Choice
    labels: tuple[Label, ...] = ()
    numbers: Numbers | None = None

    @classmethod
    def fit(
        cls,
        name: str,
        cells: Cells,
        records: Records,
        used: np.ndarray | bool = True,
        limits: np.ndarray | None = None,
    ) -> Self:
        """Fit it to the rows `used`, which were truncated at any `limits`.

        Its codes join the records' features.
        """
        person, known = records.person, cells.known & used
        _, first, codes = np.unique(cells.ranks, True, True)
        common = people_in(codes[known], person[known], len(first)) >= MIN_CELL_SIZE
        numbers, labels = None, cells[first[common]].tolist()
        if not cells.levels and (
            common.sum() > _FEW or common[codes[known]].sum() < 0.9 * known.sum()
        ):
            numbers = Numbers.fit(cells.values[known], person[known])
        if numbers:
            labels, size, codes = (), numbers.bins, numbers.codes(cells.values)
        else:
            size, codes = len(labels), np.where(common, np.cumsum(common) - 1, -1)[codes]
        codes = np.where(used, np.where(cells.known, codes, size), -1)
        previous = records.previous(codes, np.arange(len(codes))) * (records.rank > 0)
        features = records.features | {_PREVIOUS: previous}
        reached = None if limits is None else _reached(labels, numbers, limits)
        choice = Choice.fit(codes, size + 1, features, person, reached)
        records.features[name] = np.where(codes < 0, size + 1, codes)
        return cls(name, cells.kind, choice, labels, numbers)

    @classmethod
    def of_numbers(
        cls, name: str, values: np.ndarray, records: Records, used: np.ndarray | bool = True
    ) -> Self:
        """The same, for numbers that are no column of the table."""
        return cls.fit(name, Cells(values.astype(float)), records, used)

    @property
    def empty(self) -> bool:
        """Whether no value was common enough."""
        return not (self.labels or self.numbers)

    def probabilities(self, records: Records) -> np.ndarray:
        """Those of each code, in rows that are the first of their series."""
        return self.choice.probabilities(records.features | {_PREVIOUS: 0 * records.person})

    def codes(
        self, records: Records, rng: np.random.Generator, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw each row's code, in proportion to what is `allowed`. They join the features."""
        codes, previous = np.zeros((2, len(records)), int)
        features = records.features | {_PREVIOUS: previous}
        rank = records.rank * self.choice.reads(_PREVIOUS)
        order = np.argsort(rank, kind="stable")
        for k, rows in enumerate(np.split(order, np.cumsum(np.bincount(rank))[:-1])):
            previous[rows] = records.previous(codes, rows) if k else 0
            weights = self.choice.probabilities(features, rows)
            codes[rows] = choose(weights if allowed is None else weights * allowed[rows], rng)
        records.features[self.name] = codes
        return codes

    def values(
        self, records: Records, rng: np.random.Generator, limits: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw numbers, truncated at any `limits`."""
        if limits is None:
            return self.cells(self.codes(records, rng), rng).values
        codes = self.codes(records, rng, reached := _reached(self.labels, self.numbers, limits))
        parts = reached[np.arange(len(codes)), codes]
        return np.minimum(self.cells(codes, rng, parts).values, limits)

    def cells(
        self, codes: np.ndarray, rng: np.random.Generator, parts: np.ndarray | float = 1.0
    ) -> Cells:
        """The values that codes stand for."""
        if not self.numbers:
            return Cells.listed((*self.labels, ""), self.kind)[codes]
        last = self.numbers.bins - 1
        values = self.numbers.within(codes.clip(0, last), parts * rng.random(len(codes)))
        return Cells(np.where(codes > last, np.nan, values), self.kind)


def _reached(labels: Sequence[Label], numbers: Numbers | None, limits: np.ndarray) -> np.ndarray:
    """For each limit, the part of each code's values that is not beyond it."""
    parts = numbers.reached(limits) if numbers else np.array(labels, float) <= limits[:, None]
    return np.column_stack([parts, np.ones(len(limits))]) + 1e-30
