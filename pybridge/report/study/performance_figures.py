"""Zip and lollipop plots (Morris et al. 2019), and nested loops (Rücker and Schwarzer 2014)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Z
from pybridge.report.study.figures import method_rows
from pybridge.report.style import COLOURS, FAINT, INK, legend, panels, shorten
from pybridge.study.performance_table import LABELS, MCSE, ReplicateEstimates, zipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Styles = Mapping[str, dict[str, Any]]  # by method
NOMINAL = 0.95
_COVERS, _MISSES = "#9CC7E4", COLOURS[1]
_MOST_POINTS = 5000  # behind a density


def _target(measure: str) -> float:
    return NOMINAL if "coverage" in measure else 0.0


def lollipops(table: pd.DataFrame, measures: Sequence[str], styles: Styles) -> "Figure":
    """A panel per measure and a row per method: a stem from the target to the value."""
    columns, at = min(len(measures), 3), np.arange(len(table))
    figure, grid = panels(len(measures), columns, 0.55 + 0.2 * len(table))
    for k, (axes, measure) in enumerate(zip(grid, measures, strict=True)):
        value, reach = table[measure].to_numpy(), Z * table[measure + MCSE].to_numpy()
        colours = [styles[method]["color"] for method in table.method]
        axes.axvline(_target(measure), color=INK, linewidth=0.8)
        axes.hlines(at, _target(measure), value, colors=colours, linewidth=1)
        axes.scatter(value, at, s=18, c=colours, zorder=3)
        for limit, side in ((value - reach, 1), (value + reach, -1)):
            axes.plot(limit, at, ls="", marker=_bracket(side), c=INK, ms=7, mfc="none", mew=0.7)
        axes.set_title(LABELS[measure])
        axes.locator_params(axis="x", nbins=4)
        method_rows(axes, list(table.method), labelled=k % columns == 0)
    return figure


def _bracket(side: int) -> Any:
    from matplotlib.path import Path

    corners = [(side / 2, 1), (-side / 2, 0), (side / 2, -1)]
    return Path(corners, [Path.MOVETO, Path.CURVE3, Path.CURVE3])


def zip_plot(estimates: Mapping[str, ReplicateEstimates]) -> "Figure":
    """Per method, its intervals in the order of their distance from the truth."""
    columns = min(len(estimates), 4) if len(estimates) not in (5, 6, 9) else 3
    figure, grid = panels(len(estimates), max(columns, 2), 2.2, sharex=True, sharey=True)
    ends = []
    for k, (axes, (method, own)) in enumerate(zip(grid, estimates.items(), strict=True)):
        centile, lower, upper = zipped(own)
        covers = (lower <= own.truth) & (own.truth <= upper)
        ends.append(np.nanquantile(np.r_[lower, upper], [0.005, 0.995], method="nearest"))
        for chosen, colour in ((covers, _COVERS), (~covers, _MISSES)):
            # One broken line, which is far smaller on a page than a line per interval.
            x = np.column_stack([lower, upper, np.full(len(lower), np.nan)])[chosen].ravel()
            width = min(2.0, max(0.6, 100 / len(lower)))
            axes.plot(x, centile[chosen].repeat(3), color=colour, linewidth=width)
        axes.axvline(own.truth, color=INK, linewidth=0.8)
        axes.axhline(100 * NOMINAL, color=INK, linewidth=0.8, linestyle="--")
        axes.set(title=shorten(method), ylim=(0, 101), yticks=[5, 50, 95])
        axes.locator_params(axis="x", nbins=5)
        axes.set_ylabel("" if k % max(columns, 2) else "Centile of distance")
    shown = np.append(ends, own.truth)
    low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    if low < high:
        grid[0].set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    legend(figure, [("Covers the truth", {"color": _COVERS}), ("Misses it", {"color": _MISSES})])
    return figure


def nested_loops(
    table: pd.DataFrame, factors: pd.DataFrame, measures: Sequence[str], styles: Styles
) -> "Figure":
    """Measures over all the scenarios, in the nested order of the factors drawn beneath them."""
    codes = factors.apply(lambda levels: pd.factorize(levels, use_na_sentinel=False)[0])
    order = codes.sort_values(list(codes), kind="stable").index
    heights = [1.5] * len(measures) + [0.45 * factors.shape[1]]
    height = sum(heights) / len(heights) + 0.1
    figure, grid = panels(len(heights), 1, height, sharex=True, height_ratios=heights)
    methods = list(table.method.unique())
    for axes, measure in zip(grid, measures, strict=False):
        if measure == "bias" or "coverage" in measure:
            axes.axhline(_target(measure), color=FAINT, linewidth=0.8)
        for method in methods:
            values = table[table.method == method].set_index("scenario")[measure].reindex(order)
            _steps(axes, values.to_numpy(), **styles[method])
        axes.set_ylabel(LABELS[measure])
        axes.tick_params(axis="x", length=0)
        axes.spines["bottom"].set_visible(False)
        axes.grid(axis="y")
    for k, name in enumerate(factors):
        levels = ", ".join(level_text(level) for level in factors[name].unique())
        _steps(grid[-1], 0.45 * codes[name][order].to_numpy() / codes[name].max() - k, color=FAINT)
        grid[-1].text(0, 0.55 - k, shorten(f"{name}: {levels}", 130), va="bottom")
    grid[-1].set(xlim=(0, len(order)), ylim=(0.9 - factors.shape[1], 1), xticks=[])
    grid[-1].set_axis_off()
    legend(figure, [(method, styles[method]) for method in methods])
    return figure


def level_text(level: str | float) -> str:
    """A factor's level as it is printed."""
    return level if isinstance(level, str) else "none" if np.isnan(level) else f"{level:g}"


def _steps(axes: "Axes", values: np.ndarray, **style: Any) -> None:
    x = (np.arange(len(values))[:, None] + [0, 0.5, 1]).ravel()
    axes.plot(x, values.repeat(3), linewidth=1, markersize=3, markevery=(1, 3), **style)


def densities(estimates: Mapping[str, ReplicateEstimates], styles: Styles) -> "Figure":
    """A kernel density of each method's estimates."""
    from scipy.stats import gaussian_kde

    figure, (axes,) = panels(height=2.4)
    for method, own in estimates.items():
        values = own.estimate[np.isfinite(own.estimate)][:_MOST_POINTS]
        if len(np.unique(values)) > 2:
            at = np.linspace(values.min() - values.std(), values.max() + values.std(), 200)
            density = gaussian_kde(values)(at)
            axes.plot(at, density, **styles[method], markevery=[int(density.argmax())])
        else:
            axes.plot(np.unique(values), 0 * np.unique(values), **styles[method])
    for truth in {own.truth for own in estimates.values()}:
        axes.axvline(truth, color=INK, linewidth=0.8)
    axes.set(xlabel="Estimate", ylabel="Density")
    legend(figure, [(method, styles[method]) for method in estimates])
    return figure
