"""From an array back to a table with the user's names, order, labels, precision and shape."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from pybridge.table.encoding import decode_column, decode_levels
from pybridge.table.number_parsing import TEXT
from pybridge.table.spec import Label
from pybridge.trial.schema import Schema, Variable

_MARK = "SYN"  # starts every id that pybridge issues


def decode(schema: Schema, values: np.ndarray, ids: pd.DataFrame | None = None) -> pd.DataFrame:
    """The table of these values. Without `ids`, fresh ones are issued.

    Its `attrs` hold the variable `labels` and the `codes` of value labels, for `write_table`.
    """
    layout, long = schema.layout, schema.layout.long
    columns: dict[str, Any] = {}
    codes: dict[str, dict[Label, float]] = {}
    person: Any = slice(None)
    by_variable = _transposed(values)
    if long:
        person, slot = visit_rows(schema, values)
        columns[long.column] = decode_levels(long.schedule, slot, ordered=True)
        codes[long.column] = dict(zip(long.schedule, layout.visit_codes, strict=False))
    for name in dict.fromkeys(variable.column for variable in schema.variables):
        indices = schema.of_column(name)
        variable = _merged([schema.variables[j] for j in indices])
        if variable.slot is None:
            cells = by_variable[indices[0]][person]
        else:
            grid = np.full((len(layout.schedule), len(values)), np.nan)
            for j in indices:
                grid[schema.variables[j].slot] = variable.recode(
                    schema.variables[j], by_variable[j]
                )
            cells = grid[slot, person]
        columns[name] = decode_column(variable, cells)
        codes[name] = dict(zip(variable.levels, variable.codes, strict=False))
    for constant in layout.constants:
        column, cells = constant.column, np.array(constant.cells, float)
        cells = cells[slot] if len(cells) > 1 else cells.repeat(len(slot if long else values))
        columns[column.name] = decode_column(column, cells)
        codes[column.name] = dict(zip(column.levels, column.codes, strict=False))
    unmodelled = [name for name in layout.id if name not in columns]
    for name in unmodelled:
        issued = _fresh(len(values), name == unmodelled[-1]) if ids is None else ids[name].array
        columns[name] = issued[person]
    table = pd.DataFrame({name: columns[name] for name in layout.columns}, copy=False)
    attrs = {"labels": dict(layout.labels), "codes": {name: x for name, x in codes.items() if x}}
    table.attrs = {key: content for key, content in attrs.items() if content}
    return table


def _transposed(values: np.ndarray) -> np.ndarray:
    """A copy with a row per variable, made in blocks that stay in the processor's cache."""
    copy = np.empty(values.shape[::-1])
    for start in range(0, len(values), 2048):
        copy[:, start : start + 2048] = values[start : start + 2048].T
    return copy


def visit_rows(schema: Schema, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The person and visit of each row. Somebody who came to no visit keeps an empty first row."""
    seen, possible = schema.attendance(values)
    rows = seen | possible if schema.layout.empty_rows else seen
    rows[:, 0] |= ~rows.any(axis=1)
    return np.nonzero(rows)


def _merged(visits: list[Variable]) -> Variable:
    """One variable with the levels of all, in an order that agrees with each where one can."""
    levels: list[Label] = list(visits[0].levels)
    for variable in visits[1:]:
        at = len(levels)
        for label in reversed(variable.levels):
            if label in levels:
                at = levels.index(label)
            else:
                levels.insert(at, label)
    stored = {x: code for v in visits for x, code in zip(v.levels, v.codes, strict=False)}
    limits = tuple(dict.fromkeys(limit for variable in visits for limit in variable.limits))
    return replace(visits[0].with_levels(tuple(levels), stored), limits=limits)


def _fresh(people: int, numbered: bool) -> Any:
    """New ids: SYN001, SYN002, ...; or SYN alone, for the other parts of a compound id."""
    if not numbered:
        return pd.array(pa.repeat(_MARK, people), TEXT)
    numbers = pa.array(np.arange(1, people + 1) + 10 ** len(str(people))).cast(pa.string())
    return pd.array(pc.binary_replace_slice(numbers, 0, 1, _MARK), TEXT)
