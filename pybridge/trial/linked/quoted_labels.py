"""The labels that a spec's rules quote. A misspelt one would pick no row, and say nothing."""

from collections.abc import Iterator

from pybridge.base.errors import located
from pybridge.table.expressions import literal, quote
from pybridge.trial.linked.derive.formulas import check
from pybridge.trial.linked.derive.rows import linked_rows
from pybridge.trial.linked.spec import Events, LinkedSpec, Tables, Times
from pybridge.trial.spec import several


def refuse_unknown_labels(tables: Tables, spec: LinkedSpec) -> None:
    """Refuse a rule that compares a column of the real tables with a label that it lacks."""
    rows, _ = linked_rows({name: table[:0] for name, table in tables.items()}, spec)
    for name in spec.tables:
        for key, table, text in _rules(spec, name):
            if text:
                with located(f"[tables.{name}] {key}"):
                    check(text, rows[table])


def _rules(spec: LinkedSpec, name: str) -> Iterator[tuple[str, str, str | None]]:
    """A table's formulas, each after its key and the table whose rows it reads."""
    stated = spec.tables[name]
    yield from ((column, name, text) for column, text in stated.derived.items())
    yield from (("added", name, rule.where) for rule in stated.added)
    if isinstance(stated, Events):
        yield "until", spec.people, stated.until
        for link in stated.links:
            yield "links", spec.people, link.person
            if link.column and isinstance(link.value, str):
                yield "links", name, _has(link.column, link.value)
    if isinstance(stated, Times):
        for label in several(stated.event_value):
            if isinstance(label, str):
                yield "event_value", name, _has(stated.event, label)
        for key, x in stated.endpoints.items():
            yield from ((key, x.table or spec.people, text) for text in (x.where, x.time))
            yield from ((key, spec.people, text) for text in (x.censored, x.by))


def _has(column: str, label: str) -> str:
    return f"{quote(column)} == {literal(label)}"
