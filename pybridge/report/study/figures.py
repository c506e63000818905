"""Figures drawn from rows of a study's summary."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Z
from pybridge.report.forest import marks, ratio_axis
from pybridge.report.style import (
    COLOURS,
    FAINT,
    INK,
    STRIPE,
    dodge,
    label_rows,
    legend,
    panels,
    series,
    shorten,
)
from pybridge.study.design import FULL_DATA
from pybridge.study.performance import WEIGHT_QUANTILES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BOXES = "Boxes span the middle half of the replicates, and lines all of them."
_BOX_FACES = ("#CFE4F1", "white")  # of the first series, and of any other


class Panel(NamedTuple):
    """One measure: per series, its summary rows, one for each method."""

    title: str
    series: Mapping[str, pd.DataFrame]
    reference: float | None = None


def select(summary: pd.DataFrame, comparison: str, metric: str, variable: str) -> pd.DataFrame:
    """The rows of one measure."""
    rows = summary[summary.metric == metric]
    return rows[(rows.comparison == comparison) & (rows.variable == variable)]


def box_panels(methods: Sequence[str], shown: Sequence[Panel], columns: int = 4) -> "Figure":
    """Box plots over replicates: a panel per measure, and a row per method."""
    names = list(shown[0].series)
    height = 0.55 + len(methods) * (0.12 + 0.1 * len(names))
    columns = min(columns, max(len(shown), 2))
    figure, grid = panels(len(shown), columns, height)
    for k, (axes, panel) in enumerate(zip(grid, shown, strict=True)):
        for s, rows in enumerate(panel.series.values()):
            at = np.arange(len(methods)) + dodge(s, len(names), 0.8 / len(names))
            _boxes(axes, rows.set_index("method").reindex(methods), at, 0.3 / len(names), s)
        if panel.reference is not None:
            axes.axvline(panel.reference, color=INK, linewidth=0.8, linestyle="--")
        axes.set_title(shorten(panel.title))
        axes.locator_params(axis="x", nbins=4)
        method_rows(axes, methods, labelled=k % columns == 0)
    if len(names) > 1:
        legend(figure, [(name, _swatch(s)) for s, name in enumerate(names)])
    return figure


def dot_plots(figure: "Figure", grid: Sequence["Axes"], measures: Sequence[pd.DataFrame]) -> None:
    """Per panel, each method's mean with its 95% Monte Carlo interval, in a row per scenario."""
    every = pd.concat(measures)
    scenarios, methods = list(every.scenario.unique()), list(every.method.unique())
    for axes, rows in zip(grid, measures, strict=True):
        for k, method in enumerate(methods):
            own = rows[rows.method == method].set_index("scenario").reindex(scenarios)
            at = np.arange(len(scenarios)) + dodge(k, len(methods), 0.6 / len(methods))
            mean, reach = own["mean"], Z * own.mc_error
            axes.hlines(at, mean - reach, mean + reach, color=str(marks(k)["color"]), linewidth=1)
            axes.plot(mean, at, **marks(k), markersize=4)
        for k in range(0, len(scenarios), 2):
            axes.axhspan(k - 0.5, k + 0.5, color=STRIPE, linewidth=0, zorder=0)
        axes.locator_params(axis="x", nbins=5)
        method_rows(axes, scenarios, labelled=True)
    legend(figure, [(method, marks(k)) for k, method in enumerate(methods)])


def rate_styles(methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each method's line in plots by rate, where the full data's is a dotted reference."""
    styles = {m: series(k) for k, m in enumerate(m for m in methods if m != FULL_DATA)}
    if FULL_DATA in methods:
        styles[FULL_DATA] = {"color": INK, "linestyle": ":", "marker": "_"}
    return styles


def by_rate(rows: pd.DataFrame) -> "Figure":
    """Bias and RMSE against the `rate`, in a column per `mechanism` and a line per method."""
    causes, styles = list(rows.mechanism.unique()), rate_styles(list(rows.method.unique()))
    rates = np.unique(rows.rate)
    dodges = np.linspace(-0.2, 0.2, len(styles) + 2)[1:-1] * np.diff(rates).min(initial=10)
    figure, grid = panels(2 * len(causes), len(causes), 2.1, sharex=True, sharey="row")
    for k, axes in enumerate(grid):
        metric, cause = ("bias", "rmse")[k // len(causes)], causes[k % len(causes)]
        panel = rows[(rows.metric == metric) & (rows.mechanism == cause)].sort_values("rate")
        for aside, (method, style) in zip(dodges, styles.items(), strict=True):
            own = panel[panel.method == method]
            at, reach = own.rate + aside, Z * own.mc_error
            axes.errorbar(at, own["mean"], reach, lw=1, ms=3.5, elinewidth=0.5, **style)
        if metric == "bias":
            axes.axhline(0, color=FAINT, linewidth=0.8, zorder=1)
        axes.set_xticks(rates)
        axes.grid(axis="y")
        axes.set_ylabel("" if k % len(causes) else {"bias": "Bias", "rmse": "RMSE"}[metric])
        axes.set(**({"title": cause} if metric == "bias" else {"xlabel": "% missing"}))
    legend(figure, list(styles.items()))
    return figure


def weight_boxes(summary: pd.DataFrame) -> "Figure":
    """The weights' distribution: a panel per `mechanism`, and a row per method and `rate`."""
    keys = ["mechanism", "method", "rate"]
    rows = summary[summary.metric.isin(WEIGHT_QUANTILES)]
    table = rows.pivot_table("mean", keys, "metric", sort=False)
    table = table.rename(columns=lambda name: name.removesuffix("_weight"))
    causes, shown = rows.mechanism.unique(), table.index.droplevel(0).unique().sort_values()
    columns = min(max(len(causes), 2), 4)
    figure, grid = panels(len(causes), columns, 0.7 + 0.2 * len(shown), sharex=True)
    for k, (axes, cause) in enumerate(zip(grid, causes, strict=True)):
        own, at = table.loc[cause].reindex(shown), np.arange(len(shown))
        _boxes(axes, own, at, 0.3, 0)
        axes.plot(own.p99, at, ".", color=INK)
        axes.set_title(cause)
        method_rows(axes, [f"{m}, {rate:.0%}" for m, rate in shown], labelled=k % columns == 0)
    ratio_axis(grid[0], sparse=True)
    figure.supxlabel("Weight", fontsize="medium")
    return figure


def _boxes(axes: "Axes", rows: pd.DataFrame, at: np.ndarray, half: float, k: int) -> None:
    from matplotlib.collections import PolyCollection

    low, q1, median, q3, high = rows[["min", "q1", "median", "q3", "max"]].to_numpy(float).T
    colour = COLOURS[k]
    axes.hlines(at, low, high, color=FAINT, linewidth=0.8, zorder=1)
    corners = np.array([[q1, at - half], [q3, at - half], [q3, at + half], [q1, at + half]])
    boxes = corners.transpose(2, 0, 1)[np.isfinite(q1 + q3)]
    face = _BOX_FACES[bool(k)]
    axes.add_collection(PolyCollection(list(boxes), facecolor=face, edgecolor=colour, zorder=2))
    axes.vlines(median, at - half, at + half, color=colour, linewidth=1.6, zorder=3)


def _swatch(k: int) -> dict[str, object]:
    face = _BOX_FACES[bool(k)]
    return {"color": COLOURS[k], "marker": "s", "mfc": face, "ms": 8, "linestyle": "none"}


def method_rows(axes: "Axes", names: Sequence[str], labelled: bool) -> None:
    """A row per name, over a vertical grid. Only a panel on the left is `labelled`."""
    label_rows(axes, names if labelled else [], rows=len(names))
    axes.grid(axis="x")
