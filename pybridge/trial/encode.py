"""From a user's table and its spec to a schema and an array."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.trial.schema import Layout, Role, Schema, Variable
from pybridge.trial.spec import ColumnSpec, Spec, TimeToEvent


def encode(frame: pd.DataFrame, spec: Spec) -> tuple[Schema, np.ndarray, pd.DataFrame | None]:
    """The schema, the values and the ids of a wide table."""
    parts: list[tuple[str, Role, int | None]] = [(name, "baseline", None) for name in spec.baseline]
    parts.append((spec.arm, "arm", None))
    for k, visit in enumerate(spec.visits):
        parts += [(name, "visit", k) for name in ((visit,) if isinstance(visit, str) else visit)]
    if isinstance(spec.outcome, TimeToEvent):
        parts += [(spec.outcome.event, "event", None), (spec.outcome.time, "time", None)]
    elif spec.outcome:
        parts.append((spec.outcome, "outcome", None))
    variables, columns = [], []
    for name, role, number in parts:
        stated, cells = spec.columns.get(name, ColumnSpec()), frame[name]
        levels = sorted(cells.dropna().convert_dtypes().unique().tolist())
        numeric = role != "arm" and pd.api.types.is_numeric_dtype(cells)
        guess = "binary" if len(levels) == 2 else "continuous" if numeric else "categorical"
        kind = stated.type or guess
        decimals = 0
        if kind in ("continuous", "count"):
            values = cells.to_numpy(float, na_value=np.nan)
            decimals = next(
                (d for d in range(12) if np.allclose(levels, np.round(levels, d), 0, 1e-12)), 12
            )
            levels = []
        else:
            values = cells.map({label: k for k, label in enumerate(levels)}).to_numpy(float)
        position = list(frame.columns).index(name)
        variables.append(
            Variable(
                name,
                name,
                position,
                role,
                kind,
                number,
                tuple(levels),
                stated.min,
                stated.max,
                decimals,
            )
        )
        columns.append(values)
    ids = (spec.id,) if isinstance(spec.id, str) else spec.id
    named = {*ids, *(name for name, _, _ in parts)}
    arms = variables[len(spec.baseline)].levels
    ratios = [spec.allocation[str(arm)] for arm in arms] if spec.allocation else []
    schema = Schema(
        tuple(variables),
        Layout(tuple(name for name in frame.columns if name in named), ids),
        control=0 if spec.control is None else arms.index(spec.control),
        randomized=spec.randomized,
        allocation=tuple(ratio / sum(ratios) for ratio in ratios),
        visit_times=spec.visit_times,
        events=variables[-2 if isinstance(spec.outcome, TimeToEvent) else -1].levels[-1:],
        terminal=isinstance(spec.outcome, TimeToEvent) and spec.outcome.terminal,
    )
    return (
        schema,
        np.column_stack(columns),
        frame[list(ids)].reset_index(drop=True) if ids else None,
    )


def encode_like(
    frame: pd.DataFrame, schema: Schema, spec: Spec | None
) -> tuple[Schema, np.ndarray]:
    """Another table's values under a trial's variables, with any levels of its own added."""
    variables, columns = [], []
    for variable in schema.variables:
        cells = frame[variable.column]
        if variable.discrete:
            new = [x for x in cells.dropna().unique().tolist() if x not in variable.levels]
            variable = replace(variable, levels=(*variable.levels, *new))
            cells = cells.astype(object).map({x: k for k, x in enumerate(variable.levels)})
        variables.append(variable)
        columns.append(cells.to_numpy(float, na_value=np.nan))
    return replace(schema, variables=tuple(variables)), np.column_stack(columns)
