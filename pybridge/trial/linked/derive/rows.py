"""A table whose columns are encoded, or computed, when they are first read."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, suggest
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.spec import AddedRows, LinkedSpec, Tables


class Rows:
    """The rows of one table. A column that it lacks is read from each row's person."""

    def __init__(
        self,
        person: np.ndarray,
        names: Collection[str],
        make: Callable[["Rows", str], Cells],
        linked: Mapping[str, "Rows"],
        people: str,
    ) -> None:
        self.person, self.names, self._make = person, names, make
        self.tables, self._people = linked, people
        self.held: dict[str, Cells] = {}

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, name: str) -> Cells:
        if name not in self.held:
            if name in self.names:
                self.held[name] = self._make(self, name)
            elif name in self.people.names:
                self.held[name] = self.people[name][self.person]
            else:
                raise InputError(f"there is no column {name!r}. {suggest(name, self.names)}")
        return self.held[name]

    @property
    def people(self) -> "Rows":
        """The table that has everybody."""
        return self.tables[self._people]

    def other(self, name: str) -> "Rows":
        """Another table of the trial."""
        if name not in self.tables:
            raise InputError(f"there is no table {name!r}. {suggest(name, self.tables)}")
        return self.tables[name]

    def like(self, person: np.ndarray, make: Callable[["Rows", str], Cells]) -> "Rows":
        """Other rows with the same columns."""
        return Rows(person, self.names, make, self.tables, self._people)

    def take(self, index: np.ndarray) -> "Rows":
        """Some of these rows."""
        return self.like(self.person[index], lambda _, name: self[name][index])


def linked_rows(tables: Tables, spec: LinkedSpec) -> tuple[dict[str, Rows], dict[str, Rows]]:
    """The rows of clean tables: all, and those that no rule adds. Formulas read the latter."""
    whole: dict[str, Rows] = {}
    sources: dict[str, Rows] = {}
    for name, table in tables.items():
        person = table[spec.id].to_numpy(np.int64)
        whole[name] = rows = Rows(person, list(table), _reader(table), sources, spec.people)
        added = added_by(rows, spec.tables[name].added)
        sources[name] = rows.take(np.flatnonzero(added < 0)) if (added >= 0).any() else rows
    return whole, sources


def added_by(rows: Rows, rules: Sequence[AddedRows]) -> np.ndarray:
    """The position of the rule that added each row, or -1."""
    found = np.full(len(rows), -1)
    for k, rule in enumerate(rules):
        name, label = next(iter(rule.set.items()))
        if name in rows.names:
            found[(found < 0) & (places(rows[name], [label]) == 0)] = k
    return found


def places(cells: Cells, labels: Sequence[Label]) -> np.ndarray:
    """The position of each cell's value among some labels, or -1."""
    wanted = Cells.listed(labels, cells.kind).coded_as(cells)
    return np.select([cells.values == x for x in wanted], list(range(len(wanted))), -1)


def _reader(table: pd.DataFrame) -> Callable[[Rows, str], Cells]:
    return lambda _, name: Cells.of(table[name])
