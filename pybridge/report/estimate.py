"""The plots of `estimate`: the methods side by side, and the tipping points."""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Measure
from pybridge.analysis.tipping import TippingCurve
from pybridge.base.words import p_value
from pybridge.report.causal import visits_plot
from pybridge.report.forest import forest
from pybridge.report.page import Block, Picture, TableBlock
from pybridge.report.style import COLOURS, FAINT, INK, panels, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELLED = 11  # values of δ per arm that are marked, and whose cells show their p-values


def effect_blocks(table: pd.DataFrame, measure: Measure, margin: float | None) -> list[Block]:
    """The effects, as a plot and as a table."""
    caption = "The effect under each missing-data method, with its interval."
    everyone = table[table.subgroup == ""] if "subgroup" in table else table
    if "visit" in table:
        draw = partial(visits_plot, everyone, measure)
    else:
        draw = partial(_methods_plot, everyone, measure, margin)
        caption += "" if margin is None else " The dashed line is the margin."
    p = {name: [_p(p) for p in table[name]] for name in ("p", "p_margin") if name in table}
    labels = list(table).index("estimate")
    return [Picture("effects", caption, draw), TableBlock(table.assign(**p), labels=labels)]


def tipping_picture(
    curve: TippingCurve, table: pd.DataFrame, measure: Measure, alpha: float, name: str
) -> Picture:
    """The effects in `table` over δ: a curve, or a map where each arm has its own."""
    effects = [effect for estimates in curve.estimates.values() for effect in estimates]
    table = table.assign(p=[e.test_p for e in effects], side=[e.conclusion(alpha) for e in effects])
    if curve.per_arm:
        shading = "The interval lies below no effect in blue cells, and above it in orange ones."
        if "margin" in table:
            shading = "It is one-sided, against the margin. Shaded cells are non-inferior."
        origin = curve.basis or "missing at random"
        caption = f"The p-value at each pair of δ. {shading} The box marks {origin}."
        draw = partial(_grid_plot, table)
    else:
        caption = "The effect and its interval. Filled points are "
        caption += "non-inferior." if "margin" in table else "significant."
        draw = partial(_curve_plot, table, f"δ, in {curve.unit}", measure)
    return Picture(name, caption, draw)


def _methods_plot(table: pd.DataFrame, measure: Measure, margin: float | None) -> "Figure":
    """A forest plot per arm, with a row per missing-data method."""
    arms = dict(iter(table.groupby("arm", sort=False)))
    height = 0.8 + 0.28 * table.missing.nunique()
    figure, grid = panels(len(arms), min(len(arms), 3), height, sharex=True, sharey=True)
    ratio = measure.ratio
    for axes, (arm, rows) in zip(grid, arms.items(), strict=True):
        intervals = {"": rows[["estimate", "lower", "upper"]]}
        forest(axes, list(rows.missing), intervals, ratio=ratio, margin=margin)
        axes.set(title=_against(arm), xlabel=measure.label.capitalize())
    return figure


def _curve_plot(table: pd.DataFrame, label: str, measure: Measure) -> "Figure":
    """Per arm, the estimate and its interval over δ. Points are filled where it is clear."""
    arms = dict(iter(table.groupby("arm", sort=False)))
    figure, grid = panels(len(arms), min(len(arms), 3), 3.0, sharey=True)
    for axes, (arm, rows) in zip(grid, arms.items(), strict=True):
        axes.fill_between(rows.delta, rows.lower, rows.upper, color=COLOURS[0], alpha=0.15, lw=0)
        axes.plot(rows.delta, rows.estimate, "o-", color=COLOURS[0], markerfacecolor="white")
        clear = rows[rows.side != 0]
        axes.plot(clear.delta, clear.estimate, "o", color=COLOURS[0])
        axes.axhline(float(measure.ratio), color=INK, linewidth=0.8)
        if "margin" in rows:
            axes.axhline(rows.margin.max(), color=INK, linewidth=0.8, linestyle="--")
        axes.axvline(0, color=FAINT, linewidth=0.8, linestyle=":")
        axes.set(title=_against(arm), xlabel=label)
    grid[0].set_ylabel(measure.label.capitalize())
    return figure


def _grid_plot(table: pd.DataFrame) -> "Figure":
    """Per arm, the p-value at each pair of δ, shaded by the side on which the interval lies."""
    arms = dict(iter(table.groupby("arm", sort=False)))
    figure, grid = panels(len(arms), 2, 4.0)
    for axes, (arm, rows) in zip(grid, arms.items(), strict=True):
        _cells(axes, rows.pivot(index="delta", columns="delta_control", values=["p", "side"]))
        axes.set(title=_against(arm), xlabel="δ in control", ylabel=f"δ in arm {shorten(arm)}")
    return figure


def _cells(axes: "Axes", wide: pd.DataFrame) -> None:
    from matplotlib.colors import ListedColormap

    deltas, p = wide.index.to_numpy(), wide["p"].to_numpy()
    places, zero = np.arange(len(deltas)), int(np.flatnonzero(deltas == 0)[0])
    shades = ListedColormap(["#8FC1E3", "#F7F7F8", "#F8D3B0"])
    axes.pcolormesh(places, places, wide["side"], cmap=shades, vmin=-1, vmax=1, ec="white", lw=0.5)
    corners = zero + np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
    axes.plot(*corners, color=INK, linewidth=1.2)
    step = -(-len(deltas) // _MOST_LABELLED)
    ticks = places[zero % step :: step]
    for row, column in product(ticks, repeat=2):
        text = _p(p[row, column]).replace("0.", ".")
        axes.text(column, row, text, ha="center", va="center", fontsize=6)
    for set_ticks in (axes.set_xticks, axes.set_yticks):
        set_ticks(ticks, [f"{delta:g}".replace("-", "−") for delta in deltas[ticks]])


def _p(p: float) -> str:
    return "" if np.isnan(p) else p_value(p, equals="").replace(" ", "")


def _against(arm: object) -> str:
    return f"Arm {shorten(arm, 22)} against control"
