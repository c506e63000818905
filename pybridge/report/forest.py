"""Forest plots: rows of estimates with intervals, for one series or several."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pybridge.report.style import (
    FAINT,
    INK,
    dodge,
    label_rows,
    series,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest(
    axes: "Axes",
    rows: Sequence[str],
    intervals: Mapping[str, ArrayLike],
    *,
    ratio: bool = False,
    reference: float | None = None,
    margin: float | None = None,
    most: int = 32,
) -> None:
    """Draw each series' (estimate, lower, upper) per row. A NaN estimate leaves its place empty.

    Ratios get a logarithmic axis. The line is at `reference`, by default that of no effect, and a
    dashed one at any `margin`. A row's label is cut to `most` letters.
    """
    step = 0.6 / max(len(intervals), 2)
    for k, values in enumerate(intervals.values()):
        estimate, lower, upper = np.asarray(values, dtype=float).reshape(-1, 3).T
        at = np.arange(len(rows)) + dodge(k, len(intervals), step)
        axes.hlines(at, lower, upper, color=series(k)["color"], linewidth=1.4)
        axes.plot(estimate, at, **marks(k))
    axes.axvline(float(ratio) if reference is None else reference, color=FAINT, linewidth=0.8)
    if margin is not None:
        axes.axvline(margin, color=INK, linewidth=0.8, linestyle="--")
    label_rows(axes, rows, most)
    if ratio:
        ratio_axis(axes)


def marks(index: int) -> dict[str, Any]:
    """The keywords of a forest plot's series, for `style.legend`."""
    return series(index) | {"linestyle": "none"}


def ratio_axis(axes: "Axes", sparse: bool = False) -> None:
    """Make the x axis logarithmic, with round ratios as its ticks; fewer of them if `sparse`."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    decades = math.log10(high / low)
    steps: tuple[float, ...] = (1, 2, 5) if decades < 2.5 else (1,)
    if decades < 1.2 and not sparse:
        steps = (1, 1.5, 2, 3, 5, 7)
    locator = (
        MaxNLocator(5, steps=[1, 2, 5, 10])
        if decades < 0.35
        else LogLocator(subs=steps, numticks=8)
    )
    ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
