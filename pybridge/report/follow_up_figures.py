"""Figures of follow-up, real against synthetic: visits, survival and missing values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pybridge.metrics.descriptive.follow_up import arm_survival, tracked_level, visit_means
from pybridge.metrics.descriptive.missingness import (
    common_patterns,
    largest_shares_missing,
    strongest_correlates,
)
from pybridge.metrics.labels import visit_label
from pybridge.metrics.measurements import Measurement
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.report.distribution_figures import LINES, SIDES, dots
from pybridge.report.forest import marks
from pybridge.report.style import (
    COLOURS,
    GREY_FILL,
    INK,
    hide_frame,
    legend,
    panels,
    series,
    shorten,
)
from pybridge.table.spec import Label
from pybridge.trial.schema import Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ARMS = 8
_MOST_ROWS, _MOST_COLUMNS = 10, 30
_MARKS = [(side, marks(k)) for k, side in enumerate(SIDES)]


def _arm_title(real: Profile, label: str) -> str:
    return shorten(
        f"{shorten(real.labels[real.schema.arm], 18)}: {label}" if label[:1].isdigit() else label,
        30,
    )


def trajectories(real: Profile, other: Profile, measured: Sequence[Measurement]) -> "Figure":
    """A row of panels per measurement, a panel per arm: means with 95% intervals."""
    arms = common_arms(real)[:MOST_ARMS]
    figure, grid = panels(len(measured) * len(arms), len(arms), 1.9, sharey="row")
    for row, measurement in enumerate(measured):
        variables = [j for j in (measurement.baseline, *measurement.visits) if j is not None]
        level = tracked_level(real, variables[-1])
        label = _mean_label(real.schema.variables[variables[-1]], level)
        grid[row * len(arms)].set_ylabel(f"{shorten(measurement.name, 24)}\n{label}")
        for axes, (code, arm) in zip(grid[row * len(arms) :], arms, strict=False):
            at = _time_axis(axes, real, variables, 16 // len(arms))
            for side, table in enumerate((real, other)):
                _mean_line(axes, at, visit_means(table, variables, code, level), side)
            axes.set_title("" if row else _arm_title(real, arm))
            axes.locator_params(axis="y", nbins=4)
            axes.grid(axis="y")
    legend(figure, LINES)
    return figure


def _mean_label(variable: Variable, level: Label | None) -> str:
    if not variable.discrete:
        return "mean" + ", days since 1970" * (variable.kind == "date")
    return "" if level is None else f"share {shorten(level, 16)}"


def _time_axis(axes: "Axes", real: Profile, variables: list[int], most: int) -> np.ndarray:
    """Label the axis, with times where the spec has them, and return each variable's place."""
    schema = real.schema
    visits = [schema.variables[j].visit for j in variables]
    timed = schema.visit_times and not (schema.layout.long and schema.layout.long.visit)
    if timed and (None not in visits or schema.visit_times[0] > 0):
        axes.locator_params(axis="x", nbins=max(most, 3))
        axes.set_xlabel("Visit time")
        return np.array([0 if k is None else schema.visit_times[k] for k in visits])
    at = np.arange(len(variables))
    ticks = at[:: -(-len(at) // most)]
    ticks = ticks + at[-1] - ticks[-1]  # the last visit is named
    shown = [variables[k] for k in ticks]
    names = [shorten(visit_label(schema, schema.variables[j]) or real.labels[j], 14) for j in shown]
    axes.set_xticks(ticks, names, rotation=30, ha="right", rotation_mode="anchor")
    return at


def _mean_line(axes: "Axes", at: np.ndarray, intervals: np.ndarray, side: int) -> None:
    shown = ~np.isnan(intervals[0])
    means, lower, upper = intervals[:, shown]
    axes.fill_between(at[shown], lower, upper, color=COLOURS[side], alpha=0.13, lw=0)
    axes.plot(at[shown], means, **series(side), markersize=3.5)


def survival_curves(real: Profile, other: Profile) -> "Figure":
    """Kaplan–Meier curves by arm, real beside synthetic."""
    schema, arms = real.schema, common_arms(real)[:MOST_ARMS]
    (j,) = schema.having("time")
    figure, both = panels(2, 2, 3.0, sharex=True, sharey=True)
    for axes, table, side in zip(both, (real, other), SIDES, strict=True):
        for k, (code, _) in enumerate(arms):
            curve = arm_survival(table, code)
            axes.plot(*curve, **series(k + 2), markevery=0.15)
            if table is real:
                both[1].plot(*curve, color=series(k + 2)["color"], linewidth=4, alpha=0.2)
        axes.set(title=side, xlabel=shorten(real.labels[j], 48))
        axes.grid(axis="y")
    both[0].set_ylabel("Share without the event")
    both[1].set_title("Synthetic, over the real curves in pale")
    legend(figure, [(_arm_title(real, label), series(k + 2)) for k, (_, label) in enumerate(arms)])
    return figure


def missingness_patterns(real: Profile, other: Profile | None = None) -> "Figure":
    """The commonest missing-data patterns, and the share of one table, or of two, with each."""
    second = real if other is None else other
    patterns, shown, groups = common_patterns(real, second, _MOST_ROWS, _MOST_COLUMNS)
    columns = [group[0] for group in groups]
    names = [shorten(real.labels[j], 24) + f" +{len(more)}" * bool(more) for j, *more in groups]
    rows = [f"{n} missing" if n else "complete" for n in patterns.sum(axis=1)]
    rows += ["all others"] * (shown.shape[1] - len(rows))
    ratios = [min(0.3 + 0.08 * len(columns), 1.8), 1]
    figure, (grid, bars) = panels(
        2,
        2,
        0.9 + 0.24 * len(rows) + 0.05 * max(map(len, names), default=0),
        sharey=True,
        width_ratios=ratios,
    )
    if other is None:
        drawn = bars.barh(range(len(rows)), 100 * shown[0], 0.6, color=COLOURS[0])
        bars.bar_label(drawn, fmt="{:.1f}%", padding=3)
        bars.set_yticks(range(len(rows)), rows)
        bars.set(xlim=(0, 115 * shown.max()), ylim=(len(rows) - 0.5, -0.5))
        bars.tick_params(axis="y", length=0)
    else:
        dots(bars, rows, *(100 * shown))
        square = {"marker": "s", "color": INK, "linestyle": "none"}
        legend(figure, [("Missing", square), *_MARKS])
    bars.xaxis.set_major_formatter("{x:g}%")
    bars.set_xlabel("People")
    for missing, colour in ((False, GREY_FILL), (True, INK)):
        y, x = np.nonzero(patterns[:, columns] == missing)
        grid.plot(x, y, "s", color=colour, markersize=8)
    grid.set_xticks(range(len(columns)), names, rotation=90 if len("".join(names)) > 24 else 0)
    grid.set_xlim(-0.6, len(columns) - 0.4)
    hide_frame(grid)
    return figure


def missingness_dependence(
    real: Profile, other: Profile, candidates: Sequence[tuple[int, ...]]
) -> "Figure":
    """The largest shares missing, and the strongest correlations of missingness with a value."""
    top, shares = largest_shares_missing(real, other, _MOST_ROWS)
    strong, correlations = strongest_correlates(real, other, candidates, _MOST_ROWS)
    height = 0.7 + 0.24 * max(len(top), len(strong))
    figure, grid = panels(1 + bool(len(strong)), 2, height)
    dots(grid[0], [real.labels[j] for j in top], *(100 * shares))
    grid[0].set_title("Share missing")
    grid[0].xaxis.set_major_formatter("{x:g}%")
    if len(strong):
        rows = [", ".join(shorten(real.labels[j], 24) for j in pair) for pair in strong]
        dots(grid[1], rows, correlations[0], correlations[1], most=50)
        grid[1].set_title("A gap, and a value")
        grid[1].set_xlabel("Correlation")
    legend(figure, _MARKS)
    return figure
