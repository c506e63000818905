"""Columns that only restate another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pybridge.trial.draft.plan import Plan
from pybridge.trial.draft.shape import first_rows
from pybridge.trial.trial import Trial

_ROWS = 20  # fewer can agree by chance
_SAMPLE = 5000
_BANDS = 10


def drop_copies(plan: Plan, essential: Sequence[str], names: Sequence[str]) -> None:
    """Leave out each of `names` that is an earlier column under other labels, or coarser."""
    if len(plan.clean[plan.arm]) < _ROWS:
        return
    first: dict[bytes, str] = {}
    for name in (*essential, *names):
        cells = plan.clean[name]
        codes, distinct = pd.factorize(cells)
        few = len(distinct) <= cells.count() / 3 or isinstance(cells.dtype, pd.CategoricalDtype)
        original = first.setdefault((codes if few else cells.to_numpy()).tobytes(), name)
        if original != name and name not in essential:
            plan.leave_out(name, f"restates {original}")
    rows = np.flatnonzero(first_rows(plan))
    rows = rows[:: len(rows) // _SAMPLE + 1]
    sample = {name: plan.clean[name].iloc[rows] for name in first.values()}
    sizes = {name: cells.nunique() for name, cells in sample.items()}
    numbers = pd.DataFrame(
        {name: x for name, x in sample.items() if x.dtype == float and sizes[name] > _BANDS}
    )
    groupings = [n for n in (plan.arm, *names) if n in sample and sizes[n] <= len(rows) / 5]
    for name in (name for name in names if name in sample and sizes[name] > 1):
        finer = (n for n in groupings if sizes[n] > sizes[name] and n not in numbers)
        if sizes[name] <= _BANDS and (source := _banded(sample[name], numbers)):
            plan.leave_out(name, f"restates {source} in bands")
        elif source := next((n for n in finer if _grouped(sample[name], sample[n])), None):
            plan.leave_out(name, f"restates {source} in groups")


def _grouped(cells: pd.Series, finer: pd.Series) -> bool:
    """Whether each of the finer labels goes with just one of these, for enough people to tell."""
    codes, parents = pd.factorize(cells)[0] + 1, pd.factorize(finer)[0] + 1
    table = np.zeros(parents.max() + 1, int)
    table[parents] = codes
    return bool((table[parents] == codes).all() and len(codes) - np.bincount(codes).max() >= _ROWS)


def _banded(cells: pd.Series, numbers: pd.DataFrame) -> str | None:
    """The column whose ranges, one for each of these labels, do not overlap."""
    if numbers.empty:
        return None
    groups = numbers.groupby(cells.to_numpy())
    low, high = np.sort(groups.min(), axis=0), np.sort(groups.max(), axis=0)
    apart = (high[:-1] < low[1:]).all(axis=0) & (groups.count().min().to_numpy() >= 3)
    apart &= groups.count().sum().to_numpy() >= _ROWS
    return str(numbers.columns[apart][0]) if apart.any() else None


def followers(trial: Trial) -> dict[str, tuple[str, ...]]:
    """The columns that follow exactly from others at every visit, each with those others."""
    schema, found = trial.schema, {}
    for name in dict.fromkeys(variable.column for variable in schema.variables):
        relations = [schema.variables[j].relation for j in schema.of_column(name)]
        if all(relations):
            parents = [parent for relation in relations if relation for parent in relation.parents]
            columns = (schema.variables[schema.index(parent)].column for parent in parents)
            found[name] = tuple(dict.fromkeys(columns))
    return found
