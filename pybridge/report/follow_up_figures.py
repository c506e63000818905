"""Figures of the trial's course, real against synthetic: visits, survival and gaps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pybridge.analysis.measures import Z
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.labels import visit_label
from pybridge.metrics.measurements import Measurement
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms, level_counts
from pybridge.metrics.similarity.missingness import (
    missing_counts,
    missingness_correlations,
    pattern_counts,
)
from pybridge.privacy.summaries import mean_and_sd, round_steps, survival_curve
from pybridge.report.distribution_figures import LINES, SIDES, dots
from pybridge.report.forest import marks
from pybridge.report.style import COLOURS, legend, panels, series, shorten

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
        label, (ours, theirs) = _averaged(real, other, variables)
        grid[row * len(arms)].set_ylabel(f"{shorten(measurement.name, 24)}\n{label}")
        for axes, (code, arm) in zip(grid[row * len(arms) :], arms, strict=False):
            at = _time_axis(axes, real, variables, 16 // len(arms))
            for side, (table, cells) in enumerate(((real, ours), (other, theirs))):
                _mean_line(axes, at, cells[:, table.columns[real.schema.arm] == code], side)
            axes.set_title("" if row else _arm_title(real, arm))
            axes.locator_params(axis="y", nbins=4)
            axes.grid(axis="y")
    legend(figure, LINES)
    return figure


def _averaged(real: Profile, other: Profile, variables: list[int]) -> tuple[str, list[np.ndarray]]:
    """What is averaged, in words, and its cells in each table. Of levels, it is one's share."""
    cells = [table.columns[variables] for table in (real, other)]
    last = real.schema.variables[variables[-1]]
    if not last.discrete:
        return "mean" + ", days since 1970" * (last.kind == "date"), cells
    counts = real[level_counts][variables[-1]]
    if not len(counts):
        return "", cells
    label = last.levels[1 if len(counts) == 2 and counts[1] >= MIN_CELL_SIZE else counts.argmax()]
    levels = [real.schema.variables[j].levels for j in variables]
    codes = np.array([own.index(label) if label in own else np.nan for own in levels])[:, None]
    shares = [np.where(np.isnan(x + codes), np.nan, x == codes) for x in cells]
    return f"share {shorten(label, 16)}", shares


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


def _mean_line(axes: "Axes", at: np.ndarray, cells: np.ndarray, side: int) -> None:
    means, spreads = np.array([mean_and_sd(row) for row in cells]).T
    reach = Z * spreads / np.sqrt(np.maximum((~np.isnan(cells)).sum(axis=1), 1))
    shown = ~np.isnan(means)
    at, means, reach = at[shown], means[shown], reach[shown]
    axes.fill_between(at, means - reach, means + reach, color=COLOURS[side], alpha=0.13, lw=0)
    axes.plot(at, means, **series(side), markersize=3.5)


def survival_curves(real: Profile, other: Profile) -> "Figure":
    """Kaplan–Meier curves by arm, real beside synthetic."""
    schema, arms = real.schema, common_arms(real)[:MOST_ARMS]
    (j,) = schema.having("time")
    times = real.ordered[j]
    grid = round_steps(0, times[-MIN_CELL_SIZE:][0] if len(times) else 1, 60)
    figure, both = panels(2, 2, 3.0, sharex=True, sharey=True)
    for axes, table, side in zip(both, (real, other), SIDES, strict=True):
        event = schema.happened(table.trial.values)
        for k, (code, _) in enumerate(arms):
            rows = (table.columns[schema.arm] == code) & table.seen[j] & ~np.isnan(event)
            curve = survival_curve(table.columns[j, rows], event[rows], grid)
            axes.plot(*curve, **series(k + 2), markevery=0.15)
            if table is real:
                both[1].plot(*curve, color=series(k + 2)["color"], linewidth=4, alpha=0.2)
        axes.set(title=side, xlabel=shorten(real.labels[j], 48))
        axes.grid(axis="y")
    both[0].set_ylabel("Share without the event")
    both[1].set_title("Synthetic, over the real curves in pale")
    legend(figure, [(_arm_title(real, label), series(k + 2)) for k, (_, label) in enumerate(arms)])
    return figure


def gap_patterns(real: Profile, other: Profile | None = None) -> "Figure":
    """The commonest patterns of gaps, and the share of one table, or of two, that has them."""
    patterns, counts = pattern_counts(real, real if other is None else other)
    shares = counts / counts.sum(axis=1, keepdims=True)
    common = (counts[0] >= MIN_CELL_SIZE) | ((counts[0] == 0) & (counts[1] >= MIN_CELL_SIZE))
    top = [k for k in np.argsort(-shares.max(axis=0), kind="stable") if common[k]][:_MOST_ROWS]
    columns, names = _pattern_columns(real, patterns[top], np.flatnonzero(patterns.any(axis=0)))
    rows = [f"{n} missing" if n else "complete" for n in patterns[top].sum(axis=1)]
    shown = shares[:, top]
    if counts[0].sum() - counts[0, top].sum() >= MIN_CELL_SIZE or not top:
        rows, shown = [*rows, "all others"], np.c_[shown, 1 - shown.sum(axis=1)]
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
        square = {"marker": "s", "color": "#222222", "linestyle": "none"}
        legend(figure, [("Missing", square), *_MARKS])
    bars.xaxis.set_major_formatter("{x:g}%")
    bars.set_xlabel("People")
    for missing, colour in ((False, "#DDE1E6"), (True, "#222222")):
        y, x = np.nonzero(patterns[top][:, columns] == missing)
        grid.plot(x, y, "s", color=colour, markersize=8)
    grid.set_xticks(range(len(columns)), names, rotation=90 if len("".join(names)) > 24 else 0)
    grid.set_xlim(-0.6, len(columns) - 0.4)
    grid.tick_params(length=0)
    grid.spines[:].set_visible(False)
    return figure


def _step(real: Profile, j: int) -> object:
    """What a variable's gaps mostly go with: its visit or, without one, itself."""
    variable = real.schema.variables[j]
    return variable.name if variable.visit is None else variable.visit


def _pattern_columns(
    real: Profile, patterns: np.ndarray, incomplete: np.ndarray
) -> tuple[list[int], list[str]]:
    """The variables to draw and their labels. Those of a visit that go together are one column."""
    groups: dict[tuple[object, bytes], list[int]] = {}
    for j in incomplete:
        groups.setdefault((_step(real, j), patterns[:, j].tobytes()), []).append(j)
    drawn = sorted(sorted(groups.values(), key=lambda g: -patterns[:, g[0]].sum())[:_MOST_COLUMNS])
    names = [shorten(real.labels[j], 24) + f" +{len(more)}" * bool(more) for j, *more in drawn]
    return [group[0] for group in drawn], names


def gap_drivers(real: Profile, other: Profile, pairs: np.ndarray) -> "Figure":
    """The largest shares missing, and the strongest correlations of a gap with a variable."""
    shares = [
        missing / np.maximum(n, 1) for missing, n in (real[missing_counts], other[missing_counts])
    ]
    largest = np.maximum(*shares)
    top = np.sort(np.argsort(-largest, kind="stable")[: min(_MOST_ROWS, np.count_nonzero(largest))])
    matrices = missingness_correlations(real, other)[:, pairs[:, 0], pairs[:, 1]]
    strongest: dict[tuple[object, int], int] = {}
    for at in np.argsort(-np.fmax(*np.abs(matrices)), kind="stable"):
        strongest.setdefault((_step(real, pairs[at, 0]), pairs[at, 1]), at)
    strong = list(strongest.values())[:_MOST_ROWS]
    height = 0.7 + 0.24 * max(len(top), len(strong))
    figure, grid = panels(1 + bool(len(strong)), 2, height)
    dots(grid[0], [real.labels[j] for j in top], *(100 * share[top] for share in shares))
    grid[0].set_title("Share missing")
    grid[0].xaxis.set_major_formatter("{x:g}%")
    if len(strong):
        rows = [", ".join(shorten(real.labels[j], 24) for j in pair) for pair in pairs[strong]]
        dots(grid[1], rows, matrices[0, strong], matrices[1, strong], most=50)
        grid[1].set_title("A gap, and a value")
        grid[1].set_xlabel("Correlation")
    legend(figure, _MARKS)
    return figure
