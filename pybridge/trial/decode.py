"""From an array back to a table with the user's names, order, labels, precision and shape."""

import numpy as np
import pandas as pd

from pybridge.trial.schema import Schema


def decode(schema: Schema, values: np.ndarray, ids: pd.DataFrame | None = None) -> pd.DataFrame:
    """The table of these values. Without `ids`, fresh ones are issued."""
    columns = {}
    for name in schema.layout.id:
        columns[name] = np.arange(1, len(values) + 1) if ids is None else ids[name].array
    for j, variable in enumerate(schema.variables):
        cells = values[:, j]
        if variable.discrete:
            codes = np.nan_to_num(cells, nan=-1).astype(int)
            columns[variable.column] = pd.array(variable.levels).take(codes, allow_fill=True)
        else:
            cells = cells.round(variable.decimals)
            columns[variable.column] = cells if variable.decimals else pd.array(cells, "Int64")
    return pd.DataFrame({name: columns[name] for name in schema.layout.columns})
