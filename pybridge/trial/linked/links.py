"""What ties a person's events to their own row: the time at risk, and the spec's `links`."""

import numpy as np
import pandas as pd

from pybridge.table.cleaning import numbers_of
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.derive.formulas import evaluate, holds
from pybridge.trial.linked.derive.rows import Rows
from pybridge.trial.linked.spec import Events, Link


def persons_row(people: pd.DataFrame) -> Rows:
    """The people table alone, as formulas read it."""
    linked: dict[str, Rows] = {}
    linked[""] = Rows(
        np.arange(len(people)), list(people), lambda _, x: Cells.of(people[x]), linked, ""
    )
    return linked[""]


def rows_beside(people: Rows, table: pd.DataFrame, id: str) -> Rows:
    """Another table of those people."""
    person = table[id].to_numpy(np.int64)
    return Rows(person, list(table), lambda _, x: Cells.of(table[x]), {"": people}, "")


def whom(link: Link, people: Rows) -> np.ndarray:
    """The people whom a link concerns."""
    return holds(link.person, people)


def elapsed(cells: pd.Series, start: np.ndarray) -> np.ndarray:
    """Dates as days since these starts. Numbers are such times already."""
    if cells.dtype.kind == "O":  # nothing but blanks, or text that is no date
        return np.full(len(cells), np.nan)
    return (numbers_of(cells) - start * (cells.dtype.kind == "M")).round(6)


def date_grids(table: pd.DataFrame) -> dict[str, str]:
    """The unit to which each column of dates is recorded: a day, a minute or a second."""
    dates = {str(name): x.dropna() for name, x in table.items() if x.dtype.kind == "M"}
    return {
        name: next((unit for unit in ("D", "min") if x.dt.floor(unit).equals(x)), "s")
        for name, x in dates.items()
    }


def onsets(rows: pd.DataFrame, stated: Events, start: np.ndarray) -> np.ndarray:
    """When each row starts, since its person's `start`; NaN if it does not say."""
    column = stated.start or stated.end
    return elapsed(rows[column], start) if column else np.full(len(rows), np.nan)


def last_day(rows: pd.DataFrame, stated: Events, start: np.ndarray) -> np.ndarray:
    """When each row ends or, without an end, starts."""
    first = onsets(rows, stated, start)
    end = elapsed(rows[stated.end], start) if stated.end else first
    return np.where(np.isnan(end), first, end)


def at_risk(
    until: str | None, people: pd.DataFrame, start: np.ndarray, follow_up: np.ndarray
) -> np.ndarray:
    """The last time, since each person's start, at which one of a table's events may start."""
    if until is None:
        return follow_up
    row = persons_row(people)
    last = evaluate(until, row).values
    dated = any(cells.kind == "date" for cells in row.held.values())
    return np.fmin(follow_up, last - start * dated).clip(0)
