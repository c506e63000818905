"""Identifiers, such as a sample's number, among the columns of rows that would be modelled."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.identifiers import drop_identifiers
from pybridge.trial.linked.derive.derivations import ancestors
from pybridge.trial.linked.spec import LinkedSpec, Measures, People, Tables


def without_identifiers(tables: Tables, spec: LinkedSpec) -> tuple[LinkedSpec, dict[str, str]]:
    """The spec with those columns empty, as are any made from them, and the reason for each.

    This comes after the search for rules, so that a term's dictionary code is still looked up.
    """
    drafted, reasons = dict(spec.tables), dict[str, str]()
    for name, stated in spec.tables.items():
        table = tables[name]
        if isinstance(stated, People) or table.empty:
            continue
        values = stated.values if isinstance(stated, Measures) and not stated.parameter else ()
        names = [x for x in (*stated.modelled, *values) if x not in stated.unique]
        plan = DraftSpec(
            {"arm": spec.id, "id": spec.id}, {}, dict(table[[spec.id, *names]].items())
        )
        # Labels that vary within people, such as low-level terms, were judged by their rarity.
        varied = (
            table[names].select_dtypes("category").groupby(table[spec.id]).nunique() > 1
        ).any()
        drop_identifiers(plan, [spec.id, *varied.index[varied]])
        found = plan.left_out
        if values and set(values) <= set(found):
            del found[values[0]]
        changes: dict[str, Any] = {
            place: tuple(x for x in getattr(stated, place) if x not in found)
            for place in ("modelled", *["values"] * bool(values))
        }
        drafted[name] = replace(stated, empty=(*stated.empty, *found), **changes)
        reasons |= {f"{name}.{column}": why for column, why in found.items()}
    for name, stated in spec.tables.items():
        made = _made_from(spec, name, reasons)
        drafted[name] = replace(
            drafted[name],
            looked_up={x: keys for x, keys in stated.looked_up.items() if x not in made},
            derived={x: text for x, text in stated.derived.items() if x not in made},
            empty=(*drafted[name].empty, *made),
        )
        reasons |= {f"{name}.{x}": "it is made from an identifier" for x in made}
    return replace(spec, tables=drafted), reasons


def _made_from(spec: LinkedSpec, name: str, emptied: Collection[str]) -> list[str]:
    """A table's columns whose rule reads one of these, each named as "table.column"."""
    stated = spec.tables[name]
    return [
        column
        for column in (*stated.looked_up, *stated.derived)
        if any(".".join(read) in emptied for read in ancestors(spec, name, column))
    ]
