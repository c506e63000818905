"""Each column's part: a constant, baseline, a visit, a secondary outcome, or the outcome."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.words import some
from pybridge.table.labels import visit_time
from pybridge.trial.draft import conventions
from pybridge.trial.draft.chronology import DOUBT, PerPerson, follow_up_probabilities
from pybridge.trial.draft.draft_spec import DraftSpec, codes_of, fixed_within, is_called
from pybridge.trial.draft.outcomes import event_value, set_outcome, times_to_event
from pybridge.trial.draft.repeated_measures import Timing, visit_columns


@dataclass
class Evidence:
    """What the roles rest on."""

    timing: Timing
    probabilities: dict[str, float]  # of follow-up, for the columns with one value per person
    timed: set[str]  # the times to an event, and their flags
    clocks: list[str]  # repeated columns that only say when a visit took place


def without_constants(plan: DraftSpec, names: list[str]) -> list[str]:
    """Name the columns that are the same for everybody, at each visit, and return the others."""
    long = plan.keys.get("long", {})
    rows = np.ones(len(plan.clean[plan.arm]), bool)
    visit = np.zeros(len(rows), int)
    if "visit" in long:
        rows = plan.clean[long["visit"]].isin(long["schedule"]).to_numpy()
        visit = plan.numbered([long["visit"]])[rows]
    codes = {name: pd.Series(pd.factorize(plan.clean[name])[0][rows]) for name in names}
    if constants := [name for name in names if fixed_within(codes[name], visit)]:
        plan.guess("constants", constants, "empty, or the same for everybody")
    return [name for name in names if name not in constants]


def assign(plan: DraftSpec, names: list[str]) -> Evidence:
    """Put each of these columns in `baseline`, `visits` or `secondary`."""
    long, person = "long" in plan.keys, plan.person
    repeated = [name for name in names if long and _is_repeated(plan, name, person)]
    once = [name for name in names if name not in repeated]
    timing = {} if long else {n: at for n, at in visit_columns(plan).items() if n in once}
    pairs: dict[str, dict[str, Any]] = {}
    for time, flag in times_to_event(plan):
        if {time, flag} <= set(once) and (event := event_value(plan, flag)) is not None:
            pairs[time] = {"time": time, "event": flag, "event_value": event}
    timed = {*pairs, *(pair["event"] for pair in pairs.values())}
    timing = {name: at for name, at in timing.items() if name not in timed}
    outcomes = {*timed, *_named_outcomes(once), plan.keys.get("outcome", "")}
    found = follow_up_probabilities(plan, once, timing, outcomes)
    later = [name for name in once if found[name] > DOUBT or name in outcomes]

    sites = [name for name in plan.ids if name in plan.groups - {plan.keys.get("cluster")}]
    sites = sites[: len(plan.ids) - 1]
    baseline = sites + _in_date_order(plan, [name for name in once if name not in later])
    why = "what seems to be known at randomization"
    clocks = [name for name in repeated if _is_clock(plan.clean[name], person)]
    if long and _starts_at_baseline(plan, repeated, clocks):
        baseline, why = baseline + repeated, f"{why}, with the first visit's measurements"
    plan.guess("baseline", baseline, why)

    by_time, end = defaultdict(list), timing.get(plan.keys.get("outcome", ""), ("", np.inf))[1]
    for name in (name for name in later if name in timing and timing[name][1] <= end):
        by_time[timing[name][1]].append(name)
    if long:
        plan.guess("visits", repeated, "the columns that change from visit to visit")
    else:
        visits = [by_time[at] for at in sorted(by_time)]
        plan.guess("visits", visits, "in time order, by their names")
    placed = {name for visit in by_time.values() for name in visit} | (timed - set(pairs))
    rest = [name for name in later if name not in placed]
    # What is mostly empty comes last, so that nothing is drawn from its imputed values.
    sparse = [name for name in rest if plan.clean[name].isna().mean() > 0.5]
    rest = _in_date_order(plan, [n for n in rest if n not in sparse]) + _in_date_order(plan, sparse)
    why = "other columns that seem to follow randomization"
    if doubtful := [name for name in rest if found[name] < 0.7 and name not in outcomes]:
        why += f". Move any that was known before to `baseline`, perhaps {some(doubtful, 12)}"
    plan.guess("secondary", [pairs.get(name, name) for name in rest], why)
    return Evidence(timing, found, timed, clocks)


def _named_outcomes(names: list[str]) -> list[str]:
    return [name for name in names if is_called(name, f"{conventions.VALUE}|outcome", whole=True)]


def _is_repeated(plan: DraftSpec, name: str, person: np.ndarray) -> bool:
    """Whether a long table's column changes within people, or starts after the first visit."""
    cells = plan.clean[name]
    return not fixed_within(cells, person) or not cells[_first_visit(plan)].count()


def _first_visit(plan: DraftSpec) -> np.ndarray:
    long = plan.keys["long"]
    if "visit" in long:
        return (plan.clean[long["visit"]] == long["schedule"][0]).to_numpy()
    return (plan.clean[long["time"]] <= np.mean(long["schedule"][:2])).to_numpy()


def _is_clock(cells: pd.Series, person: np.ndarray) -> bool:
    """Whether it is a date, or a time that runs one way within people."""
    if cells.dtype != float or not is_called(str(cells.name), conventions.VISIT):
        return cells.dtype.kind in "Mm"
    steps = pd.Series(codes_of(cells)).groupby(person).diff().dropna()
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.9)


def _starts_at_baseline(plan: DraftSpec, repeated: list[str], clocks: list[str]) -> bool:
    """Whether a long table's first visit is at time 0, and randomized arms are alike there."""
    schedule, rows, people = plan.keys["long"]["schedule"], _first_visit(plan), PerPerson(plan)
    times = [plan.clean[name] for name in clocks if plan.clean[name].dtype == float]
    at_zero = (found := visit_time(schedule[0])) is not None and found[1] <= 0
    if len(schedule) < 2 or not (at_zero or any(x[rows].max() <= 0 < x.max() for x in times)):
        return False
    outcome = plan.keys.get("outcome")
    if outcome in repeated and not plan.clean[outcome][~rows].count():
        return False
    p = [people.p(name, people.cells(name, rows)) for name in repeated]
    return not plan.keys.get("randomized", True) or min(p, default=1) * len(p) > 0.001


def _in_date_order(plan: DraftSpec, names: list[str]) -> list[str]:
    """The names with the dates among them from first to last, so that their order is learned."""
    dates = [name for name in names if plan.clean[name].dtype.kind == "M"]
    ordered = iter(sorted(dates, key=lambda name: plan.clean[name].median()))
    return [next(ordered) if name in dates else name for name in names]


def choose_outcome(plan: DraftSpec, found: Evidence) -> None:
    """Set the outcome that is given, or named so, or has no rival. Or else list the candidates."""
    keys = plan.keys
    pairs = [other for other in keys["secondary"] if isinstance(other, dict)]
    if given := keys.get("outcome"):
        pair = next((pair for pair in pairs if given in (pair["time"], pair["event"])), None)
        return set_outcome(plan, pair or given, None)
    arm = plan.numbered([plan.arm])
    last = keys["visits"] if "long" in keys else [n for visit in keys["visits"][-1:] for n in visit]
    names = [
        name
        for name in (*last, *(other for other in keys["secondary"] if other not in pairs))
        if name not in (*found.clocks, *plan.groups)
        and not fixed_within(plan.clean[name], arm)
        and plan.clean[name].dtype.kind not in "Mm"
        and not is_called(name, conventions.BOOKKEEPING, whole=True)
    ]
    plan.candidates = [*(pair["time"] for pair in pairs), *names]
    rivals = [name for name in names if found.probabilities.get(name, 1) > 0.5]
    rivals = [name for name in rivals if name not in plan.derived]
    named = _named_outcomes([name for name in (*last, *keys["secondary"]) if name not in pairs])
    if len(named) == 1 and not pairs:
        set_outcome(plan, named[0], "by its name")
    elif len(pairs) == 1 and not named:
        set_outcome(plan, pairs[0], "the only time to an event")
    elif not pairs and len(rivals) == 1 and found.probabilities.get(rivals[0], 1) > 0.99:
        set_outcome(plan, rivals[0], "the only measurement that surely follows randomization")
    return None
