"""The subgroup analysis on the page of `estimate`: a forest plot and its table."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Measure
from pybridge.base.words import p_value
from pybridge.report.forest import forest, marks
from pybridge.report.page import Block, Picture, TableBlock
from pybridge.report.style import legend, panels, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVAL = ["estimate", "lower", "upper"]


def interaction_lines(tests: pd.DataFrame) -> list[str]:
    """Each interaction test in words."""
    return [
        f"Arm {test.arm} by {test.subgroup}, under {test.missing}: interaction "
        + (
            "not tested, as under two levels have an estimate"
            if pd.isna(test.p)
            else f"p {p_value(test.p)} (F = {test.statistic:.3g} on {test.df1}, {test.df2:.4g} df)"
        )
        for test in tests.itertuples()
    ]


def subgroup_blocks(table: pd.DataFrame, tests: pd.DataFrame, measure: Measure) -> list[Block]:
    """Per arm, a forest plot of everyone and of each level; then the interaction tests."""
    blocks: list[Block] = []
    for number, (arm, rows) in enumerate(table.groupby("arm", sort=False), 1):
        caption = f"Arm {arm} against control, in everyone and within each subgroup."
        draw = partial(_forest_plot, rows, tests[tests.arm == arm], measure)
        blocks.append(Picture(f"subgroups-{number}", caption, draw))
    shown = tests.assign(p=["" if pd.isna(p) else p_value(p, equals="").strip() for p in tests.p])
    return [*blocks, TableBlock(shown, "Whether the effect differs between levels.", labels=3)]


def _forest_plot(table: pd.DataFrame, tests: pd.DataFrame, measure: Measure) -> "Figure":
    methods, labels, keys = list(table.missing.unique()), [], []
    for name, rows in table.groupby("subgroup", sort=False):
        if name:  # a heading, with an empty place beside it
            found = tests.p[tests.subgroup == name].dropna()
            labels.append(shorten(name, 24) + "".join(f", p {p_value(p)}" for p in found[:1]))
            keys.append((name, None))
        for level, people in rows.groupby("level", sort=False).people.max().items():
            labels.append(f"{shorten(level, 24) or 'Everyone'} (n = {people:,})")
            keys.append((name, level))
    intervals = {}
    for method in methods:
        own = table[table.missing == method].set_index(["subgroup", "level"])[_INTERVAL]
        intervals[method] = [own.loc[key] if key in own.index else [np.nan] * 3 for key in keys]
    figure, (axes,) = panels(height=0.7 + (0.16 + 0.08 * len(methods)) * len(keys))
    margin = table.margin.max() if "margin" in table else None
    forest(axes, labels, intervals, ratio=measure.ratio, margin=margin, most=48)
    for label, (name, level) in zip(axes.get_yticklabels(), keys, strict=True):
        label.set_fontweight("bold" if level is None or not name else "normal")
    axes.set_xlabel(f"{measure.label.capitalize()}; p is of the interaction, under {methods[0]}")
    legend(figure, [(method, marks(k)) for k, method in enumerate(methods)])
    return figure
