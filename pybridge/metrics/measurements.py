"""Which variables are one measurement, taken again and again."""

import os
import re
from typing import NamedTuple

from pybridge.trial.schema import Schema, Variable


class Measurement(NamedTuple):
    """One quantity over time."""

    name: str
    visits: tuple[int, ...]  # its variables, in time order
    baseline: int | None  # the baseline variable that is named like them, if just one is


def measurements(schema: Schema) -> list[Measurement]:
    """The visits' variables, grouped by column, by their place in each visit, or by name."""
    visits: dict[int | None, list[int]] = {}
    for j in schema.having("visit"):
        visits.setdefault(schema.variables[j].visit, []).append(j)
    columns = [schema.variables[j].column for visit in visits.values() for j in visit]
    long = len(set(columns)) < len(columns)
    regular = len({len(visit) for visit in visits.values()}) == 1
    groups: dict[tuple[object, bool], list[int]] = {}
    for visit in visits.values():
        for place, j in enumerate(visit):
            column = schema.variables[j].column
            key = column if long else place if regular else re.sub(r"\d+(?=\D*$)", "", column)
            groups.setdefault((key, schema.variables[j].discrete), []).append(j)
    return [_measurement(schema, group) for group in groups.values()]


def _measurement(schema: Schema, group: list[int]) -> Measurement:
    first, last = schema.variables[group[0]], schema.variables[group[-1]]
    stem = os.path.commonprefix([schema.variables[j].column for j in group])  # noqa: RUF071
    alike = [j for j in schema.having("baseline") if _alike(schema.variables[j], first, stem)]
    name = first.column if first.column == last.column else f"{first.column} to {last.column}"
    return Measurement(name, tuple(group), alike[0] if len(alike) == 1 else None)


def _alike(baseline: Variable, visit: Variable, stem: str) -> bool:
    """Whether it is `stem` with a mark of the start, as in cd40, bdi.pre or bili_base."""
    name = re.escape(stem.rstrip("._- "))
    marked = re.fullmatch(rf"(?i){name}[._\- ]*(0+|pre|bl|base|baseline)?", baseline.column)
    return len(stem) > 1 and bool(marked) and baseline.discrete == visit.discrete
