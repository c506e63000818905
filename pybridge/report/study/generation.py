"""A generation study's figures, of the kinds in Petrakos, Moodie and Savy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Measure
from pybridge.metrics.descriptive.distributions import highest_density_levels
from pybridge.report.forest import forest, marks, ratio_axis
from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.study.figures import BOXES, Panel, box_panels, dot_plots, select
from pybridge.report.study.view import View
from pybridge.report.style import (
    BAND,
    COLOURS,
    INK,
    hide_y_axis,
    legend,
    panels,
    shorten,
)
from pybridge.study.design import REAL
from pybridge.study.kinds.generation import GRID_LIMIT
from pybridge.study.summaries import StudyResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIMILARITY = {
    "ks_complement": "1 − KS",
    "tvd_complement": "1 − TVD",
    "spearman_score": "Spearman",
    "contingency_score": "Contingency",
}
DETECTORS = {"xgboost_complement": "XGBoost", "knn_complement": "KNN"}
_MARGINS = ("ks_complement", "tvd_complement")
_COMPARISONS = ("observed", "complete")
_MOST_PANELS, _MOST_RUNS, _MOST_VARIABLES = 12, 100, 30
_CONTOURS = (0.9, 0.5)  # the shares of a table that they enclose


class GenerationView(View):
    """Similarity, detection, missing shares, the effect and principal components."""

    def main_rows(self) -> pd.DataFrame:
        return main_scores(self.summary)

    def overview(self) -> list[Block]:
        return _overview(self.summary)

    def scenario(self, name: str) -> list[Block]:
        return _scenario(self.results, name, self.summary[self.summary.scenario == name])


def main_scores(summary: pd.DataFrame) -> pd.DataFrame:
    """The similarity and detection scores, and the effect before the gaps where that is known."""
    rows = [
        select(summary, "observed", metric, variable).assign(label=label)
        for metrics, variable in ((SIMILARITY, "all"), (DETECTORS, "accuracy"))
        for metric, label in metrics.items()
    ]
    for metric, variable in _effects(summary)[-1:]:
        effect = select(summary, "complete", metric, variable)
        if effect.empty:
            effect = select(summary, "observed", metric, variable)
        rows.append(effect.assign(label=metric.replace("_", " ").capitalize()))
    return pd.concat(rows)


def _overview(summary: pd.DataFrame) -> list[Block]:
    """Every scenario side by side."""
    main = main_scores(summary)
    main = main[main.label.isin([*SIMILARITY.values(), *DETECTORS.values()])]
    if main.empty:
        return []
    return [
        "Similarity scores are best at 1. A detection score is one minus a classifier's accuracy "
        "in telling synthetic rows from real ones, so 0.5 means that it cannot. “Observed” "
        "compares the two tables with their gaps, and “complete” compares them before any.",
        Picture(
            "overview",
            "Mean scores of the observed tables, with 95% Monte Carlo intervals.",
            partial(across_scenarios, dict(list(main.groupby("label", sort=False)))),
        ),
    ]


def across_scenarios(measures: Mapping[str, pd.DataFrame], columns: int = 3) -> "Figure":
    """A panel per measure, with each method's mean in each scenario."""
    scenarios = max(rows.scenario.nunique() for rows in measures.values())
    figure, grid = panels(len(measures), columns, 0.7 + 0.27 * max(scenarios, 2))
    dot_plots(figure, grid, list(measures.values()))
    for axes, title in zip(grid, measures, strict=True):
        axes.set_title(title)
    return figure


def _scenario(results: StudyResults, name: str, summary: pd.DataFrame) -> list[Block]:
    """One scenario's figures, and its scores by variable."""
    methods = [method for method in summary.method.unique() if method != REAL]
    blocks: list[Block] = [
        Picture(f"{name} {what}", f"{caption} {BOXES}", partial(box_panels, methods, shown))
        for what, caption, panels_ in _box_figures(summary)
        if (shown := [p for p in panels_ if any(map(len, p.series.values()))][:_MOST_PANELS])
    ]
    for metric, variable in _effects(summary)[-1:]:
        caption = (
            f"The {metric.replace('_', ' ')} of {variable}, all active arms against control: the "
            "mean estimate and the mean 95% limits. The line is the real table's, before "
            "its gaps where that is known."
        )
        draw = partial(_effect, summary, [REAL, *methods], metric, variable)
        blocks.append(Picture(f"{name} effect", caption, draw))
        caption = (
            f"Each run's {metric.replace('_', ' ')} with its 95% interval, in order of size: "
            f"{_MOST_RUNS} evenly spaced runs at most. The line and the band are the real table's."
        )
        draw = partial(_runs, results, name, methods, metric, variable)
        blocks.append(Picture(f"{name} runs", caption, draw))
    grids = results.plot_data(name)
    if REAL in grids and len(grids) > 1:
        caption = (
            "The first synthetic table of each method, on the real table's first two principal "
            "components. Places with under five people are left out, and contours enclose half and "
            "nine tenths of the rest. The percentages are the mean shares of variance that a "
            "table's own first two components carry."
        )
        draw = partial(_components, summary, [m for m in methods if m in grids], grids)
        blocks.append(Picture(f"{name} components", caption, draw))
    margins = summary[summary.metric.isin(_MARGINS) & (summary.comparison == "observed")]
    if len(margins := margins[margins.variable != "all"]):
        caption = (
            "1 − KS or 1 − TVD of each observed variable, least similar first: means with 95% "
            "Monte Carlo intervals."
        )
        blocks.append(Picture(f"{name} variables", caption, partial(_by_variable, margins)))
        table = margins.pivot(index="variable", columns="method", values="mean")
        table = table.reindex(columns=methods).reset_index()
        blocks.append(Folded("1 − KS or 1 − TVD of each observed variable", [TableBlock(table)]))
    return blocks


def _box_figures(summary: pd.DataFrame) -> Iterator[tuple[str, str, list[Panel]]]:
    observed = partial(select, summary, "observed")
    yield (
        "similarity",
        "Similarity of the observed tables, averaged over variables or pairs.",
        [Panel(label, {"": observed(metric, "all")}) for metric, label in SIMILARITY.items()],
    )
    shares = summary[(summary.metric == "missing_proportion") & (summary.method == REAL)]
    shares = shares.nlargest(_MOST_PANELS, "mean").sort_index()
    known = _COMPARISONS if (summary.comparison == "complete").any() else _COMPARISONS[:1]
    yield (
        "margins",
        f"Similarity of the variables with the most gaps, up to {_MOST_PANELS} of them.",
        [
            Panel(
                f"{SIMILARITY[metric]}, {variable}",
                {comparison: select(summary, comparison, metric, variable) for comparison in known},
            )
            for variable in shares.variable
            for metric in _MARGINS
        ],
    )
    yield (
        "missing",
        "The share missing in the synthetic tables. The dashed line is the real table's.",
        [
            Panel(variable, {"": observed("missing_proportion", variable)}, share)
            for variable, share in zip(shares.variable, shares["mean"], strict=True)
        ],
    )
    yield (
        "detection",
        "Detection, as one minus each of a classifier's scores. At 0.5 it is guessing.",
        [
            Panel(f"{label}, {score}", {"": observed(metric, score)}, 0.5)
            for metric, label in DETECTORS.items()
            for score in ("accuracy", "precision", "recall", "f1")
        ],
    )


def _effects(summary: pd.DataFrame) -> list[tuple[str, str]]:
    """The treatment effects, as effect measure and variable."""
    effects = summary[summary.metric.isin([str(measure) for measure in Measure])]
    return sorted(set(zip(effects.metric, effects.variable, strict=True)))


def _effect(summary: pd.DataFrame, methods: Sequence[str], metric: str, variable: str) -> "Figure":
    intervals = {}
    for comparison in _COMPARISONS:
        parts = [
            select(summary, comparison, metric + s, variable) for s in ("", "_lower", "_upper")
        ]
        if len(parts[0]):
            means = [part.set_index("method")["mean"].reindex(methods) for part in parts]
            intervals[comparison] = np.column_stack(means)
    figure, (axes,) = panels(height=0.7 + 0.3 * len(methods))
    real = list(intervals.values())[-1][0, 0]
    forest(axes, methods, intervals, ratio=Measure(metric).ratio, reference=real)
    axes.set_xlabel(metric.replace("_", " ").capitalize())
    legend(figure, [(name, marks(k)) for k, name in enumerate(intervals)])
    return figure


def _runs(
    results: StudyResults, name: str, methods: Sequence[str], metric: str, variable: str
) -> "Figure":
    """Caterpillar plots: a panel per method, and a row of them per comparison."""
    parts = [metric, f"{metric}_lower", f"{metric}_upper"]
    keys, values = results.matrix(parts)
    keys = keys[(keys.scenario == name) & (keys.variable == variable)]
    row = dict(
        zip(zip(keys.comparison, keys.method, keys.metric, strict=True), keys.index, strict=True)
    )
    comparisons = [c for c in _COMPARISONS if (c, REAL, metric) in row]
    figure, grid = panels(len(comparisons) * len(methods), len(methods), 2.0, sharex=True)
    for k, (axes, (comparison, method)) in enumerate(
        zip(grid, product(comparisons, methods), strict=True)
    ):
        real, lower, upper = (np.fmax.reduce(values[row[comparison, REAL, p]]) for p in parts)
        axes.axvspan(lower, upper, color=BAND, linewidth=0)
        axes.axvline(real, color=INK, linewidth=0.8, zorder=3)
        if (comparison, method, metric) in row:
            runs = values[[row[comparison, method, part] for part in parts]].T
            runs = runs[np.argsort(runs[:, 0])][: np.count_nonzero(~np.isnan(runs[:, 0]))]
            runs = runs[np.linspace(0, len(runs) - 1, min(len(runs), _MOST_RUNS)).astype(int)]
            axes.hlines(range(len(runs)), *runs.T[1:], color=COLOURS[5], linewidth=0.7)
            axes.plot(runs[:, 0], range(len(runs)), ".", color=COLOURS[0], markersize=2.5)
        axes.set_ylabel("" if k % len(methods) else comparison.capitalize())
        axes.set_title(shorten(method, 22) * (k < len(methods)))
        hide_y_axis(axes)
    if Measure(metric).ratio:
        ratio_axis(grid[0], sparse=True)
    figure.supxlabel(metric.replace("_", " ").capitalize(), fontsize="medium")
    return figure


def _by_variable(margins: pd.DataFrame) -> "Figure":
    worst = margins.groupby("variable")["mean"].mean().nsmallest(_MOST_VARIABLES).index
    rows = pd.concat(margins[margins.variable == variable] for variable in worst)
    figure, grid = panels(height=0.7 + 0.24 * len(worst))
    dot_plots(figure, grid, [rows.assign(scenario=rows.variable)])
    grid[0].set_xlabel("Similarity")
    return figure


def _components(summary: pd.DataFrame, methods: Sequence[str], grids: dict[str, Any]) -> "Figure":
    shares = [
        select(summary, "observed", "pca_variance_share", axis).set_index("method")["mean"]
        for axis in ("PC1", "PC2")
    ]
    carried = {m: f"{shares[0][m]:.0%} + {shares[1][m]:.0%}" for m in (REAL, *methods)}
    columns = min(max(len(methods), 3), 5)
    figure, grid = panels(len(methods), columns, 2.1, sharex=True, sharey=True)
    edges = np.linspace(-GRID_LIMIT, GRID_LIMIT, len(grids[REAL]) + 1)
    centres = (edges[:-1] + edges[1:]) / 2
    styles = [{"color": COLOURS[0], "linestyle": "-"}, {"color": COLOURS[1], "linestyle": "--"}]
    for k, (axes, method) in enumerate(zip(grid, methods, strict=True)):
        for name, style in zip((REAL, method), styles, strict=True):
            density = np.array(grids[name]).T
            if density.any():
                axes.contour(
                    centres,
                    centres,
                    density,
                    highest_density_levels(density, _CONTOURS),
                    colors=style["color"],
                    linestyles=style["linestyle"],
                    linewidths=1.1,
                )
        axes.set_title(f"{shorten(method, 22)}\n{carried[method]}")
        axes.set(xlabel="PC1", ylabel="" if k % columns else "PC2")
    legend(figure, [(f"real, {carried[REAL]}", styles[0]), ("synthetic", styles[1])])
    return figure
