"""Visit windowing: which scheduled visit each row of a long table belongs to."""

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import InputError, listing
from pybridge.base.words import counted
from pybridge.table.cleaning import Cleaner, levels_of
from pybridge.table.labels import in_time_order, matcher, plain
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import ColumnSpec, Label
from pybridge.trial.spec import Long


def place_rows(
    cells: pd.Series, person: np.ndarray, long: Long, cleaner: Cleaner
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The visits in time order, and each row's place among them (-1 for none)."""
    name = long.column
    stated = ColumnSpec(levels=long.schedule or None) if long.visit else ColumnSpec("continuous")
    cells = cleaner.clean(cells, stated, naming=True)
    if long.visit or not long.schedule:
        schedule, slot = _by_label(cells, person, long, cleaner)
        reason = "at no visit of the schedule"
    else:
        schedule = tuple(map(plain, long.schedule))
        slot = _by_time(cells.to_numpy(), person, np.array(schedule, float), long.window)
        reason = "outside every window, or further from a scheduled time than another row"
    check_limit("visits", len(schedule), "State a coarser `schedule` under [long].")
    if (slot < 0).all():
        raise InputError(
            f"No row is at a visit of the `schedule`. Column {name!r} has "
            f"{listing(levels_of(cells)[0]) or 'only blanks'}."
        )
    if left := int((slot < 0).sum()):
        cleaner.log.note(name, f"left out the measurements of {counted(left, 'row')} {reason}")
    return schedule, slot


def _by_label(
    cells: pd.Series, person: np.ndarray, long: Long, cleaner: Cleaner
) -> tuple[tuple[Label, ...], np.ndarray]:
    found, ranks = levels_of(cells)
    stored = cleaner.codes(long.column, found)
    visits = list(long.schedule) or _unstated(cells, found, ranks, person, bool(stored))
    find = matcher(found, stored)
    slots = np.full(len(found) + 1, -1)
    for slot, visit in enumerate(visits):
        if (rank := find(visit)) is not None:
            slots[rank], visits[slot] = slot, found[rank]
    return tuple(visits), slots[ranks]


def _unstated(
    cells: pd.Series, found: list[Label], ranks: np.ndarray, person: np.ndarray, coded: bool
) -> list[Label]:
    """The schedule where none is stated: the visit labels in time order, if that is clear."""
    sizes = np.bincount(ranks + 1)[1:]
    rare = [label for label, size in zip(found, sizes, strict=True) if size < MIN_CELL_SIZE]
    if rare and person.max() >= 3 * MIN_CELL_SIZE:
        raise InputError(
            f"Column {cells.name!r} has visits with fewer than {MIN_CELL_SIZE} rows: "
            f"{listing(rare, 4)}. List the planned visits in `schedule` under "
            "[long]. For actual times, name the "
            "column as `time` there, and each row goes to the nearest of them."
        )
    ordered = coded or (isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered)
    visits = list(found) if ordered else in_time_order(found)
    if visits is None:
        raise InputError(
            f"The visits {listing(found)} of column {cells.name!r} do not show their order. "
            "List them from first to last in `schedule` under [long]."
        )
    return visits


def _by_time(
    times: np.ndarray, person: np.ndarray, schedule: np.ndarray, window: float | None
) -> np.ndarray:
    """Assign each row to the nearest scheduled time, and keep each person's closest row there.

    Ties go to the earlier. Without a window, the first and last visits reach as far outwards as
    inwards. Two rows at one time both stay, to be reported as duplicates.
    """
    slot = np.searchsorted((schedule[1:] + schedule[:-1]) / 2, times)
    distance = np.abs(times - schedule[slot])
    if window is None:
        reach = np.diff(schedule)[[0, -1]] / 2 if len(schedule) > 1 else [np.inf] * 2
        near = (times >= schedule[0] - reach[0]) & (times <= schedule[-1] + reach[1])
    else:
        near = distance <= window
    rows = np.flatnonzero(near)
    rows = rows[np.lexsort((times[rows], distance[rows]))]
    _, best, cell = np.unique(
        person[rows] * len(schedule) + slot[rows], return_index=True, return_inverse=True
    )
    rows = rows[times[rows] == times[rows[best]][cell]]
    placed = np.full(len(times), -1)
    placed[rows] = slot[rows]
    return placed
