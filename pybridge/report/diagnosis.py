"""The page of a diagnosis. It shows no participant's value and no category's label."""

import math
from collections.abc import Sequence
from functools import partial

import pandas as pd

from pybridge.analysis.causal.balance import IMBALANCE
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.base.notes import Note
from pybridge.base.words import number, p_value, percent
from pybridge.diagnostics.clusters import prominent_clusters
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.explanation import MAR_IS_UNTESTABLE, explain, little_in_words
from pybridge.diagnostics.graph import auxiliary_correlations, missingness_edges
from pybridge.diagnostics.little import LittleTest
from pybridge.metrics.profile import Profile
from pybridge.report import diagnosis_figures as figures
from pybridge.report.follow_up_figures import missingness_patterns
from pybridge.report.page import Block, Callout, Folded, Page, Picture, Section, TableBlock, Tone
from pybridge.trial.trial import Trial


def overview(clusters: Sequence[Sequence[ColumnDiagnosis]]) -> pd.DataFrame:
    """The main figures of each cluster's first column, rounded for reading."""
    rows = [
        {
            "variable": column.variable.name + (f" +{len(alike)}" if alike else ""),
            "resembles": column.mechanism.verdict,
            "missing": f"{column.missing:,} ({percent(column.missing / column.people)})",
            "ASMD (max)": _with(column.asmd[0], column.asmd[2], digits=2),
            "Hotelling p": _p(column.hotelling.p),
            "AUC": number(column.auc, 2),
            "crude (SE)": _with_error(column.outcome.crude),
            "adjusted (SE)": _with_error(column.outcome.adjusted),
        }
        for column, *alike in clusters
    ]
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def key(clusters: Sequence[Sequence[ColumnDiagnosis]]) -> str:
    """What the overview's columns are."""
    measures = {c.outcome.measure for c, *_ in clusters if not c.outcome.crude.reason}
    text = (
        "ASMD is the median absolute standardized difference between people with and without the "
        "gap, and AUC is a forest's skill in telling them apart (0.5 is none)."
    )
    if scales := " or ".join(sorted(measure.scale for measure in measures if measure)):
        text += f" Crude and adjusted are the gap's {scales} in the outcome."
    if any(len(cluster) > 1 for cluster in clusters):
        text += " “+N” counts more columns with nearly the same gaps and the same verdict."
    return text


def diagnosis_page(
    trial: Trial,
    clusters: list[list[ColumnDiagnosis]],
    little: LittleTest,
    subtitle: str,
    notes: Sequence[Note],
) -> Page:
    """The verdicts, and then the pattern and the three groups of diagnostics."""
    title = "Why are values missing?"
    if not clusters:
        return Page(title, subtitle, [Section("Findings", [Callout("No gaps", "good")])])
    judged = [first for first, *_ in clusters if not first.reason]
    shown = [first for first, *_ in prominent_clusters(clusters) if not first.reason]
    sections = [
        Section("Findings", _findings(clusters, trial.schema.randomized)),
        Section("Pattern", [little_in_words(little), _pattern(trial)]),
        Section("Missingness graph", _graph(trial, shown)),
        Section("Balance", _balance(judged, shown)),
        Section("Prediction", _prediction(judged, shown)),
        Section("Outcome", _outcome(judged)),
        Section("Auxiliary variables", _auxiliary(trial, shown)),
    ]
    return Page(title, subtitle, sections, notes)


def _findings(clusters: list[list[ColumnDiagnosis]], randomized: bool) -> list[Block]:
    callouts = {}
    for first, *alike in clusters:
        finding, reasons, _, advice = explain(first, randomized, alike)
        tone: Tone = "caution" if first.mechanism.not_at_random else "plain"
        callouts[first.variable.name] = Callout(finding, tone, advice, reasons)
    blocks: list[Block] = [TableBlock(overview(clusters), key(clusters), labels=2)]
    every = [[column] for cluster in clusters for column in cluster]
    if len(every) > len(clusters):
        blocks.append(Folded("Every column apart", [TableBlock(overview(every), labels=2)]))
    blocks += [callouts.pop(first.variable.name) for first, *_ in prominent_clusters(clusters)]
    if callouts:
        blocks.append(Folded("The other columns", list(callouts.values())))
    return [*blocks, Callout("What cannot be known", "plain", MAR_IS_UNTESTABLE)]


def _pattern(trial: Trial) -> Picture:
    caption = (
        "The commonest patterns of gaps, in which a dark square is missing. Those of under three "
        "people are not drawn, and a value that cannot exist is not a gap."
    )
    return Picture("pattern", caption, partial(missingness_patterns, Profile(trial)))


def _graph(trial: Trial, shown: Sequence[ColumnDiagnosis]) -> list[Block]:
    if not (edges := [edge for column in shown for edge in missingness_edges(trial, column)]):
        return ["No column is seen to predict a gap, so the graph has no arrow."] * bool(shown)
    caption = (
        "A solid arrow is a column that predicts the gap, given the others with an arrow. A dashed "
        "one is suspected from the outcome, and would make the gap MNAR; no data can confirm it. A "
        "gap without arrows resembles MCAR. These are associations, and need not be causes."
    )
    names = [column.variable.name for column in shown]
    return [Picture("graph", caption, partial(figures.graph, names, edges))]


def _auxiliary(trial: Trial, shown: Sequence[ColumnDiagnosis]) -> list[Block]:
    names = (column.variable.name for column in shown)
    tables = {name: auxiliary_correlations(trial, trial.schema.index(name)) for name in names}
    if not (tables := {name: t for name, t in tables.items() if t.value.notna().any()}):
        return []
    lead = (
        "Which columns should an imputation model have? One that is correlated with the value "
        "adds precision. If it is also correlated with being missing, leaving it out causes bias."
    )
    caption = (
        "The columns that are most correlated with each incomplete one, among those that some of "
        "the people with the gap have. A category counts by its most correlated level."
    )
    return [lead, Picture("auxiliary", caption, partial(figures.auxiliary, tables))]


def _balance(judged: Sequence[ColumnDiagnosis], shown: Sequence[ColumnDiagnosis]) -> list[Block]:
    if not (shown := [column for column in shown if column.differences]):
        return []
    rows = [
        (c.variable.name, *c.compared, *c.asmd, number(t2, 1), _df(df1, df2), _p(p))
        for c in judged
        for t2, df1, df2, p, _ in [c.hotelling]
    ]
    headings = [("", "variable"), ("People", "with a gap"), ("People", "without")]
    headings += [("ASMD", name) for name in ("median", "min", "max")]
    headings += [("Hotelling's test", name) for name in ("T²", "df", "p")]
    caption = (
        "The largest standardized differences: people with the gap less people without. The band "
        f"marks ±{IMBALANCE}, within which a difference is usually ignored, and chance "
        "alone seldom passes the dotted lines. An unordered category of over two levels has no "
        "direction, is drawn to the right, and is larger by chance."
    )
    return [
        "Do people with a gap differ from the others? A baseline column is compared on all other "
        "columns. A later one is compared on what was known before it, among the people seen at "
        "the visit before.",
        Picture("balance", caption, partial(figures.balance, shown)),
        TableBlock(pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(headings))),
    ]


def _prediction(judged: Sequence[ColumnDiagnosis], shown: Sequence[ColumnDiagnosis]) -> list[Block]:
    if not (shown := [column for column in shown if column.importance]):
        return []
    rows = [(c.variable.name, c.auc, c.class_auc) for c in judged]
    caption = (
        "Permutation importance: the fall in the discrimination slope when a predictor is "
        "shuffled. That slope is the mean prediction for people with the gap, less that for the "
        "others. Grey bars belong to an AUC within chance, and mean little."
    )
    table = TableBlock(pd.DataFrame(rows, columns=["variable", "AUC", "AUC of predicted classes"]))
    return [
        "Can a gap be predicted? A random forest is scored on people that it was not grown on, "
        "a third at a time. An AUC of 0.5 is guessing.",
        Picture("prediction", caption, partial(figures.importance, shown)),
        Folded("Every forest's AUC", [table]),
    ]


def _outcome(judged: Sequence[ColumnDiagnosis]) -> list[Block]:
    tested: dict[tuple[str, Measure], list[ColumnDiagnosis]] = {}
    for column in judged:
        if column.outcome.measure and not column.outcome.crude.reason:
            tested.setdefault((column.outcome.name, column.outcome.measure), []).append(column)
    blocks: list[Block] = []
    for (outcome, measure), columns in tested.items():
        name = measure.label
        rows = [
            (c.variable.name, *_shown(c.outcome.crude), *_shown(c.outcome.adjusted))
            for c in columns
        ]
        parts = [
            (kind, part) for kind in ("Crude", "Adjusted") for part in (f"{name} (95% CI)", "p")
        ]
        headings = pd.MultiIndex.from_tuples([("", "gap in"), *parts])
        caption = f"The {name} of {outcome}, with a gap against without, and its 95% interval."
        blocks += [
            Picture(f"outcome {outcome}", caption, partial(figures.outcome, columns, measure)),
            TableBlock(pd.DataFrame(rows, columns=headings)),
        ]
    lead = (
        "Does having a gap predict the outcome? An association that adjustment removes runs "
        "through recorded values, as under MAR. One that stays points to something unrecorded."
    )
    return [lead, *blocks] if blocks else []


def _shown(effect: EffectEstimate) -> tuple[str, str]:
    if effect.reason:
        return "not estimable", _p(effect.p)
    digits = 2 if effect.measure.ratio else _digits(effect.standard_error)
    estimate, lower, upper = (number(x, digits) for x in effect.reported())
    return f"{estimate} ({lower} to {upper})", _p(effect.p)


def _with_error(effect: EffectEstimate) -> str:
    return _with(effect.estimate, effect.standard_error)


def _with(value: float, other: float, digits: int | None = None) -> str:
    if math.isnan(value):
        return ""
    digits = _digits(other) if digits is None else digits
    return f"{number(value, digits)} ({number(other, digits)})"


def _digits(error: float) -> int:
    """The decimals that show two digits of a standard error."""
    return max(0, 1 - math.floor(math.log10(error)))


def _p(p: float) -> str:
    return "" if math.isnan(p) else p_value(p, equals="")


def _df(first: int | None, second: int | None) -> str:
    return "" if first is None else f"{first}, {second}"
