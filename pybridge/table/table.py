"""`Table`: typed columns and their cells, with no roles and no time order."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.documents import convert
from pybridge.base.errors import InputError, listing, refuse, suggest
from pybridge.base.notes import Note, distinct
from pybridge.table.cleaning import Cleaner
from pybridge.table.column import Column, column_index
from pybridge.table.encoding import decode_column, encode_column, frame_attrs
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rule_search import Roles, find_rules
from pybridge.table.rules import all_rules, found_note, inapplicable
from pybridge.table.size_limits import check_limit, check_shape
from pybridge.table.spec import ColumnSpec, FileOptions, Label, column_problems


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
    # Of a table that came from a DataFrame, for `to_frame`:
    row_labels: pd.Index | None = None
    column_labels: pd.Index | None = None
    variable_labels: Mapping[str, str] = field(default_factory=dict)  # as in SAS, Stata or SPSS

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        columns: Mapping[str, ColumnSpec | Mapping[str, Any]] | None = None,
        *,
        missing_codes: Sequence[Label] = (),
        options: FileOptions | None = None,
    ) -> "Table":
        """Clean and encode every column of a DataFrame. All problems are raised at once.

        `columns` states types, levels and bounds by name, as a spec's [columns] does; the rest is
        inferred.
        """
        names = column_names(frame)
        stated = _column_specs(columns or {}, names)
        log, named = ReadingLog(), frame.set_axis(names, axis=1)
        named.attrs = {}  # pandas would copy them at every step
        cleaner = Cleaner(frame, log, options or FileOptions(), tuple(missing_codes))
        found, values = [], np.empty(frame.shape, order="F")
        for j, name in enumerate(names):
            with log.collecting():
                spec = stated.get(name, ColumnSpec())
                column, values[:, j] = encode_column(
                    cleaner, cleaner.clean(named[name], spec), spec
                )
                found.append(column)
        log.raise_problems()
        values.flags.writeable = False
        return cls(
            tuple(found),
            values,
            np.zeros_like(values, dtype=bool),
            distinct(log.notes),
            frame.index,
            frame.columns,
            frame.attrs.get("labels", {}),
        )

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

    def to_frame(self, values: np.ndarray | None = None) -> pd.DataFrame:
        """The table with its labels, dates and index restored, with other `values` if given."""
        values = self.values if values is None else values
        cells = {c.name: decode_column(c, values[:, j]) for j, c in enumerate(self.columns)}
        frame = pd.DataFrame(cells, index=self.row_labels, copy=False)
        if self.column_labels is not None:
            frame.columns = self.column_labels
        codes = {c.name: dict(zip(c.levels, c.codes, strict=False)) for c in self.columns}
        frame.attrs = frame_attrs(self.variable_labels, codes)
        return frame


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


def column_names(frame: pd.DataFrame) -> list[str]:
    """A DataFrame's names as text. Refuses one that is empty, too large or has a name twice."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A table is made from a DataFrame, not a {type(frame).__name__}.")
    if frame.empty:
        raise InputError(f"The table has no {'columns' if len(frame) else 'rows'}.")
    check_shape(*frame.shape)
    check_limit("variables", frame.shape[1], "Keep fewer columns.")
    names = pd.Index([str(label) for label in frame.columns])
    if names.has_duplicates:
        repeated = listing(names[names.duplicated()].unique())
        raise InputError(f"More than one column is called {repeated}. Rename them.")
    return names.tolist()


def _column_specs(
    columns: Mapping[str, ColumnSpec | Mapping[str, Any]], names: Sequence[str]
) -> dict[str, ColumnSpec]:
    specs, problems = {}, []
    for name, stated in columns.items():
        where = f"[columns] {name}"
        spec = stated if isinstance(stated, ColumnSpec) else convert(stated, ColumnSpec, where)
        specs[str(name)] = spec
        if str(name) not in names:
            problems.append(f"There is no column {name!r}. {suggest(name, names)}")
        if (spec.arms, spec.after, spec.when) != (None,) * 3:
            problems.append(f"{where}: `arms`, `after` and `when` need a trial.")
        problems += [f"{where}: {problem}" for problem in column_problems(spec, names)]
    refuse(problems)
    return specs
