"""Repeated measurements: the variables that are one quantity at successive visits."""

from typing import NamedTuple

from msgspec.structs import replace

from pybridge.metrics.labels import column_labels
from pybridge.trial.schema import Schema
from pybridge.trial.series import baseline_of, find_series


class Measurement(NamedTuple):
    """One quantity over time."""

    name: str
    visits: tuple[int, ...]  # its variables, in time order
    baseline: int | None  # the baseline variable that is named like them, if just one is


def _series(schema: Schema, visits: int) -> dict[str, list[int]]:
    """With an outcome that is at no visit taken to follow the last."""
    variables = tuple(
        replace(v, visit=visits) if v.role == "outcome" and v.visit is None else v
        for v in schema.variables
    )
    free = schema.having("baseline", "visit", "outcome")
    return find_series(replace(schema, variables=variables), free, True)


def measurements(schema: Schema) -> list[Measurement]:
    """The series that names show. Other variables are joined by their place in each visit."""
    variables, early, labels = schema.variables, schema.having("baseline"), column_labels(schema)
    visits: dict[int | None, list[int]] = {}
    for j in (j for j in schema.having("visit") if variables[j].visit is not None):
        visits.setdefault(variables[j].visit, []).append(j)
    regular = not schema.layout.long and len({len(visit) for visit in visits.values()}) == 1
    groups: dict[object, list[int]] = {}
    last, series = schema.having("outcome"), _series(schema, len(visits))
    for name, members in series.items():
        if members == last:  # the outcome joins by its name alone
            continue
        first = variables[members[0]]
        alone = regular and len(members) == 1
        key = (visits[first.visit].index(members[0]), first.discrete) if alone else name
        groups.setdefault(key, []).extend(members)

    found = []
    for members in groups.values():
        later = sorted(j for j in members if j not in early)
        start = [j for j in members if j in early] or baseline_of(variables, later[0], early)
        name = " to ".join(
            dict.fromkeys(labels[variables[j].column] for j in (later[0], later[-1]))
        )
        found.append(Measurement(name, tuple(later), start[0] if start else None))
    return found
