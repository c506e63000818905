"""The standard summary of an estimation study: its tables of performance, and their plots."""

from collections.abc import Collection, Iterator
from functools import partial

import pandas as pd

from pybridge.base.words import counted
from pybridge.report.page import Block, Callout, Folded, Picture, TableBlock
from pybridge.report.study import performance_figures as figures
from pybridge.report.study.figures import rate_styles
from pybridge.report.study.tables import page_wide, performance_cells
from pybridge.report.style import series
from pybridge.study.performance_table import (
    LABELS,
    MOST_INTERVALS,
    Cell,
    performance_table,
    replicate_estimates,
    replicates_needed,
)
from pybridge.study.summaries import StudyResults

_OF_ESTIMATES, _OF_INTERVALS = list(LABELS)[:6], list(LABELS)[6:]
_LOLLIPOPS = ("bias", "empirical_se", "rmse", "relative_error_model_se", "coverage", "power")
_LOOPS = ("bias", "empirical_se", "coverage")
_TARGET = ["estimator", "estimand"]  # what a figure compares the methods on
_FIXED = Callout(
    "Every replicate starts from the same table",
    "caution",
    "So the empirical SE leaves out the sampling of people, which the model SE includes. Compare "
    "the methods by bias and RMSE. To judge their intervals, resample the table.",
)
_NORMAL = (
    "These results hold no limits or degrees of freedom. Bias-eliminated coverage and the zip "
    "plots use the estimate ± 1.96 SE, and coverage and power are as the methods gave them."
)


class PerformanceSummary:
    """The blocks that every estimation study gets. `unplotted` methods are only tabulated."""

    def __init__(self, results: StudyResults, unplotted: Collection[str], by_rate: bool) -> None:
        self.results, self.estimates = results, replicate_estimates(results)
        self.table = pd.DataFrame(columns=["scenario", "method", *_TARGET])
        if self.estimates:
            self.table = performance_table(results, self.estimates)
        self.unplotted = unplotted
        # In the order, and so the colours, of the view's other figures.
        methods = sorted(results.cells.method.unique(), key=unplotted.__contains__)
        self.styles = (
            rate_styles(methods) if by_rate else {m: series(k) for k, m in enumerate(methods)}
        )

    def cautions(self) -> list[Block]:
        """What a reader must know before reading the measures."""
        records = [self.results.manifest.scenarios[name] for name in self.results.scenarios]
        blocks: list[Block] = [_FIXED] * any(record.fixed_table for record in records)
        return blocks + [_NORMAL] * any(own.normal_limits for own in self.estimates.values())

    def overview(self) -> list[Block]:
        """The nested-loop plots of a grid, and the replicates that more precision needs."""
        return [*self._loops(), *self._needed()] if self.estimates else []

    def tables(self, scenario: str) -> list[Block]:
        """One scenario's measures: those of the estimates, and then those of their intervals."""
        rows = self.table[self.table.scenario == scenario]
        if rows.empty:
            return []
        rows = rows.sort_values(_TARGET, kind="stable")
        labels = rows[[*(key for key in _TARGET if rows[key].nunique() > 1), "method"]]
        truths = rows.truth.dropna().unique()
        if len(truths) > 1:
            labels = labels.assign(truth=[f"{truth:.4g}" for truth in rows.truth])
        first = next((cell.method for cell in self.estimates if cell.scenario == scenario), "")
        caption = (
            f"The estimates in {counted(self.results.counts[scenario], 'replicate')}, with Monte "
            f"Carlo errors in brackets. Precision is relative to {first}."
        ) + (f" The truth is {truths[0]:.4g}." if len(truths) == 1 else "")
        intervals = performance_cells(rows, _OF_INTERVALS)
        if rows.failed.any():
            intervals["Failed"] = rows.failed
        return [
            *page_wide(labels, performance_cells(rows, _OF_ESTIMATES), caption),
            *page_wide(labels, intervals, "Their standard errors, intervals and tests of 0."),
        ]

    def pictures(self, scenario: str, with_densities: bool) -> Iterator[Block]:
        """One scenario's plots, for each estimator and estimand."""
        for target, rows in self._plotted(self.table[self.table.scenario == scenario]):
            lead = f"{target}: " * bool(target)
            cells = map(Cell._make, rows[list(Cell._fields)].itertuples(index=False))
            own = {cell.method: self.estimates[cell] for cell in cells}
            yield Picture(
                f"{scenario} {target} lollipops",
                f"{lead}Lollipop plots. A stem runs from 0, or from the nominal coverage, and "
                "brackets mark the 95% Monte Carlo interval.",
                partial(figures.lollipops, rows, _with_values(rows, _LOLLIPOPS), self.styles),
            )
            if bounded := {m: one for m, one in own.items() if (one.lower <= one.upper).any()}:
                thinned = self.results.counts[scenario] > MOST_INTERVALS
                yield Picture(
                    f"{scenario} {target} zip",
                    f"{lead}Zip plots: the intervals, ranked by their distance from the truth, "
                    "which is the vertical line. With nominal coverage the colour changes at the "
                    "dashed line." + f" {MOST_INTERVALS} evenly ranked ones are drawn." * thinned,
                    partial(figures.zip_plot, bounded),
                )
            if with_densities and self.results.counts[scenario] > 2:
                yield Picture(
                    f"{scenario} {target} densities",
                    f"{lead}The density of each method's estimates. The line marks the truth.",
                    partial(figures.densities, own, self.styles),
                )

    def _plotted(self, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Per estimator and estimand, in words, the rows that can be drawn."""
        if rows.empty:
            return
        rows = rows[rows.bias.notna() & ~rows.method.isin(self.unplotted)]
        named = [key for key in _TARGET if rows[key].nunique() > 1]
        for _, own in rows.groupby(_TARGET, sort=False):
            yield ", ".join(own[key].iloc[0] for key in named), own

    def _loops(self) -> Iterator[Block]:
        factors = self.results.factors()
        factors = factors.loc[:, factors.nunique(dropna=False) > 1]
        for target, rows in self._plotted(self.table) if factors.shape[1] else ():
            yield Picture(
                f"{target} nested loops",
                f"{target}: "
                * bool(target)
                + "A nested-loop plot. Each step is a scenario, and the grey lines give its "
                "factors' levels, which rise in the order listed.",
                partial(
                    figures.nested_loops, rows, factors, _with_values(rows, _LOOPS), self.styles
                ),
            )

    def _needed(self) -> Iterator[Block]:
        table, rows = self.table, []
        for measure in ("bias", "empirical_se", "coverage", "power"):
            if not (now := table[f"{measure}_mcse"].max()) > 0:
                continue
            for wanted in _round_numbers_below(now):
                needed = replicates_needed(table, measure, wanted).max()
                rows.append((LABELS[measure], f"{now:.2g}", f"{wanted:g}", f"{needed:,.0f}"))
        frame = pd.DataFrame(rows, columns=["Measure", "Largest now", "Wanted", "Replicates"])
        frame.loc[frame.Measure.duplicated(), ["Measure", "Largest now"]] = ""
        caption = "The replicates per scenario that bring every Monte Carlo error down to a size."
        if rows:
            yield Folded("How many replicates a smaller error needs", [TableBlock(frame, caption)])


def _with_values(rows: pd.DataFrame, measures: Collection[str]) -> list[str]:
    return [measure for measure in measures if rows[measure].notna().any()]


def _round_numbers_below(error: float) -> list[float]:
    """The next two of ..., 0.05, 0.02, 0.01, ..."""
    exponent = int(f"{error:e}".split("e")[1])
    steps = [float(f"{digit}e{exponent - k}") for k in (0, 1) for digit in (5, 2, 1)]
    return [step for step in steps if step < error][:2]
