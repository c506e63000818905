"""The first step of a draft: the id, the arm, and each table's kind and structure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.documents import convert
from pybridge.base.errors import InputError, listing, located, suggest
from pybridge.table.labels import likely_control
from pybridge.table.number_parsing import TEXT, matching
from pybridge.table.size_limits import check_shape
from pybridge.trial.draft import column_types, design
from pybridge.trial.draft.chronology import DOUBT, follow_up_probabilities
from pybridge.trial.draft.conventions import ID, PERSON
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.identifiers import ROW_NUMBERS, drop_identifiers
from pybridge.trial.draft.outcomes import times_to_event
from pybridge.trial.draft.repeated_measures import visit_columns
from pybridge.trial.linked.draft import conventions, follow_up, kinds
from pybridge.trial.linked.draft.conventions import first
from pybridge.trial.linked.spec import Events, Measures, People, Times
from pybridge.trial.linked.trial import person_numbers


@dataclass
class DraftStructure:
    """A spec's keys so far, and why tables and columns were left out."""

    keys: dict[str, Any]
    left_out: dict[str, str] = field(default_factory=dict)  # "table" or "table.column" -> why


def draft_structure(
    tables: Mapping[str, pd.DataFrame], arm: str | None, id: str | None, file: dict[str, Any]
) -> DraftStructure:
    """Guess what is not given. Every column of a people table is in `baseline` or `modelled`."""
    id = _shared_id(tables, id)
    found = DraftStructure({"id": id})
    plans: dict[str, DraftSpec] = {}
    for name, table in tables.items():
        if own := _spelled(table, id) or first(map(str, table), (f"{ID}|{PERSON}",)):
            with located(table.attrs.get("file", name)):
                plans[name] = _cleaned(table, own, _spelled(table, arm or "") or "", file)
        else:
            found.left_out[name] = f"it has no column {id!r}"
    main, arm = _people_table(plans, arm)
    people, made = plans[main], {}
    people.keys["arm"] = found.keys["arm"] = arm
    if people.clean[people.ids[0]].nunique() < kinds.NEARLY_ALL * len(people.clean[arm]):
        made, main = {"from_table": main}, next(x for x in ("people", "_people") if x not in tables)
        people = plans[main] = _first_rows(people)
    if arms := people.shared_labels(arm):
        found.keys["control"] = arms[likely_control(arms)]
    design.find_groups(people)
    others = [name for name in design.named_ids(people) if name not in people.ids]
    everybody = people.clean[people.ids[0]]
    sections: dict[str, dict[str, Any]] = {main: {}}
    clocks: list[follow_up.Clock] = []
    for name, plan in ((name, plan) for name, plan in plans.items() if name != main):
        person = person_numbers(plan.clean[plan.ids[0]], everybody)
        if len(person) and np.mean(person >= 0) < 0.5 and not _spelled(tables[name], id):
            found.left_out[name] = f"it has no column {id!r}"
            continue
        sections[name] = keys = _other_table(plan, people, person, others)
        if name == made.get("from_table"):
            for column in set(people.clean).intersection(_structure(keys)) - {arm, *plan.ids}:
                del people.clean[column]
            ids = (*plan.ids, *others)
            keys["copied"] = {column: column for column in people.clean if column not in ids}
        clock = keys.get("end" if "event" in keys else "start") or keys.get("time")
        if clock and keys["kind"] != "people":
            clocks.append((person[person >= 0], plan.clean[clock][person >= 0]))
    sections[main] = {"kind": "people"} | made | _roles(people, others, clocks)
    for name, keys in sections.items():
        plan = plans[name]
        if counters := [column for column, why in plan.left_out.items() if why == ROW_NUMBERS]:
            keys["derived"] = dict.fromkeys(counters, "table_row()")  # as R's row names are
            plan.left_out = {x: why for x, why in plan.left_out.items() if x not in counters}
        found.left_out |= {f"{name}.{column}": why for column, why in plan.left_out.items()}
        keys |= {"empty": list(plan.left_out), "columns": plan.keys.get("columns", {})}
        keys |= {"file": file} | ({} if plan.ids[0] == id else {"id": plan.ids[0]})
    codes = {code for plan in plans.values() for code in plan.keys.get("missing_codes", ())}
    found.keys |= {"other_ids": others, "missing_codes": sorted(codes), "tables": sections}
    return found


def _structure(keys: dict[str, Any]) -> tuple[str, ...]:
    """The columns that a kind's own keys name."""
    kinds: Any = Measures | Events | Times | People
    return tuple(convert(keys, kinds, "The draft").structure)


def _spelled(table: pd.DataFrame, name: str) -> str | None:
    return next((str(x) for x in table if str(x).strip().casefold() == name.casefold()), None)


def _shared_id(tables: Mapping[str, pd.DataFrame], given: str | None) -> str:
    """The column that most tables have and that best tells people apart."""
    if given:
        if found := next(filter(None, (_spelled(table, given) for table in tables.values())), None):
            return found
        columns = dict.fromkeys(column for table in tables.values() for column in table)
        raise InputError(f"No table has a column {given!r}. {suggest(given, columns)}")
    counts = Counter(str(x).strip().casefold() for table in tables.values() for x in set(table))
    ranked = []
    for table in tables.values():
        for column in table.columns[~table.columns.duplicated(keep=False)]:
            name, shared = str(column), counts[str(column).strip().casefold()]
            named = design.named_like_id(name)
            if name and (named or shared == len(tables)):
                distinct = table[column].nunique()
                if distinct >= (2 if named else max(len(table) * kinds.NEARLY_ALL, 2)):
                    standard = first([name], conventions.ID) is not None
                    ranked.append(
                        (standard, named, distinct > len(table) / 2, shared, distinct, name)
                    )
    if not ranked:
        raise InputError("No column seems to be a person's id in all tables. Name it with --id.")
    return max(ranked, key=lambda rank: rank[:-1])[-1]


def _cleaned(table: pd.DataFrame, id: str, arm: str, file: dict[str, Any]) -> DraftSpec:
    check_shape(*table.shape)
    arm = arm or first(map(str, table), conventions.ARM) or id  # a draft needs one
    plan = DraftSpec({"arm": arm, "id": id, "file": file}, table.attrs.get("labels", {}))
    if (repeated := table.columns[table.columns.duplicated()]).size:
        raise InputError(f"Several columns are called {listing(repeated.unique())}. Rename one.")
    table = table.rename(columns=str)
    for name, cells in table.items():
        if cells.dtype.kind == "O" and _has_partial_dates(cells):
            plan.state(str(name), "some dates are partial", type="date", unreadable="missing")
    column_types.clean_columns(plan, table, few=len(table))
    return plan


def _has_partial_dates(cells: pd.Series) -> bool:
    """Whether they are ISO 8601 dates of which some lack the day or the month, as CDISC allows."""
    texts = pd.Series(cells.dropna().unique()).astype(TEXT).str.strip()
    texts = texts[texts != ""]
    whole = matching(texts, r"\d{4}-\d\d-\d\d(T.*)?")
    partial = matching(texts, r"\d{4}(-\d\d|---\d\d)?")
    return bool(whole.any() and partial.any() and (whole | partial).all())


def _people_table(plans: Mapping[str, DraftSpec], given: str | None) -> tuple[str, str]:
    """The table with the arm that comes nearest to one row for everybody, and the arm's column."""
    ranked = []
    for name, plan in plans.items():
        columns = [column for column, cells in plan.clean.items() if 1 < cells.nunique() <= 12]
        arm = plan.arm if given else first(columns, conventions.ARM, whole=False)
        if arm and (not given or arm.strip().casefold() == given.casefold()):
            ids = plan.clean[plan.ids[0]]
            standard = first([name], conventions.PEOPLE_TABLE) is not None
            single = ids.nunique() >= kinds.NEARLY_ALL * len(ids)
            rank = (single, standard, name.casefold() == "adsl", ids.nunique(), len(plan.clean))
            ranked.append((rank, name, arm))
    if ranked:
        (single, *_), name, arm = max(ranked, key=lambda item: item[0])
        # In place of an empty table of people, another would leave some of them out.
        empty = [x for x, plan in plans.items() if not len(plan.clean[plan.ids[0]])]
        suspects = [x for x in empty if x == name or not single]
        if lost := first(empty, conventions.PEOPLE_TABLE) or next(iter(suspects), None):
            raise InputError(f"Table {lost!r} has no rows. Export it again, or leave it out.")
        return name, arm
    if given:
        columns = [column for plan in plans.values() for column in plan.clean]
        raise InputError(f"No table has a column {given!r}. {suggest(given, columns)}")
    raise InputError("No column seems to be the arm. Name it with --arm.")


def _first_rows(plan: DraftSpec) -> DraftSpec:
    """A people table of the columns that are constant within each person."""
    person = plan.person
    # A flag, such as that of the baseline row, has one value and is still not the person's.
    kept = [
        name
        for name, cells in plan.clean.items()
        if name == plan.arm or (cells.groupby(person).nunique(dropna=False) == 1).all()
    ]
    clean = {n: plan.clean[n].groupby(person, observed=True).first() for n in kept}
    return DraftSpec({"arm": plan.arm, "id": plan.ids[0]}, plan.labels, clean)


def _other_table(
    plan: DraftSpec, people: DraftSpec, person: np.ndarray, other_ids: list[str]
) -> dict[str, Any]:
    for name in other_ids:
        plan.clean.pop(name, None)
    if not len(person):
        return {"kind": "events"}
    rows = kinds.SortedColumns(plan, plan.person, len(people.clean[people.arm]))
    # In a trial of one period, ADaM's planned treatment is the arm under another name.
    same = "trtp" if people.arm.casefold() == "trt01p" and not people.called("trt02p") else None
    copied = {n: people.arm for n in plan.clean if n.casefold() in (people.arm.casefold(), same)}
    if rows.distinct() >= 0.98 * len(person) and not kinds.is_standard(rows):
        own = {n: x for n, x in plan.clean.items() if n not in (*copied, *plan.ids)}
        design.find_groups(plan)
        drop_identifiers(plan, [name for name in plan.clean if name not in own])
        return {"kind": "people", "copied": copied, "modelled": [n for n in own if n in plan.clean]}
    return kinds.structure(rows) | {"copied": copied}


def _roles(plan: DraftSpec, other_ids: list[str], clocks: list[follow_up.Clock]) -> dict[str, Any]:
    dates = [name for name, cells in plan.clean.items() if cells.dtype.kind == "M"]
    entry = first(dates, conventions.START, whole=False)  # however long ago, it is no birth
    drop_identifiers(plan, [plan.arm, *plan.ids, *other_ids, entry or ""])
    for name in other_ids:
        del plan.clean[name]
    start = follow_up.guess_start(plan.clean, clocks)
    end = follow_up.guess_end(plan, start, clocks)
    names = [name for name in plan.clean if name not in (plan.arm, *plan.ids)]
    for name in names:
        column_types.find_sentinel(plan, name)
    varied = [name for name in names if plan.clean[name].nunique(dropna=False) > 1]
    outcomes = {end or "", *(name for pair in times_to_event(plan) for name in pair)}
    later = follow_up_probabilities(plan, varied, visit_columns(plan), outcomes) if varied else {}
    names = [name for name in names if name not in (start, end)]
    baseline = [name for name in names if later.get(name, 0) <= DOUBT and name not in outcomes]
    modelled = [name for name in names if name not in baseline]
    return {"start": start, "end": end, "baseline": baseline, "modelled": modelled}
