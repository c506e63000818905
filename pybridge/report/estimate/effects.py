"""The primary analysis beside each sensitivity analysis: one forest plot, and its table."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.analysis.wording import variance_name
from pybridge.base.words import number
from pybridge.report.estimate.causal import WEIGHTS, visits_plot
from pybridge.report.estimate.view import (
    EstimateView,
    decimals,
    once,
    p_values,
    sentence_case,
    with_intervals,
)
from pybridge.report.forest import forest
from pybridge.report.page import Block, Callout, Picture, TableBlock
from pybridge.report.style import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ForestRow = tuple[str, bool, pd.Series | None]  # its label, whether that is bold, and its effect


def effect_blocks(view: EstimateView, table: pd.DataFrame, risks: pd.DataFrame) -> list[Block]:
    """`table` has a row per method and arm or, under a time-varying treatment, per visit."""
    results, blocks = view.results, list[Block]()
    if failed := [name for name in results.methods if name not in results.by_method]:
        items = [f"{view.role(name)} analysis: {name}" for name in failed]
        blocks.append(Callout("No estimate", "caution", "The notes give the cause.", items))
    variances = {
        name: variance_name(view.context, name, result, results.resamples)
        for name, result in results.by_method.items()
    }
    table = table.assign(variance=table.missing.map(variances))
    table.insert(0, "analysis", table.missing.map(view.analysis))
    table.insert(0, "role", table.missing.map(view.role))
    arms = list(table.arm.unique())
    table = table.sort_values("arm", key=lambda cells: cells.map(arms.index), kind="stable")
    caption = f"The {view.measure.label} under each analysis, with its {view.interval}."
    if view.context.trial.schema.time_varying:
        draw = partial(visits_plot, table, view.measure)
    else:
        draw = partial(forest_plot, view, _forest_rows(view, table))
        caption += "" if view.margin is None else " The dashed line is the margin."
    blocks += [Picture("effects", caption, draw), _effect_table(view, table)]
    return blocks + ([_risk_table(view, risks)] if len(risks) else [])


def _forest_rows(view: EstimateView, table: pd.DataFrame) -> list[ForestRow]:
    rows: list[ForestRow] = []
    for arm, own in table.groupby("arm", sort=False):
        rows.append((view.against(str(arm)), True, None))
        rows += [(f"{row.role}: {row.analysis}", False, row) for _, row in own.iterrows()]
    return rows


def forest_plot(view: EstimateView, rows: Sequence[ForestRow]) -> "Figure":
    """A forest plot with each row's interval and p-value beside it. A heading has no effect."""
    names = ["estimate", "lower", "upper", "p" if view.margin is None else "p_margin"]
    cells = [[np.nan] * 4 if row is None else row[names].tolist() for _, _, row in rows]
    table = pd.DataFrame(cells, columns=[*names[:3], "p"], dtype=float)
    figure, (axes, text) = panels(2, 2, 0.45 + 0.24 * len(rows), width_ratios=[1.3, 1])
    labels, intervals = [label for label, _, _ in rows], {"": table[names[:3]]}
    forest(axes, labels, intervals, ratio=view.measure.ratio, margin=view.margin, most=52)
    for label, (_, bold, _) in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if bold else "normal")
    axes.set_xlabel(sentence_case(view.measure.label))
    text.set(ylim=axes.get_ylim())
    text.set_axis_off()
    columns = {
        f"Estimate ({view.interval})": (0.68, with_intervals(table)),
        "p" if view.margin is None else "p, margin": (1.0, p_values(table.p)),
    }
    for heading, (x, texts) in columns.items():
        text.text(x, -0.6, heading, ha="right", va="bottom", fontweight="bold")
        for y, cell in enumerate(texts):
            text.text(x, y, cell, ha="right", va="center")
    return figure


def effect_columns(view: EstimateView, table: pd.DataFrame) -> dict[str, Any]:
    """The columns that every table of effects has."""
    digits = decimals(table.standard_error * 2)
    columns = {
        "n": [f"{people:,}" for people in table.people],
        f"{sentence_case(view.measure.label)} ({view.interval})": with_intervals(table),
        "SE of log" if view.measure.ratio else "SE": [
            number(error, digits) for error in table.standard_error
        ],
        "p": p_values(table.p),
    }
    if view.margin is not None:
        columns["p, margin"] = p_values(table.p_margin)
        columns["Non-inferior"] = ["Yes" if shown is True else "No" for shown in table.non_inferior]
    return columns


def comparisons(view: EstimateView, table: pd.DataFrame) -> dict[str, list[str]]:
    """A column that says which arm a row is of, if there are several."""
    return {"Comparison": once(table.arm.map(view.against))} if len(view.context.arms) > 1 else {}


def contrast(view: EstimateView) -> str:
    """The comparison, for the caption of a table that has `comparisons`."""
    first, *others = view.context.arms
    return "Each arm against control" if others else view.against(view.context.arm_labels[first])


def _effect_table(view: EstimateView, table: pd.DataFrame) -> TableBlock:
    labels = comparisons(view, table)
    if view.context.trial.schema.time_varying:
        labels["Visit"] = [view.visits.get(visit, visit) for visit in table.visit]
    labels["Analysis"] = list(table.role + ": " + table.analysis)
    labels["Variance"] = list(table.variance.map(sentence_case))
    shown = labels | effect_columns(view, table)
    for name in (name for name in WEIGHTS if name in table):
        digits = 0 if name == "effective_size" else 2
        shown[name.replace("_", " ").capitalize()] = [number(x, digits) for x in table[name]]
    caption = (
        f"{contrast(view)} under each analysis. n counts the people of all arms. p is two-sided"
    )
    caption += "" if view.margin is None else ", and one-sided against the margin"
    caption += "; none is adjusted for multiplicity." if len(view.context.arms) > 1 else "."
    return TableBlock(pd.DataFrame(shown), caption, len(labels), name="effects", data=table)


def _risk_table(view: EstimateView, risks: pd.DataFrame) -> TableBlock:
    percent = 100 * risks[["risk", "lower", "upper"]].rename(columns={"risk": "estimate"})
    shown = {
        "Analysis": once(risks.missing.map(view.analysis)),
        "Arm": risks.arm.map(view.arm),
        f"Risk, % ({view.interval})": with_intervals(percent, 1),
    }
    caption = "The standardized risk in each arm."
    return TableBlock(pd.DataFrame(shown), caption, labels=2, name="risks", data=risks)
