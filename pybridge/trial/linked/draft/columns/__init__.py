"""The step of a draft that gives every column a place. Each rule is proposed, and then verified."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.trial.linked.derive.derivations import ancestors
from pybridge.trial.linked.derive.rows import Rows, added_by, linked_rows
from pybridge.trial.linked.draft.columns import leftovers
from pybridge.trial.linked.draft.columns.across import across
from pybridge.trial.linked.draft.columns.added_rows import find_added, with_changes
from pybridge.trial.linked.draft.columns.placing import best, copy_or_constant, find_rules
from pybridge.trial.linked.draft.columns.row_order import sort_keys
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found
from pybridge.trial.linked.spec import LinkedSpec, Tables

__all__ = ["draft_columns", "why_empty"]

_SEARCHED = 100_000  # the rows of a table, beyond which rules are found in a sample of its people


def draft_columns(tables: Tables, spec: LinkedSpec) -> LinkedSpec:
    """The spec with each column copied, looked up, derived, modelled or empty, and added rows."""
    whole = linked_rows(tables, spec)[0]
    lots = np.random.default_rng(0).random(len(whole[spec.people]))
    with np.errstate(all="ignore"):
        for name in sorted(tables, key=lambda name: name != spec.people):
            rows = whole[name]
            if len(rows) > _SEARCHED and name != spec.people:
                rows = rows.take(np.flatnonzero(lots[rows.person] < _SEARCHED / len(rows)))
            spec = _drafted(rows, spec, name)
        sources = linked_rows(tables, spec)[1]
        return _across(spec, {name: ColumnSearch(sources[name], spec, name) for name in tables})


def why_empty(tables: Tables, spec: LinkedSpec, earlier: Mapping[str, str]) -> dict[str, str]:
    """The earlier reasons for leaving things out that still hold, and one for each empty column."""
    reasons = dict(earlier)
    for name, stated in spec.tables.items():
        for column in stated.derived:
            reasons.pop(f"{name}.{column}", None)
        for column in stated.empty:
            people = tables[name][spec.id][tables[name][column].notna()].nunique()
            few = f"under {MIN_CELL_SIZE} people have a value" if people else "it has no values"
            why = few if people < MIN_CELL_SIZE else "it is free text, or could identify people"
            reasons.setdefault(f"{name}.{column}", why)
    return reasons


def _drafted(rows: Rows, spec: LinkedSpec, name: str) -> LinkedSpec:
    """The spec with one table's added rows, order and columns."""
    source = rows
    if name != spec.people and len(rows):
        whole = ColumnSearch(rows, spec, name)
        names = [x for x in _unplaced(whole, ()) if not leftovers.is_free_text(whole, x)]
        spec = _changed(spec, name, added=find_added(whole, names), order=sort_keys(whole, names))
    if added := spec.tables[name].added:
        source = rows.take(np.flatnonzero(added_by(rows, added) < 0))
    spec = _placed(ColumnSearch(source, spec, name), rows)
    whole = ColumnSearch(rows, spec, name)
    added = tuple(with_changes(whole, source, k) for k in range(len(added)))
    return _changed(spec, name, added=added)


def _unplaced(search: ColumnSearch, fixed: Sequence[str]) -> list[str]:
    stated = search.stated
    placed = {*search.spec.ids, *stated.copied, *stated.looked_up, *stated.derived, *stated.empty}
    return [name for name in search.rows.names if name not in placed and name not in fixed]


def _placed(search: ColumnSearch, whole: Rows) -> LinkedSpec:
    """The spec with the columns of one table's source rows placed."""
    spec, stated = search.spec, search.stated
    values = getattr(stated, "values", ())
    movable = (*getattr(stated, "baseline", ()), *(values if len(values) > 1 else ()))
    fixed = [x for x in stated.structure if x not in movable]
    fixed += [spec.arm] * (search.name == spec.people)
    names = _unplaced(search, fixed)
    empty = [x for x in names if len(np.unique(whole.person[whole[x].known])) < MIN_CELL_SIZE]
    rules = {x: found for x in names if x not in empty and (found := copy_or_constant(search, x))}
    hidden = spec.tables[spec.people].empty
    empty += [x for x, rule in rules.items() if rule.place == "copied" and rule.rule in hidden]
    names = [x for x in names if x not in (*rules, *empty)]
    text = [x for x in names if leftovers.is_free_text(search, x)]
    names = [x for x in names if x not in text]
    if names or text or stated.empty:
        given = [x for x in (*fixed, *_theirs(search, rules)) if search.tally(x).distinct > 1]
        search.readable = [*given, *names]
        marks = [x for rule in stated.added for x in (rule.visit, *rule.set) if x]
        rules |= find_rules(search, given, names, marks)
        rules |= leftovers.rules_for_text(search, text)
        rules |= leftovers.formulas(search, fixed, [x for x in names if x not in rules], rules)
        rules |= leftovers.dates_from_ages(search)
        rules |= leftovers.dates_from_times(search, [x for x in names if x not in rules], rules)
    rules = {x: rule for x, rule in rules.items() if x not in empty}
    if values and set(values) <= {*rules, *empty}:
        rules.pop(values[0], None)
        empty = [x for x in empty if x != values[0]]
    empty += [x for x in text if x not in rules]
    modelled = [x for x in names if x not in (*stated.structure, *stated.modelled)]
    unique = stated.unique if set(stated.unique).isdisjoint(empty) else ()
    spec = _changed(spec, search.name, modelled=(*stated.modelled, *modelled), unique=unique)
    return _with_rules(spec, search, rules, empty)


def _theirs(search: ColumnSearch, rules: Mapping[str, Found]) -> list[str]:
    """The person's columns that a table's rules may read: those that none of its own hides."""
    spec, people = search.spec, search.spec.tables[search.spec.people]
    if search.name == spec.people:
        return []
    copied = search.stated.copied | {x: r.rule for x, r in rules.items() if r.place == "copied"}
    search.theirs = {x for x, origin in copied.items() if x == origin}
    names = [x for x in (spec.arm, *people.named) if x not in people.empty]
    return [x for x in names if not search.is_own(x) and not _only_renames(spec, x)]


def _only_renames(spec: LinkedSpec, name: str) -> bool:
    people = spec.tables[spec.people]
    return people.derived.get(name) in (spec.arm, *people.named)


def _across(spec: LinkedSpec, searches: Mapping[str, ColumnSearch]) -> LinkedSpec:
    """The spec with rules for the person's columns that other tables give."""
    people = searches[spec.people]
    stated = spec.tables[spec.people]
    for column in (*getattr(stated, "baseline", ()), *stated.modelled):
        others = {
            search: [
                x
                for x in (*table.structure, *table.modelled, *table.looked_up, *table.derived)
                if (spec.people, column) not in ancestors(spec, name, x)
            ]
            for name, search in searches.items()
            if (table := spec.tables[name]).kind in ("measures", "events") and len(search.rows)
        }
        if others and (found := best(across(people, column, others))):
            spec = _with_rules(spec, people, {column: found}, ())
    return spec


def _with_rules(
    spec: LinkedSpec, search: ColumnSearch, rules: Mapping[str, Found], empty: Sequence[str]
) -> LinkedSpec:
    """The spec with these columns moved from wherever they were."""
    stated, columns = spec.tables[search.name], list(search.rows.names)
    changes: dict[str, Any] = {}
    for place in ("copied", "looked_up", "derived"):
        held = getattr(stated, place) | {x: r.rule for x, r in rules.items() if r.place == place}
        changes[place] = {x: held[x] for x in columns if x in held}
    for place in {"baseline", "values", "modelled"} & set(stated.__struct_fields__):
        changes[place] = tuple(x for x in getattr(stated, place) if x not in (*rules, *empty))
    changes["empty"] = tuple(x for x in columns if x in (*stated.empty, *empty) and x not in rules)
    return _changed(spec, search.name, **changes)


def _changed(spec: LinkedSpec, name: str, **changes: Any) -> LinkedSpec:
    return replace(spec, tables=spec.tables | {name: replace(spec.tables[name], **changes)})
