"""The columns of the person's row at which follow-up starts and ends."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pybridge.table.cleaning import numbers_of
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.outcomes import times_to_event
from pybridge.trial.linked.draft import conventions
from pybridge.trial.linked.draft.kinds import NEARLY_ALL

Clock = tuple[np.ndarray, pd.Series]  # each row's person, and its date or time


def guess_start(people: Mapping[str, pd.Series], clocks: Sequence[Clock]) -> str | None:
    """The date that is named so, or else is nearest to the first rows of the other tables."""
    dates = [n for n, x in people.items() if x.dtype.kind == "M" and x.notna().mean() > 0.75]
    if named := conventions.first(dates, conventions.START, whole=False):
        return named
    dated = [(person, numbers_of(cells)) for person, cells in clocks if cells.dtype.kind == "M"]
    if not dates or not dated:
        return min(dates, key=lambda name: people[name].median(), default=None)
    earliest = _per_person(dated, len(people[dates[0]]), np.fmin)
    return min(dates, key=lambda n: np.nanmedian(np.abs(numbers_of(people[n]) - earliest)))


def guess_end(plan: DraftSpec, start: str | None, clocks: Sequence[Clock]) -> str | None:
    """The date or time that comes soonest after nearly all of a person's rows."""
    people, count = plan.clean, len(plan.clean[plan.arm])
    zero = numbers_of(people[start]) if start else np.zeros(count)
    # Beside dates, a time may count from day 1, and from a randomization some days earlier.
    slack = 7 if start and people[start].dtype.kind == "M" else 0
    since = [
        (person, numbers_of(cells) - (zero[person] if cells.dtype.kind == "M" else slack))
        for person, cells in clocks
        if start or cells.dtype.kind != "M"
    ]
    if not since:  # no other table tells, so it is the latest date that nearly everybody has
        dates = [n for n, x in people.items() if x.dtype.kind == "M" and n != start]
        dates = [n for n in dates if np.mean(numbers_of(people[n]) >= zero) > NEARLY_ALL]
        return max(dates, key=lambda name: people[name].median(), default=None) if start else None
    last, timed = _per_person(since, count, np.fmax), {time for time, _ in times_to_event(plan)}
    ranked = []
    for name, cells in people.items():
        named = name in timed or conventions.first([name], conventions.ANY_TIME, whole=False)
        dated = start and cells.dtype.kind == "M"
        if name == start or not (dated or (named and cells.dtype == float)):
            continue
        length = numbers_of(cells) - (zero if dated else 0)
        known = ~np.isnan(length + last)
        if cells.count() < NEARLY_ALL * np.sum(~np.isnan(zero)) or known.sum() < 2:
            continue
        within = np.mean(np.concatenate([~(times > length[person]) for person, times in since]))
        typical = np.median(length[known])
        if within > NEARLY_ALL and np.quantile(last[known], 0.9) > typical / 3:  # in one unit
            standard = conventions.first([name], conventions.END)
            ranked.append((-round(within, 2), typical, not standard, not dated, name))
    return min(ranked, key=lambda rank: rank[:-1])[-1] if ranked else None


def _per_person(
    times: Sequence[tuple[np.ndarray, np.ndarray]], people: int, pick: np.ufunc
) -> np.ndarray:
    found = np.full(people, np.nan)
    for person, cells in times:
        pick.at(found, person, cells)
    return found
