"""Another table (synthetic, held out, from any generator) in one encoding with the real trial."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError, listing
from pybridge.table.reading_log import ReadingLog
from pybridge.trial.encode_like import encode_like
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.trial import Trial


def align(
    real: Trial, other: pd.DataFrame | Trial, source: str = "The other table"
) -> tuple[Trial, Trial]:
    """Both trials under one schema: the real one's, with any level that only `other` has.

    New levels follow the real ones, whose codes stay as they are, except that an ordinal scale of
    numbers stays in order. Values out of bounds or off the real precision are kept. `source`
    heads the problems found in reading a DataFrame.
    """
    if isinstance(other, pd.DataFrame):
        log = ReadingLog(source)
        schema, values = encode_like(other, real.schema, real.spec, log)
        other = Trial.from_values(schema, values, tuple(log.notes))
    elif not isinstance(other, Trial):
        raise InputError(f"It must be a DataFrame or a Trial, not a {type(other).__name__}.")
    if other.schema is real.schema:
        return real, other
    theirs = {variable.name: j for j, variable in enumerate(other.schema.variables)}
    lacking = [name for name in real.schema.names if name not in theirs]
    if lacking:
        raise InputError(f"The other table lacks {listing(lacking)}. Read both with one spec.")
    variables = tuple(
        _joined(variable, other.schema.variables[theirs[variable.name]])
        for variable in real.schema.variables
    )
    if variables != real.schema.variables:
        schema = _widened(real.schema, variables)
        real = real.recoded(schema, _recode(real, schema))
    return real, other.recoded(real.schema, _recode(other, real.schema))


def _joined(ours: Variable, theirs: Variable) -> Variable:
    """The real variable, with the union of both tables' levels."""
    if ours.discrete != theirs.discrete:
        raise InputError(
            f"Column {ours.column!r} is {ours.kind} in the real trial and {theirs.kind} in the "
            "other. State its type under [columns], or pass the other table as a DataFrame."
        )
    known = set(ours.levels)
    levels = (*ours.levels, *(label for label in theirs.levels if label not in known))
    if levels == ours.levels:
        return ours
    if ours.kind == "ordinal" and not any(isinstance(label, str) for label in levels):
        falling = list(ours.levels) != sorted(ours.levels)
        levels = tuple(sorted(levels, reverse=falling))
    return ours.with_levels(levels)


def _widened(schema: Schema, variables: tuple[Variable, ...]) -> Schema:
    """The schema with these variables, and no share in the allocation for a new arm."""
    extra = len(variables[schema.arm].levels) - len(schema.allocation)
    allocation = schema.allocation and schema.allocation + (0.0,) * extra
    return replace(schema, variables=variables, allocation=allocation)


def _recode(trial: Trial, schema: Schema) -> np.ndarray:
    """The trial's values in the codes of `schema`: the same array, if they are already."""
    place = {name: j for j, name in enumerate(trial.schema.names)}
    order = [place[name] for name in schema.names]
    values = trial.values if order == list(range(len(place))) else trial.values[:, order]
    for j, variable in enumerate(schema.variables):
        cells = values[:, j]
        recoded = variable.recode(trial.schema.variables[order[j]], cells)
        if recoded is not cells:
            values = values.copy() if values is trial.values else values
            values[:, j] = recoded
    return values
