"""Linked tables, cleaned and checked: every row has its person, and all agree on the arm."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing, refuse, suggest
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.base.words import counted
from pybridge.table.cleaning import Cleaner, levels_of
from pybridge.table.labels import code_of, likely_control, matcher
from pybridge.table.reading_log import CellError, ReadingLog
from pybridge.table.size_limits import check_limit, check_shape
from pybridge.table.spec import ColumnSpec, Label
from pybridge.trial.linked.fresh_ids import FreshIds
from pybridge.trial.linked.layouts import layout_of
from pybridge.trial.linked.spec import LinkedSpec, People, Tables, Times, as_linked_spec
from pybridge.trial.rows import find_columns, no_column

_IF_REAL = " If they are real, change `unique` in the spec, or number the rows in a column `seq`."


class LinkedTrial(Result):
    """A trial as several tables that share a person's id, such as CDISC ADaM data sets.

    Parameters
    ----------
    tables : dict of DataFrame
        The tables by name. `read_linked` reads them from a folder.
    spec : path, dict or LinkedSpec
        Their spec, with a section under `tables` for each. `init` drafts it.

    Attributes
    ----------
    tables : dict of DataFrame
        The clean tables. Their ids are each person's row number in the people table.
    arms : list
        The arms' labels, with the control first.
    notes : tuple of Note
        What was decided in reading them.

    Examples
    --------
    >>> people = pd.DataFrame({"id": ["a", "b"], "arm": ["drug", "placebo"]})
    >>> falls = pd.DataFrame({"id": ["a", "a", "b"], "day": [3, 40, 12]})
    >>> kinds = {"people": {"kind": "people"}, "falls": {"kind": "events", "start": "day"}}
    >>> spec = {"id": "id", "arm": "arm", "tables": kinds}
    >>> pybridge.LinkedTrial({"people": people, "falls": falls}, spec).headline()
    '2 people in 2 arms, in 2 linked tables'
    """

    how_to_make = "Get one from pybridge.read_linked, or pybridge.LinkedTrial(tables, spec)."
    sources: tuple[Path, ...] = ()  # the files that it came from, which no output may replace
    _screened: tuple[pd.Series, Tables] | None = None  # everybody's, if some people have no arm

    @checked
    def __init__(
        self, tables: Mapping[str, pd.DataFrame], spec: LinkedSpec | Mapping[str, Any] | str | Path
    ) -> None:
        self.spec = spec = as_linked_spec(spec)
        log = ReadingLog()
        stored, clean = clean_tables(tables, spec, log)
        self.id_values = {
            name: pd.Series(pd.unique(np.concatenate(held)))
            for name in spec.ids
            if (held := [t[name].dropna().unique().tolist() for t in clean.values() if name in t])
        }
        ids = {name: FreshIds.unlike(values) for name, values in self.id_values.items()}
        self.ids = clean[spec.people][spec.id]
        person = {name: person_numbers(table[spec.id], self.ids) for name, table in clean.items()}
        refuse([x for name in clean for x in key_problems(name, clean, person[name], spec)])
        self.layouts = {
            name: layout_of(
                table, clean[name], person[name], ids, spec.tables[name], spec.missing_codes
            )
            for name, table in stored.items()
        }
        assigned = clean[spec.people][spec.arm].notna().to_numpy()
        if not assigned.all():
            self._screened = self.ids, {n: numbered(clean[n], person[n], spec) for n in clean}
            without = counted(int((~assigned).sum()), "person", "people")
            log.note(spec.arm, f"left out {without} without an arm, and their rows")
        self.ids = self.ids[assigned].reset_index(drop=True)
        number = np.where(assigned, np.cumsum(assigned) - 1, -1)
        self.tables = {name: numbered(clean[name], number[person[name]], spec) for name in clean}
        self.arms = _arms(self.people[spec.arm], spec)
        self.notes = tuple(log.notes)

    def __len__(self) -> int:
        return len(self.people)

    @property
    def people(self) -> pd.DataFrame:
        """The table that has everybody."""
        return self.tables[self.spec.people]

    def with_unassigned(self) -> "LinkedTrial":
        """The trial with those who have no arm as controls, for a search for copies of them."""
        if self._screened is None:
            return self
        everybody, (ids, tables), spec = copy.copy(self), self._screened, self.spec
        people = tables[spec.people].fillna({spec.arm: self.arms[0]})
        everybody.ids = ids.reset_index(drop=True)
        everybody.tables = tables | {spec.people: people}
        return everybody

    def headline(self) -> str:
        people, arms = counted(len(self), "person", "people"), counted(len(self.arms), "arm")
        return f"{people} in {arms}, in {counted(len(self.layouts), 'linked table')}"

    def to_frame(self) -> pd.DataFrame:
        """List the tables.

        Returns
        -------
        DataFrame
            Each table's `kind`, `rows`, `people` and `columns`, and how many of those are `empty`
            in a synthetic trial.

        Examples
        --------
        >>> people = pd.DataFrame({"id": [1, 2], "arm": [0, 1]})
        >>> spec = {"id": "id", "arm": "arm", "tables": {"dm": {"kind": "people"}}}
        >>> pybridge.LinkedTrial({"dm": people}, spec).to_frame().rows.tolist()
        [2]
        """
        rows = [
            (name, stated.kind, len(table), table[self.spec.id].nunique(), table.shape[1], empty)
            for name, stated in self.spec.tables.items()
            for table, empty in [(self.tables[name], len(stated.empty))]
        ]
        return pd.DataFrame(rows, columns=["table", "kind", "rows", "people", "columns", "empty"])


def clean_tables(
    tables: Mapping[str, pd.DataFrame], spec: LinkedSpec, log: ReadingLog
) -> tuple[Tables, Tables]:
    """The spec's tables as they were given, and cleaned, with ids and row numbers as they were."""
    known = {str(name).casefold(): table for name, table in tables.items()}
    stored: Tables = {}
    clean: Tables = {}
    for name, stated in spec.tables.items():
        if isinstance(stated, People) and stated.from_table:
            continue
        if name.casefold() not in known:
            log.problems.append(f"There is no table {name!r}. {suggest(name, tables)}")
            continue
        stored[name] = known.pop(name.casefold())
        own = ReadingLog()
        with own.collecting():
            clean[name] = _cleaned(stored[name], name, spec, own)
        log.problems += [f"{_place(name, stored[name])}: {problem}" for problem in own.problems]
        log.notes += [Note(x.step, f"{name}.{x.column}".rstrip("."), x.message) for x in own.notes]
    for name in known:
        log.note(name, "the spec does not name this table, so it is left out")
    log.raise_problems()
    people = spec.tables[spec.people]
    if isinstance(people, People) and people.from_table:
        clean[spec.people] = people_of(clean, people.from_table, spec)
    return stored, {name: clean[name] for name in spec.tables}


def people_of(clean: Tables, source: str, spec: LinkedSpec) -> pd.DataFrame:
    """A row per person, from the columns that a table copies from it."""
    copied = spec.tables[source].copied
    rows = clean[source][[spec.id, *copied]].rename(columns=copied)
    return rows.groupby(spec.id, observed=True, sort=False, as_index=False).first()


def _place(name: str, table: pd.DataFrame) -> str:
    return str(table.attrs.get("file", f"Table {name!r}"))


def _cleaned(table: pd.DataFrame, name: str, spec: LinkedSpec, log: ReadingLog) -> pd.DataFrame:
    stated = spec.tables[name]
    check_shape(*table.shape)
    needed = [stated.id or spec.id, *stated.named, *stated.unique, *stated.columns]
    needed += [spec.arm] * (name == spec.people)
    found = find_columns(table, list(dict.fromkeys([*needed, *spec.other_ids])))
    names = [str(column) for column in table.columns]
    for column, places in found.items():
        if places:
            names[places[0]] = spec.id if column == stated.id else column
        elif column in needed:
            log.problems.append(no_column(column, table))
    for column in pd.Index(names)[pd.Index(names).duplicated()].unique():
        log.problems.append(f"Several columns are called {column!r}. Rename one.")
    if not len(table) and name == spec.people:
        log.problems.append("It has no rows, and must have one for each person. Export it again.")
    elif not len(table) and stated.structure:
        log.problems.append(
            f"It has no rows, but the spec expects values in {listing(stated.structure)}. Export "
            "it again or, if it is meant to be empty, draft the spec again with init."
        )
    if log.problems:
        return table
    cleaner = Cleaner(table, log, stated.file, spec.missing_codes, spec.ids)
    plain = pd.DataFrame(table, copy=False).set_axis(names, axis=1)
    plain.attrs = {}  # pandas would copy them at every step
    columns = {}
    for column, cells in plain.items():
        try:
            if column in spec.ids:
                columns[column] = cleaner.ids(cells)
            else:
                naming = column == spec.arm or stated.copied.get(str(column)) == spec.arm
                given = stated.columns.get(str(column), ColumnSpec())
                columns[column] = cleaner.clean(cells, given, naming)
        except InputError as error:
            columns[column] = pd.Series(np.nan, cells.index)
            if column in (*needed, *spec.ids) and column not in stated.empty:
                log.problems.append(str(error))
    for key in ("start", "end", "time"):
        if (clock := getattr(stated, key, None)) and columns[clock].dtype == "category":
            log.problems.append(f"`{key}` must be dates or numbers, and {clock!r} has labels.")
    if isinstance(stated, Times) and (x := columns[stated.time]).dtype == float and x.min() < 0:
        remedy = ", but a time to an event cannot be negative. Correct or empty the cell."
        log.problems.append(str(CellError(x, (x < 0).to_numpy(), remedy)))
    clean = pd.DataFrame(columns, copy=False)
    clean.attrs = {"file": _place(name, table)}
    return clean


def person_numbers(ids: pd.Series, everybody: pd.Series) -> np.ndarray:
    """Each id's first row in the people table, or -1. `007` is found in a file that made it 7."""
    known = everybody.reset_index(drop=True).dropna().drop_duplicates()
    codes, values = pd.factorize(ids)
    found = pd.Index(known.astype(object)).get_indexer(values.astype(object))
    if (found < 0).any():
        find = matcher(known.tolist())
        for k in np.flatnonzero(found < 0):
            found[k] = -1 if (place := find(values[k])) is None else place
    return np.append(known.index, -1)[np.append(found, -1)[codes]]


def key_problems(name: str, clean: Tables, person: np.ndarray, spec: LinkedSpec) -> list[str]:
    """A table's rows that have no person, repeat a key, or are in another arm than their person."""
    table, stated, people = clean[name], spec.tables[name], clean[spec.people]
    place, ids, problems = _place(name, table).removeprefix("Table "), table[spec.id], []

    def rows(bad: np.ndarray) -> str:
        more = f" and {counted(int(bad.sum()) - 1, 'other')}" if bad.sum() > 1 else ""
        return f"row {table.index[bad.argmax()]}{more}"

    def whose(bad: np.ndarray) -> str:
        return listing(levels_of(ids[bad])[0], 4)

    if (bad := ids.isna().to_numpy()).any():
        problems.append(f"Column {spec.id!r} is empty in {rows(bad)}. Fill it, or remove the rows.")
    if (bad := (person < 0) & ~bad).any():
        problems.append(
            f"Column {spec.id!r} has {whose(bad)} in {rows(bad)}, but table {spec.people!r} has "
            "no such person. Correct the id, add the person, or remove the rows."
        )
    if stated.key is not None:
        repeated = table[list(stated.key)].assign(**{spec.id: person}).duplicated().to_numpy()
        if (bad := repeated & (person >= 0)).any():
            same = f" with the same {listing(stated.key)}" if stated.key else ""
            other = _IF_REAL if stated.unique else ""
            problems.append(
                f"{spec.id} {whose(bad)} has another row{same}, in {rows(bad)}. Remove or "
                f"correct the repeated rows.{other}"
            )
    origins = {spec.arm: spec.arm} | stated.copied
    for column in (c for c in table if origins.get(c) in spec.arm_names()):
        arms, arm = levels_of(people[origins[column]])
        labels, ranks = levels_of(table[column])
        find, own = matcher(arms), np.append(arm, -1)[person]
        given = np.array([-2 if (k := find(x)) is None else k for x in labels] + [-1])[ranks]
        if (bad := (own >= 0) & (given != -1) & (given != own)).any():
            k = bad.argmax()
            problems.append(
                f"Column {column!r} has {labels[ranks[k]]!r} in {rows(bad)}, but {spec.id} "
                f"{whose(np.arange(len(bad)) == k)} has {origins[column]} {arms[own[k]]!r} "
                f"in table {spec.people!r}. The tables must agree on the arm: correct one."
            )
    return [f"{place}: {problem}" for problem in problems]


def numbered(clean: pd.DataFrame, person: np.ndarray, spec: LinkedSpec) -> pd.DataFrame:
    """The table with these people's numbers for its ids, and without the rows of person -1."""
    table = clean.assign(**{name: person for name in spec.ids if name in clean})
    table.attrs = {}
    if (person < 0).any():
        table = table[person >= 0]
        labelled = table.select_dtypes("category")
        table = table.assign(**{n: x.cat.remove_unused_categories() for n, x in labelled.items()})
    return table.reset_index(drop=True)


def _arms(cells: pd.Series, spec: LinkedSpec) -> list[Label]:
    arms = levels_of(cells)[0]
    if not arms:
        raise InputError(f"Nobody has an arm: column {spec.arm!r} is empty.")
    check_limit("arms", len(arms), "Is this the arm?", f"Column {spec.arm!r}")
    stated = spec.control is not None and code_of(spec.control, arms, (), "`control`")
    return [arms.pop(likely_control(arms) if spec.control is None else stated), *arms]
