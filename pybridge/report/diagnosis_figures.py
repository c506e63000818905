"""The figures of a diagnosis: the graph, balance, importance, the outcome, auxiliary variables."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.causal.balance import IMBALANCE
from pybridge.analysis.estimates import Measure
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.graph import UNMEASURED, GraphEdge
from pybridge.report.forest import forest, marks
from pybridge.report.style import (
    BAND,
    COLOURS,
    DASHES,
    FAINT,
    WIDTH,
    label_rows,
    legend,
    panels,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DIFFERENCES, _MOST_PREDICTORS = 12, 6  # rows of a panel
_FARTHEST = 1.5  # a larger standardized difference is drawn here, with an arrow


def balance(columns: Sequence[ColumnDiagnosis]) -> "Figure":
    """A Love plot per incomplete column, of its largest standardized mean differences."""
    rows = min(_MOST_DIFFERENCES, max(len(column.differences) for column in columns))
    figure, grid = _grid(len(columns), rows)
    for axes, column in zip(grid, columns, strict=True):
        names = sorted(column.differences, key=lambda name: -abs(column.differences[name]))[:rows]
        sizes = np.array([column.differences[name] for name in names])
        at, drawn = np.arange(len(names)), sizes.clip(-_FARTHEST, _FARTHEST)
        axes.axvspan(-IMBALANCE, IMBALANCE, color=BAND, linewidth=0)
        axes.hlines(at, 0, drawn, color=FAINT, linewidth=0.8)
        for reach in (-column.null_difference, column.null_difference):
            axes.axvline(reach, color=FAINT, linewidth=0.8, linestyle=":")
        within, beyond = np.abs(sizes) <= max(IMBALANCE, column.null_difference), sizes != drawn
        axes.plot(drawn[within], at[within], "o", color=FAINT, markerfacecolor="white")
        for marker, marked in (("o", ~beyond), ("<", sizes < drawn), (">", sizes > drawn)):
            axes.plot(drawn[marked & ~within], at[marked & ~within], marker, color=COLOURS[0])
        _label(axes, f"Gap in {shorten(column.variable.name, 22)}", names, rows)
    figure.supxlabel("Standardized difference", fontsize="medium")
    return figure


def importance(columns: Sequence[ColumnDiagnosis]) -> "Figure":
    """A panel per incomplete column, with its forest's largest permutation importances."""
    rows = min(_MOST_PREDICTORS, max(len(column.importance) for column in columns))
    figure, grid = _grid(len(columns), rows)
    for axes, column in zip(grid, columns, strict=True):
        names = list(column.importance)[:rows]
        colour = COLOURS[0] if column.auc_significant else FAINT
        axes.barh(range(len(names)), [column.importance[n] for n in names], 0.6, color=colour)
        _label(axes, f"{shorten(column.variable.name, 18)}: AUC {column.auc:.2f}", names, rows)
    figure.supxlabel("Permutation importance", fontsize="medium")
    return figure


def outcome(columns: Sequence[ColumnDiagnosis], measure: Measure) -> "Figure":
    """A forest plot of the crude and adjusted association of missingness with one outcome."""
    intervals = {}
    for kind in ("crude", "adjusted"):
        intervals[kind] = np.array([getattr(c.outcome, kind).reported() for c in columns])
    figure, (axes,) = panels(height=0.7 + 0.34 * len(columns), width=0.75 * WIDTH)
    forest(axes, [column.variable.name for column in columns], intervals, ratio=measure.ratio)
    axes.set_xlabel(measure.label.capitalize())
    legend(figure, [(kind, marks(k)) for k, kind in enumerate(intervals)])
    return figure


def graph(variables: Sequence[str], edges: Sequence[GraphEdge]) -> "Figure":
    """The missingness graph: columns on the left, and the missingness indicators on the right."""
    parents = list(dict.fromkeys(edge.parent for edge in edges))
    rows = max(len(parents), len(variables))
    left, right = (
        {name: (k + 0.5) * rows / len(names) for k, name in enumerate(names)}
        for names in (parents, variables)
    )
    figure, (axes,) = panels(height=0.3 + 0.36 * rows, width=0.75 * WIDTH)
    for parent, variable, suspected in edges:
        arrow = {"arrowstyle": "-|>", "shrinkA": 5, "shrinkB": 5, "linewidth": 1.1}
        arrow |= {"color": COLOURS[suspected], "linestyle": DASHES[suspected]}
        axes.annotate("", (1, right[variable]), (0, left[parent]), arrowprops=arrow)
    box = {"boxstyle": "round,pad=0.35", "edgecolor": FAINT, "facecolor": "white"}
    for name, at in left.items():
        edge = {"linestyle": DASHES[name == UNMEASURED]}
        axes.text(0, at, shorten(name, 24), ha="right", va="center", bbox=box | edge)
    for name, at in right.items():
        filled = box | {"facecolor": BAND}
        axes.text(1, at, f"{shorten(name, 24)} is missing", va="center", bbox=filled)
    axes.set(xlim=(-1, 2.3), ylim=(rows, 0))
    axes.set_axis_off()
    return figure


def auxiliary(tables: Mapping[str, pd.DataFrame]) -> "Figure":
    """Per incomplete column, its best predictors' correlations with its value and missingness."""
    rows = min(_MOST_PREDICTORS, max(map(len, tables.values())))
    figure, grid = _grid(len(tables), rows)
    kinds = {"value": "with its value", "missingness": "with its being missing"}
    for axes, (name, table) in zip(grid, tables.items(), strict=True):
        best = table[:rows]
        for k, kind in enumerate(kinds):
            axes.plot(best[kind], np.arange(len(best)), **marks(k))
        _label(axes, shorten(name, 22), list(best.other), rows)
        axes.set_xlim(-1.05, 1.05)
        axes.grid(axis="y")
    figure.supxlabel("Correlation", fontsize="medium")
    legend(figure, [(label, marks(k)) for k, label in enumerate(kinds.values())])
    return figure


def _grid(count: int, rows: int) -> tuple["Figure", list["Axes"]]:
    across = 2 if count == 4 else min(count, 3)
    width = WIDTH if across > 1 else 0.6 * WIDTH
    return panels(count, across, 0.6 + 0.18 * rows, width, sharex=True)


def _label(axes: "Axes", title: str, names: Sequence[str], rows: int) -> None:
    axes.axvline(0, color=FAINT, linewidth=0.8, zorder=1)
    axes.set_title(title, fontweight="bold")
    label_rows(axes, names, 20, rows)
    axes.tick_params(axis="x", labelbottom=True)
    axes.locator_params(axis="x", nbins=4)
