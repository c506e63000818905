"""Variables as a reader knows them: by their labels, and at "week 12" rather than `head@12`."""

from collections import Counter

from pybridge.table.labels import words
from pybridge.trial.schema import Schema, Variable

_UNITS = ("hour", "day", "week", "month", "year", "cycle")


def visit_label(schema: Schema, variable: Variable) -> str:
    """The visit of a long table's repeated column.

    A number takes the unit in its column's name. Without one it is read from the column that
    spells the visits out, as ADaM's AVISIT does for AVISITN.
    """
    long = schema.layout.long
    if long is None or variable.slot is None:
        return ""
    visit = long.schedule[variable.slot]
    if isinstance(visit, str):
        return visit
    said = words(f"{long.column} {schema.layout.labels.get(long.column, '')}")
    unit = next((unit for unit in _UNITS if {unit, unit + "s"} & set(said)), "")
    if not unit and (spelled := _spelled_visits(schema, long.column, len(long.schedule))):
        return spelled[variable.slot]
    return f"{unit or ('visit' if long.visit else 'time')} {visit:g}"


def _spelled_visits(schema: Schema, name: str, visits: int) -> list[str]:
    """The texts of a constant that has another at each visit: if it can, one named alike."""
    found: dict[str, list[str]] = {}
    for constant in schema.layout.constants:
        levels = constant.column.levels
        texts = [levels[int(code)] for code in constant.cells if levels and code is not None]
        if len({text for text in texts if isinstance(text, str)}) == visits > 1:
            found[constant.column.name] = list(map(str, texts))
    return found[max(found, key=name.startswith)] if found else []


def column_labels(schema: Schema) -> dict[str, str]:
    """Per column, the file's description of it. Without one of its own, it is the name."""
    given = schema.layout.labels
    shared = Counter(given.values())
    own = {name: label for name, label in given.items() if shared[label] == 1}
    return {v.column: own.get(v.column, v.column) for v in schema.variables}


def variable_labels(schema: Schema) -> list[str]:
    """Per variable, its column's label and its visit."""
    columns = column_labels(schema)
    return [
        " at ".join(filter(None, (columns[v.column], visit_label(schema, v))))
        for v in schema.variables
    ]
