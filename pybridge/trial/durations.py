"""Dates and numbers that are best described by their distance from an earlier one."""

from collections.abc import Collection

import numpy as np

from pybridge.table.constraints import ordered_with
from pybridge.trial.schema import Schema

_NARROW = 0.25  # of a number's SD; with a wider distance, its own margin matters more


def origin(schema: Schema, values: np.ndarray, j: int, earlier: Collection[int]) -> int | None:
    """The earlier variable to count variable j from, if a rule links the two.

    It is the one from which the distance varies least, if that is less than a date itself does.
    """
    variable, cells = schema.variables[j], values[:, j]
    if variable.discrete or j in schema.times_to_event:
        return None
    spreads = {}
    for k in ordered_with(schema.constraints, j):
        start = schema.variables[k]
        exists = start.when in (None, variable.when) and start.arms in (None, variable.arms)
        both = ~np.isnan(cells + values[:, k])
        if k in earlier and exists and not start.discrete and both.sum() > 1:
            inner = slice(2, -2) if both.sum() > 6 else slice(None)  # extremes have no say
            distances, own = (np.sort(x[both])[inner] for x in (cells - values[:, k], cells))
            spreads[k] = distances.std() / own.std() if np.ptp(own) else np.inf
    best = min(spreads, key=spreads.__getitem__, default=None)
    widest = 1 if variable.kind == "date" else _NARROW
    return best if best is not None and spreads[best] < widest else None
