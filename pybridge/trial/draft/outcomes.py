"""Times to an event with their flags, and the choice of the outcome."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pybridge.table.cleaning import levels_of
from pybridge.table.labels import plain, words
from pybridge.trial.draft.balance import balance_p
from pybridge.trial.draft.conventions import DEMOGRAPHIC, EVENT, TIME, VALUE
from pybridge.trial.draft.draft_spec import DraftSpec, codes_of, is_called
from pybridge.trial.draft.repeated_measures import visit_columns
from pybridge.trial.protocol import plain_events


def times_to_event(plan: DraftSpec) -> list[tuple[str, str]]:
    """Each time to an event with its flag, matched by their stems and then by their places."""
    place = {name: k for k, name in enumerate(plan.clean)}
    times = [n for n in place if not is_called(n, DEMOGRAPHIC) and _duration(plan.clean[n])]
    flags = [n for n in place if times and n != plan.arm and 2 <= plan.clean[n].nunique() <= 4]
    ranked = []
    for time in times:
        timed = is_called(time, f"{TIME}|{VALUE}")
        for flag in (flag for flag in flags if timed or abs(place[time] - place[flag]) == 1):
            own, its = _stem(flag), _stem(time)
            shared = len(set(words(flag)) & set(words(time)) - {"to", "of"})
            distance, named = abs(place[time] - place[flag]), is_called(flag, EVENT)
            if distance == 1 and _censored_at_end(plan, time, flag):
                ranked.append((-shared, 0, distance, time, flag))
            if not (timed and (named or (shared and own <= its))):
                continue
            # HER2_STATUS is no event, and SMOKING_YEARS no follow-up, unless the values say so.
            plainly = named and not (own and is_called(flag, "status")) and own <= its
            plainly &= bool(shared) or not its or (distance == 1 and is_called(time, "days|time"))
            if plainly or ((shared or distance == 1) and _events_come_sooner(plan, time, flag)):
                ranked.append((-shared, len(its - own), distance, time, flag))
    pairs: list[tuple[str, str]] = []
    for *_, time, flag in sorted(ranked):
        if not any(time in pair or flag in pair for pair in pairs):
            pairs.append((time, flag))
    return sorted(pairs, key=lambda pair: place[pair[0]])


def _stem(name: str) -> set[str]:
    return {word for word in words(name) if not re.fullmatch(f"{EVENT}|{TIME}|{VALUE}", word)}


def _duration(cells: pd.Series) -> bool:
    """A few negative ones are slips, which reading the draft will name."""
    positive = cells.dtype == float and (cells < 0).mean() <= 0.02 and (cells > 0).mean() > 0.8
    return bool(positive and cells.nunique() > 7)


def _censored_at_end(plan: DraftSpec, time: str, flag: str) -> bool:
    """Whether the times without an event pile up at the maximum, where follow-up ended."""
    at_end, codes = plan.clean[time] == plan.clean[time].max(), codes_of(plan.clean[flag])
    if np.nanmax(codes) != 1 or min(np.sum(codes == 0), np.sum(codes == 1)) < 10:
        return False
    return bool(at_end[codes == 0].mean() > 0.5 and at_end[codes == 1].mean() < 0.05)


def _events_come_sooner(plan: DraftSpec, time: str, flag: str) -> bool:
    """Whether those with the event have shorter times, as censoring at a study's end makes them."""
    times, codes = plan.clean[time].to_numpy(), codes_of(plan.clean[flag])
    rows = ~np.isnan(times + codes)
    times, event = times[rows], codes[rows] == np.nanmax(codes)
    if event.all() or not event.any() or times[event].mean() >= times[~event].mean():
        return False
    return balance_p(times, False, event.astype(int), np.arange(len(times))) < 0.01


def event_value(plan: DraftSpec, flag: str) -> Any:
    """The level that means an event, or None if too few people have it for a draft to quote it."""
    levels = tuple(plan.stated(flag).get("levels") or levels_of(plan.clean[flag])[0])
    inverted = len(levels) == 2 and is_called(flag, "censor(ed|ing)?|alive")
    event = (plain_events(flag, levels) or (levels[:1] if inverted else levels[-1:]))[0]
    return event if not isinstance(event, str) or event in plan.shared_labels(flag) else None


def _ends_visits(plan: DraftSpec, end: pd.Series) -> bool:
    """Whether nobody has a visit after this time. A wide table then gets its `visit_times`."""
    if long := plan.keys.get("long"):
        return "time" in long and not (plan.clean[long["time"]] > end).any()
    timing = visit_columns(plan)
    seen = {
        timing[x[0]][1]: pd.concat([plan.clean[n] for n in x], axis=1).notna().any(axis=1)
        for x in plan.keys["visits"]
    }
    for unit in (1, 7, 30.4375, 365.25):  # of the time, in days
        ended = {at: end < round(at / unit, 2) for at in seen}
        if sum(map(sum, ended.values())) >= 10 and not any(
            (seen[at] & ended[at]).any() for at in seen
        ):
            times = [plain(round(at / unit, 2)) for at in seen]
            if len(set(times)) == len(times):
                plan.guess("visit_times", times, "by the names, in the units of the outcome's time")
                return True
    return False


def set_outcome(plan: DraftSpec, outcome: str | dict[str, Any], why: str | None) -> None:
    """Make a follow-up column, or a time to an event, the outcome. `why` marks it as a guess."""
    keys = plan.keys
    keys["outcome"], plan.candidates = outcome, []
    keys["secondary"] = [other for other in keys["secondary"] if other != outcome]
    if why:
        plan.guesses["outcome"] = why
    if isinstance(outcome, dict):
        plan.guesses["outcome"] = f"{f'{why}; ' if why else ''}check which value means an event"
        if _ends_visits(plan, plan.clean[outcome["time"]]):
            outcome["terminal"] = True
        return
    if "long" not in keys:
        keys["visits"] = [kept for x in keys["visits"] if (kept := [n for n in x if n != outcome])]
    two = plan.stated(outcome).get("type") == "binary" and plan.clean[outcome].nunique() == 2
    if two and (event := event_value(plan, outcome)) is not None:
        plan.guess("event_value", event, "the outcome's level that is the event")
