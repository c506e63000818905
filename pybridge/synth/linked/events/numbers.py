"""Disclosure control and distributions for numbers of which one person may have many."""

from dataclasses import replace
from typing import Self

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.privacy.suppression import is_small_cell
from pybridge.privacy.tails import ranges
from pybridge.privacy.winsorizing import plain_number, winsorize_by_person
from pybridge.synth.margins import QuantileCurve, quantile_curve
from pybridge.table.cases import Cases
from pybridge.table.grid import on_grid

MOST_DECIMALS = 6  # of a time
_PEOPLE_PER_BIN = 8


def blurred(people: np.ndarray) -> np.ndarray:
    """Counts of people, with one and two made alike, as a page shows them."""
    return np.where(is_small_cell(people), MIN_CELL_SIZE / 2, people)


def capped(counts: np.ndarray) -> np.ndarray:
    """Each person's count, with the two largest replaced by what the others lead one to expect."""
    third = max(np.sort(counts)[-MIN_CELL_SIZE:][0], 1)
    if counts.max() <= third:
        return counts
    return np.where(
        counts > third, ranges(counts.clip(0, third + 0.5), plain_number()).typical[1], counts
    )


def row_weights(person: np.ndarray) -> np.ndarray:
    """Weights under which each person has their `capped` number of rows."""
    counts = np.bincount(person, minlength=1)
    return capped(counts)[person] / counts[person]


class Numbers(Document):
    """A microaggregated distribution in bins. A value's share is its distribution function."""

    quantiles: QuantileCurve
    edges: np.ndarray  # of the bins, as shares from 0 to 1
    decimals: int
    step: int

    @classmethod
    def fit(cls, values: np.ndarray, person: np.ndarray, bins: int = 10) -> Self | None:
        """None if too few people have a value. A person counts once, however many they have."""
        rows = np.bincount(person, minlength=1)
        if (people := np.count_nonzero(rows)) < 2 * MIN_CELL_SIZE:
            return None
        values, variable = winsorize_by_person(values, person, MOST_DECIMALS)
        weights = rows[person] * row_weights(person)
        cases = replace(Cases.of(values[:, None]), frequencies=1 / rows[person], weights=weights)
        curve = quantile_curve(cases, 0, (values.min(), values.max()))
        whole = cls(curve, np.array([0.0, 1.0]), variable.decimals, variable.step)
        count = int(np.clip(people // _PEOPLE_PER_BIN, 1, bins))
        cuts = whole.at(np.arange(1, count) / count)
        heaps = cuts[1:][np.diff(cuts) == 0] - whole.unit
        edges = np.unique(np.r_[0, whole.share(np.r_[cuts, heaps]), 1].round(9))
        return cls(curve, edges, variable.decimals, variable.step)

    @property
    def unit(self) -> float:
        """The least difference between two values."""
        return self.step * 10.0**-self.decimals

    @property
    def bins(self) -> int:
        """How many there are."""
        return len(self.edges) - 1

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The values at these shares."""
        return on_grid(self.quantiles(shares), plain_number(self.decimals, self.step))

    def share(self, values: np.ndarray) -> np.ndarray:
        """The share of draws that are at most these values."""
        halfway = (np.floor(values / self.unit + 1e-6) + 0.5) * self.unit
        return np.interp(halfway, self.quantiles.y, self.quantiles.x, 0, 1)

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Each value's bin."""
        return np.searchsorted(self.edges[1:-1], self.share(values) - 1e-8)

    def reached(self, limits: np.ndarray) -> np.ndarray:
        """For each limit, the part of each bin that is not beyond it."""
        parts = (self.share(limits)[:, None] - self.edges[:-1]) / np.diff(self.edges)
        return parts.clip(0, 1)

    def within(self, codes: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """The values that lie these parts of the way through their bins."""
        return self.at(self.edges[codes] + parts * np.diff(self.edges)[codes])
