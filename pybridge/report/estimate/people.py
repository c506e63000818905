"""Who was observed, by arm, visit and reason; and the outcome in each arm, before any model."""

from collections.abc import Iterator

import pandas as pd

from pybridge.analysis.arm_summaries import CHANGE, arm_summaries
from pybridge.analysis.longitudinal.tables import NO_EVENT, disposition
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.words import number
from pybridge.report.estimate.view import EstimateView, bracketed, decimals, once, sentence_case
from pybridge.report.page import Block, TableBlock
from pybridge.trial.estimand import NO_ESTIMAND

_STATES = {
    "analysed": "observed",
    "set_aside": "observed, but set aside",
    "missing": "missing",
    "failures": "counted as failure",
    "absent": "no value exists",
}


def disposition_blocks(view: EstimateView) -> list[Block]:
    """Everybody once per visit, with a column per arm. A lone visit without events has none."""
    table = disposition(view.context.muted())
    if table.visit.nunique() == 1 and view.context.trial.schema.estimand == NO_ESTIMAND:
        return []
    sizes = table[table.visit == table.visit[0]].groupby("arm", sort=False).people.sum()
    counts = table.assign(
        analysed=table.people - table.missing - table.failures - table.absent,
        missing=table.missing - table.set_aside,
    )
    rows, indented = [], set()
    followed_up = counts.observed[counts.reason != NO_EVENT].any()  # after an event
    for visit, at_visit in counts.groupby("visit", sort=False):
        rows.append([view.visits[str(visit)], *[""] * len(sizes)])
        for label, cells in _states(at_visit, followed_up):
            indented.add(len(rows))
            rows.append([label, *(_share(cells.get(arm, 0), n) for arm, n in sizes.items())])
    headings = [f"{view.arm(str(arm))} (N = {n:,})" for arm, n in sizes.items()]
    caption = (
        "People by arm, visit and reason, n (%). Everybody counts once at each visit, under their "
        "first intercurrent event by then."
    )
    shown = pd.DataFrame(rows, columns=["Visit and status", *headings])
    return [TableBlock(shown, caption, indented=indented, name="disposition", data=table)]


def _states(at_visit: pd.DataFrame, followed_up: bool) -> Iterator[tuple[str, pd.Series]]:
    """Each reason and state that somebody is in, with its people by arm."""
    for reason in sorted(at_visit.reason.unique(), key=lambda name: (name != NO_EVENT, name)):
        rows = at_visit[at_visit.reason == reason].set_index("arm")
        for state, words in _STATES.items():
            if rows[state].any():
                label = f"{reason}: {words}"
                if reason == NO_EVENT:
                    label = words + ", with no event" * bool(followed_up or state == "missing")
                yield sentence_case(label), rows[state]


def _share(count: float, total: float) -> str:
    return f"{count:,.0f} ({100 * count / total:.1f})" if count > 0 else "0"


def summary_blocks(view: EstimateView) -> list[Block]:
    """The outcome's descriptive statistics, with the columns that suit its kind."""
    table = arm_summaries(view.context)
    what = [
        view.variables.get(name, name) + (f", {of}" if of == CHANGE else f": {of}" if of else "")
        for name, of in zip(table.variable, table.of, strict=True)
    ]
    shown = {"Variable": once(what), "Arm": table.arm.map(view.arm), "N": table.people}
    shown["n observed"] = table.n
    caption = "The outcome in each arm, as observed: nothing is imputed or adjusted."
    if view.context.trial.schema.estimand != NO_ESTIMAND:
        caption += " The strategies for intercurrent events have been applied."
    if "mean" in table:
        digits = decimals(table.sd)
        shown["Mean (SD)"] = bracketed(digits, table["mean"], table.sd)
        shown["Median (Q1, Q3)"] = bracketed(
            max(digits - 1, 0), table["median"], table.q1, table.q3
        )
    if "percent" in table:
        shares = zip(table["count"], table.n, strict=True)
        heading = "Events (%)" if "rate" in table else "Count (%)"
        shown[heading] = ["" if pd.isna(count) else _share(count, n) for count, n in shares]
    elif "count" in table:
        shown["Events"] = [number(count, 0) for count in table["count"]]
    if "rate" in table:
        for heading, name in (("Time at risk", "time_at_risk"), ("Rate", "rate")):
            shown[heading] = [number(x, decimals([table[name].min()])) for x in table[name]]
        if "median" in table:
            shown["Median time"] = ["NR" if pd.isna(x) else f"{x:,g}" for x in table["median"]]
            caption += " The median is Kaplan-Meier's, and NR is not reached."
    if (table.n < MIN_SUMMARY_SIZE).any():
        caption += f" Fewer than {MIN_SUMMARY_SIZE} values get no mean or median."
    return [TableBlock(pd.DataFrame(shown), caption, labels=2, name="arm_summaries", data=table)]
