"""The tipping-point analysis: a map or a curve per method, and where each conclusion changes."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.estimators import choose_method
from pybridge.analysis.longitudinal.methods import IMPUTATIONS
from pybridge.analysis.tipping import TippingCurve
from pybridge.analysis.wording import conclusion
from pybridge.base.words import number, p_value
from pybridge.report.estimate.view import EstimateView, decimals, once, sentence_case
from pybridge.report.page import Block, Picture, TableBlock
from pybridge.report.style import COLOURS, FAINT, INK, legend, panels, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHADES = ["#8FC1E3", "#F7F7F8", "#F8D3B0"]  # by the side on which the interval lies
_MOST_LABELLED = 11  # values of δ per arm that are marked, and whose cells show their p-values


def tipping_blocks(
    view: EstimateView, grids: Mapping[str, pd.DataFrame], points: pd.DataFrame
) -> list[Block]:
    """`grids` are the effects over δ, by the method that is shifted."""
    curves = view.results.curves
    pictures = [_picture(view, curve, grids[method]) for method, curve in curves.items()]
    return [_points_table(view, points), *pictures] if curves else []


def _points_table(view: EstimateView, points: pd.DataFrame) -> TableBlock:
    curves = view.results.curves
    digits = decimals(np.diff(curve.deltas).min() for curve in curves.values())
    methods = list(points.get("missing", ["mi"] * len(points)))
    unshifted = {(name, e.arm): e for name, curve in curves.items() for e in curve.estimates[0, 0]}
    keys = list(zip(methods, points.arm, strict=True))
    first = [k == 0 or key != keys[k - 1] for k, key in enumerate(keys)]
    states = [sentence_case(conclusion(unshifted[key], view.alpha)) for key in keys]
    shown = {
        "Imputation": once(sentence_case(_basis(view, curves[name])) for name in methods),
        "Comparison": np.where(first, points.arm.map(view.against), ""),
        "At δ = 0": np.where(first, states, ""),
        "Shifted in": [
            view.arm(arm) if group == "this arm" else group
            for arm, group in zip(points.arm, points.shifted, strict=True)
        ],
        "Tipping point, δ": [
            number(delta, digits) or "None from {:g} to {:g}".format(*curves[name].deltas[[0, -1]])
            for name, delta in zip(methods, points.nearest, strict=True)
        ],
    }
    unit = _unit(view, next(iter(curves.values())))
    caption = f"The least shift δ of the imputed values that changes the conclusion, in {unit}."
    return TableBlock(pd.DataFrame(shown), caption, labels=4, name="tipping_points", data=points)


def _basis(view: EstimateView, curve: TippingCurve) -> str:
    """The imputation that δ is added to, with its variance."""
    method = IMPUTATIONS.get(curve.method) or choose_method(view.context, curve.method)
    return f"{method.label} ({curve.variance})"


def _unit(view: EstimateView, curve: TippingCurve) -> str:
    label = view.variables[curve.column]
    if curve.odds_of is None:
        return f"units of {label}"
    return f"log odds of {curve.odds_of} in {label}"


def _picture(view: EstimateView, curve: TippingCurve, table: pd.DataFrame) -> Picture:
    """The effects in `table` over δ: a curve, or a map where each arm has its own."""
    effects = [effect for estimates in curve.estimates.values() for effect in estimates]
    sides = [effect.conclusion(view.alpha) for effect in effects]
    table = table.assign(p=[effect.test_p for effect in effects], side=sides)
    if curve.per_arm:
        test = "p-value" if view.margin is None else "one-sided p-value against the margin"
        caption = (
            f"The {test} at each pair of δ, in {_unit(view, curve)}. The box marks no shift: "
            f"{_basis(view, curve)}."
        )
        draw = partial(_grid_plot, view, table)
    else:
        caption = "The effect and its interval. Filled points are "
        caption += "non-inferior." if "margin" in table else "significant."
        draw = partial(_curve_plot, view, table, f"δ, in {_unit(view, curve)}")
    return Picture(f"tipping-{curve.method}".removesuffix("-mi"), caption, draw)


def _curve_plot(view: EstimateView, table: pd.DataFrame, label: str) -> "Figure":
    """Per arm, the estimate and its interval over δ. Points are filled where it is clear."""
    arms = dict(iter(table.groupby("arm", sort=False)))
    figure, grid = panels(len(arms), min(len(arms), 3), 3.0, sharey=True)
    for axes, (arm, rows) in zip(grid, arms.items(), strict=True):
        axes.fill_between(rows.delta, rows.lower, rows.upper, color=COLOURS[0], alpha=0.15, lw=0)
        axes.plot(rows.delta, rows.estimate, "o-", color=COLOURS[0], markerfacecolor="white")
        clear = rows[rows.side != 0]
        axes.plot(clear.delta, clear.estimate, "o", color=COLOURS[0])
        axes.axhline(float(view.measure.ratio), color=INK, linewidth=0.8)
        if "margin" in rows:
            axes.axhline(rows.margin.max(), color=INK, linewidth=0.8, linestyle="--")
        axes.axvline(0, color=FAINT, linewidth=0.8, linestyle=":")
        axes.set(title=shorten(view.against(str(arm)), 44), xlabel=label)
    grid[0].set_ylabel(view.measure.label.capitalize())
    return figure


def _grid_plot(view: EstimateView, table: pd.DataFrame) -> "Figure":
    """Per arm, the p-value at each pair of δ, shaded by the side on which the interval lies."""
    arms = dict(iter(table.groupby("arm", sort=False)))
    columns = min(len(arms), 2)
    figure, grid = panels(len(arms), columns, 4.0, 3.0 + 3.0 * columns)
    control = view.arm(view.context.arm_labels[view.context.trial.schema.control])
    for axes, (arm, rows) in zip(grid, arms.items(), strict=True):
        _cells(axes, rows.pivot(index="delta", columns="delta_control", values=["p", "side"]))
        axes.set_title(shorten(view.against(str(arm)), 60))
        axes.set(xlabel=f"δ in {shorten(control)}", ylabel=f"δ in {shorten(view.arm(str(arm)))}")
    meanings = ["Significantly lower", "Not significant", "Significantly higher"]
    if view.margin is not None:
        meanings = ["Non-inferior", "Not shown non-inferior", "Non-inferior"]
    swatch = {"marker": "s", "markersize": 9, "linestyle": "none", "mec": FAINT, "mew": 0.5}
    sides = sorted(table.side.unique() + 1)
    legend(figure, [(meanings[k], swatch | {"color": _SHADES[k]}) for k in sides])
    return figure


def _cells(axes: "Axes", wide: pd.DataFrame) -> None:
    from matplotlib.colors import ListedColormap

    deltas, p = wide.index.to_numpy(), wide["p"].to_numpy()
    places, zero = np.arange(len(deltas)), int(np.flatnonzero(deltas == 0)[0])
    shades = ListedColormap(_SHADES)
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
