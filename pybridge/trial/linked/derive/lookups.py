"""Lookup tables: the value that goes with each combination of some columns' values."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells, Kind, groups, people_in, stacked
from pybridge.trial.linked.derive.formulas import ends


class Lookup(Document):
    """The commonest value for each key, where at least the minimum cell size of people have both.

    A key that is not listed takes the value of the nearest listed one that differs only in a last,
    numeric column, such as the age beside a parameter. Failing that, it is looked up without its
    last column, as a rare term is by its class, or is blank.
    """

    keys: tuple[tuple[Label, ...], ...]  # a list for each of the key's columns
    values: tuple[Label, ...]
    otherwise: "Lookup | None" = None  # what most rows with a rare key have, by a shorter key

    @classmethod
    def learn(
        cls, cells: Cells, keys: Sequence[Cells], person: np.ndarray, share: float = 0.0
    ) -> "Lookup":
        """The lookup of a column. A listed value has more than this `share` of its key's rows."""
        key = groups(np.zeros(len(person), int), keys)
        rows, pair = commonest(key, cells, person), groups(key, [cells])
        rows = rows[np.bincount(pair)[pair[rows]] > share * np.bincount(key)[key[rows]]]
        rare, otherwise = np.flatnonzero(~np.isin(key, key[rows])), None
        if keys and len(rare):
            otherwise = cls.learn(cells[rare], [x[rare] for x in keys[:-1]], person[rare], 0.5)
        if otherwise and not (otherwise.values or otherwise.otherwise):
            otherwise = None  # its presence would tell that somebody has a rare key
        return cls(tuple(x[rows].tolist() for x in keys), cells[rows].tolist(), otherwise)

    def find(self, keys: Sequence[Cells], rows: int, kind: Kind) -> tuple[Cells, np.ndarray]:
        """Each row's value, and whether its key is listed."""
        count = len(self.values)
        both = [
            stacked([column, Cells.listed(listed, column.kind)])
            for column, listed in zip(keys, self.keys, strict=True)
        ]
        code = groups(np.zeros(rows + count, int), both)
        place = np.full(code.max(initial=0) + 1, -1)
        place[code[rows:]] = np.arange(count)
        found = place[code[:rows]]
        listed = found >= 0
        if len(keys) > 1 and not keys[-1].levels and count and not listed.all():
            lacking, x = np.flatnonzero(~listed), both[-1].values
            lead = groups(np.zeros(rows + count, int), both[:-1])
            order = code[rows:].argsort()
            after = np.searchsorted(code[rows:][order], code[lacking])
            sides = order[np.clip([after - 1, after], 0, count - 1)]
            gaps = np.nan_to_num(np.abs(x[rows + sides] - x[lacking]), nan=1e300)
            gaps[lead[rows + sides] != lead[lacking]] = np.inf
            nearest = np.take_along_axis(sides, gaps.argmin(axis=0)[None], 0)[0]
            found[lacking] = np.where(np.isfinite(gaps.min(axis=0)), nearest, -1)
        cells = Cells.listed(self.values, kind).at(found)
        if self.otherwise and (found < 0).any():
            rest = self.otherwise.find(keys[:-1], rows, kind)[0]
            cells = stacked([cells, rest])[np.arange(rows) + rows * (found < 0)]
        return cells, listed


def commonest(key: np.ndarray, cells: Cells, person: np.ndarray) -> np.ndarray:
    """For each key, a row with the value that most people have, unless they are too few."""
    pair = groups(key, [cells])
    people = people_in(pair, person)
    row = np.zeros(len(people), int)
    row[pair] = np.arange(len(pair))
    rows = row[people >= MIN_CELL_SIZE]
    return ends(key, rows[np.lexsort((people[pair[rows]], key[rows]))], last=True)
