"""The steps from a table to a draft spec."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pybridge.base.errors import InputError, listing, refuse
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import is_control, likely_control
from pybridge.table.size_limits import check_limit, check_shape
from pybridge.trial.draft import column_types, design, roles
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.found_rules import state_rules
from pybridge.trial.draft.identifiers import drop_identifiers
from pybridge.trial.draft.row_filter import guess_filter
from pybridge.trial.rows import find_columns, no_column
from pybridge.trial.rules import as_spec_keys
from pybridge.trial.spec import several
from pybridge.trial.trial import Trial


def draft(table: pd.DataFrame, given: dict[str, Any]) -> tuple[DraftSpec, Trial | InputError]:
    """Guess the keys of a spec that are not `given`. Also the trial it reads, or what stops it."""
    check_shape(*table.shape)
    plan = DraftSpec(_spelled(table, given), table.attrs.get("labels", {}))
    table = table.rename(columns=str)
    for name in table.columns[table.columns.duplicated() | (table.columns == "")]:
        plan.left_out[name] = "several columns have this name" if name else "a column with no name"
    column_types.clean_columns(plan, table.drop(columns=list(plan.left_out)))
    refuse([f"{name!r}: {plan.left_out[name]}." for name in _stated(plan) if name in plan.left_out])
    guess_filter(plan)
    _check_arms(plan)
    design.guess_id(plan)
    design.find_groups(plan)
    design.guess_cluster(plan)
    if arms := plan.shared_labels(plan.arm):
        control = arms[likely_control(arms)]
        why = "by its name, among" if is_control(control) else "merely the first of"
        plan.guess("control", control, f"{why} the arms {', '.join(map(str, arms))}")
    drop_identifiers(plan, [name for name in _stated(plan) if name != plan.keys.get("cluster")])
    if (cluster := plan.keys.get("cluster")) in plan.left_out:
        plan.left_out[cluster] += ". It fixes the arm: if it is safe, name it as `cluster`"
        del plan.keys["cluster"]
    names = [name for name in plan.clean if name not in _stated(plan)]
    names = roles.without_constants(plan, names)
    if outcome := plan.keys.get("outcome"):
        names = [name for name in plan.clean if name in (*names, outcome)]
    for name in names:
        column_types.find_sentinel(plan, name)
        column_types.find_blank_flag(plan, name)
    if not names:
        out = f" Left out: {listing(plan.left_out)}." * bool(plan.left_out)
        raise InputError(f"No column but the arm can be modelled.{out}")
    found = roles.assign(plan, names)
    families = defaultdict(list)
    for name in (name for name in names if name not in found.timed):
        families[found.timing[name][:1] if name in found.timing else name].append(name)
    column_types.state_types(plan, list(families.values()))
    roles.choose_outcome(plan, found)
    result = _tried(plan, table)
    if isinstance(result, Trial) and (rules := as_spec_keys(result.with_found_rules().schema)):
        state_rules(plan, rules, found.probabilities)
        if "outcome" not in plan.keys:  # a rival may have turned out to be derived
            roles.choose_outcome(plan, found)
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


def _stated(plan: DraftSpec) -> list[str]:
    """The columns to which the given keys already assign a role."""
    keys, long = plan.keys, plan.keys.get("long", {})
    names = [keys.get("outcome"), keys.get("cluster"), long.get("visit"), long.get("time")]
    return [name for name in (plan.arm, *plan.ids, *names) if name]


def _check_arms(plan: DraftSpec) -> None:
    arms = levels_of(plan.clean[plan.arm])[0]
    if not arms:
        raise InputError(f"Nobody has an arm: column {plan.arm!r} is empty.")
    check_limit("arms", len(arms), "Is this the arm?", f"Column {plan.arm!r}")


def _tried(plan: DraftSpec, table: pd.DataFrame) -> Trial | InputError:
    keys = plan.keys
    keys["columns"] = {n: x for n, x in keys.get("columns", {}).items() if n in plan.clean}
    try:
        return Trial(table, plan.spec())
    except InputError as error:
        return error
