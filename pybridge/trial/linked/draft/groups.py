"""The columns of the person's row that a link may read, and the groups of people in them."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import literal, quote
from pybridge.table.spec import Label
from pybridge.trial.linked.derive import tables_read
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.spec import LinkedSpec, People, Tables

LEVELS = 15  # at most, of a column whose labels are tried


def own_columns(spec: LinkedSpec) -> list[str]:
    """The columns of the person's row that have values before any other table is drawn."""
    own = spec.tables[spec.people]
    assert isinstance(own, People)
    names = dict.fromkeys(filter(None, (*own.modelled, own.end, *own.named)))
    return [
        name
        for name in names
        if name not in (*own.empty, *spec.ids)
        and tables_read(spec, spec.people, name) <= {spec.people}
    ]


def later_columns(tables: Tables, spec: LinkedSpec) -> pd.DataFrame:
    """Those of them that are not known before the arm."""
    own = spec.tables[spec.people]
    assert isinstance(own, People)
    early = (*own.baseline, own.start, spec.arm)
    return tables[spec.people][[name for name in own_columns(spec) if name not in early]]


def groups_of(people: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Conditions on the person's row, and who meets them. No two mean the same people."""
    seen = set()
    for (name, cells), dates in product(people.items(), (False, True)):
        name = quote(str(name))
        if dates:
            found = [(f"not is_missing({name})", cells.notna().to_numpy())]
        else:
            found = [(f"{name} == {literal(x)}", members) for x, members in labels_of(cells)]
        for text, members in found:
            if MIN_CELL_SIZE <= members.sum() < len(people) and members.tobytes() not in seen:
                seen.add(members.tobytes())
                yield text, members


def labels_of(column: pd.Series) -> list[tuple[Label, np.ndarray]]:
    """A column's labels, if they are few, and the rows that have each."""
    if column.dtype.kind in "Mm" or column.nunique() > LEVELS:
        return []
    cells = Cells.of(column)
    first = np.unique(cells.ranks, return_index=True)[1]
    both = zip(cells[first].tolist(), cells.ranks[first], strict=True)
    return [(label, cells.ranks == rank) for label, rank in both if rank]
