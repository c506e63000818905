"""Another set of tables in the real trial's types. What is wrong with it is scored, not refused."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError, suggest
from pybridge.metrics.score import GradedScore, grade
from pybridge.metrics.verdict.faults import KINDS
from pybridge.table.cleaning import Cleaner, levels_of
from pybridge.table.labels import matcher
from pybridge.table.reading_log import ReadingLog
from pybridge.table.size_limits import check_shape
from pybridge.table.spec import ColumnSpec, ColumnType, Label
from pybridge.trial.linked.spec import LinkedSpec, People, Tables
from pybridge.trial.linked.trial import LinkedTrial, people_of, person_numbers
from pybridge.trial.rows import find_columns

_TYPES: dict[str, ColumnType] = {"f": "continuous", "M": "date", "m": "time"}
_LARGEST = 1e15  # times the real values; a number beyond it is unreadable, as its powers overflow


class OtherTables(NamedTuple):
    """Synthetic or held-out tables, each with all of the real one's columns."""

    tables: Tables  # clean: the rows of the people who have an arm
    whole: Tables  # with every row; the ids that lead to no such person are numbered after theirs
    ids: dict[str, pd.Series]  # per id column, its values in all tables
    not_compared: dict[str, pd.Series]  # the columns, as "table.column", that the real ones lack
    faults: list[GradedScore]  # of its layout and its keys
    with_unassigned: "OtherTables | None" = None  # as controls, if either side has such people

    def lacking(self, spec: LinkedSpec) -> list[str]:
        """The tables and columns that are missing or unreadable, less those that stay empty."""
        empty = {f"{name}.{column}" for name, x in spec.tables.items() for column in x.empty}
        return [
            r.variable
            for r in self.faults
            if r.metric in KINDS["layout"] and r.variable not in empty
        ]


def read_like(real: LinkedTrial, given: Mapping[str, pd.DataFrame]) -> OtherTables:
    """The tables, of which only the people's must be there, with its id and its arm."""
    other, everybody = _read(real, given, None), real.with_unassigned()
    people = real.spec.people
    if everybody is real and len(other.whole[people]) == len(other.tables[people]):
        return other
    return other._replace(with_unassigned=_read(everybody, given, real.arms[0]))


def _read(real: LinkedTrial, given: Mapping[str, pd.DataFrame], arm: Label | None) -> OtherTables:
    """People without an arm get this one, if any."""
    spec, known = real.spec, {str(name).casefold(): table for name, table in given.items()}
    people = spec.tables[spec.people]
    source = (isinstance(people, People) and people.from_table) or spec.people
    if source.casefold() not in known:
        raise InputError(f"There is no table {source!r}. {suggest(source, given)}")
    other = OtherTables({}, {}, {}, {}, [])
    clean = {n: _cleaned(real, n, known.pop(n.casefold(), None), other) for n in real.layouts}
    other.not_compared.update(
        (f"{name}.{column}", cells) for name in known for column, cells in known[name].items()
    )
    if source != spec.people:
        clean[spec.people] = people_of(clean, source, spec)
    if arm is not None:
        clean[spec.people] = clean[spec.people].fillna({spec.arm: arm})
    for column in spec.ids:
        if held := [table[column] for table in clean.values() if column in table]:
            other.ids[column] = pd.Series(np.concatenate(held))
    everybody = clean[spec.people][spec.id]
    assigned = (clean[spec.people][spec.arm].notna() & everybody.notna()).to_numpy()
    assigned = assigned & ~everybody.duplicated().to_numpy()
    count = int(assigned.sum())
    number = np.append(np.where(assigned, np.cumsum(assigned) - 1, -1), -1)
    for name, stated in spec.tables.items():
        table = clean[name]
        found = person_numbers(table[spec.id], everybody)
        repeated = table[list(stated.key or ())].assign(**{spec.id: found}).duplicated()
        repeated = repeated.to_numpy() & (found >= 0) & (stated.key is not None)
        other.faults.append(_fault("orphan_rows", name, int((found < 0).sum())))
        if stated.key is not None:
            other.faults.append(_fault("repeated_keys", name, int(repeated.sum())))
        strays = count + pd.factorize(table[spec.id], use_na_sentinel=False)[0]
        person = np.where(number[found] < 0, strays, number[found])
        other.whole[name] = table = table.assign(**{c: person for c in spec.ids if c in table})
        kept = (person < count) & ~(repeated & isinstance(stated, People))
        other.tables[name] = table[kept].reset_index(drop=True)
    return other


def _fault(metric: str, subject: str, count: int) -> GradedScore:
    return GradedScore("observed", metric, subject, 1.0 * count, "", 0, 0, grade(count > 0, True))


def _cleaned(
    real: LinkedTrial, name: str, given: pd.DataFrame | None, other: OtherTables
) -> pd.DataFrame:
    """One table with the real one's columns and types. Its ids are objects."""
    spec, stated, like = real.spec, real.spec.tables[name], real.tables[name]
    if given is None:
        other.faults.append(_fault("missing_table", name, 1))
        return like[:0].astype({column: object for column in spec.ids if column in like})
    check_shape(*given.shape)
    cleaner = Cleaner(given, ReadingLog(), stated.file, spec.missing_codes, spec.ids)
    table = pd.DataFrame(given, copy=False).reset_index(drop=True)
    table.attrs = {}  # pandas would copy them at every step
    headers = [(column == spec.id and stated.id) or column for column in like]
    places, columns = find_columns(table, headers), {}
    unused = set(range(table.shape[1]))
    for column, header in zip(like, headers, strict=True):
        cells = pd.Series(np.nan, table.index)
        if places[header]:
            cells = table.iloc[:, places[header][0]]
            unused.remove(places[header][0])
        else:
            other.faults.append(_fault("missing_column", f"{name}.{column}", 1))
        if column in spec.ids:
            with suppress(InputError):
                cells = cleaner.ids(cells)
            columns[column] = cells.astype(object)
            continue
        columns[column], readable = _like(cells, like[column], cleaner, stated.columns.get(column))
        if like[column].isna().all() and (not readable or columns[column].notna().any()):
            other.not_compared[f"{name}.{column}"] = cells
        elif not readable:
            other.faults.append(_fault("unreadable_column", f"{name}.{column}", 1))
    other.not_compared.update((f"{name}.{table.columns[j]}", table.iloc[:, j]) for j in unused)
    return pd.DataFrame(columns, copy=False)


def _like(
    cells: pd.Series, real: pd.Series, cleaner: Cleaner, stated: ColumnSpec | None
) -> tuple[pd.Series, bool]:
    """The cells in the real column's type, and whether all of them could be read so."""
    labelled, stated = isinstance(real.dtype, pd.CategoricalDtype), stated or ColumnSpec()
    if labelled:
        stated = replace(stated, type="categorical", levels=(*(stated.levels or ()), "NA"))
        if "NA" not in real.cat.categories:
            stated = replace(stated, missing_codes=(*stated.missing_codes, "NA"))
    else:
        stated = replace(stated, type=_TYPES[real.dtype.kind], levels=None)
    for unreadable in (stated.unreadable, "missing"):
        with suppress(InputError):
            clean = cleaner.clean(cells, replace(stated, unreadable=unreadable), labelled)
            if labelled:
                return _relabelled(clean, real), unreadable == stated.unreadable
            if (
                clean.dtype == real.dtype == float
                and (wild := clean.abs() > _LARGEST * (1 + real.abs().max())).any()
            ):
                return clean.mask(wild), False
            if clean.dtype.kind == real.dtype.kind:
                return clean, unreadable == stated.unreadable
    return real[:0].reindex(cells.index), bool(cells.isna().all())


def _relabelled(cells: pd.Series, real: pd.Series) -> pd.Series:
    """Labels in their real spelling and order, with the new ones after them."""
    known = real.cat.categories.tolist()
    (labels, ranks), find = levels_of(cells), matcher(tuple(known))
    codes = []
    for label in labels:
        if (code := find(label)) is None:
            code = len(known)
            known.append(label)
        codes.append(code)
    kind = pd.CategoricalDtype(pd.Index(known, dtype=object), real.cat.ordered)
    return pd.Series(pd.Categorical.from_codes(np.array([*codes, -1])[ranks], dtype=kind))
