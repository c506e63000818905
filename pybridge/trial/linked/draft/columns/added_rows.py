"""The search for rows that repeat others: carried forward, or restated as an endpoint."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.table.expressions import quote
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.added import carried, copies
from pybridge.trial.linked.derive.cells import Cells, groups, stacked
from pybridge.trial.linked.derive.derivations import ancestors
from pybridge.trial.linked.derive.formulas import evaluate, is_grouped
from pybridge.trial.linked.derive.lookups import Lookup
from pybridge.trial.linked.derive.rows import Rows, added_by, places
from pybridge.trial.linked.draft.columns.conditions import FEW, conjunction, necessary
from pybridge.trial.linked.draft.columns.search import ColumnSearch
from pybridge.trial.linked.spec import AddedRows, Measures

_REPEATED = 0.85  # the share of the marked rows that must repeat another
_ERRORS = 0.3  # rows that a rule lacks or has too many, per row that it should add
_SEARCHED = 6000  # rows


def find_added(search: ColumnSearch, names: Sequence[str]) -> tuple[AddedRows, ...]:
    """The rules that add rows. Each is found in the rows that the earlier ones leave."""
    stated = search.stated
    if not isinstance(stated, Measures) or not stated.values:
        return ()
    marks = _marks(search, stated, names)
    for column, rank in marks:
        marked = search.rows[column].ranks == rank
        # Rows that another mark sets apart may be added too, and are then no source.
        others = [search.rows[x].ranks == k for x, k in marks if x == column and k != rank]
        apart = np.any([marked, *others], axis=0) & search.rows[column].known
        for excluded in (marked, apart)[: 1 + bool(others)]:
            if rule := _rule(search, stated, names, column, marked, excluded):
                rest = search.rows.take(np.flatnonzero(~marked))
                return rule, *find_added(ColumnSearch(rest, search.spec, search.name), names)
    return ()


def _marks(search: ColumnSearch, stated: Measures, names: Sequence[str]) -> list[tuple[str, int]]:
    """The values whose rows repeat a row with another value, those with the most rows first."""
    rows, found = search.rows, []
    same = search.group([*search.series, *stated.values[:FEW]])
    dated = groups(same, [rows[stated.time]]) if stated.time else same
    undated = ~rows[stated.time].known if stated.time else np.zeros(len(rows), bool)
    if np.bincount(np.where(undated, same, dated)).max(initial=0) < 2 and not undated.any():
        return []
    repeated = np.bincount(same)[same] > 1
    timed = np.bincount(dated)[dated] > 1
    for name in names:
        tally = search.tally(name)
        if name in (*search.series, *stated.values) or not 1 < tally.distinct <= 5 * FEW:
            continue
        # A flag that is blank in most rows needs no more than a repeated value.
        flag = tally.counts[0] > len(rows) / 2 and bool(tally.cells.levels)
        alike = np.where(undated | (flag and timed.any()), repeated, timed)
        shares = np.bincount(tally.cells.ranks, alike) / np.maximum(tally.counts, 1)
        for rank in (rank for rank in tally.common if rank and shares[rank] >= _REPEATED):
            marked = tally.cells.ranks == rank
            key = same if undated[marked].any() or flag else dated
            if np.isin(key[marked], key[~marked]).mean() >= _REPEATED:
                exact = np.isin(dated[marked], dated[~marked]).mean() >= _REPEATED
                if exact or undated[marked].all() or name.casefold() == "dtype":
                    found.append(((-tally.counts[rank], not tally.cells.levels), name, rank))
    return [(name, rank) for _, name, rank in sorted(found, key=lambda each: each[0])[:8]]


def _rule(
    search: ColumnSearch,
    stated: Measures,
    names: Sequence[str],
    column: str,
    marked: np.ndarray,
    excluded: np.ndarray,
) -> AddedRows | None:
    """The rule that gives the marked rows from those that are not excluded, if one does."""
    series = search.group(search.series)
    visit, visits = _visits(search, names, series, marked, ~excluded)
    if visit is None and np.bincount(series[marked]).max() > 1:
        return None
    rows = np.flatnonzero(~excluded)
    source = ColumnSearch(search.rows.take(rows), search.spec, search.name)
    value = groups(series, [search.rows[name] for name in stated.values[:FEW]])
    at = places(search.rows[visit], visits) if visit else np.full(len(series), -1)
    count = len(visits) or 1
    timed = groups(value, [search.rows[stated.time]]) if stated.time else value
    timed = timed if np.isin(timed[marked], timed[rows]).mean() > 0.5 else value
    inputs = [x for x in dict.fromkeys([visit or column, *names]) if source.tally(x).distinct > 1]
    conditions = necessary(source, inputs, np.isin(timed[rows], timed[marked]), lax=0.4)
    share = _SEARCHED / max(len(rows), 1) / max(min(marked.sum() / 500, 1), 1e-3)
    kept = np.random.default_rng(0).random(series.max() + 1)[series] < share
    wanted = np.unique((value * count + np.maximum(at, 0))[marked & kept])
    own, held, place = series[rows], value[rows], at[rows]

    def errors(index: np.ndarray, mask: np.ndarray) -> int:
        copied, to = carried(own, index[mask[index]], place, count)
        return len(wanted) + len(to) - 2 * int(np.isin(held[copied] * count + to, wanted).sum())

    x, time, best = quote(stated.values[0]), source.chronology, []
    extremes = [] if search.rows[stated.values[0]].levels else [(x, *time), (f"-{x}", *time)]
    for order in (time, *extremes):
        index = source.sorted(search.series, order)[1]
        picked = conjunction(source, conditions, partial(errors, index[kept[rows][index]]))
        best.append((picked.errors, order, picked.text))
        if picked.errors <= 0.05 * len(wanted):
            break
    wrong, order, where = min(best, key=lambda each: each[0])
    # Without a time, a value that merely persists must not pass for a copy.
    tolerated = _ERRORS if stated.time or search.tally(column).counts[0] else 0.01
    if wrong > tolerated * len(wanted):
        return None
    label = search.rows[column][np.flatnonzero(marked)[:1]].tolist()[0]
    if len(visits) == 1 and not (place == 0).any():
        return AddedRows({column: label, str(visit): visits[0]}, where, order)
    return AddedRows({column: label}, where, order, visit, visits)


def _visits(
    search: ColumnSearch,
    names: Sequence[str],
    series: np.ndarray,
    marked: np.ndarray,
    source: np.ndarray,
) -> tuple[str | None, tuple[Label, ...]]:
    """The column with the visits that the marked rows fill in, and those visits in order."""
    for name in dict.fromkeys(filter(None, [search.visit, *names])):
        tally = search.tally(name)
        if tally.distinct > 5 * FEW or name in search.series or not tally.cells.known[marked].all():
            continue
        slot, ranks = groups(series, [tally.cells]), tally.cells.ranks
        once = len(pd.unique(slot[marked])) >= 0.98 * marked.sum()
        if once and np.isin(slot[marked], slot[source]).mean() <= 1 - _REPEATED:
            filled = [rank for rank in tally.common if (ranks[marked] == rank).any()]
            if not (tally.counts[0] > len(ranks) / 2 and len(filled) == 1):
                return name, _in_time(search, name, filled, source)
    return None, ()


def _in_time(
    search: ColumnSearch, name: str, ranks: list[int], source: np.ndarray
) -> tuple[Label, ...]:
    tally = search.tally(name)
    if tally.cells.levels:
        clock = search.rows[search.time or search.visit or name]
        time = pd.Series(np.arange(len(source)) if clock.levels else clock.values)
        since = time - time.groupby(search.rows.person).transform("min")
        usual = since[source].groupby(tally.cells.ranks[source]).median().dropna()
        ranks = sorted(ranks, key=lambda rank: usual.get(rank, np.inf))
    return tally.cells[tally.example[ranks]].tolist()


def with_changes(whole: ColumnSearch, source: Rows, k: int) -> AddedRows:
    """A rule with the columns that its real rows do not copy: constants, and those recomputed."""
    stated, rows = whole.stated, whole.rows
    rule, added = stated.added[k], added_by(rows, stated.added)
    copied, changed = copies(rule, source, stated)
    real = np.flatnonzero(added == k)
    keys = [*whole.series, *filter(None, [rule.visit])]
    both = [stacked([rows[x][real], changed.get(x) or source[x][copied]]) for x in keys]
    slot = groups(np.append(rows.person[real], source.person[copied]), both)
    origin = np.full(slot.max(initial=0) + 1, -1)
    origin[slot[len(real) :]] = copied
    origin = origin[slot[: len(real)]]
    real, origin = real[origin >= 0], origin[origin >= 0]
    fixed, again = dict(rule.set), []
    for name in (x for x in stated.named if x not in (*changed, *stated.copied, *stated.empty)):
        cells = rows[name]
        errors = {"copied": cells[real].differ(source[name][origin], cells.form).sum()}
        follows = any((whole.name, x) in ancestors(whole.spec, whole.name, name) for x in changed)
        follows = follows and not is_grouped(stated.derived.get(name, "0"))
        if not errors["copied"] and not follows:
            continue
        if name in (*stated.derived, *stated.looked_up):
            result = _again(whole, name, np.isin(added, [-1, k]))
            errors["again"] = cells[real].differ(result[real], cells.form).sum() - follows / 2
        usual = Lookup.learn(cells[real], [], rows.person[real]).values
        if usual:
            errors["set"] = (
                cells[real].differ(Cells.listed(usual, cells.kind)[0 * real], cells.form).sum()
            )
        best = min(errors, key=lambda way: (errors[way], way == "again"))
        if best == "again":
            again.append(name)
        elif best == "set" and errors[best] <= 0.02 * len(real):
            fixed[name] = usual[0]
    return replace(rule, set=fixed, recomputed=tuple(again))


def _again(whole: ColumnSearch, name: str, learned: np.ndarray) -> Cells:
    rows = whole.rows
    if name in whole.stated.derived:
        return evaluate(whole.stated.derived[name], rows)
    keys = [rows[key] for key in whole.stated.looked_up[name]]
    lookup = Lookup.learn(rows[name][learned], [x[learned] for x in keys], rows.person[learned])
    return lookup.find(keys, len(rows), rows[name].kind)[0]
