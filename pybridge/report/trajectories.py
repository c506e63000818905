"""Plots over time of observed, reconstructed, counterfactual and synthetic values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.base.notes import Note
from pybridge.report.page import Block, Callout, Page, Picture, Section, TableBlock
from pybridge.report.style import INK, legend, panels, series, shorten
from pybridge.synth.ode.coding import ChannelCoding
from pybridge.synth.ode.cohort import POOR_OVERLAP, poor
from pybridge.synth.ode.counterfactuals import CounterfactualPrediction, predict
from pybridge.synth.ode.learned import Runner
from pybridge.synth.ode.quantities import Quantity
from pybridge.trial.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS, _MOST_PEOPLE = 12, 4000
_PATIENTS, _ROWS_EACH = 4, 3  # in the figure of single patients
_POINTS = 21  # of a curve, beside the visits


def trajectories_page(
    *,
    trial: Trial,
    people: Trial,
    synthetic: Trial,
    runner: Runner,
    wanted: Sequence[Quantity],
    until: float,
    seed: int,
    headline: Sequence[str],
    means: pd.DataFrame,
    overlap: pd.DataFrame | None,
    notes: Sequence[Note],
) -> Page:
    """The page on `people`, who are the trial's own or, with an `overlap`, an outside cohort."""
    shown = _one_each(wanted, trial, runner.coding)
    cut = f" The first {_MOST_PANELS} of {len(shown)} columns." * (len(shown) > _MOST_PANELS)
    own = _Curves.of(trial, runner, shown[:_MOST_PANELS], until, seed)
    theirs = own if overlap is None else _Curves.of(people, runner, own.shown, until, seed)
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


def _one_each(wanted: Sequence[Quantity], trial: Trial, coding: ChannelCoding) -> list[Quantity]:
    """A quantity per column: of a category's levels, the commonest."""
    rising = sorted(wanted, key=lambda q: (q.rank, np.nansum(q.values(trial, coding))))
    return list({quantity.rank: quantity for quantity in rising}.values())


def _overlap(overlap: pd.DataFrame) -> list[Block]:
    marked = np.flatnonzero(poor(overlap)).tolist()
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
class _Curves:
    """Some people's predictions at close times, and the figures of them."""

    people: Trial
    runner: Runner
    shown: Sequence[Quantity]
    times: np.ndarray
    found: CounterfactualPrediction

    @classmethod
    def of(
        cls, people: Trial, runner: Runner, shown: Sequence[Quantity], until: float, seed: int
    ) -> "_Curves":
        grid = runner.coding.times
        rows = np.random.default_rng(seed).permutation(len(people))[:_MOST_PEOPLE]
        whole, people = people, Trial.from_values(people.schema, people.values[rows])
        people.times = None if whole.times is None else whole.times[rows]
        times = np.union1d(grid, np.linspace(grid[0], max(until, grid[-1]), _POINTS))
        found = predict(runner, runner.coding.tensors(people), times.tolist(), shown, seed)
        return cls(people, runner, shown, times, found)

    def fit(self, synthetic: Trial) -> "Figure":
        coding = self.runner.coding
        figure, grid = self._panels()
        steps = np.searchsorted(self.times, coding.times)
        looks: dict[str, dict[str, Any]] = {
            "observed": {"marker": "o", "linestyle": "none"},
            "reconstructed": {"marker": "", "linestyle": "-"},
            "synthetic": {"marker": "x", "linestyle": ":"},
        }
        for k, (axes, quantity) in enumerate(zip(grid, self.shown, strict=True)):
            real, made = (quantity.values(table, coding) for table in (self.people, synthetic))
            for arm in range(coding.arms):
                rows, theirs = _arms(self.people) == arm, _arms(synthetic) == arm
                fitted = self.found.estimate[rows, arm, :, k][:, steps] + 0 * real[rows]
                tables = real[rows], fitted, made[theirs]
                for values, look in zip(tables, looks.values(), strict=True):
                    means = pd.DataFrame(values, columns=coding.times).mean().dropna()
                    axes.plot(means.index, means, **look, color=series(arm)["color"])
        kinds = [(name, look | {"color": INK}) for name, look in looks.items()]
        legend(figure, [*self._keys(marker="s", linestyle="none"), *kinds])
        return figure

    def arms(self) -> "Figure":
        figure, grid = self._panels()
        for k, axes in enumerate(grid):
            for arm, values in enumerate(self.found.estimate[..., k].swapaxes(0, 1)):
                self._band(axes, arm, values.mean(axis=0), *np.quantile(values, [0.1, 0.9], axis=0))
        legend(figure, self._keys(marker=""))
        return figure

    def patients(self, treated: bool) -> "Figure":
        coding, found, shown = self.runner.coding, self.found, self.shown[:_ROWS_EACH]
        order = np.argsort(np.nanmean(found.estimate[:, coding.control, :, 0], axis=1))
        chosen = order[
            np.unique(((np.arange(_PATIENTS) + 0.5) / _PATIENTS * len(order)).astype(int))
        ]
        figure, grid = panels(len(shown) * len(chosen), len(chosen), 1.9, sharey="row")
        for place, axes in enumerate(grid):
            k, row = place // len(chosen), chosen[place % len(chosen)]
            given = int(_arms(self.people)[row])
            for arm in range(coding.arms):
                curves = (a[row, arm, :, k] for a in (found.estimate, found.lower, found.upper))
                self._band(axes, arm, *curves, linestyle="-" if treated and arm == given else "--")
            seen = shown[k].values(self.people, coding)[row]
            axes.plot(coding.actual_times(self.people)[row], seen, "o", color=INK, markersize=3.5)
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
        arm = self.people.schema.variables[self.people.schema.arm]
        return [f"{arm.column} {label}" for label in arm.levels]

    def _keys(self, **look: Any) -> list[tuple[str, dict[str, Any]]]:
        return [(label, series(arm) | look) for arm, label in enumerate(self._labels)]

    def _panels(self) -> tuple["Figure", list["Axes"]]:
        figure, grid = panels(len(self.shown), 2 if len(self.shown) in (1, 2, 4) else 3, 2.3)
        for axes, quantity in zip(grid, self.shown, strict=True):
            axes.set_title(shorten(quantity.name) + " (share)" * (quantity.level is not None))
            axes.set_xlabel("time")
            axes.grid(axis="y")
        return figure, grid

    def _band(self, axes: "Axes", arm: int, *curves: np.ndarray, **look: Any) -> None:
        middle, low, high = curves
        line: dict[str, Any] = series(arm) | {"marker": ""} | look
        if np.isfinite(middle).sum() == 1:  # a column that was measured once has no curve
            line["marker"] = "D"
            axes.vlines(self.times, low, high, color=line["color"], alpha=0.4)
        axes.plot(self.times, middle, **line)
        axes.fill_between(self.times, low, high, color=series(arm)["color"], alpha=0.13, lw=0)


def _arms(trial: Trial) -> np.ndarray:
    return trial.values[:, trial.schema.arm]
