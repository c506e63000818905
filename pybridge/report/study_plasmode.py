"""A plasmode study's overview: the methods' performance, and the diagnostics per mechanism."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.study_figures import by_rate, dots, labelled, with_error
from pybridge.report.style import panels
from pybridge.study.kinds.plasmode import CAUSES, MODIFIED, WITH_AUXILIARY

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
        outdone = (first.method + WITH_AUXILIARY).isin(first.method)
        if outdone.any():
            caption += " A method that was also run with auxiliary columns is shown with them."
        rmse = _pooled(first[first.metric == "rmse"], ["mechanism", "method"])
        blocks += [
            Picture(f"{name} rates", caption, partial(by_rate, first[~outdone])),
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


def _pooled(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.groupby(keys, sort=False, as_index=False)[["mean", "mc_error"]].mean()


def _table(rows: pd.DataFrame, caption: str) -> TableBlock:
    keys = ["mechanism", "method"]
    pooled = _pooled(rows, [*keys, "label"])
    wide = pooled.assign(shown=with_error(pooled)).pivot(
        index=keys, columns="label", values="shown"
    )
    table = pooled[keys].drop_duplicates().join(wide[list(pooled.label.unique())], on=keys)
    table["mechanism"] = table.mechanism.mask(table.mechanism.duplicated(), "")
    return TableBlock(table, caption, labels=2)


def _ranking(rmse: pd.DataFrame) -> "Figure":
    ranks = rmse.groupby("method")["mean"].transform("mean")
    rmse = rmse.iloc[ranks.argsort(kind="stable")]
    figure, (axes,) = panels(height=0.8 + 0.28 * rmse.method.nunique())
    dots(figure, [axes], [rmse.assign(scenario=rmse.method, method=rmse.mechanism)])
    axes.set_xlabel("RMSE of the log hazard ratio")
    return figure
