"""A plasmode study's overview: the methods' performance, and the diagnostics per mechanism."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.report.page import Block, Folded, Picture, Table
from pybridge.report.study_figures import dots, with_error
from pybridge.report.style import INK, legend, panels, series
from pybridge.study.plasmode import CAUSES, FULL_DATA, MODIFIED, WITH_AUXILIARY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERFORMANCE = {"bias": "Bias", "variance": "Variance", "rmse": "RMSE", "coverage": "Coverage"}
DIAGNOSTICS = {
    "asmd": "ASMD",
    "hotelling_p": "Hotelling p",
    "auc": "AUC",
    "class_auc": "Class AUC",
    "crude": "Crude log HR",
    "adjusted": "Adjusted log HR",
}


def headline(summary: pd.DataFrame) -> pd.DataFrame:
    """The methods' performance or, in a study without any, the diagnostics."""
    rows = labelled(summary, PERFORMANCE)
    return rows if len(rows) else labelled(summary, DIAGNOSTICS)


def overview(summary: pd.DataFrame) -> list[Block]:
    """Each mechanism over all rates, without and with effect modification."""
    parts = summary.scenario.str.removesuffix(MODIFIED).str.rsplit("-", n=1)
    summary = summary.assign(mechanism=parts.str[0], rate=parts.str[1].astype(float))
    modified = summary.scenario.str.endswith(MODIFIED)
    blocks: list[Block] = [
        "The estimand is the exposure's log hazard ratio. Tables give means over the rates of "
        "missingness. The rates share their simulated cohorts, so the Monte Carlo error in "
        "brackets is an upper bound: the mean of theirs."
    ]
    blocks += _overview(summary[~modified], "plain")
    if with_it := _overview(summary[modified], "modified"):
        blocks.append(Folded("With effect modification", with_it))
    return blocks


def _overview(summary: pd.DataFrame, name: str) -> list[Block]:
    blocks: list[Block] = []
    if len(rows := labelled(summary, PERFORMANCE)):
        first = rows[rows.variable == rows.variable.iloc[0]]
        caption = "Bias and RMSE by the share missing, with 95% Monte Carlo intervals."
        if first.method.str.endswith(WITH_AUXILIARY).any():
            caption += " A method that was also run with auxiliary columns is shown with them."
        rmse = _pooled(first[first.metric == "rmse"], ["mechanism", "method"])
        blocks += [
            Picture(f"{name} rates", caption, partial(by_rate, first)),
            Picture(f"{name} ranking", "The methods by their mean RMSE.", partial(_ranking, rmse)),
            _table(rows, "The methods' performance."),
        ]
    if len(rows := labelled(summary, DIAGNOSTICS)):
        verdicts = summary[summary.metric == "verdict"]
        verdicts = pd.concat(verdicts[verdicts.variable == c].assign(label=c) for c in CAUSES)
        blocks += [
            _table(rows, "The mean diagnostics of the confounder's gaps."),
            _table(verdicts, "How often the verdict names each mechanism."),
        ]
    return blocks


def labelled(summary: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """These metrics' rows. A label names the exposure if there are several."""
    rows = pd.concat(summary[summary.metric == m].assign(label=labels[m]) for m in labels)
    if rows.variable.nunique() > 1:
        rows = rows.assign(label=rows.label + ", " + rows.variable)
    return rows


def _pooled(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.groupby(keys, sort=False, as_index=False)[["mean", "mc_error"]].mean()


def _table(rows: pd.DataFrame, caption: str) -> Table:
    keys = ["mechanism", "method"]
    pooled = _pooled(rows, [*keys, "label"])
    wide = pooled.assign(shown=with_error(pooled)).pivot(
        index=keys, columns="label", values="shown"
    )
    table = pooled[keys].drop_duplicates().join(wide[list(pooled.label.unique())], on=keys)
    table["mechanism"] = table.mechanism.mask(table.mechanism.duplicated(), "")
    return Table(table, caption, labels=2)


def by_rate(rows: pd.DataFrame) -> "Figure":
    """Bias and RMSE against the `rate`, in a column per `mechanism` and a line per method."""
    causes, run = list(rows.mechanism.unique()), list(rows.method.unique())
    methods = [m for m in run if m + WITH_AUXILIARY not in run and m != FULL_DATA]
    styles = {method: series(k) for k, method in enumerate(methods)}
    styles |= (
        {FULL_DATA: {"color": INK, "linestyle": ":", "marker": "_"}} if FULL_DATA in run else {}
    )
    rates = np.unique(rows.rate)
    dodges = np.linspace(-0.2, 0.2, len(styles) + 2)[1:-1] * np.diff(rates).min(initial=10)
    figure, grid = panels(2 * len(causes), len(causes), 2.1, sharex=True)
    for k, axes in enumerate(grid):
        metric, cause = ("bias", "rmse")[k // len(causes)], causes[k % len(causes)]
        panel = rows[(rows.metric == metric) & (rows.mechanism == cause)].sort_values("rate")
        for aside, (method, style) in zip(dodges, styles.items(), strict=True):
            own = panel[panel.method == method]
            at, reach = own.rate + aside, 1.96 * own.mc_error
            axes.errorbar(at, own["mean"], reach, lw=1, ms=3.5, elinewidth=0.5, **style)
        axes.set_xticks(rates)
        axes.grid(axis="y")
        axes.set_ylabel("" if k % len(causes) else PERFORMANCE[metric])
        axes.set(**({"title": cause} if metric == "bias" else {"xlabel": "% missing"}))
    legend(figure, list(styles.items()))
    return figure


def _ranking(rmse: pd.DataFrame) -> "Figure":
    ranks = rmse.groupby("method")["mean"].transform("mean")
    rmse = rmse.iloc[ranks.argsort(kind="stable")]
    figure, (axes,) = panels(height=0.8 + 0.28 * rmse.method.nunique())
    dots(figure, [axes], [rmse.assign(scenario=rmse.method, method=rmse.mechanism)])
    axes.set_xlabel("RMSE of the log hazard ratio")
    return figure
