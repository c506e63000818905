"""From source tables, which hold only what is modelled, to whole tables, and back."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.base.errors import InputError
from pybridge.table.rules import in_dependency_order
from pybridge.trial.linked.derive.added import copies
from pybridge.trial.linked.derive.cells import Cells, Form, groups, stacked
from pybridge.trial.linked.derive.formulas import columns_read, evaluate, in_order, is_grouped
from pybridge.trial.linked.derive.lookups import Lookup
from pybridge.trial.linked.derive.rows import Rows, added_by, linked_rows
from pybridge.trial.linked.spec import LinkedSpec, Tables, TableSpec


def source_tables(tables: Tables, spec: LinkedSpec) -> Tables:
    """Each table's id, arm, structure and `modelled` columns, on the rows that no rule adds."""
    whole, _ = linked_rows(tables, spec)
    sources = {}
    for name, table in tables.items():
        stated = spec.tables[name]
        drawn = {spec.id, *stated.structure, *stated.modelled}
        drawn |= {spec.arm} if name == spec.people else set()
        kept = table[[x for x in table if x in drawn and x not in _made(stated)]]
        if stated.added:
            kept = kept[added_by(whole[name], stated.added) < 0].reset_index(drop=True)
            labelled = kept.select_dtypes("category").items()
            kept = kept.assign(**{x: cells.cat.remove_unused_categories() for x, cells in labelled})
        sources[name] = kept
    return sources


def parents(spec: LinkedSpec, table: str, column: str) -> Iterator[tuple[str, str]]:
    """The tables and columns that a column's rule reads. "" stands for a table's rows."""
    stated = spec.tables[table]
    if column in stated.copied:
        yield spec.people, stated.copied[column]
    read = [(None, name) for name in stated.looked_up.get(column, ())]
    yield from _resolved(spec, table, [*read, *columns_read(stated.derived.get(column, "0"))])


def ancestors(spec: LinkedSpec, table: str, column: str) -> set[tuple[str, str]]:
    """A column, and all that its rule rests on, each after its table."""
    found, waiting = set(), [(table, column)]
    while waiting:
        if (read := waiting.pop()) not in found:
            found.add(read)
            waiting += parents(spec, *read) if read[0] in spec.tables else ()
    return found


def tables_read(spec: LinkedSpec, table: str, column: str) -> set[str]:
    """The tables without which a column cannot be made, in the added rows too."""
    return _needed(spec, table, column) | _needed_to_add(spec, table)


class Derivations(Document):
    """What the rules of a spec need to know of the real tables, under disclosure control."""

    forms: dict[str, dict[str, Form]]  # of each table's columns, in their order
    lookups: dict[str, dict[str, Lookup]]

    @classmethod
    def learn(cls, tables: Tables, spec: LinkedSpec) -> "Derivations":
        """Learn the columns' types and the lookups, and refuse a rule that cannot be followed."""
        _refuse_cycles(spec)
        whole, sources = linked_rows(tables, spec)
        forms: dict[str, dict[str, Form]] = {}
        lookups: dict[str, dict[str, Lookup]] = {}
        for name, rows in whole.items():
            stated = spec.tables[name]
            forms[name] = {
                x: rows[x].form if x in _made(stated) else Form(rows[x].kind) for x in rows.names
            }
            lookups[name], added = {}, added_by(rows, stated.added)
            for column, keys in stated.looked_up.items():
                again = [k for k, rule in enumerate(stated.added) if column in rule.recomputed]
                own = rows.take(np.flatnonzero(np.isin(added, [-1, *again]))) if again else None
                own = sources[name] if own is None else own
                with _blaming(name, column):
                    found = Lookup.learn(own[column], [own[key] for key in keys], own.person)
                lookups[name][column] = found
        learned = cls(forms, lookups)
        learned.complete({name: table[:0] for name, table in tables.items()}, spec)
        return learned

    def complete(
        self, sources: Tables, spec: LinkedSpec, only: Mapping[str, Collection[str]] | None = None
    ) -> Tables:
        """The whole tables. What needs a table that is not given is left out.

        With `only`, just those tables are made, with the id and those of their columns. Their
        columns may be the person's, and their rows are not sorted.
        """
        linked: dict[str, Rows] = {}
        for name, table in sources.items():
            linked[name] = self._source_rows(table, spec, name, linked)
        # Ties are broken by the rows' order, so the rules must see the order that is written.
        for name in (name for name in sources if name != spec.people):
            keys = takewhile(partial(_is_plain, spec, name), spec.tables[name].order)
            with _blaming(name, "order"):
                index = in_order(0 * linked[name].person, [linked[name][key] for key in keys])
            if (np.diff(index) < 0).any():
                linked[name] = self._source_rows(sources[name].take(index), spec, name, linked)
        tables = {}
        for name in sources if only is None else only:
            stated, rows = spec.tables[name], self._with_added(linked[name], spec, name)
            wanted = self.forms[name] if only is None else dict.fromkeys([spec.id, *only[name]])
            wanted = {
                x: None
                for x in wanted
                if _needed(spec, name if x in rows.names else spec.people, x) <= set(sources)
            }
            index = np.arange(len(rows))
            if only is None and name != spec.people:
                order = [x for x in stated.order or (spec.id,) if x in wanted]
                with _blaming(name, "order"):
                    index = in_order(np.zeros(len(rows), int), [rows[x] for x in order])
            columns = {x: rows.person if x in spec.ids else rows[x].array() for x in wanted}
            tables[name] = pd.DataFrame({x: columns[x][index] for x in wanted}, copy=False)
        return tables

    def broken(self, tables: Tables, spec: LinkedSpec) -> dict[str, dict[str, np.ndarray]]:
        """For each table and each column that has a rule, which rows of whole tables break it.

        A key that its lookup does not list breaks nothing. A rule that adds rows is listed under
        "added rows 1" and so on, and is broken by an added row that it would not have added.
        """
        whole, sources = linked_rows(tables, spec)
        found: dict[str, dict[str, np.ndarray]] = {}
        for name, rows in whole.items():
            stated, own = spec.tables[name], sources[name]
            added, found[name] = added_by(rows, stated.added), {}
            for column in _made(stated):
                if _needed(spec, name, column) <= set(tables):
                    result, told = self._result(own, spec, name, column)
                    found[name][column] = wrong = np.zeros(len(rows), bool)
                    wrong[added < 0] = own[column].differ(result, self.forms[name][column]) & told
            expected = self._with_added(own, spec, name)
            for k, rule in enumerate(stated.added):
                names = dict.fromkeys([*stated.structure, *rule.set, *filter(None, [rule.visit])])
                both = [stacked([rows[x], expected[x]]) for x in names if x in self.forms[name]]
                code = groups(np.append(rows.person, expected.person), both)
                lacking = ~np.isin(code[: len(rows)], code[len(rows) :])
                found[name][f"added rows {k + 1}"] = lacking & (added == k)
        return found

    def _source_rows(
        self, table: pd.DataFrame, spec: LinkedSpec, name: str, linked: dict[str, Rows]
    ) -> Rows:
        made, forms = _made(spec.tables[name]), self.forms[name]

        def make(rows: Rows, column: str) -> Cells:
            if column in made:
                return self._result(rows, spec, name, column)[0].conformed(forms[column])
            if column in spec.ids:
                return Cells(rows.person.astype(float))
            if column in table and column not in spec.tables[name].empty:
                cells = Cells.of(table[column])
                return cells.conformed(forms[column]) if forms[column].kind != "number" else cells
            return Cells(np.full(len(rows), np.nan)).conformed(forms[column])

        return Rows(table[spec.id].to_numpy(np.int64), forms, make, linked, spec.people)

    def _result(
        self, rows: Rows, spec: LinkedSpec, name: str, column: str
    ) -> tuple[Cells, np.ndarray | bool]:
        """What a column's rule gives, and the rows for which it can tell."""
        stated = spec.tables[name]
        with _blaming(name, column):
            if column in stated.copied:
                return rows.people[stated.copied[column]][rows.person], True
            if column in stated.derived:
                return evaluate(stated.derived[column], rows), True
            keys = [rows[key] for key in stated.looked_up[column]]
            return self.lookups[name][column].find(keys, len(rows), self.forms[name][column].kind)

    def _with_added(self, source: Rows, spec: LinkedSpec, name: str) -> Rows:
        """The source rows, and below them the rows that each rule adds."""
        stated = spec.tables[name]
        if not stated.added or not _needed_to_add(spec, name) <= set(source.tables):
            return source
        with _blaming(name, "added"):
            parts = [copies(rule, source, stated) for rule in stated.added]
        index = np.concatenate([np.arange(len(source)), *(copied for copied, _ in parts)])
        edges = np.cumsum([len(source), *(len(copied) for copied, _ in parts)])

        def make(rows: Rows, column: str) -> Cells:
            cells = [source[column]]
            for k, (rule, (copied, changed)) in enumerate(zip(stated.added, parts, strict=True)):
                if column in changed:
                    cells.append(changed[column])
                elif column in rule.recomputed and column in _made(stated):
                    again = self._result(rows, spec, name, column)[0]
                    own = np.arange(edges[k], edges[k + 1])
                    cells.append(again[own].conformed(self.forms[name][column]))
                else:
                    cells.append(source[column][copied])
            return stacked(cells)

        return source.like(source.person[index], make)


def _made(stated: TableSpec) -> dict[str, object]:
    return {**stated.copied, **stated.looked_up, **stated.derived}


def _is_plain(spec: LinkedSpec, table: str, column: str) -> bool:
    """Whether a column rests on nothing but its own row and the person's."""
    reads = (read for read in ancestors(spec, table, column) if read[0] in spec.tables)
    return not any(is_grouped(spec.tables[name].derived.get(x, "0")) for name, x in reads)


def _needed(spec: LinkedSpec, table: str, column: str) -> set[str]:
    return {name for name, _ in ancestors(spec, table, column) if name in spec.tables}


def _needed_to_add(spec: LinkedSpec, table: str) -> set[str]:
    texts = [x for rule in spec.tables[table].added for x in (rule.where, *rule.order) if x]
    reads = (read for text in texts for read in _resolved(spec, table, columns_read(text)))
    return set().union(*(_needed(spec, *read) for read in reads))


def _resolved(
    spec: LinkedSpec, table: str, reads: Iterable[tuple[str | None, str]]
) -> Iterator[tuple[str, str]]:
    """The table of each column that is read: the person's, if the one that is named lacks it."""
    for other, name in reads:
        owner = spec.tables.get(other or table)
        own = not name or owner is None or name in owner.named
        yield (other or table) if own else spec.people, name


def _refuse_cycles(spec: LinkedSpec) -> None:
    reads = {}
    for name, stated in spec.tables.items():
        for column in _made(stated):
            with _blaming(name, column):
                reads[f"{name}.{column}"] = [".".join(read) for read in parents(spec, name, column)]
    in_dependency_order(reads)


@contextmanager
def _blaming(table: str, column: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith("[tables."):
            raise
        raise InputError(f"[tables.{table}] {column}: {error}") from None
