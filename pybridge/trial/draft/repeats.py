"""Redundant columns: recodings, coarsenings and exact functions of others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pybridge.trial.draft.plan import DraftSpec
from pybridge.trial.draft.shape import first_rows
from pybridge.trial.trial import Trial

_ROWS = 20  # fewer can agree by chance
_SAMPLE = 5000
_BANDS = 10


def drop_copies(plan: DraftSpec, essential: Sequence[str], names: Sequence[str]) -> None:
    """Leave out each of `names` that is an earlier column under other labels, or coarser."""
    if len(plan.clean[plan.arm]) < _ROWS:
        return
    first: dict[bytes, str] = {}
    rows = np.flatnonzero(first_rows(plan))
    for name in (*essential, *names):
        cells = plan.clean[name]
        ranks, distinct = pd.factorize(cells)
        few = len(distinct) <= cells.iloc[rows].count() / 3 or cells.dtype == "category"
        original = first.setdefault((ranks if few else cells.to_numpy()).tobytes(), name)
        if original != name and name not in essential:
            plan.leave_out(name, f"restates {original}")
    rows = rows[:: len(rows) // _SAMPLE + 1]
    sample = {name: plan.clean[name].values[rows] for name in first.values()}
    codes = {name: pd.factorize(cells)[0] + 1 for name, cells in sample.items()}  # 0 for a gap
    sizes = {name: codes[name].max() for name in sample}
    numbers = [name for name in sample if plan.clean[name].dtype == float and sizes[name] > _BANDS]
    matrix = np.array([sample[name] for name in numbers]).reshape(-1, len(rows)).T.copy()
    groupings = [n for n in (plan.arm, *names) if n in sample and sizes[n] <= len(rows) / 5]
    for name in (name for name in names if name in sample and sizes[name] > 1):
        finer = (n for n in groupings if sizes[n] > sizes[name] and n not in numbers)
        if sizes[name] <= _BANDS and (banded := _banded(codes[name], matrix)).any():
            plan.leave_out(name, f"restates {numbers[banded.argmax()]} in bands")
        elif source := next((n for n in finer if _grouped(codes[name], codes[n])), None):
            plan.leave_out(name, f"restates {source} in groups")


def _grouped(codes: np.ndarray, finer: np.ndarray) -> bool:
    """Whether each of the finer labels goes with just one of these, for enough people to tell."""
    table = np.zeros(finer.max() + 1, int)
    table[finer] = codes
    return bool((table[finer] == codes).all() and len(codes) - np.bincount(codes).max() >= _ROWS)


def _banded(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Per column of numbers, whether its ranges, one for each of these labels, do not overlap."""
    groups = [numbers[codes == code] for code in range(1, codes.max() + 1)]
    low, high = (np.sort([end.reduce(x) for x in groups], axis=0) for end in (np.fmin, np.fmax))
    counts = np.array([(~np.isnan(x)).sum(axis=0) for x in groups])
    enough = (counts.min(axis=0) >= 3) & (counts.sum(axis=0) >= _ROWS)
    return (high[:-1] < low[1:]).all(axis=0) & enough


def followers(trial: Trial) -> dict[str, tuple[str, ...]]:
    """The columns that follow exactly from others at every visit, each with those others."""
    schema, found = trial.schema, {}
    for name in dict.fromkeys(variable.column for variable in schema.variables):
        relations = [schema.variables[j].derived for j in schema.of_column(name)]
        if all(relations):
            parents = [parent for relation in relations if relation for parent in relation.parents]
            columns = (schema.variables[schema.index(parent)].column for parent in parents)
            found[name] = tuple(dict.fromkeys(columns))
    return found
