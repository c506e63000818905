"""Times to events as a table holds them, and as they follow from other rows."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import suggest
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.derive.formulas import columns_read, ends, evaluate, holds
from pybridge.trial.linked.derive.rows import places
from pybridge.trial.linked.links import elapsed, persons_row, rows_beside
from pybridge.trial.linked.spec import Endpoint, LinkedSpec, Tables, Times

NEARLY_ALL = 0.98  # of people, who must keep to a rule; the others are taken for mistakes
LEAST_PEOPLE = 2 * MIN_CELL_SIZE  # with a time, for its parameter to be released


class Outcomes(NamedTuple):
    """One parameter, for everybody."""

    time: np.ndarray  # NaN for someone who has none
    event: np.ndarray
    row: np.ndarray  # the position of the row that it is from, or -1


def event_values(cells: Cells, stated: Times) -> np.ndarray:
    """Which cells of the `event` column mean an event."""
    values = stated.event_value
    return places(cells, values if isinstance(values, tuple) else [values]) >= 0


def outcomes_of(
    table: pd.DataFrame, stated: Times, id: str, start: np.ndarray
) -> dict[str, Outcomes]:
    """A table's parameters by name, for people who start at these dates."""
    person, found = table[id].to_numpy(np.int64), {}
    time = np.append(elapsed(table[stated.time], start[person]), np.nan)
    event = np.append(event_values(Cells.of(table[stated.event]), stated), False)
    names = Cells.of(table[stated.parameter]).tolist() if stated.parameter else None
    codes, labels = pd.factorize(pd.Series(names or [stated.time] * len(table), dtype=object))
    for k, label in enumerate(labels):
        row = np.full(len(start), -1)
        row[person[codes == k]] = np.flatnonzero(codes == k)
        found[str(label)] = Outcomes(time[row], event[row], row)
    return found


def first_events(endpoint: Endpoint, people: pd.DataFrame, tables: Tables, id: str) -> Outcomes:
    """Each person's earliest row that meets the condition, or else their time of censoring."""
    assert endpoint.time
    rows = own = persons_row(people)
    if endpoint.table:
        rows = rows_beside(own, tables[endpoint.table], id)
    times = evaluate(endpoint.time, rows).values
    order = np.lexsort((times, rows.person))
    first = ends(rows.person, order[(holds(endpoint.where, rows) & ~np.isnan(times))[order]], False)
    time, row = evaluate(endpoint.censored, own).values.copy(), np.full(len(people), -1)
    time[rows.person[first]], row[rows.person[first]] = times[first], first
    return Outcomes(time, row >= 0, row)


def deadlines(endpoint: Endpoint | None, people: pd.DataFrame) -> np.ndarray:
    """The time by which each person has a modelled event; NaN where they need not have it."""
    if not (endpoint and endpoint.by):
        return np.full(len(people), np.nan)
    own = persons_row(people)
    return np.where(holds(endpoint.where, own), evaluate(endpoint.by, own).values, np.nan)


def endpoint_problems(
    stated: Times, spec: LinkedSpec, parameters: Collection[str], people: Collection[str]
) -> Iterator[str]:
    """The parameters, and the columns of formulas, that the tables lack."""
    for name, x in stated.endpoints.items():
        if name not in parameters:
            yield f"endpoints: there is no parameter {name!r}. {suggest(name, parameters)}"
        known = (*people, *(spec.tables[x.table].named if x.table else ()))
        for text in filter(None, (x.censored, x.time, x.where, x.by)):
            for column in (column for _, column in columns_read(text) if column not in known):
                yield f"{name}: there is no column {column!r}. {suggest(column, known)}"
