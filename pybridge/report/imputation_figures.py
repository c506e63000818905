"""The figures that check an imputation: traces, distributions, patterns and flux."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.base.words import some
from pybridge.imputation.checks import ImputedVariable
from pybridge.imputation.densities import kernel_densities
from pybridge.report.style import (
    COLOURS,
    DASHES,
    FAINT,
    FILL,
    WIDTH,
    hide_frame,
    hide_y_axis,
    legend,
    panels,
    shorten,
    swatch,
)
from pybridge.table.column import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CHAINS = 10  # that are drawn
_OBSERVED, _IMPUTED = COLOURS[:2]
_MOST_LEVELS, _MOST_DOTS, _MOST_PER_ROW = 8, 25, 200


def traces(moments: Mapping[str, np.ndarray], unmixed: Sequence[str]) -> "Figure":
    """Per variable, the mean and the standard deviation of its imputed values, by iteration."""
    figure, grid = panels(2 * len(moments), 4 if len(moments) > 3 else 2, 1.5)
    for k, (name, (means, variances)) in enumerate(moments.items()):
        parts = zip(grid[2 * k :], ("mean", "SD"), (means, np.sqrt(variances)), strict=False)
        for axes, statistic, trace in parts:
            at, flagged = np.arange(1, len(trace) + 1), name in unmixed
            for chain, line in enumerate(trace.T[:MOST_CHAINS]):
                colour, dash = COLOURS[chain % len(COLOURS)], DASHES[chain // len(COLOURS)]
                axes.plot(at, line, dash, color=colour, linewidth=0.9, marker="." * (len(at) == 1))
            title = f"{shorten(name, 16)}: {statistic}" + ", not mixed" * flagged
            axes.set_title(title, fontweight="bold" if flagged else None)
            axes.locator_params(axis="x", integer=True, nbins=5, min_n_ticks=1)
            axes.locator_params(axis="y", nbins=4)
            if np.isnan(trace).all():
                axes.set_axis_off()
                axes.text(0, 0.5, "one imputed value", color=FAINT, transform=axes.transAxes)
    figure.supxlabel("Iteration", fontsize="medium")
    return figure


def distributions(variables: Sequence[ImputedVariable]) -> "Figure":
    """Observed beside imputed values: as shares, as dots where they are few, or as densities."""
    figure, grid = panels(len(variables), 3, 1.9)
    for axes, (column, observed, imputed) in zip(grid, variables, strict=True):
        axes.set_title(f"{shorten(column.name, 22)} ({imputed.shape[1]:,} imputed)")
        values = np.unique(np.r_[observed, imputed.ravel()])
        if column.discrete or (len(values) <= _MOST_LEVELS and column.kind != "date"):
            _shares(axes, column, observed, imputed, values)
            continue
        if min(imputed.shape[1], len(observed)) < _MOST_DOTS:
            _dots(axes, observed, imputed)
        else:
            _densities(axes, observed, imputed)
        axes.locator_params(axis="x", nbins=5)
        if column.kind == "date":
            ticks = np.quantile(values[[0, -1]], [0.2, 0.8]).round().astype(int)
            axes.set_xticks(ticks, ticks.astype("datetime64[D]").astype(str))
    legend(figure, [("Observed", swatch(FILL)), ("Imputed, by table", {"color": _IMPUTED})])
    return figure


def _shares(
    axes: "Axes", column: Column, observed: np.ndarray, imputed: np.ndarray, values: np.ndarray
) -> None:
    counts = np.array([np.count_nonzero(observed == value) for value in values])
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    at = np.arange(len(shown))
    axes.barh(at, counts[shown] / max(len(observed), 1), 0.75, color=FILL)
    for shift, cells in zip(np.linspace(-0.3, 0.3, len(imputed) + 2)[1:], imputed, strict=False):
        shares = [np.mean(cells == value) for value in values[shown]]
        axes.plot(shares, at + shift, "o", color=_IMPUTED, markersize=2.5, clip_on=False)
    labels = [column.levels[int(x)] if column.discrete else f"{x:g}" for x in values[shown]]
    axes.set_yticks(at, [shorten(label, 12) for label in labels])
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.locator_params(axis="x", nbins=4)
    axes.invert_yaxis()


def _dots(axes: "Axes", observed: np.ndarray, imputed: np.ndarray) -> None:
    for row, cells in enumerate([observed, *imputed]):
        if len(cells) > _MOST_PER_ROW:
            cells = np.quantile(cells, np.linspace(0, 1, _MOST_PER_ROW), method="nearest")
        colour = _IMPUTED if row else _OBSERVED
        axes.plot(cells, np.full(len(cells), row), "o", color=colour, markersize=3, alpha=0.45)
    axes.set_yticks(range(len(imputed) + 1), ["Observed", *map(str, range(1, len(imputed) + 1))])
    axes.set_ylim(len(imputed) + 0.6, -0.6)


def _densities(axes: "Axes", observed: np.ndarray, imputed: np.ndarray) -> None:
    at, (first, *rest) = kernel_densities(observed, imputed)
    axes.fill_between(at, first, color=FILL, linewidth=0)
    axes.plot(at, np.transpose(rest), color=_IMPUTED, linewidth=0.8)
    axes.set_ylim(bottom=0)
    hide_y_axis(axes)


def patterns(table: pd.DataFrame) -> "Figure":
    """A grid of patterns by variables, from a table indexed by each pattern's count."""
    from matplotlib.colors import ListedColormap

    rows, columns = table.shape
    width = min(WIDTH, 2.8 + 0.3 * columns)
    figure, (axes,) = panels(height=1.1 + 0.19 * rows, width=width)
    colours = ListedColormap([_IMPUTED, FILL])
    axes.pcolormesh(table.to_numpy(), cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1)
    axes.set_xticks(np.arange(columns) + 0.5, [shorten(x, 16) for x in table.columns], rotation=90)
    axes.set_yticks(np.arange(rows) + 0.5, [f"{count:,}" for count in table.index])
    axes.set_ylabel("Rows")
    axes.invert_yaxis()
    axes.tick_params(labeltop=True, labelbottom=False)
    hide_frame(axes)
    legend(figure, [("Observed", swatch(FILL)), ("Missing", swatch(_IMPUTED))])
    return figure


def flux(table: pd.DataFrame) -> "Figure":
    """Outflux against influx. Variables that lie close together share a label."""
    figure, (axes,) = panels(height=3.9, width=0.6 * WIDTH)
    axes.plot([0, 1], [1, 0], ":", color=FAINT, linewidth=0.8)
    axes.plot(table.influx, table.outflux, "o", color=_OBSERVED, clip_on=False)
    groups: dict[tuple[float, float], list[str]] = {}
    for name, x, y in table.sort_values("influx", ascending=False)[
        ["influx", "outflux"]
    ].itertuples():
        near = (at for at in groups if abs(at[0] - x) < 0.25 and abs(at[1] - y) < 0.035)
        groups.setdefault(next(near, (x, y)), []).append(shorten(name, 14))
    for at, names in groups.items():
        label = some(names[::-1], 3)
        axes.annotate(label, at, (6, 0), textcoords="offset points", va="center")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel="Influx", ylabel="Outflux")
    return figure
