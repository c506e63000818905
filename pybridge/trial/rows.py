"""Which rows count, and whose they are: the spec's columns, its filter, the ids and the arm."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing, suggest
from pybridge.base.words import counted
from pybridge.trial.cells import Cleaner, levels_of
from pybridge.trial.findings import CellError, Findings
from pybridge.trial.labels import key, matcher
from pybridge.trial.limits import check_shape
from pybridge.trial.spec import ColumnSpec, Spec, several

_DERIVATION = "DTYPE"  # ADaM's mark on a row that was not observed
_ADAM = ("USUBJID", "PARAMCD", "AVAL", "AVISIT")
_BLANKS = ("NA", "N/A", "NaN", "<NA>", "NULL", ".")  # as other programs write an empty cell


def find_columns(table: pd.DataFrame, names: Sequence[str]) -> dict[str, list[int]]:
    """The positions of the columns that each name could mean: as spelled, or else in any case."""
    exact, loose = defaultdict(list), defaultdict(list)
    for position, header in enumerate(table.columns):
        exact[str(header)].append(position)
        if str(header) not in names:
            loose[key(header).casefold()].append(position)
    return {name: exact.get(name) or loose.get(key(name).casefold(), []) for name in names}


def select(table: pd.DataFrame, spec: Spec, findings: Findings, real: bool) -> pd.DataFrame:
    """The columns that the spec uses, in the table's order and the spec's spelling."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"A trial is made from a DataFrame, not a {type(table).__name__}. "
            "For a file, call read_trial."
        )
    check_shape(*table.shape)
    needed = [*spec.named, *spec.filter, *spec.columns] if real else spec.named
    marks = [_DERIVATION] if derivation_column(table.columns) not in (None, *spec.filter) else []
    found = find_columns(table, list(dict.fromkeys([*needed, *spec.filter, *marks])))
    for name, positions in found.items():
        if not positions and name in needed:
            findings.problems.append(f"There is no column {name!r}. {suggest(name, table.columns)}")
        elif len(positions) > 1:
            findings.problems.append(f"{len(positions)} columns are called {name!r}. Rename one.")
    if not len(table):
        findings.problems.append("The table has no rows.")
    names = {positions[0]: name for name, positions in found.items() if len(positions) == 1}
    order = sorted(names)
    spelling = {table.columns[position]: names[position] for position in order}
    part = table.iloc[:, order].set_axis(list(spelling.values()), axis=1)
    part.attrs = {}  # pandas would copy them at every step
    if any(str(header).strip() != name for header, name in spelling.items() if name in needed):
        findings.note("", "column names that differ in case are spelled as in the spec")
    return part


def filtered(table: pd.DataFrame, spec: Spec, cleaner: Cleaner) -> pd.DataFrame:
    """The rows that pass the spec's filter, on those of its columns that the table has."""
    keep = np.ones(len(table), bool)
    for name in (name for name in spec.filter if name in table):
        wanted = several(spec.filter[name])
        blanks = _BLANKS if name.upper() == _DERIVATION else ()
        stated = ColumnSpec(levels=tuple(x for x in wanted if x != ""), missing_codes=blanks)
        levels, ranks = levels_of(cleaner.clean(table[name], stated, naming=True))
        find = matcher(levels, cleaner.codes(name, levels))
        passing = [-1 if label == "" else find(label) for label in wanted]
        keep &= np.isin(ranks, [rank for rank in passing if rank is not None])
        if not keep.any():
            raise InputError(
                f"No row passes [filter] once {name!r} must be {listing(wanted)}. "
                f"That column has {listing(levels) or 'only blanks'}."
            )
    if _DERIVATION in table and _DERIVATION not in (*spec.filter, *spec.baseline):
        marks = cleaner.clean(table[_DERIVATION], ColumnSpec(missing_codes=_BLANKS), naming=True)
        if (derived := keep & marks.notna().to_numpy()).any():
            raise CellError(
                table[_DERIVATION],
                derived,
                ": these rows were derived (carried forward, averaged or imputed), not observed, "
                f'and hide the dropout. Add {_DERIVATION} = "" under [filter].',
            )
    if keep.all():
        return table
    message = f"the filter leaves out {counted(int((~keep).sum()), 'row')} of {len(keep):,}"
    if spec.long and set(spec.ids) <= set(table.columns):
        ids = table[list(spec.ids)]
        lost = len(ids.drop_duplicates()) - len(ids[keep].drop_duplicates())
        message += f", and with them {counted(lost, 'person', 'people')}" if lost else ""
    cleaner.findings.note("", message)
    return table[keep]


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
    """A person, for a message."""
    cells = {name: levels_of(ids[name].iloc[[row]])[0] for name in ids}
    return ", ".join(f"{name} = {value[0] if value else ''}" for name, value in cells.items())


def first_values(values: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's first value that is not NaN, and the rows that hold a different one."""
    seen = np.flatnonzero(~np.isnan(values))
    first = np.full(person.max() + 1, np.nan)
    people, at = np.unique(person[seen], return_index=True)
    first[people] = values[seen[at]]
    return first, seen[values[seen] != first[person[seen]]]
