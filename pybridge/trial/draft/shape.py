"""Guesses about a table's rows: which count, whose they are, and whether it is long."""

import re
from itertools import product

import numpy as np
import pandas as pd

from pybridge.base.words import some
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import in_time_order, plain, visit_time, words
from pybridge.table.size_limits import most
from pybridge.trial.draft.plan import DraftSpec
from pybridge.trial.rows import derivation_column, first_values, number_people

SITE = r"(study)?site(id|no|gr\d*)?|cent(er|re)|clinic|hospital|country|region|(pool)?inv(id)?"
ID = r"u?subj(ect)?(id|no)?|p(at)?(id|no)(num)?|ptid|(id|randno|mrn)(num|no)?"
_PERSON = r"(patient|participant|subject|person|record|study|case|pt)[\W_]?(id|no|num|number|#)?"
_VISIT = (
    r"a?visit(n|no|num)?|vis|weeks?|wk|months?|days?|years?|time(point)?|period|wave|occasion|"
    r"session|cycle|assessment|redcap_event_name|event name"
)
_ENDPOINT = r"(e|ev|event)?type|endpoint|param(eter)?"
CLOCK = r"(rel|study)?days?|ady|time|weeks?|months?|years?|a?visit(n|num)?"


def guess_filter(plan: DraftSpec) -> None:
    """Keep one observed record per visit of one parameter, or of one of the stacked endpoints."""
    columns = {name.upper(): name for name in plan.clean}

    def keep(name: str, label: object, why: str) -> None:
        cells = plan.clean[name]
        rows = cells.isna() if label == "" else cells == label
        if rows.any() and not rows.all():
            plan.guess(f"filter.{name}", label, why)
            plan.clean = {other: values[rows.to_numpy()] for other, values in plan.clean.items()}
            plan.leave_out(name, "used by the filter")

    if (name := columns.get("PARAMCD") or _stacking(plan)) and plan.clean[name].count():
        sizes = plan.clean[name].value_counts(sort=False)
        others = some(map(str, plan.shared_labels(name)), 12)
        keep(name, plain(sizes.idxmax()), f"one parameter of those stacked here: {others}")
    if name := derivation_column(plan.clean):
        keep(name, "", "the other rows were derived, not observed, and would hide the dropout")
    if name := columns.get("REDCAP_REPEAT_INSTRUMENT") or columns.get("REPEAT INSTRUMENT"):
        keep(name, "", "the other rows are of forms that repeat, such as adverse events")
    if name := columns.get("ANL01FL"):
        keep(name, "Y", "the record chosen for analysis")


def _stacking(plan: DraftSpec) -> str | None:
    """The column, named like `etype`, for each of whose values everybody has just one row."""
    for name, key in product(plan.called(_ENDPOINT), plan.ids[-1:] or identifiers(plan)):
        pairs = pd.DataFrame({"person": plan.clean[key], "endpoint": plan.clean[name]})
        people, endpoints = pairs.nunique()
        if endpoints > 1 and people * endpoints == len(pairs) == len(pairs.drop_duplicates()):
            return name
    return None


def guess_shape(plan: DraftSpec) -> None:
    """Find the id and, if people have several rows, the column that tells them apart."""
    keys = [list(plan.ids)] if plan.ids else _possible_ids(plan)
    # Only if no id keeps the arm fixed is it taken for a treatment that changes over time.
    for changing, key in product((False, True), keys):
        if any(plan.clean[name][plan.clean[plan.arm].notna()].hasnans for name in key):
            continue
        person = people(plan, key)
        arms = plan.clean[plan.arm].groupby(person, observed=True).nunique()
        one_row = person.max() + 1 == len(person)
        if one_row or ((changing or arms.max() <= 1) and _guess_visit(plan, person, key)):
            if not plan.ids:
                why = "ids restart at each site" if len(key) > 1 else "it tells people apart"
                plan.guess("id", key if len(key) > 1 else key[0], why)
            return
    named = [key[0] for key in keys if plan.ids or key[0] in plan.called(f"{ID}|{_PERSON}")]
    if named and not plan.ids:
        # Leaving it out would pass a person's rows off as several people.
        plan.guess("id", named[0], "it repeats, and no column was found to be the visit")
    elif not named and plan.called(_VISIT):
        _guess_unnamed_id(plan)


def _guess_unnamed_id(plan: DraftSpec) -> None:
    """Find a long table's id by its values: each has one arm, and one row at each visit."""
    arm = pd.factorize(plan.clean[plan.arm])[0]
    arm = np.where(arm < 0, np.nan, arm)
    for name, cells in plan.clean.items():
        if cells.hasnans or not _id_like(plan, name) or not 5 <= cells.nunique() < len(cells) / 1.5:
            continue
        person = pd.factorize(cells)[0]
        fixed = not len(first_values(arm, person)[1])
        if fixed and name != plan.arm and _guess_visit(plan, person, [name], timed=False):
            plan.guess("id", name, "it tells people apart")
            return


def people(plan: DraftSpec, key: list[str] | tuple[str, ...]) -> np.ndarray:
    """Each row's person. Without a key, each row is one."""
    if not key:
        return np.arange(len(plan.clean[plan.arm]))
    return number_people(pd.DataFrame({name: plan.clean[name].array for name in key}))


def first_rows(plan: DraftSpec) -> np.ndarray:
    """Which rows are the first of their person."""
    return ~pd.Series(people(plan, plan.ids)).duplicated().to_numpy()


def identifiers(plan: DraftSpec) -> list[str]:
    """The columns that are named like a person's id and have enough values to be one."""
    sites, rows = plan.called(SITE), len(plan.clean[plan.arm])
    names = plan.called(ID) + [n for n in plan.called(_PERSON) if _whole_name(n)]
    return [
        name
        for name in dict.fromkeys(names)
        if name not in sites and plan.clean[name].nunique() >= min(rows, 5) and _id_like(plan, name)
    ]


def named_like_id(name: str) -> bool:
    """Whether a column's name ends as an id's does, so that 20210101 in it is no date."""
    return _whole_name(name) or bool(re.fullmatch(ID, (words(name) or [""])[-1]))


def _whole_name(name: str) -> bool:
    return bool(re.fullmatch(_PERSON, name.casefold()))


def _id_like(plan: DraftSpec, name: str) -> bool:
    cells = plan.clean[name]
    return cells.dtype.kind not in "Mm" and (cells.dtype != float or is_whole(cells))


def is_whole(numbers: pd.Series) -> bool:
    """Whether a column of numbers has no fraction."""
    values = numbers.to_numpy()
    return not (values > np.floor(values)).any()


def _possible_ids(plan: DraftSpec) -> list[list[str]]:
    names = sorted(identifiers(plan), key=lambda name: -plan.clean[name].nunique())
    first = next(iter(plan.clean))
    cells = plan.clean[first]
    counts_up = cells.dtype != float or cells.is_monotonic_increasing
    if not names and first != plan.arm and _id_like(plan, first) and counts_up:
        names = [first] if cells.nunique() >= max(len(cells) / 50, 5) else []
    sites = [site for site in plan.called(SITE) if site not in names]
    return [[name] for name in names] + [[site, name] for name in names for site in sites]


def _guess_visit(plan: DraftSpec, person: np.ndarray, key: list[str], timed: bool = True) -> bool:
    def once_each(name: str) -> bool:
        codes = pd.factorize(plan.clean[name])[0]
        pairs = pd.DataFrame({"person": person, "visit": codes})[codes >= 0]
        return len(pairs) > len(person) / 2 and pairs.duplicated().mean() < 0.02

    names = [name for name in plan.called(_VISIT) if name not in key and once_each(name)]
    names = [name for name in names if plan.clean[name].dtype.kind not in "Mm"]
    if not names and timed:  # whatever it is called, its labels may be those of visits
        others = [name for name in plan.clean if name not in (plan.arm, *key)]
        names = [name for name in others if _visit_labels(plan.clean[name]) and once_each(name)]
    if not names:
        return False
    name = min(names, key=lambda n: (plan.clean[n].nunique(), plan.clean[n].dtype != float))
    cells = plan.clean[name]
    found, ranks = levels_of(cells)
    sizes = np.bincount(ranks + 1)[1:]
    if cells.dtype == float and len(found) > 2 * np.bincount(person).max():
        if not timed:
            return False
        plan.guess("long.time", name, "actual times; each row goes to the nearest scheduled one")
        plan.guess("long.schedule", _usual_times(cells, person), "put the planned times here")
        return True
    plan.guess("long.visit", name, "a person has one row for each of its values")
    planned = [label for label, size in zip(found, sizes, strict=True) if size >= sizes.max() / 20]
    planned = [label for label in planned if sizes[found.index(label)] >= min(3, sizes.max())]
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


def starts_at_baseline(plan: DraftSpec) -> bool:
    """Whether a long table's first visit is at time 0, by its label or by any clock."""
    long = plan.keys["long"]
    first = long["schedule"][0]
    if (found := visit_time(first)) and found[1] <= 0:
        return True
    rows = (plan.clean[long.get("visit") or long["time"]] == first).to_numpy()
    clocks = [plan.clean[name] for name in plan.called(CLOCK) if plan.clean[name].dtype == float]
    return any(cells[rows].max() <= 0 < cells.max() for cells in clocks)
