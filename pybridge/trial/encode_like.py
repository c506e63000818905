"""Reading another table as a trial was read: under its variables, with nothing inferred."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.table.encoding import encode_as, spec_of
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rules import fill_derived
from pybridge.trial.estimand import NO_ESTIMAND
from pybridge.trial.people import PeopleRows
from pybridge.trial.schema import Schema
from pybridge.trial.spec import UNPLANNED, Spec


def encode_like(
    table: pd.DataFrame, schema: Schema, spec: Spec | None, log: ReadingLog
) -> tuple[Schema, np.ndarray]:
    """Another table's values under a trial's variables, with any levels of its own added.

    Nothing is inferred and no bound is checked. `spec` gives the missing codes and the filter.
    """
    spec = spec_like(schema, spec)
    people = PeopleRows(table, spec, log, real=False)
    variables = list(schema.variables)
    values = np.empty((len(people), len(variables)), order="F")
    for name in (name for name in spec.modelled if name in people.table):
        with log.collecting():
            cells = people.cells(name, spec.columns[name])
            for j in schema.of_column(name):
                variables[j], rows = encode_as(variables[j], cells, j != schema.cluster)
                slot = variables[j].slot
                values[:, j] = people.once(name, rows) if slot is None else people.at(rows, slot)
    log.raise_problems()
    if lacking := [j for j, v in enumerate(variables) if v.column not in people.table]:
        values[:, lacking] = np.nan  # derived columns, which a table may leave out
        computed = values.copy()
        fill_derived(variables, computed)
        values[:, lacking] = computed[:, lacking]
    return replace(schema, variables=tuple(variables)), values


def spec_like(schema: Schema, spec: Spec | None) -> Spec:
    """The spec that reads another table as the trial with this schema, and spec, was read."""
    arm = schema.variables[schema.arm].column
    spec, long, columns = spec or Spec(arm), schema.layout.long, {}
    for v in schema.variables:
        stated = spec.column(v.column)
        columns[v.column] = replace(spec_of(v, stated.missing_codes), unreadable=stated.unreadable)
    repeated = dict.fromkeys(v.column for v in schema.variables if v.slot is not None)
    return replace(
        spec,
        id=schema.layout.id if long else (),
        baseline=tuple(name for name in columns if name != arm and name not in repeated),
        visits=tuple(repeated),
        outcome=None,
        cluster=None,
        secondary=(),
        constants=(),
        interactions=(),
        analysis=UNPLANNED,
        estimand=NO_ESTIMAND,
        columns=columns,
        long=long,
    )
