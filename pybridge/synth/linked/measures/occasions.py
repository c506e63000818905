"""The occasions on which people were measured, and the real tables' rows on them.

An occasion is one person's one visit. Tables whose visits agree share a calendar, and so its
occasions. The k-th repeat of a visit is a visit of its own, and so is the k-th time of a table
without visits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.links import elapsed
from pybridge.trial.linked.spec import Measures

ABSENT, BEFORE, LAST_DAY, AFTER = range(4)  # a visit, in relation to the end of follow-up
UNNAMED = -1  # the name of a visit that has no label


@dataclass(frozen=True)
class Occasions:
    """Occasions in the order of people and, within them, of time."""

    person: np.ndarray
    visit: np.ndarray  # among the visits of all calendars
    time: np.ndarray  # since the start of follow-up; NaN if the calendar has none
    state: np.ndarray  # BEFORE, LAST_DAY or AFTER

    def __len__(self) -> int:
        return len(self.person)

    def take(self, rows: np.ndarray) -> "Occasions":
        """Some of them."""
        return Occasions(self.person[rows], self.visit[rows], self.time[rows], self.state[rows])


@dataclass(frozen=True)
class RealCalendar:
    """The occasions of some real tables."""

    occasions: pd.DataFrame  # person, visit, time and state
    visits: pd.DataFrame  # in the order of time: name and repeat
    rows: dict[str, np.ndarray]  # each table's rows' occasions; -1 at a rare visit
    labels: dict[str, dict[int, Any]]  # each table's label for a visit's name


def real_calendars(
    tables: dict[str, tuple[pd.DataFrame, Measures, np.ndarray]], id: str, lives: Lives
) -> list[RealCalendar]:
    """The calendars of these tables, each of which comes with its spec and its rows' slots."""
    rows = {name: _rows(*table, id, lives) for name, table in tables.items()}
    sizes = {name: len(x.drop_duplicates(["person", "label", "time"])) for name, x in rows.items()}
    groups: list[dict[str, pd.DataFrame]] = []
    for name in sorted(rows, key=lambda n: (rows[n].time.isna().all(), -sizes[n])):
        for group in groups:
            if (names := _shared_names(rows[name], pd.concat(group.values()))) is not None:
                group[name] = _with_repeats(rows[name], names, lives)
                break
        else:
            groups.append({name: _with_repeats(rows[name], rows[name].code.to_numpy(), lives)})
    return [_calendar(group, lives) for group in groups]


def _rows(
    table: pd.DataFrame, stated: Measures, slot: np.ndarray, id: str, lives: Lives
) -> pd.DataFrame:
    person = table[id].to_numpy()
    label = table[stated.visit] if stated.visit else pd.Series(np.nan, table.index)
    common = table[id].groupby(label, observed=True).transform("nunique") >= MIN_CELL_SIZE
    label = label if _most(common.to_numpy()) else label.where(common)  # these name no schedule
    time = elapsed(table[stated.time], lives.start[person]) if stated.time else np.nan
    code = pd.factorize(label, sort=True)[0]
    # Without times, numbered visits are in their order, and others in that of the rows.
    place = table.groupby([person, slot]).cumcount() if label.dtype == "category" else code
    columns = {"person": person, "label": label.astype(object), "time": time, "slot": slot}
    return pd.DataFrame(columns | {"code": code, "place": place})


def _shared_names(rows: pd.DataFrame, known: pd.DataFrame) -> np.ndarray | None:
    """The rows' visits by a calendar's names for them, or None if most rows are not on it.

    Visits are matched by their dates, as tables may label them differently, or else by label.
    """
    visits = known.drop_duplicates(["person", "name", "time"])
    by_label = visits.dropna(subset="label").drop_duplicates("label").set_index("label").name
    same = rows.label.map(by_label).to_numpy(float)
    dated = visits.dropna(subset="time").drop_duplicates(["person", "time"])
    on_day = rows[["person", "time"]].merge(dated, how="left").name.to_numpy(float)
    if rows.label.isna().all():
        return np.nan_to_num(on_day, nan=UNNAMED).astype(int) if _most(on_day >= -1) else None
    code = rows.code.to_numpy()
    if rows.time.isna().all():
        held = pd.MultiIndex.from_frame(visits[["person", "name"]])
        on_it = pd.MultiIndex.from_arrays([rows.person, same]).isin(held)
    else:
        votes = pd.DataFrame({"code": code, "name": on_day})[on_day >= 0].value_counts()
        votes = votes.reset_index().drop_duplicates("code").drop_duplicates("name")
        votes = votes[votes["count"] > np.bincount(code + 1)[votes.code + 1] / 2]
        taken = np.isin(same, votes.name)
        voted = rows.code.map(votes.set_index("code").name).to_numpy(float)
        same = np.where(np.isnan(voted), np.where(taken, np.nan, same), voted)
        on_it = (same == on_day)[rows.time.notna()]
    if not _most(on_it):
        return None
    names = np.where(np.isnan(same), known.name.max() + 1 + code, same)
    return np.where(code < 0, UNNAMED, names).astype(int)


def _most(mask: np.ndarray) -> bool:
    return bool(mask.mean() > 0.5)


def _with_repeats(rows: pd.DataFrame, names: np.ndarray, lives: Lives) -> pd.DataFrame:
    """The rows with the name and the repeat of their visit.

    Without a name, the last day is repeat -1, and rows without a time, as of a summary, are below.
    """
    rows = rows.assign(name=names)
    by_time = rows.sort_values("time", kind="stable")
    repeat = by_time.groupby(["person", "name", "slot"]).cumcount().sort_index()
    if rows.time.notna().any():
        unnamed, last = names == UNNAMED, rows.time == lives.follow_up[rows.person]
        rank = rows.time.mask(last | ~unnamed).groupby(rows.person).rank(method="dense") - 1
        undated = rows.groupby(["person", "name", "slot", rows.time.isna()]).cumcount()
        repeat = np.where(unnamed, rank.mask(last, -1).fillna(-2 - undated), repeat)
    return rows.assign(repeat=repeat)


def _calendar(tables: dict[str, pd.DataFrame], lives: Lives) -> RealCalendar:
    key = ["person", "name", "repeat"]
    occasions = pd.concat(tables.values()).groupby(key, as_index=False)[["time", "place"]].first()
    visits = occasions.groupby(key[1:], as_index=False).agg(
        people=("person", "size"), time=("time", "median"), place=("place", "median")
    )
    visits = visits[visits.people >= MIN_CELL_SIZE]
    # Repeats keep their order, though only those who came early have many.
    visits["time"] = visits.time.mask(visits.repeat < 0).groupby(visits.name).cummax()
    visits = visits.sort_values(["time", "place", "name", "repeat"], ignore_index=True)
    if visits.time.notna().any():
        visits = visits.sort_values(["time", "name", "repeat"], ignore_index=True)
    occasions = occasions.merge(visits[key[1:]].reset_index(names="visit"))
    left = (lives.follow_up[occasions.person] - occasions.time).to_numpy()
    occasions["state"] = np.select([left < 0, left == 0], [AFTER, LAST_DAY], BEFORE)
    numbered = occasions[key].reset_index(names="occasion")
    rows = {
        name: x[key].merge(numbered, how="left").occasion.fillna(-1).to_numpy(int)
        for name, x in tables.items()
    }
    labels = {
        name: x.dropna(subset="label").groupby("name").label.first().to_dict()
        for name, x in tables.items()
    }
    return RealCalendar(occasions, visits[key[1:]], rows, labels)
