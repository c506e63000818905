"""`Table`: typed columns and their cells, with no roles and no time order."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, suggest
from pybridge.base.notes import Note, distinct
from pybridge.table.column import Column, column_index
from pybridge.table.rule_search import Roles, find_rules
from pybridge.table.rules import all_rules, found_note, inapplicable


@dataclass(frozen=True, eq=False)
class Table:
    """One float array, and the `Column` that says what each of its columns holds.

    An empty cell is either missing (a value exists, unobserved) or absent (structurally missing:
    no value can exist). `dataclasses.replace` gives the same table with other values.
    """

    columns: tuple[Column, ...]
    values: np.ndarray  # (rows, columns); NaN where missing or absent
    absent: np.ndarray  # (rows, columns) bool
    notes: tuple[Note, ...] = ()  # what was decided in reading it

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column's encoded cells."""
        return self.values[:, self.index(name)]

    @property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        return [column.name for column in self.columns]

    def index(self, name: str) -> int:
        """A column's position, from its name."""
        return column_index(self.columns, name)

    @cached_property
    def missing(self) -> np.ndarray:
        """The empty cells whose value exists but was not observed."""
        return np.isnan(self.values) & ~self.absent

    def with_found_rules(self) -> "Table":
        """The table with the rules that its values show, which its notes list."""
        columns = find_rules(self.columns, self.values, Roles(absent=self.absent))
        skipped = np.transpose([inapplicable(columns, self.values, j) for j in range(len(columns))])
        found = [(columns[j].name, form, r) for j, form, r in all_rules(columns) if r.found]
        notes = [found_note(form, name, rule.text, rule.slips) for name, form, rule in found]
        return dataclasses.replace(
            self,
            columns=columns,
            absent=self.absent | (skipped & np.isnan(self.values)),
            notes=distinct((*self.notes, *notes)),
        )


def named_columns(table: Table, names: Iterable[Any], option: str) -> list[int]:
    """The positions of the columns with these names. A measurement stands for all its visits."""
    found = []
    for name in map(str, names):
        own = [j for j, column in enumerate(table.columns) if column.name == name]
        own = own or [j for j, column in enumerate(table.columns) if column.group == name]
        if not own:
            raise InputError(f"`{option}` names no column {name!r}. {suggest(name, table.names)}")
        found += own
    return found
