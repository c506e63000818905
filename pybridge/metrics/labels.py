"""Variables as a reader knows them: by their labels, and at "week 12" rather than `head@12`."""

from collections import Counter

from pybridge.table.labels import words
from pybridge.trial.schema import Schema, Variable

_UNITS = ("hour", "day", "week", "month", "year", "cycle")


def visit_label(schema: Schema, variable: Variable) -> str:
    """The visit of a long table's repeated column. A number takes the unit in its column's name."""
    long = schema.layout.long
    if long is None or variable.slot is None:
        return ""
    visit = long.schedule[variable.slot]
    if isinstance(visit, str):
        return visit
    said = words(f"{long.column} {schema.layout.labels.get(long.column, '')}")
    unit = next((unit for unit in _UNITS if {unit, unit + "s"} & set(said)), "")
    return f"{unit or ('visit' if long.visit else 'time')} {visit:g}"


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
