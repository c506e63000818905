"""Figures of distributions, correlations, components and distances, real against synthetic."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pybridge.metrics.descriptive.distributions import (
    Contours,
    component_contours,
    histograms,
    level_shares,
)
from pybridge.metrics.disclosure.copies import Distances
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.pairs import spearman
from pybridge.metrics.similarity.pca import PrincipalComponents, component_variables
from pybridge.report.forest import forest
from pybridge.report.style import (
    COLOURS,
    FAINT,
    FILL,
    hide_frame,
    hide_y_axis,
    legend,
    panels,
    series,
    shorten,
    swatch,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIDES = ("Real", "Synthetic")
LINES = [(side, series(k)) for k, side in enumerate(SIDES)]
_OUTLINE: dict[str, Any] = {"color": COLOURS[1], "linewidth": 1.3}
_MOST_LEVELS = 7


def distributions(real: Profile, other: Profile, titles: dict[int, str]) -> "Figure":
    """A histogram or a bar chart for each of these variables."""
    figure, grid = panels(len(titles), min(4, max(len(titles), 3)), 1.6)
    for axes, (j, text) in zip(grid, titles.items(), strict=True):
        axes.set_title(text)
        variable = real.schema.variables[j]
        if variable.discrete:
            _bars(axes, real, other, j)
        else:
            _histograms(axes, real.ordered[j], other.ordered[j], variable.decimals == 0)
        if variable.kind == "date":
            low, high = axes.get_xlim()
            ticks = [round(low + (high - low) * part) for part in (0.25, 0.75)]
            digits = 7 if high - low > 150 else 10  # the month is enough
            axes.set_xticks(ticks, [str(np.datetime64(tick, "D"))[:digits] for tick in ticks])
    legend(figure, [(SIDES[0], swatch(FILL)), (SIDES[1], _OUTLINE)])
    # Measuring so many panels for a layout would take longer than drawing them.
    figure.set_layout_engine(None)
    inch = 1 / figure.get_figheight()
    edges = {"left": 0.1, "right": 0.975, "bottom": 0.3 * inch, "top": 1 - 0.62 * inch}
    figure.subplots_adjust(**edges, wspace=0.7, hspace=0.75)
    return figure


def _nothing(axes: "Axes") -> None:
    axes.set_axis_off()
    axes.text(
        0.5, 0.5, "too few values to show", ha="center", color=FAINT, transform=axes.transAxes
    )


def _histograms(
    axes: "Axes", ours: np.ndarray, theirs: np.ndarray, whole: bool = False, start: float = np.inf
) -> None:
    binned = histograms(ours, theirs, whole, start)
    if binned is None:
        return _nothing(axes)
    axes.stairs(binned.real, binned.edges, fill=True, color=FILL)
    axes.stairs(binned.synthetic, binned.edges, **_OUTLINE)
    hide_y_axis(axes)
    axes.locator_params(axis="x", nbins=4, integer=whole)
    return None


def _bars(axes: "Axes", real: Profile, other: Profile, j: int) -> None:
    labels, (ours, theirs) = level_shares(real, other, j, _MOST_LEVELS)
    if not labels:
        return _nothing(axes)
    at = np.arange(len(labels))
    axes.barh(at, 100 * ours, 0.7, color=FILL)
    axes.barh(at, 100 * theirs, 0.7, fill=False, edgecolor=COLOURS[1], linewidth=1.3)
    axes.set_yticks(at, [shorten(label, 12) for label in labels])
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=3)
    axes.xaxis.set_major_formatter("{x:g}%")
    return None


def correlation_maps(real: Profile, other: Profile, variables: Sequence[int]) -> "Figure":
    """Spearman's matrices, real below the diagonal and synthetic above, and their difference."""
    figure, grid = panels(2, 2, min(4.2, 1.9 + 0.16 * len(variables)), sharey=True)
    a, b = (table[spearman][np.ix_(variables, variables)] for table in (real, other))
    below = np.tri(len(variables), k=-1, dtype=bool)
    maps = [
        (
            "Real below the diagonal, synthetic above",
            np.where(below, a, np.where(below.T, b, np.nan)),
            1,
        ),
        ("Synthetic minus real", np.where(below, b - a, np.nan), 0.5),
    ]
    names = [shorten(real.labels[j], 24) for j in variables]
    size = 8 if len(names) <= 20 else 6.5
    for axes, (text, matrix, reach) in zip(grid, maps, strict=True):
        image = axes.imshow(matrix, cmap="PuOr", vmin=-reach, vmax=reach, interpolation="none")
        axes.set_title(text)
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(labelsize=size)
        hide_frame(axes)
        figure.colorbar(image, shrink=0.6, ticks=[-reach, 0, reach]).outline.set_visible(False)
    return figure


def component_maps(
    real: Profile, other: Profile, ours: PrincipalComponents, theirs: PrincipalComponents
) -> "Figure":
    """Both tables' densities on the real components, and the largest loadings of each."""
    figure, (plane, first, second) = panels(3, 3, 3.1, width_ratios=[2, 1, 1])
    for k, table in enumerate((real, other)):
        _contours(plane, component_contours(ours, table), k)
    plane.set(xlabel=f"PC1 ({ours.shares[0]:.0%})", ylabel=f"PC2 ({ours.shares[1]:.0%})")
    largest = np.sort(np.argsort(-np.abs(ours.loadings).max(axis=1))[:12])
    names = [shorten(real.labels[j], 24) for j in real[component_variables][largest]]
    turned = theirs.loadings_like(ours)
    for k, axes in enumerate((first, second)):
        dots(axes, names, ours.loadings[largest, k], turned[largest, k])
        axes.set(
            title=f"PC{k + 1}: {ours.shares[k]:.0%} and {theirs.shares[k]:.0%}", xlabel="Loading"
        )
    second.tick_params(labelleft=False)
    legend(figure, LINES)
    return figure


def _contours(axes: "Axes", contours: Contours, side: int) -> None:
    x, y, density, levels = contours
    axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    if len(levels):
        style = series(side)
        axes.contour(x, y, density, levels, colors=style["color"], linestyles=style["linestyle"])


def dots(
    axes: "Axes", rows: Sequence[str], ours: np.ndarray, theirs: np.ndarray, most: int = 32
) -> None:
    """A dot plot, with a real and a synthetic value per row."""
    both = zip(SIDES, (ours, theirs), strict=True)
    forest(axes, rows, {side: np.repeat(values, 3) for side, values in both}, most=most)
    axes.grid(axis="x")


def nearest_distances(distances: Distances) -> "Figure":
    """Histograms of the distance to the closest real record: synthetic, and other real people's."""
    figure, (axes,) = panels(height=1.9)
    _histograms(axes, distances.reference, distances.synthetic, start=0)
    axes.set_xlabel("Gower's distance to the nearest real row")
    people = "Held-out people" if distances.held_out else "Real, to another real row"
    legend(figure, [(people, swatch(FILL)), (SIDES[1], _OUTLINE)])
    return figure
