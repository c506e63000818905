"""Selection of a table's columns and rows by the spec, and the numbering of its people."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing, suggest
from pybridge.base.words import counted
from pybridge.table.cleaning import Cleaner, levels_of
from pybridge.table.distinct import NOT_TEXT
from pybridge.table.labels import key, matcher
from pybridge.table.reading_log import CellError, ReadingLog
from pybridge.table.size_limits import check_shape
from pybridge.table.spec import ColumnSpec
from pybridge.trial.spec import Spec, several

_DERIVATION = "DTYPE"  # ADaM's mark on a row that was not observed
_ADAM = ("USUBJID", "PARAMCD", "AVAL", "AVISIT")
_BLANKS = ("NA", "N/A", "NaN", "<NA>", "NULL", ".")  # as other programs write an empty cell


def no_column(name: str, table: pd.DataFrame) -> str:
    """The message for a column that the table lacks."""
    if not name.isascii() and any("\ufffd" in str(column) for column in table.columns):
        return f"There is no column {name!r}, and some names are not UTF-8. {NOT_TEXT.remedy}"
    return f"There is no column {name!r}. {suggest(name, table.columns)}"


def find_columns(table: pd.DataFrame, names: Sequence[str]) -> dict[str, list[int]]:
    """The positions of the columns that each name could mean: as spelled, or else in any case."""
    exact, loose = defaultdict(list), defaultdict(list)
    for position, header in enumerate(table.columns):
        exact[str(header)].append(position)
        if str(header) not in names:
            loose[key(header).casefold()].append(position)
    return {name: exact.get(name) or loose.get(key(name).casefold(), []) for name in names}


def select(table: pd.DataFrame, spec: Spec, log: ReadingLog, real: bool) -> pd.DataFrame:
    """The columns that the spec uses, in the table's order and the spec's spelling."""
    check_shape(*table.shape)
    needed = [*spec.named, *spec.filter, *spec.columns, *spec.estimand.columns]
    needed = needed if real else list(spec.named)
    if _without_events(table, spec):
        needed = [name for name in needed if name not in spec.estimand.columns]
    marks = [_DERIVATION] if derivation_column(table.columns) not in (None, *spec.filter) else []
    found = find_columns(table, list(dict.fromkeys([*needed, *spec.filter, *marks])))
    for name, positions in found.items():
        if not positions and name in needed and name not in spec.derived:
            log.problems.append(no_column(name, table))
        elif len(positions) > 1:
            log.problems.append(f"{len(positions)} columns are called {name!r}. Rename one.")
    if not len(table):
        log.problems.append("The table has no rows.")
    names = {positions[0]: name for name, positions in found.items() if len(positions) == 1}
    order = sorted(names)
    spelling = {table.columns[position]: names[position] for position in order}
    part = table.iloc[:, order].set_axis(list(spelling.values()), axis=1)
    part.attrs = {}  # pandas would copy them at every step
    if any(str(header).strip() != name for header, name in spelling.items() if name in needed):
        log.note("", "column names that differ in case are spelled as in the spec")
    return part


def _without_events(table: pd.DataFrame, spec: Spec) -> bool:
    """Whether it is like a synthetic table: it has no event column, nor any that could be one."""
    return set(map(str, table.columns)) <= {*spec.named, *spec.filter}


def filtered(table: pd.DataFrame, spec: Spec, cleaner: Cleaner) -> pd.DataFrame:
    """The rows that pass the spec's filter, on those of its columns that the table has."""
    keep, eligible = np.ones((2, len(table)), bool)  # the second allows derived rows
    for name in (name for name in spec.filter if name in table):
        wanted, derivation = several(spec.filter[name]), name.upper() == _DERIVATION
        labels = tuple(label for label in wanted if label != "")
        stated = ColumnSpec(levels=labels, missing_codes=_BLANKS * derivation)
        levels, ranks = levels_of(cleaner.clean(table[name], stated, naming=True))
        find = matcher(levels, cleaner.codes(name, levels))
        passing = [-1 if label == "" else find(label) for label in wanted]
        passes = np.isin(ranks, [rank for rank in passing if rank is not None])
        keep &= passes
        eligible &= passes | (derivation and "" in wanted)
        if not keep.any():
            raise InputError(
                f"No row passes [filter] once {name!r} must be {listing(wanted)}. "
                f"That column has {listing(levels) or 'only blanks'}."
            )
    if _DERIVATION in table and _DERIVATION not in (*spec.filter, *spec.baseline):
        _refuse_derived(table[_DERIVATION][keep], cleaner)
    if keep.all():
        return table
    message = f"the filter leaves out {counted(int((~keep).sum()), 'row')} of {len(keep):,}"
    if spec.ids and set(spec.ids) <= set(table.columns):
        person = number_people(table[list(spec.ids)])
        if (unseen := never_observed(person, keep, eligible)).any():
            table, keep = _emptied(table, unseen, spec), keep | unseen
            people = counted(int(unseen.sum()), "person", "people")
            cleaner.log.note("", f"kept {people} with only derived rows, as never observed")
        if spec.long and (lost := person.max() + 1 - len(np.unique(person[keep]))):
            message += f", and with them {counted(lost, 'person', 'people')}"
    cleaner.log.note("", message)
    return table[keep]


def _refuse_derived(marks: pd.Series, cleaner: Cleaner) -> None:
    derived = cleaner.clean(marks, ColumnSpec(missing_codes=_BLANKS), naming=True).notna()
    if derived.any():
        raise CellError(
            marks,
            derived.to_numpy(),
            ": these rows were derived (carried forward, averaged or imputed), not observed, "
            f'and hide the dropout. Add {_DERIVATION} = "" under [filter].',
        )


def never_observed(person: np.ndarray, keep: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """One row of each person whose rows are all derived. They dropped out, but were randomized."""
    rows = np.flatnonzero(eligible & ~np.isin(person, person[keep]))
    return np.isin(np.arange(len(person)), rows[np.unique(person[rows], return_index=True)[1]])


def _emptied(table: pd.DataFrame, rows: np.ndarray, spec: Spec) -> pd.DataFrame:
    """The table without these rows' measurements."""
    outcome = (spec.outcome,) if isinstance(spec.outcome, str) else ()
    table = table.copy()
    for name in {*spec.measured, *outcome} & set(table.columns):
        table[name] = table[name].where(~rows)
    return table


def derivation_column(columns: Iterable[Any]) -> str | None:
    """ADaM's DTYPE, in which any text marks a derived row. Lower case counts only in ADaM."""
    names = {str(name).strip().upper(): str(name) for name in columns}
    name = names.get(_DERIVATION)
    return name if name and (name.isupper() or set(_ADAM) & set(names)) else None


def number_people(ids: pd.DataFrame) -> np.ndarray:
    """Each row's person, counted from 0 in order of appearance."""
    person = np.zeros(len(ids), np.int64)
    for _, cells in ids.items():
        person = pd.factorize(person * (len(ids) + 1) + pd.factorize(cells)[0] + 1)[0]
    return person


def who(ids: pd.DataFrame, row: int) -> str:
    """A person's id, as messages show it."""
    cells = {name: levels_of(ids[name].iloc[[row]])[0] for name in ids}
    return ", ".join(f"{name} = {value[0] if value else ''}" for name, value in cells.items())


def first_values(values: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's first value that is not NaN, and the rows that hold a different one."""
    seen = np.flatnonzero(~np.isnan(values))
    first = np.full(person.max() + 1, np.nan)
    people, at = np.unique(person[seen], return_index=True)
    first[people] = values[seen[at]]
    return first, seen[values[seen] != first[person[seen]]]
