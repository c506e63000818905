"""When each person's follow-up starts and ends: as their row says, or as other tables imply."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybridge.table.cleaning import numbers_of
from pybridge.trial.linked.spec import Events, LinkedSpec, Measures, People, Tables, Times


@dataclass(frozen=True)
class FollowUp:
    """Each person's time under observation. Neither array has a gap."""

    start: np.ndarray  # days since 1970 if it is `dated`; 0 if no table tells
    length: np.ndarray  # infinite if no table tells
    dated: bool


def follow_up(tables: Tables, spec: LinkedSpec) -> FollowUp:
    """Without a `start`, it is a person's first date in any table; without an `end`, their last.

    Somebody for whom nothing tells gets the median start, and a length of 0.
    """
    people, stated = tables[spec.people], spec.tables[spec.people]
    assert isinstance(stated, People)
    clocks = list(_clocks(tables, spec))
    dates = [(who, cells) for who, cells in clocks if _is_date(cells)]

    def extreme(pick: np.ufunc, columns: list[tuple[np.ndarray, pd.Series]]) -> np.ndarray:
        found = np.full(len(people), np.nan)
        for who, cells in columns:
            pick.at(found, who, numbers_of(cells))
        return found

    def own(column: str | None) -> np.ndarray:
        return numbers_of(people[column]) if column else np.full(len(people), np.nan)

    dated = _is_date(people[stated.start]) if stated.start else bool(dates)
    start = _or(own(stated.start), extreme(np.fmin, dates) if dated else 0.0)
    start = _or(start, float(np.floor(np.nanmedian(start))) if np.isfinite(start).any() else 0.0)
    if dated and dates:
        implied = extreme(np.fmax, dates) - start
    else:  # times since the start, which beside dates could be in another unit
        implied = extreme(np.fmax, [clock for clock in clocks if not _is_date(clock[1])])
    length = own(stated.end)
    if stated.end and _is_date(people[stated.end]) == dated:
        length = length - start
    elif stated.end and not dated:
        length = own(None)
    if np.isnan(length).all() and (np.isnan(implied).all() or not _observes(tables, spec)):
        return FollowUp(start, np.full(len(people), np.inf), dated)
    return FollowUp(start, np.maximum(_or(length, _or(implied, 0.0)), 0).round(6), dated)


def _clocks(tables: Tables, spec: LinkedSpec) -> Iterator[tuple[np.ndarray, pd.Series]]:
    """The columns of times at which somebody was under observation, and each row's person."""
    for name, table in tables.items():
        stated, columns = spec.tables[name], list[str | None]()
        if isinstance(stated, Measures | Times):
            columns = [stated.time]
        elif isinstance(stated, Events):
            columns = [stated.start, stated.end]
        for column in filter(None, columns):
            if table[column].dtype.kind in "fM":
                yield table[spec.id].to_numpy(), table[column]


def _observes(tables: Tables, spec: LinkedSpec) -> bool:
    """Whether the last time ends follow-up.

    The last event alone does not, and times to events alone have their own censoring.
    """
    kinds = [spec.tables[name] for name in tables]
    visits = any(isinstance(x, Measures) and x.time for x in kinds)
    events = [x for x in kinds if isinstance(x, Events) and x.start]
    censored = any(isinstance(x, Times) for x in kinds)
    return visits or any(x.event or censored for x in events)


def _is_date(cells: pd.Series) -> bool:
    return cells.dtype.kind == "M"


def _or(values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), others, values)
