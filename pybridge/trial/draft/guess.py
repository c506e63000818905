"""The steps from a table to a draft spec."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pybridge.base.errors import InputError, refuse
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import likely_control
from pybridge.table.size_limits import check_limit, check_shape
from pybridge.trial.draft import repeats, shape, timeline, values
from pybridge.trial.draft.identifiers import drop_identifiers
from pybridge.trial.draft.plan import DraftSpec
from pybridge.trial.rows import find_columns, no_column
from pybridge.trial.spec import several
from pybridge.trial.trial import Trial


def draft(table: pd.DataFrame, given: dict[str, Any]) -> tuple[DraftSpec, Trial | InputError]:
    """Guess the keys of a spec that are not `given`. Also the trial it reads, or what stops it."""
    check_shape(*table.shape)
    plan = DraftSpec(_spelled(table, given), table.attrs.get("labels", {}))
    table = table.rename(columns=str)
    for name in table.columns[table.columns.duplicated() | (table.columns == "")]:
        plan.left_out[name] = "several columns have this name" if name else "a column with no name"
    values.clean_columns(plan, table.drop(columns=list(plan.left_out)))
    refuse(
        [f"{name!r}: {plan.left_out[name]}." for name in _essential(plan) if name in plan.left_out]
    )
    shape.guess_filter(plan)
    _check_arms(plan)
    shape.guess_shape(plan)
    _guess_control(plan)
    drop_identifiers(plan, _essential(plan))
    values.drop_unusable(plan, _essential(plan))
    stems = _long_roles(plan) if "long" in plan.keys else _wide_roles(plan)
    families = defaultdict(list)
    for name in _modelled(plan):
        families[(stems[name],) if name in stems else name].append(name)
    values.state_types(plan, list(families.values()))
    timeline.guess_event(plan)
    if isinstance(outcome := plan.keys.get("outcome"), dict):
        for name in (outcome["time"], outcome["event"]):
            plan.keys["columns"].pop(name)
    result = _tried(plan, table)
    if isinstance(result, Trial) and _drop_followers(plan, result):
        result = _tried(plan, table)
    return plan, result


def _spelled(table: pd.DataFrame, given: dict[str, Any]) -> dict[str, Any]:
    """The given keys, with the table's spelling of each column."""
    keys, problems = dict(given), [] if len(table) else ["The table has no rows."]
    for key in (key for key in ("arm", "id", "outcome") if key in given):
        names = []
        for name, places in find_columns(table, several(given[key])).items():
            names += [str(table.columns[place]) for place in places[:1]]
            if not places:
                problems.append(no_column(name, table))
        keys[key] = names[0] if len(names) == 1 else names
    refuse(problems)
    return keys


def _essential(plan: DraftSpec) -> list[str]:
    outcome, long = plan.keys.get("outcome"), plan.keys.get("long", {})
    outcomes = [outcome["event"], outcome["time"]] if isinstance(outcome, dict) else [outcome]
    names = [plan.arm, *outcomes, *plan.ids, long.get("visit"), long.get("time")]
    return [name for name in names if name]


def _modelled(plan: DraftSpec) -> list[str]:
    keys = plan.keys
    measured = [name for visit in keys["visits"] for name in several(visit)]
    skipped = (plan.arm, *plan.ids, *map(keys.get("long", {}).get, ("visit", "time")))
    outcomes = [name for name in _essential(plan) if name not in skipped]
    return list(dict.fromkeys([*keys["baseline"], *measured, *outcomes]))


def _check_arms(plan: DraftSpec) -> None:
    arms = levels_of(plan.clean[plan.arm])[0]
    if not arms:
        raise InputError(f"Nobody has an arm: column {plan.arm!r} is empty.")
    check_limit("arms", len(arms), "Is this the arm?", f"Column {plan.arm!r}")


def _guess_control(plan: DraftSpec) -> None:
    if arms := plan.shared_labels(plan.arm):
        why = f"the arms are {', '.join(map(str, arms))}"
        plan.guess("control", arms[likely_control(arms)], why)


def _baseline(plan: DraftSpec, later: list[str], marked: list[str], after: int | None) -> list[str]:
    """The columns that have no other part, less the copies and what follows randomization."""

    def rest() -> list[str]:
        taken = {*_essential(plan), *later}
        return [name for name in plan.clean if name not in taken]

    essential = [name for name in _essential(plan) if name not in plan.ids]
    repeats.drop_copies(plan, list(dict.fromkeys([*essential, *later])), rest())
    timeline.drop_later(plan, [name for name in rest() if name not in marked], after)
    sites = [n for n in plan.called(shape.SITE) if n in plan.ids and plan.clean[n].nunique() > 1]
    sites = sites[: len(plan.ids) - 1]
    return sites + timeline.in_date_order(plan, rest())


def _wide_roles(plan: DraftSpec) -> dict[str, str]:
    timing = timeline.wide_timing(plan)
    by_time = defaultdict(list)
    end = timing.get(plan.keys.get("outcome", ""), ("", float("inf")))[1]
    for name, (_, at) in timing.items():
        if at > end:
            plan.leave_out(name, "measured after the outcome")
        elif at > 0:
            by_time[at].append(name)
    visits = [by_time[at] for at in sorted(by_time)]
    repeated = [name for visit in visits for name in visit]
    if "outcome" not in plan.keys:
        timeline.guess_outcome(plan, visits[-1] if visits else [], repeated)
    outcome = plan.keys.get("outcome")
    visits = [kept for visit in visits if (kept := [name for name in visit if name != outcome])]
    # What stands after the visits' columns is doubtful, unless the table starts with them.
    after = min((list(plan.clean).index(name) for name in repeated), default=0)
    baseline = _baseline(plan, repeated, list(timing), after if after > 3 else None)
    plan.guess("baseline", baseline, "what seems to be known at randomization")
    visited = [visit if len(visit) > 1 else visit[0] for visit in visits]
    plan.guess("visits", visited, "in time order, by their names" if visits else "none was found")
    return {name: stem for name, (stem, _) in timing.items()}


def _long_roles(plan: DraftSpec) -> dict[str, str]:
    at_baseline = shape.starts_at_baseline(plan)
    measured = timeline.long_measurements(plan)
    if "outcome" not in plan.keys:
        timeline.guess_outcome(plan, measured, measured)
    baseline, why = _baseline(plan, measured, [], None), "what seems to be known at randomization"
    if at_baseline:
        baseline, why = baseline + measured, f"{why}, with the first visit's measurements"
    plan.guess("baseline", baseline, why)
    plan.guess("visits", measured, "the columns that change from visit to visit")
    return {}


def _tried(plan: DraftSpec, table: pd.DataFrame) -> Trial | InputError:
    kept = {plan.arm, *_modelled(plan)}
    plan.keys["columns"] = {n: x for n, x in plan.keys.get("columns", {}).items() if n in kept}
    try:
        return Trial(table, plan.spec())
    except InputError as error:
        return error


def _drop_followers(plan: DraftSpec, trial: Trial) -> bool:
    """Leave out what follows from one column. What follows from several is kept, and computed."""
    dropped = set()
    for name, parents in repeats.followers(trial).items():
        if len(parents) > 1 or name in _essential(plan):
            plan.state(name, f"follows from {', '.join(parents)}, and is computed from them")
        else:
            plan.leave_out(name, f"restates {parents[0]}")
            dropped.add(name)
    keys = plan.keys
    keys["baseline"] = [name for name in keys["baseline"] if name not in dropped]
    visits = [[name for name in several(visit) if name not in dropped] for visit in keys["visits"]]
    keys["visits"] = [visit if len(visit) > 1 else visit[0] for visit in visits if visit]
    return bool(dropped)
