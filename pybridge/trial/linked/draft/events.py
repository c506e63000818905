"""What ties the tables of events and of times to the person's row, as far as the data bear out."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import gammaln

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import quote
from pybridge.table.spec import Label
from pybridge.trial.linked.draft.endpoints import draft_endpoints
from pybridge.trial.linked.draft.groups import LEVELS, groups_of, labels_of, later_columns
from pybridge.trial.linked.follow_up import FollowUp, follow_up
from pybridge.trial.linked.links import elapsed, last_day, onsets
from pybridge.trial.linked.spec import Events, Link, LinkedSpec, Tables, Times

_ALPHA = 0.01  # the probability of any link by chance
_NEAR = 3  # days, by which an event may miss the date that it goes with
_GRACE = (0, 1, 2, 7, 14, 28, 30, 35, 42, 56, 60, 90, 100)  # days after, say, the last dose
# Words of a person's label, and of an event's or its table's name. A link between them needs only
# to hold, and not to be significant.
_EXPECTED = (
    (r"adverse|toxic|\bae\b|side.effect", r"^(ad)?ae|adverse|toxic|event|withdr|discontinu"),
    (r"death|dead|died|dth", r"fatal|death|died|dth"),
)


def draft_events(tables: Tables, spec: LinkedSpec) -> LinkedSpec:
    """The spec with each table's `links`, `until`, `endpoints` and `taken`."""
    followed, stated = follow_up(tables, spec), dict(spec.tables)
    people = later_columns(tables, spec)
    for name, table in stated.items():
        if isinstance(table, Events) and len(rows := tables[name]):
            person = rows[spec.id].to_numpy()
            table = _without_other_clocks(table, rows, followed.length[person])
            links = tuple(_links(name, rows, person, table, people, followed.start))
            until = None if table.event else _until(rows, person, table, people, followed)
            stated[name] = replace(table, links=links, until=until)
    spec = replace(spec, tables=stated)
    times = {x: draft_endpoints(tables, spec, x) for x in stated if isinstance(stated[x], Times)}
    return replace(spec, tables=stated | times)


def _without_other_clocks(stated: Events, rows: pd.DataFrame, length: np.ndarray) -> Events:
    """Labels, and numbers mostly beyond follow-up, such as years of onset, are plainly modelled."""

    def other(cells: pd.Series) -> bool:
        late = cells.dtype == float and np.sum(cells > length) > cells.count() / 2
        return bool(late or (cells.dtype.kind == "O" and cells.count()))

    start, end = (None if x and other(rows[x]) else x for x in (stated.start, stated.end))
    moved = [x for x in (stated.start, stated.end) if x and x not in (start, end)]
    plain = replace(stated, start=start, end=end, modelled=(*moved, *stated.modelled))
    return stated if stated.event else plain


def _until(
    rows: pd.DataFrame, person: np.ndarray, stated: Events, people: pd.DataFrame, followed: FollowUp
) -> str | None:
    """The earliest date of the person's row after which no event starts, if that is well before
    the end of follow-up. A usual number of days may be added."""
    if not stated.start or rows[stated.start].dtype.kind != "M":
        return None
    time, found = onsets(rows, stated, followed.start[person]), []
    for name in people.select_dtypes("datetime"):
        date = elapsed(people[name], followed.start)
        late = np.nanmax(np.r_[0, time - date[person]])
        if (grace := next((days for days in _GRACE if days >= late), None)) is not None:
            window = np.fmin(followed.length, date + grace).clip(0)
            found.append((window.sum(), quote(name) + f" + {grace}" * (grace > 0)))
    at_risk, until = min(found, default=(np.inf, None))
    spared = 1 - at_risk / followed.length.sum() if np.isfinite(at_risk) else 0
    return until if spared > 0.05 and spared * len(np.unique(person)) > 2 * MIN_CELL_SIZE else None


def _links(
    table: str,
    rows: pd.DataFrame,
    person: np.ndarray,
    stated: Events,
    people: pd.DataFrame,
    start: np.ndarray,
) -> Iterator[Link]:
    """Implications that hold for everybody, and that Fisher's exact test or their words support."""
    count, later = len(people), ~(onsets(rows, stated, start[person]) < 0)

    def having(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(person[chosen], minlength=count) > 0

    groups, each_has = list(groups_of(people)), np.bincount(person, minlength=count)
    kinds: list[tuple[str | None, Label | None, np.ndarray]] = [(None, None, later | True)]
    for name in filter(None, (stated.event, *stated.modelled)):
        kinds += [(name, x, chosen) for x, chosen in labels_of(rows[name]) if chosen.mean() < 0.5]
    bar, anybody = np.log(_ALPHA / max(len(groups) * len(kinds), 1)), having(later | True)
    if having(later).all() and not stated.event:
        yield Link()
    for column, value, chosen in kinds:
        ever, since, among = having(chosen), having(chosen & later), anybody | (column is None)
        if ever.sum() < MIN_CELL_SIZE or (column is None and (since.all() or stated.event)):
            continue
        found = []
        for text, members in groups:
            each, only = since[members].all(), members[ever].all()
            if not (each or only):
                continue
            sizes = sorted([np.sum(members & among), ever.sum()])
            chance = _log_choose(sizes[1], sizes[0]) - _log_choose(among.sum(), sizes[0])
            if column:  # someone with many rows has any value sooner
                by_rows = np.log1p(-((1 - chosen.mean()) ** each_has[members & among])).sum()
                share = each_has[members].sum() / len(person)
                chance = max(chance, each * by_rows + only * ever.sum() * np.log(share))
            event = f" {column} {value}" if column else table
            expected = any(
                re.search(ours, text, re.I) and re.search(theirs, event, re.I)
                for ours, theirs in _EXPECTED
            ) and (each or column)
            if expected or chance < bar:
                found.append((round(chance, 6), Link(text, column, value, bool(each), bool(only))))
        found.sort(key=lambda pair: pair[0])
        links = [link for _, link in found]
        best = [next((x for x in links if getattr(x, way)), None) for way in ("each", "only")]
        for link in dict.fromkeys(filter(None, best)):
            dated = column and link.only and not stated.event
            yield (
                _dated(link, rows[chosen], person[chosen], stated, people, start) if dated else link
            )


def _dated(
    link: Link,
    rows: pd.DataFrame,
    person: np.ndarray,
    stated: Events,
    people: pd.DataFrame,
    start: np.ndarray,
) -> Link:
    """The link, with the date of the person's row at which each of its events ends, if any."""
    day, gaps = last_day(rows, stated, start[person]), {}
    for name, cells in people.items():
        if cells.dtype.kind == "M" or (cells.dtype == float and cells.nunique() > LEVELS):
            gaps[str(name)] = np.abs(elapsed(cells, start)[person] - day).max()
    near = {name: gap for name, gap in gaps.items() if gap <= _NEAR}
    if not near:
        return link
    at = min(near, key=lambda name: (near[name], people[name].count()))
    return replace(link, at=at, within=_NEAR * (float(near[at]) > 0))


def _log_choose(n: int, k: int) -> float:
    return float(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
