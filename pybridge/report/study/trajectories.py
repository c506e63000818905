"""A trajectory study's measures, and its figures of the kinds in Wendland et al. (2022)."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.report.page import Block, Picture
from pybridge.report.study.view import View
from pybridge.report.style import (
    GREY_FILL,
    INK,
    hide_frame,
    hide_y_axis,
    legend,
    panels,
    series,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = {
    ("observed", "correlation_error"): "Correlation error",
    ("observed", "jensen_shannon"): "Jensen–Shannon",
    ("complete", "effect"): "Synthetic effect",
    ("full", "effect"): "Counterfactual effect",
    ("full", "rmse"): "Counterfactual RMSE",
}
_REAL: dict[str, Any] = {"color": INK, "linestyle": "-", "marker": ""}
# Per table, real first, what `describe_trajectories` gives.
Tables = Mapping[str, Mapping[str, Any]]


class TrajectoryView(View):
    """The main measures, and the first synthetic trial of each method beside the real one."""

    def main_rows(self) -> pd.DataFrame:
        rows = self.summary
        return pd.concat(
            rows[(rows.comparison == comparison) & (rows.metric == metric)].assign(label=label)
            for (comparison, metric), label in _SHOWN.items()
        )

    def scenario(self, name: str) -> list[Block]:
        stored = self.results.plot_data(name)
        methods = [m for m in self.results.manifest.scenarios[name].methods if m in stored]
        if not methods:
            return []
        tables = {"real": stored[methods[0]]["real"]} | {m: stored[m]["synthetic"] for m in methods}
        figures = {
            "means": (_means, "Means of the people seen at each visit, with 95% intervals."),
            "distributions": (_histograms, "Each measurement's values, over all visits."),
            "correlations": (_matrices, "Spearman's correlations of each measurement and visit."),
        }
        first = " The synthetic trials are those of the first replicate."
        return [
            Picture(f"{name} {key}", caption + first, partial(draw, tables))
            for key, (draw, caption) in figures.items()
            if tables["real"][key]
        ]


def _styles(tables: Tables) -> list[tuple[str, dict[str, Any]]]:
    return [(name, series(k - 1) if k else _REAL) for k, name in enumerate(tables)]


def _means(tables: Tables) -> "Figure":
    real = tables["real"]["means"]
    arms = list(next(iter(real.values()))["arms"])
    figure, grid = panels(len(real) * len(arms), len(arms), 1.7, sharey="row")
    for k, axes in enumerate(grid):
        name, arm = list(real)[k // len(arms)], arms[k % len(arms)]
        at = np.arange(len(real[name]["visits"]))
        for table, style in _styles(tables):
            mean, lower, upper = np.array(tables[table]["means"][name]["arms"][arm], dtype=float)
            axes.fill_between(at, lower, upper, color=style["color"], alpha=0.12, linewidth=0)
            axes.plot(at, mean, **style, markersize=3.5, linewidth=1.2)
        step = -(-len(at) * len(arms) // 20)
        axes.set_xticks(at[::step], [shorten(visit, 10) for visit in real[name]["visits"][::step]])
        axes.set_title(f"Arm {shorten(arm, 24)}" * (k < len(arms)))
        axes.set_ylabel("" if k % len(arms) else shorten(name, 22))
        axes.grid(axis="y")
    figure.supxlabel("Visit", fontsize="medium")
    legend(figure, _styles(tables))
    return figure


def _histograms(tables: Tables) -> "Figure":
    real = tables["real"]["distributions"]
    figure, grid = panels(len(real), min(max(len(real), 2), 3), 1.9)
    for axes, (name, (edges, density)) in zip(grid, real.items(), strict=True):
        axes.stairs(density, edges, fill=True, color=GREY_FILL)
        for table, style in _styles(tables):
            edges, density = tables[table]["distributions"][name]
            axes.stairs(density, edges, color=style["color"], linestyle=style["linestyle"], lw=1.2)
        axes.set_title(shorten(name))
        hide_y_axis(axes)
    legend(figure, [(name, style | {"marker": ""}) for name, style in _styles(tables)])
    return figure


def _matrices(tables: Tables) -> "Figure":
    sizes = {name: len(measure["visits"]) for name, measure in tables["real"]["means"].items()}
    middles = np.cumsum([*sizes.values()]) - (np.array([*sizes.values()]) + 1) / 2
    names = [shorten(name, 14) for name in sizes]
    figure, grid = panels(len(tables), min(len(tables), 3), 3.0, sharey=True)
    for axes, (name, table) in zip(grid, tables.items(), strict=True):
        matrix = np.array(table["correlations"], dtype=float)
        image = axes.imshow(matrix, cmap="PuOr", vmin=-1, vmax=1, interpolation="none")
        axes.set_title(shorten(name))
        axes.set_xticks(middles, names, rotation=90)
        axes.set_yticks(middles, names)
        hide_frame(axes)
    figure.colorbar(image, ax=grid, shrink=0.6, ticks=[-1, 0, 1]).outline.set_visible(False)
    return figure
