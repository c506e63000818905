"""The page of `counterfactual`: observed, reconstructed, counterfactual and synthetic curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.base.notes import Note
from pybridge.report.page import Block, Callout, Page, Picture, Section, TableBlock
from pybridge.report.style import INK, legend, panels, series, shorten
from pybridge.synth.ode.cohort import POOR_OVERLAP, poor_overlap
from pybridge.synth.ode.curves import TrajectoryCurves
from pybridge.synth.ode.quantities import Quantity
from pybridge.trial.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12
_PATIENTS, _ROWS_EACH = 4, 3  # in the figure of single patients


def counterfactual_page(
    *,
    trial: Trial,
    cohort: Trial | None,
    synthetic: Trial,
    quantities: Sequence[Quantity],
    curves: Callable[[Trial, Sequence[Quantity]], TrajectoryCurves],
    headline: Sequence[str],
    means: pd.DataFrame,
    overlap: pd.DataFrame | None,
    notes: Sequence[Note],
) -> Page:
    """The page on the trial's people or on an external `cohort`, whom `curves` predicts."""
    shown, total = quantities[:_MOST_PANELS], len(quantities)
    cut = f" The first {_MOST_PANELS} of {total} columns." * (total > _MOST_PANELS)
    own = _TrajectoryFigures(curves(trial, shown))
    theirs = own if cohort is None else _TrajectoryFigures(curves(cohort, shown))
    fit = Picture(
        "fit",
        "Means by arm among the people who were observed at each visit: in the trial, as the "
        f"network reconstructs those same people, and in a synthetic trial with its gaps.{cut}",
        lambda: own.fit(synthetic),
    )
    arms = Picture(
        "arms",
        "Everyone in every arm, without dropout: the mean, and the middle 80% of people.",
        theirs.arms,
    )
    patients = Picture(
        "patients",
        "Single patients, from low to high in the first row's column. Bands are 95% intervals: "
        "for a measurement, or for the chance of a level.",
        lambda: theirs.patients(treated=overlap is None),
    )
    means = means.assign(time=means.time.map("{:g}".format))
    table = TableBlock(
        means, "Means at each quantity's last time, and effects against control.", labels=3
    )
    sections = [
        Section("Counterfactuals", [Callout("Real people", "caution", headline[1]), arms, table]),
        Section("Overlap with the trial", [] if overlap is None else _overlap(overlap)),
        Section("Single patients", [patients]),
        Section("How well the network fits the trial", [fit]),
    ]
    return Page("Counterfactual trajectories", headline[0], sections, notes)


def _overlap(overlap: pd.DataFrame) -> list[Block]:
    marked = np.flatnonzero(poor_overlap(overlap)).tolist()
    text = (
        f"A standardized difference beyond {POOR_OVERLAP}, or a quarter of the people outside the "
        "trial's range, leaves the network extrapolating."
    )
    caption = "Cohort against trial; the shares outside the trial's range, and without a value."
    return [
        Callout(f"Poor overlap in {len(marked)} of {len(overlap)} variables", "bad", text)
        if marked
        else Callout("The cohort is like the trial at baseline", "good", text),
        TableBlock(overlap, caption, marked=marked, digits=2),
    ]


@dataclass(frozen=True)
class _TrajectoryFigures:
    """The figures of some people's predicted trajectories."""

    curves: TrajectoryCurves

    def fit(self, synthetic: Trial) -> "Figure":
        figure, grid = self._panels()
        looks: dict[str, dict[str, Any]] = {
            "observed": {"marker": "o", "linestyle": "none"},
            "reconstructed": {"marker": "", "linestyle": "-"},
            "synthetic": {"marker": "x", "linestyle": ":"},
        }
        for k, axes in enumerate(grid):
            for arm in range(self.curves.coding.arms):
                found = self.curves.visit_means(synthetic, k, arm)
                for means, look in zip(found, looks.values(), strict=True):
                    axes.plot(means.index, means, **look, color=series(arm)["color"])
        kinds = [(name, look | {"color": INK}) for name, look in looks.items()]
        legend(figure, [*self._keys(marker="s", linestyle="none"), *kinds])
        return figure

    def arms(self) -> "Figure":
        figure, grid = self._panels()
        for k, axes in enumerate(grid):
            for arm in range(self.curves.coding.arms):
                self._band(axes, arm, *self.curves.population_band(k, arm))
        legend(figure, self._keys(marker=""))
        return figure

    def patients(self, treated: bool) -> "Figure":
        people, coding, found = self.curves.people, self.curves.coding, self.curves.prediction
        shown = self.curves.quantities[:_ROWS_EACH]
        chosen = self.curves.representative_people(_PATIENTS)
        figure, grid = panels(len(shown) * len(chosen), len(chosen), 1.9, sharey="row")
        for place, axes in enumerate(grid):
            k, row = place // len(chosen), chosen[place % len(chosen)]
            given = int(people.values[row, people.schema.arm])
            for arm in range(coding.arms):
                curves = (a[row, arm, :, k] for a in (found.estimate, found.lower, found.upper))
                self._band(axes, arm, *curves, linestyle="-" if treated and arm == given else "--")
            seen = shown[k].values(people, coding)[row]
            axes.plot(coding.actual_times(people)[row], seen, "o", color=INK, markersize=3.5)
            if treated and k == 0:
                axes.set_title(shorten(self._labels[given], 22))
            if place % len(chosen) == 0:
                axes.set_ylabel(shorten(shown[k].name, 22))
        kinds = [
            ("observed", {"marker": "o", "linestyle": "none", "color": INK}),
            *[("reconstructed", {"color": INK})] * treated,
            ("counterfactual", {"linestyle": "--", "color": INK}),
        ]
        legend(figure, [*self._keys(marker="s", linestyle="none"), *kinds])
        return figure

    @property
    def _labels(self) -> list[str]:
        schema = self.curves.people.schema
        arm = schema.variables[schema.arm]
        return [f"{arm.column} {label}" for label in arm.levels]

    def _keys(self, **look: Any) -> list[tuple[str, dict[str, Any]]]:
        return [(label, series(arm) | look) for arm, label in enumerate(self._labels)]

    def _panels(self) -> tuple["Figure", list["Axes"]]:
        shown = self.curves.quantities
        figure, grid = panels(len(shown), 2 if len(shown) in (1, 2, 4) else 3, 2.3)
        for axes, quantity in zip(grid, shown, strict=True):
            axes.set_title(shorten(quantity.name) + " (share)" * (quantity.level is not None))
            axes.set_xlabel("time")
            axes.grid(axis="y")
        return figure, grid

    def _band(self, axes: "Axes", arm: int, *curves: np.ndarray, **look: Any) -> None:
        middle, low, high = curves
        line: dict[str, Any] = series(arm) | {"marker": ""} | look
        if np.isfinite(middle).sum() == 1:  # a column that was measured once has no curve
            line["marker"] = "D"
            axes.vlines(self.curves.times, low, high, color=line["color"], alpha=0.4)
        axes.plot(self.curves.times, middle, **line)
        axes.fill_between(
            self.curves.times, low, high, color=series(arm)["color"], alpha=0.13, lw=0
        )
