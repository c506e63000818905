"""The report on linked tables: that of `evaluate` on one table, and sections of its own."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from pybridge.base.words import counted, number, percent, some
from pybridge.metrics.linked.assessment import LinkedAssessment
from pybridge.metrics.linked.parameters import parameter_summaries
from pybridge.metrics.measurements import measurements
from pybridge.metrics.rare import common_arms
from pybridge.metrics.verdict.sentences import Sentences, decimals
from pybridge.metrics.verdict.summary import Verdict
from pybridge.privacy.suppression import SMALL_COUNT, WITHHELD, is_small_cell
from pybridge.report import follow_up_figures
from pybridge.report.distribution_figures import SIDES
from pybridge.report.evaluation import answers
from pybridge.report.evaluation.scores import score_table
from pybridge.report.evaluation.table_one import LEGEND, tables_by_arm
from pybridge.report.page import Block, Folded, Page, Picture, Section, TableBlock
from pybridge.report.style import shorten

_MOST_COURSES, _MOST_CURVES, _MOST_TERMS = 4, 4, 12


def linked_page(page: Page, found: LinkedAssessment, verdict: Verdict) -> Page:
    """The `page` of the people's records, with the sections that tell of the tables."""
    people = found.people
    own = {
        "Answers": [
            Section("Tables", _tables(found)),
            Section("Answers", _answers(found, verdict)),
            Section("Events", _events(found)),
        ],
        "Table 1": [Section("Table 1", _table_one(found))],
        "Trajectories": [Section("Parameters", _parameters(found))],
        "Survival": [Section("Survival", _survival(found))],
    }
    subtitle = (
        f"{len(people.synthetic):,} synthetic people against {len(people.real):,} real ones, in "
        f"{len(common_arms(people.real))} arms and {counted(len(found.tables), 'linked table')}. "
        f"People are compared on {len(people.real.columns):,} variables, from all tables."
    )
    sections = [new for part in page.sections for new in own.get(part.title, [part])]
    files = [Section("Files", [Folded("Names and hashes", sections.pop(0).blocks)])]
    return dataclasses.replace(page, subtitle=subtitle, sections=[*sections, *files])


def _tables(found: LinkedAssessment) -> list[Block]:
    """Keys, rules and empty columns."""
    people, rows = found.people, []
    keys = {(r.metric, r.variable): r.value for r in people.of("orphan_rows", "repeated_keys")}
    rules, empty = people.of("broken_link"), people.of("empty_column")
    for name, kind, *sizes in found.tables.to_numpy().tolist():
        own = [r for r in rules if r.variable.startswith((f"{name}.", f"{name}:"))]
        faults = [keys.get((metric, name), math.nan) for metric in ("orphan_rows", "repeated_keys")]
        faults += [sum(bool(r.flag) for r in own), sum(r.value > r.yardstick for r in own)]
        unfilled = sum(r.variable.startswith(f"{name}.") for r in empty)
        rows.append([name, kind, *map(float, [*sizes, *faults, len(own), unfilled])])
    headings = [("", "Table"), ("", "Kind"), *(("Rows", side) for side in SIDES)]
    headings += [("Broken keys", "No person"), ("Broken keys", "Repeated")]
    headings += [
        ("Rules", "Flagged"),
        ("Rules", "Broken"),
        ("Rules", "Checked"),
        ("", "Empty columns"),
    ]
    frame = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(headings))
    marked = {at for at, row in enumerate(rows) if np.nansum(row[4:7])}
    caption = (
        "A rule is broken if more people break it than real ones do, and flagged beyond chance."
    )
    (filled,) = people.of("filled_columns")
    text = f"Of the columns that have real values, {percent(filled.value)} have synthetic ones."
    text += f" Empty: {some((r.variable for r in empty), 40)}." * bool(empty)
    blocks: list[Block] = [TableBlock(frame, caption, labels=2, digits=0, marked=marked), text]
    about = "Shares of people with a row that breaks the rule."
    if broken := [r for r in rules if r.value > r.yardstick]:
        blocks.append(score_table(people, sorted(broken, key=lambda r: -r.value), about))
    if kept := [r for r in rules if r.value <= r.yardstick]:
        table = score_table(people, sorted(kept, key=lambda r: -r.value), about)
        blocks.append(Folded(f"{counted(len(kept), 'rule')} that it keeps", [table]))
    return blocks


def _answers(found: LinkedAssessment, verdict: Verdict) -> list[Block]:
    words = Sentences(found.people)
    main = [pair for pair in found.people.answers if pair.group == "main"]
    blocks: list[Block] = [*answers.forests("effects", "The treatment effects.", words, main)]
    blocks.append(answers.READING if main else "No effect was checked. State one in the spec.")
    others: list[Block] = []
    for one in found.analyses:
        if pairs := [pair for pair in found.people.answers if pair.outcome == one.name]:
            table = dataclasses.replace(answers.table(words, pairs), caption=one.comparison.name)
            (blocks if one.comparison.primary else others).append(table)
    if others:
        blocks.append(Folded(counted(len(others), "other analysis", "other analyses"), others))
    return [*blocks, answers.how_to_analyse(words, verdict.state)]


def _share(count: int, total: int) -> str:
    if is_small_cell(count) or is_small_cell(total - count):
        return SMALL_COUNT if is_small_cell(count) else WITHHELD
    return f"{count:,} ({count / max(total, 1):.0%})"


def _events(found: LinkedAssessment) -> list[Block]:
    counts, blocks = found.event_counts, list[Block]()
    counts = counts.assign(flagged=[bool(r.flag) for r in found.people.of("event_share")])
    for (name, column, where), part in counts.groupby(["table", "column", "where"], sort=False):
        rows, marked = list[list[object]](), set[int]()
        for term, arms in part.groupby("term", sort=False):
            cells = arms[["real", "real_people", "synthetic", "synthetic_people"]].to_numpy()
            marked |= {len(rows)} if arms.flagged.any() else set()
            rows.append([term, *(_share(*one) for one in cells.reshape(-1, 2).tolist())])
        headings = [("", ""), *((arm, side) for arm in part.arm.unique() for side in SIDES)]
        frame = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(headings))
        caption = f"{name}: people with an event" + f" where {where}" * bool(where)
        caption += f", by {column}" * bool(column)
        blocks.append(TableBlock(frame[:_MOST_TERMS], caption, marked=marked))
        if len(rest := frame[_MOST_TERMS:]):
            table = TableBlock(rest, marked={at - _MOST_TERMS for at in marked})
            blocks.append(Folded(f"{len(rest)} more", [table]))
    if rates := found.people.of("event_rate"):
        blocks.append(score_table(found.people, rates, "Events per time at risk."))
    return blocks


def _table_one(found: LinkedAssessment) -> list[Block]:
    real, other = found.courses
    variables, by_arm = real.schema.variables, partial(tables_by_arm, real, other)
    rest = [j for j in real.schema.having("visit") if variables[j].slot is None]
    tables = tuple(f"{name}{mark}" for name in found.tables.table for mark in ": ")
    later = [j for j in rest if not variables[j].name.startswith(tables)]
    rest = [j for j in rest if j not in later]
    blocks: list[Block] = [
        LEGEND,
        *by_arm(real.schema.having("baseline")),
    ]
    blocks += ["Disposition, and the rest of the person's row.", *by_arm(later)] * bool(later)
    return blocks + [Folded("Each person's rows in the other tables", by_arm(rest))] * bool(rest)


def _mean_and_sd(moments: Sequence[float], real_sd: float) -> str:
    if math.isnan(moments[0]):
        return WITHHELD
    digits = decimals(real_sd) if real_sd > 0 else 1
    return f"{number(moments[0], digits)} ({number(moments[1], digits)})"


def _parameters(found: LinkedAssessment) -> list[Block]:
    real, other = found.courses
    summaries = parameter_summaries(real, other)
    if summaries.empty or not common_arms(real):
        return []
    rows = [
        [
            row["parameter"],
            row["visits"],
            *(
                _mean_and_sd(row[f"{side}_{visit}"], row[f"real_{visit}"][1])
                for visit in ("first", "last")
                for side in ("real", "synthetic")
            ),
            *(row[name] for name in ("real_serial", "synthetic_serial", "apart")),
        ]
        for row in summaries.to_dict("records")
    ]
    parts = ("First visit", "Last visit", "Serial correlation")
    headings = [("", "Parameter"), ("", "Visits"), *((x, side) for x in parts for side in SIDES)]
    frame = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples([*headings, ("", "SDs apart")]))
    about = (
        "Mean (SD), and the mean correlation of successive visits. “SDs apart” is the difference "
        "in means, as a root mean square over all visits."
    )
    blocks: list[Block] = [Folded("Every parameter", [TableBlock(frame, about, digits=2)])]
    named = {word for one in found.analyses for word in one.name.split(", ")}
    ranked = summaries[summaries.visits > 1].sort_values("apart", ascending=False).parameter
    analysed = [name for name in ranked if name.partition(" ")[2] in named][:_MOST_COURSES]
    worst = [name for name in ranked if name not in analysed][:_MOST_COURSES]
    every = {one.name: one for one in measurements(real.schema)}
    for names, which in ((worst, "furthest off"), (analysed, "analysed")):
        caption = (
            f"The parameters that are {which}: means of the people seen at each visit, by arm, "
            "with 95% intervals. A mean that would tell of one or two people is left out."
        )
        draw = partial(follow_up_figures.trajectories, real, other, [every[x] for x in names])
        blocks[:0] = [Picture(f"parameters {which}", caption, draw)] * bool(names)
    return blocks


def _survival(found: LinkedAssessment) -> list[Block]:
    timed = [x for x in found.analyses if x.comparison.kind == "time" and common_arms(x.real)]
    return [
        Picture(
            f"survival {k + 1}",
            f"{shorten(one.name, 80)}. Kaplan–Meier estimates by arm, joined between round times "
            "that are three or more events apart, so that no one's time can be read off.",
            partial(follow_up_figures.survival_curves, one.real, one.synthetic),
        )
        for k, one in enumerate(timed[:_MOST_CURVES])
        if one.synthetic is not None
    ]
