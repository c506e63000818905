"""The step of a draft that gives every column a place. Each rule is proposed, and then verified."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from pybridge.trial.linked.derive.derivations import ancestors
from pybridge.trial.linked.derive.rows import linked_rows
from pybridge.trial.linked.draft.columns import leftovers
from pybridge.trial.linked.draft.columns.across import across
from pybridge.trial.linked.draft.columns.added_rows import find_added, with_changes
from pybridge.trial.linked.draft.columns.placing import best, copy_or_constant, find_rules
from pybridge.trial.linked.draft.columns.row_order import sort_keys
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found
from pybridge.trial.linked.spec import LinkedSpec, Tables

__all__ = ["draft_columns"]


def draft_columns(tables: Tables, spec: LinkedSpec) -> LinkedSpec:
    """The spec with each column copied, looked up, derived, modelled or empty, and added rows."""
    with np.errstate(all="ignore"):
        whole, _ = linked_rows(tables, spec)
        for name in (name for name in tables if name != spec.people and len(tables[name])):
            search = ColumnSearch(whole[name], spec, name)
            names = [x for x in _unplaced(search, ()) if not leftovers.is_free_text(search, x)]
            spec = _changed(spec, name, added=find_added(search, names))
            spec = _changed(spec, name, order=sort_keys(search, names))
        whole, sources = linked_rows(tables, spec)
        searches = {}
        for name in sorted(tables, key=lambda name: name != spec.people):
            searches[name] = ColumnSearch(sources[name], spec, name)
            spec = _placed(searches[name])
            for k in range(len(spec.tables[name].added)):
                added = list(spec.tables[name].added)
                added[k] = with_changes(ColumnSearch(whole[name], spec, name), sources[name], k)
                spec = _changed(spec, name, added=tuple(added))
        return _across(spec, searches)


def _unplaced(search: ColumnSearch, fixed: Sequence[str | None]) -> list[str]:
    stated = search.stated
    placed = {*search.spec.ids, *stated.copied, *stated.looked_up, *stated.derived, *stated.empty}
    return [name for name in search.rows.names if name not in placed and name not in fixed]


def _placed(search: ColumnSearch) -> LinkedSpec:
    """The spec with one table's columns placed."""
    spec, stated, rows = search.spec, search.stated, search.rows
    values = getattr(stated, "values", ())
    movable = (*getattr(stated, "baseline", ()), *(values if len(values) > 1 else ()))
    fixed = [x for x in stated.structure if x not in movable]
    fixed += [spec.arm] * (search.name == spec.people)
    marks = [x for rule in stated.added for x in (rule.visit, *rule.set) if x]
    names = _unplaced(search, fixed)
    empty = [x for x in names if x not in marks and not rows[x].known.any()]
    names = [x for x in names if x not in empty]
    rules = {x: found for x in names if (found := copy_or_constant(search, x))}
    people = spec.tables[spec.people]
    empty += [
        x for x, rule in rules.items() if rule.place == "copied" and rule.rule in people.empty
    ]
    theirs = [x for x in people.named if x not in people.empty and search.name != spec.people]
    same = [x for x in (spec.arm, *theirs) if rules.get(x) == Found("copied", x)]
    same += [x for x, origin in stated.copied.items() if x == origin]
    search.theirs = set(same)
    theirs = [x for x in (spec.arm, *theirs) if x not in rows.names or x in same]
    theirs = [x for x in theirs if not _only_renames(spec, x)]
    given = [x for x in (*fixed, *theirs) if len(rows) and search.tally(x).distinct > 1]
    names = [x for x in names if x not in rules]
    text = [x for x in names if leftovers.is_free_text(search, x)]
    rules |= find_rules(search, given, [x for x in names if x not in text], marks)
    readable = [*given, *(x for x in names if x not in text)]
    rules |= leftovers.rules_for_text(search, text, readable)
    rules |= leftovers.formulas(
        search, fixed, [x for x in names if x not in (*rules, *text)], rules
    )
    rules |= leftovers.dates_from_ages(search, readable)
    rules = {x: rule for x, rule in rules.items() if x not in empty}
    if values and set(values) <= set(rules):
        del rules[values[0]]
    empty += [x for x in text if x not in rules]
    modelled = [x for x in names if x not in (*rules, *empty, *stated.structure)]
    spec = _changed(spec, search.name, modelled=tuple(dict.fromkeys([*stated.modelled, *modelled])))
    return _with_rules(spec, search, rules, empty)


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
