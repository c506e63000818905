"""Picking a linked table's rows by a condition, and summarizing them by person."""

from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.column import Column
from pybridge.table.expressions import parse
from pybridge.table.spec import Label
from pybridge.trial.linked.spec import LinkedSpec, TableAnalysis, Tables
from pybridge.trial.rows import no_column


class TableRows:
    """A table's rows, which can also read their person's columns."""

    def __init__(self, tables: Tables, spec: LinkedSpec, name: str) -> None:
        self.spec, self.name = spec, name
        self.table, self.people = tables[name], tables[spec.people]
        self.person = self.table[spec.id].to_numpy()

    def cells(self, column: str) -> pd.Series:
        """A column of the table, or else of the people's."""
        if column in self.table:
            return self.table[column]
        if column not in self.people:
            raise InputError(no_column(column, self.table))
        return pd.Series(self.people[column].array[self.person], name=column)

    def check(self, analysis: TableAnalysis, of_people: bool) -> None:
        """Refuse an analysis that names an unknown column or label."""
        for name in (analysis.outcome, *analysis.adjust):
            self.cells(name)
        for name in (name for name in analysis.adjust if of_people and name not in self.people):
            raise InputError(f"events can be adjusted only for a person's columns, not {name!r}.")
        for text in filter(None, (analysis.where, analysis.baseline, analysis.event)):
            parse(text).check(self._encoded(text)[0], condition=True)

    def _encoded(self, text: str) -> tuple[list[Column], np.ndarray]:
        names = parse(text).names
        columns, values = [], np.empty((len(self.table), len(names)), order="F")
        for j, (name, cells) in enumerate(zip(names, map(self.cells, names), strict=True)):
            if cells.dtype.kind == "O":
                levels, codes = levels_of(cells)
                columns.append(Column(name, "categorical", tuple(levels)))
                values[:, j] = np.where(codes < 0, np.nan, codes)
            else:
                columns.append(Column(name, "date" if cells.dtype.kind == "M" else "continuous"))
                values[:, j] = numbers_of(cells)
        return columns, values

    def where(self, text: str | None) -> np.ndarray:
        """The rows in which a condition is true; without one, all."""
        return np.ones(len(self.table), bool) if text is None else self.truth(text) == 1

    def truth(self, text: str) -> np.ndarray:
        """A condition in each row: 1, 0, or NaN for unknown."""
        return parse(text).evaluate(*self._encoded(text))

    def last(self, cells: pd.Series, picked: np.ndarray) -> Any:
        """Each person's cell in their last picked row, as a label or a number."""
        row = np.full(len(self.people), -1)
        np.maximum.at(row, self.person[picked], np.flatnonzero(picked))
        cells = cells if cells.dtype.kind == "O" else pd.Series(numbers_of(cells))
        return cells.reindex(row).to_numpy() if cells.dtype == float else cells.reindex(row).array

    def total(self, picked: np.ndarray) -> np.ndarray:
        """Each person's number of picked rows."""
        return np.bincount(self.person[picked], minlength=len(self.people)).astype(float)

    def least(self, numbers: np.ndarray, picked: np.ndarray) -> np.ndarray:
        """Each person's least number in the picked rows, or NaN."""
        found = np.full(len(self.people), np.nan)
        np.fmin.at(found, self.person[picked], numbers[picked])
        return found

    def people_by_label(self, column: str, picked: np.ndarray) -> dict[Label, int]:
        """How many people have each label in a picked row."""
        levels, codes = levels_of(self.cells(column))
        pairs = np.unique((codes * len(self.people) + self.person)[picked & (codes >= 0)])
        counts = np.bincount(pairs // len(self.people), minlength=len(levels))
        return dict(zip(levels, counts.tolist(), strict=True))
