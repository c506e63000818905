"""A table's design: whose its rows are, their visits, and any clusters."""

import re
from itertools import product

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import in_time_order, plain, visit_time, words
from pybridge.table.size_limits import most
from pybridge.trial.draft.conventions import ID, PERSON, SITE, VISIT
from pybridge.trial.draft.draft_spec import DraftSpec, codes_of, fixed_within, is_called, is_whole
from pybridge.trial.rows import first_values

_GROUP_SIZE = 5  # people, on average


def find_groups(plan: DraftSpec) -> None:
    """Sites and the like: named so or, once the id is known, as an id that many people share."""
    person = plan.person
    for name, cells in plan.clean.items():
        shared = _other_id(name) and (
            cells.nunique() * _GROUP_SIZE <= len(np.unique(person[cells.notna().to_numpy()]))
        )
        if may_be_codes(cells) and (is_called(name, SITE, whole=True) or shared):
            plan.groups.add(name)


def _other_id(name: str) -> bool:
    """Whether it is named as the id of something that may be no person, as `gp_id` is."""
    stem = [word for word in words(name) if not re.fullmatch(f"{ID}|{PERSON}", word)]
    return is_called(name, "id") and bool(stem)


def guess_id(plan: DraftSpec) -> None:
    """Find the id and, if people have several rows, the column that tells them apart."""
    arm = plan.clean[plan.arm]
    named = sorted(named_ids(plan), key=lambda name: -plan.clean[name].nunique())
    sites = [name for name in plan.clean if is_called(name, SITE, whole=True) and name != plan.arm]
    keys = [[name] for name in named] + [[site, name] for name in named for site in sites]
    keys = [list(plan.ids)] if plan.ids else keys
    # Only if no id keeps the arm fixed is it taken for a treatment that changes over time.
    for changing, key in product((False, True), keys):
        if any(plan.clean[name][arm.notna()].hasnans for name in key):
            continue
        person = plan.numbered(key)
        sure = bool(plan.ids) or not _other_id(key[-1])
        one_row = person.max() + 1 == len(person)
        if one_row or ((changing or fixed_within(arm, person)) and _guess_visit(plan, key, sure)):
            if not plan.ids:
                why = "ids restart at each site" if len(key) > 1 else "it tells people apart"
                plan.guess("id", key if len(key) > 1 else key[0], why)
            return
    named = [name for name in named if not _other_id(name)]
    if named and not plan.ids:
        # Leaving it out would pass a person's rows off as several people.
        plan.guess("id", named[0], "it repeats, and no column was found to be the visit")
    elif not plan.ids:
        _guess_unnamed_id(plan, sites)


def _guess_unnamed_id(plan: DraftSpec, sites: list[str]) -> None:
    """Each id of a long table has one arm, and one row at each visit. A wide table's is first."""
    arm, taken = plan.clean[plan.arm], {plan.arm, plan.keys.get("outcome"), *sites}
    names = [
        n for n, x in plan.clean.items() if n not in taken and may_be_codes(x) and not x.hasnans
    ]
    sizes = {name: plan.clean[name].nunique() for name in names}
    for name in (name for name in names if 5 <= sizes[name] < len(arm) / 1.5):
        if fixed_within(arm, plan.numbered([name])) and _guess_visit(plan, [name], False):
            plan.guess("id", name, "it tells people apart")
            return
    name, cells = next(iter(plan.clean.items()))
    if sizes.get(name) == len(arm) > 4 and (cells.dtype != float or cells.is_monotonic_increasing):
        plan.guess("id", name, "it tells people apart")


def named_ids(plan: DraftSpec) -> list[str]:
    """The columns that are named like a person's id and have enough values to be one."""
    least = min(len(next(iter(plan.clean.values()))), 5)
    return [
        name
        for name, cells in plan.clean.items()
        if (is_called(name, ID) or is_called(name, PERSON, whole=True))
        and name not in (plan.arm, *plan.groups)
        and not is_called(name, SITE, whole=True)
        and cells.nunique() >= least
        and may_be_codes(cells)
    ]


def named_like_id(name: str) -> bool:
    """Whether a column's name ends as an id's does, so that 20210101 in it is no date."""
    return is_called(name, PERSON, whole=True) or bool(re.fullmatch(ID, (words(name) or [""])[-1]))


def may_be_codes(cells: pd.Series) -> bool:
    """Whether a column holds labels or whole numbers."""
    return cells.dtype.kind not in "Mm" and (cells.dtype != float or is_whole(cells))


def once_each(cells: pd.Series, person: np.ndarray) -> bool:
    """Whether most rows have a value, and hardly any person has one twice."""
    pairs = pd.DataFrame({"person": person, "visit": codes_of(cells)}).dropna()
    return bool(len(pairs) > len(person) / 2 and pairs.duplicated().mean() < 0.02)


def _guess_visit(plan: DraftSpec, key: list[str], surely_people: bool) -> bool:
    """Find the column that has each of its values once for a person, and most for most people."""
    person = plan.numbered(key)
    longest, ranked = np.bincount(person).max(), []
    recur = len(person) >= 1.2 * (person.max() + 1)  # or else a few rows are duplicates
    for name, cells in plan.clean.items():
        if name in (plan.arm, plan.keys.get("outcome"), *key) or cells.dtype.kind in "Mm":
            continue
        size, timed = cells.nunique(), is_called(name, VISIT) or _visit_labels(cells)
        if size <= 2 * longest:  # with more visits than people, they may be clusters' members
            possible = timed or (recur and (surely_people or size <= person.max() / 2))
        else:
            possible = timed and recur and cells.dtype == float
        if possible and once_each(cells, person):
            ranked.append((size > 2 * longest, not timed, size, cells.dtype != float, name))
    if not ranked:
        return False
    actual, *_, name = min(ranked, key=lambda rank: rank[:-1])
    if actual:
        plan.guess("long.time", name, "actual times; each row goes to the nearest scheduled one")
        times = _usual_times(plan.clean[name], person)
        plan.guess("long.schedule", times, "put the planned times here")
        return True
    plan.guess("long.visit", name, "a person has one row for each of its values")
    found, ranks = levels_of(plan.clean[name])
    sizes = np.bincount(ranks + 1)[1:]
    least = max(sizes.max() / 20, min(MIN_CELL_SIZE, sizes.max()))
    planned = [label for label, size in zip(found, sizes, strict=True) if size >= least]
    place = pd.Series(person).groupby(person).cumcount().groupby(ranks).mean()
    ordered = in_time_order(planned) or sorted(planned, key=lambda x: place[found.index(x)])
    # Only the first visit can be the baseline, so screening would push it past randomization.
    early = [label for label in ordered if (at := visit_time(label)) and at[1] <= 0]
    if len(early) < len(ordered):
        ordered = [label for label in ordered if label not in early[:-1]]
    rest = "; rows at other visits are left out" if len(ordered) < len(found) else ""
    plan.guess("long.schedule", ordered, f"the visits, first to last{rest}")
    return True


def _visit_labels(cells: pd.Series) -> bool:
    """Whether they are few, and most have a place in time, as `Week 4` and `Semana 4` do."""
    if not isinstance(cells.dtype, pd.CategoricalDtype) or cells.hasnans:
        return False
    labels = cells.cat.categories
    few = len(labels) <= min(most("visits"), len(cells) / 5)
    return few and sum(visit_time(label) is not None for label in labels) >= len(labels) / 2


def _usual_times(times: pd.Series, person: np.ndarray) -> list[object]:
    """The median time of people's first rows, of their second, and so on while many have one."""
    nth = times.groupby(person).rank(method="first").to_numpy()
    usual = times.groupby(nth).agg(["median", "size"])
    medians = usual["median"][usual["size"] >= usual["size"].max() / 4]
    return [plain(time) for time in sorted({float(f"{time:.3g}") for time in medians})]


def guess_cluster(plan: DraftSpec) -> None:
    """Find the groups that fix the arm: several in each arm, and too large to do so by chance."""
    person, ranked = plan.person, []
    arm, changes = first_values(codes_of(plan.clean[plan.arm]), person)
    if len(changes):
        return
    for name, cells in plan.clean.items():
        if name in (plan.arm, plan.keys.get("outcome"), *plan.ids[-1:]) or not may_be_codes(cells):
            continue
        group, changes = first_values(codes_of(cells), person)
        group, given = group[~np.isnan(arm)], arm[~np.isnan(arm)]
        if len(changes) or np.isnan(group).any():
            continue
        arms, mixed = first_values(given, np.unique(group, return_inverse=True)[1])
        sizes = np.unique(arms, return_counts=True)[1]
        if len(mixed) or len(sizes) < 2 or sizes.min() < 2 or len(arms) > len(given) / 2:
            continue
        # A dose, or an outcome that separates the arms, fixes the arm too. Clusters are named so,
        # or stand in blocks of rows, or are many and have codes that do not follow the arm's.
        blocks = np.count_nonzero(np.diff(group)) < 1.5 * len(arms)
        unordered = np.count_nonzero(np.diff(arms)) >= len(sizes) or cells.dtype != float
        named = name in plan.groups or is_called(name, f"{ID}|cluster")
        if len(given) - len(arms) >= 10 and (named or blocks or (unordered and sizes.min() > 3)):
            ranked.append((cells.dtype == float and not named, not named, len(arms), name))
    if ranked:
        name = min(ranked, key=lambda rank: rank[:-1])[-1]
        plan.guess("cluster", name, "each of its groups lies in one arm")
        # The labels of small groups may be a family's name, and are screened like any others.
        cells = plan.clean[name]
        numbered = cells.dtype == float and _other_id(name)
        if numbered or cells.nunique() * _GROUP_SIZE <= len(arm):
            plan.groups.add(name)
