"""Columns that say nothing of a person, such as a study's name. They are copied, not modelled."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import InputError
from pybridge.table.column import Column
from pybridge.table.encoding import encode_column
from pybridge.trial.people import PeopleRows
from pybridge.trial.rows import derivation_column
from pybridge.trial.schema import Constant


def read_constant(people: PeopleRows, name: str) -> Constant:
    """A column that is the same in every row, or in every row of each visit, or empty."""
    spec, table = people.spec, people.table
    visits = people.row_at.T if spec.long else np.arange(len(table))[None]
    observed = np.ones(len(table), bool)
    if (marks := derivation_column(spec.filter)) and spec.filter[marks] == "":
        # The filter keeps a derived row of somebody who was never observed.
        observed = people.cleaner.clean(table[marks], spec.column(marks)).isna().to_numpy()
    rows = [at[(at >= 0) & observed[at]] for at in visits]
    used = np.concatenate(rows)
    stated = spec.column(name)
    cells = people.cleaner.clean(table[name].iloc[used], stated)
    if cells.isna().all():
        text = not pd.api.types.is_numeric_dtype(table[name])
        return Constant(Column(name, "categorical", ("",) * text), (None,))
    if cells.dtype.kind not in "Mm" and stated.type is None:
        stated = replace(stated, type="categorical")
    column, values = encode_column(people.cleaner, cells, stated)
    found: list[float | None] = []
    for at, own in zip(rows, np.split(values, np.cumsum([len(x) for x in rows])), strict=False):
        distinct = np.unique(own)
        if len(distinct) > 1:
            first, other = table.index[at[[0, np.argmax(pd.factorize(own)[0] != 0) or -1]]]
            raise InputError(
                f"Column {name!r} is in `constants`, but differs between rows {first} and {other}. "
                "Name it in `baseline` or `visits`."
            )
        shared = len(own) >= MIN_CELL_SIZE and not np.isnan(distinct[0])
        found.append(float(distinct[0]) if shared else None)
    if column.discrete:  # no trace of a label that was not shared
        kept = sorted({int(code) for code in found if code is not None})
        column = column.keeping(np.array(kept, int))
        found = [None if code is None else float(kept.index(int(code))) for code in found]
    return Constant(column, tuple(found[:1] if len(set(found)) == 1 else found))
