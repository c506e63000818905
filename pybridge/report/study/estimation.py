"""The view of estimation studies: performance measures by scenario, or by mechanism and rate."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.study.figures import by_rate, dot_plots, weight_boxes
from pybridge.report.study.performance import PerformanceSummary
from pybridge.report.study.performance_figures import level_text
from pybridge.report.study.tables import page_wide, with_error
from pybridge.report.study.view import View
from pybridge.report.style import INK, panels
from pybridge.study.estimation import EstimationStudy
from pybridge.study.kinds import STUDY_KINDS
from pybridge.study.performance import MEASURES, mean_over_scenarios
from pybridge.study.summaries import StudyResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIAGNOSTICS = {
    "asmd": "ASMD",
    "hotelling_p": "Hotelling p",
    "little_p": "Little p",
    "auc": "AUC",
    "class_auc": "class AUC",
    "crude": "crude log HR",
    "adjusted": "adjusted log HR",
}
_LABELS = _DIAGNOSTICS | {
    "relative_bias": "bias %",
    "percent_bias": "bias of the ratio, %",
    "rmse": "RMSE",
    "empirical_se": "empirical SE",
    "max_weight": "largest weight",
    "failure": "failed",
}
_FROM_TABLE = ("relative_bias", "rmse", "variance", "empirical_se")  # which the standard one covers
_INTERVALS = "with 95% Monte Carlo intervals"
_MOST_PLOTTED = 12  # scenarios, estimators and estimands with plots of their own


class EstimationView(View):
    """Scenarios with the factors `mechanism` and `rate` are drawn against those.

    Any others are drawn side by side, and their plots include the densities of the estimates.
    """

    def __init__(self, results: StudyResults) -> None:
        super().__init__(results)
        kind = STUDY_KINDS[results.manifest.kind]
        self.kind = kind if issubclass(kind, EstimationStudy) else EstimationStudy
        self.factors = results.factors()
        stated = {*self.factors.dropna(axis=1)}
        self.factorial = self.kind.plot_by_rate and {"mechanism", "rate"} <= stated
        if "empirical_se" in self.kind.main_measures and self.standard.estimates:
            names = {"estimator": "comparison", "estimand": "variable"}
            names |= {"empirical_se": "mean", "empirical_se_mcse": "mc_error"}
            rows = self.standard.table[["scenario", "method", *names]].rename(columns=names)
            rows = rows.assign(metric="empirical_se")
            self.summary = pd.concat([self.summary, rows], ignore_index=True)

    @cached_property
    def standard(self) -> PerformanceSummary:
        """The tables and plots that every estimation study has."""
        unplotted = self.kind.unplotted(set(self.results.cells.method))
        return PerformanceSummary(self.results, unplotted, self.factorial)

    def main_rows(self) -> pd.DataFrame:
        """The methods' performance or, in a study without any, the diagnostics."""
        rows = self._performance(self.summary)
        return rows if len(rows) else _labelled(self.summary, list(_DIAGNOSTICS))

    def overview(self) -> list[Block]:
        """The estimand, and the methods over all the scenarios."""
        blocks: list[Block] = [f"The estimand is {self.kind.estimand}."] * bool(self.kind.estimand)
        blocks += self.standard.cautions()
        if self.factorial:
            blocks += self._by_factors()
        elif len(self.results.scenarios) > 1:
            blocks += self._side_by_side()
        return blocks + self.standard.overview()

    def _by_factors(self) -> list[Block]:
        """The first level of any further factor is shown, and the others are folded."""
        blocks: list[Block] = [
            "Tables give means over the rates of missingness. The rates share their replicates' "
            "seeds, so the Monte Carlo error in brackets is an upper bound: the mean of theirs."
        ]
        summary = self.summary.join(self.factors[["mechanism", "rate"]], on="scenario")
        titles = {
            name: ", ".join(
                f"{factor} {level_text(level)}" for factor, level in row.dropna().items()
            )
            for name, row in self.factors.drop(columns=["mechanism", "rate"]).iterrows()
        }
        groups = summary.groupby(summary.scenario.map(titles), sort=False)
        for k, (title, rows) in enumerate(groups):
            shown = self._by_mechanism(rows, str(title))
            if k and shown:
                blocks.append(Folded(f"With {title}", shown))
            elif shown:
                blocks += [f"With {title}:", *shown] if title else shown
        return blocks

    def tables(self, name: str) -> list[Block]:
        """The performance measures, and then whatever else the study records."""
        return [*self.standard.tables(name), *self.tables_of_means(self._other_rows, name)]

    def scenario(self, name: str) -> list[Block]:
        """Lollipop and zip plots, and densities."""
        if name in self._drawn:
            return list(self.standard.pictures(name, with_densities=not self.factorial))
        return [f'For its plots, ask for the report with --only "{name}".']

    @cached_property
    def _other_rows(self) -> pd.DataFrame:
        rows = self.main_rows()
        return rows[~rows.metric.isin([*MEASURES, *_FROM_TABLE])]

    @cached_property
    def _drawn(self) -> Sequence[str]:
        """The first scenarios with a section, as far as a page can hold their plots."""
        targets = len(self.standard.table[["estimator", "estimand"]].drop_duplicates())
        return self.shown[: max(1, _MOST_PLOTTED // max(targets, 1))]

    def _performance(self, summary: pd.DataFrame) -> pd.DataFrame:
        """The main measures, and the share of failures of each estimator that had any."""
        failure = summary.metric == "failure"
        failing = summary.comparison[failure & (summary["mean"] > 0)]
        rows = summary[~failure | summary.comparison.isin(failing)]
        # Intervals say little where one table, whose own estimate is the truth, is never resampled.
        fixed = all(record.fixed_table for record in self.results.manifest.scenarios.values())
        main = [name for name in self.kind.main_measures if not (fixed and name == "coverage")]
        return _labelled(rows, [*main, "failure"])

    def _plotted(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """The rows of the methods to plot, and a sentence that names the others."""
        hidden = rows.method.isin(self.kind.unplotted(set(rows.method)))
        names = ", ".join(rows.method[hidden].unique())
        return rows[~hidden], f" Only the tables show {names}." * bool(names)

    def _side_by_side(self) -> list[Block]:
        bias = "relative_bias" if "relative_bias" in self.kind.main_measures else "bias"
        rows, omitted = self._plotted(_first_arm(self.summary, [bias, "rmse"]))
        return [
            Picture(
                f"{estimator} performance",
                f"Bias and RMSE{_of(estimator)}, {_INTERVALS}.{omitted}",
                partial(_bias_and_rmse, own, bias),
            )
            for estimator, own in rows.groupby("comparison", sort=False)
        ]

    def _by_mechanism(self, summary: pd.DataFrame, title: str) -> list[Block]:
        errors = _first_arm(summary, ["bias", "rmse"])
        title = title.replace("-", "minus ")  # it names the figures' files, which keep no signs
        rows, omitted = self._plotted(errors)
        blocks: list[Block] = [
            Picture(
                f"{estimator} {title} rates",
                f"Bias and RMSE{_of(estimator)} by the share missing, {_INTERVALS}.{omitted}",
                partial(by_rate, own.assign(rate=100 * own.rate)),
            )
            for estimator, own in rows.groupby("comparison", sort=False)
        ]
        if errors.comparison.nunique() == 1:
            rmse = mean_over_scenarios(errors[errors.metric == "rmse"], ["mechanism", "method"])
            caption = "The methods by their mean RMSE."
            blocks.append(Picture(f"{title} ranking", caption, partial(_ranking, rmse)))
        if (summary.metric == "median_weight").any():
            caption = (
                "The weights, whose mean is 1. A box spans their middle half and a line all of "
                "them, and a dot is the 99th percentile. Each is a mean over the replicates."
            )
            blocks.append(Picture(f"{title} weights", caption, partial(weight_boxes, summary)))
        verdicts = summary[summary.metric == "verdict"]
        order = {name: k for k, name in enumerate(summary.mechanism.unique())}
        verdicts = verdicts.sort_values("variable", key=lambda v: v.map(order), kind="stable")
        tables = {
            "The methods' performance.": self._performance(summary),
            "The mean diagnostics of the missing values.": _labelled(summary, list(_DIAGNOSTICS)),
            "How often the verdict names each mechanism.": verdicts.assign(label=verdicts.variable),
        }
        for caption, rows in tables.items():
            blocks += _tables(rows, caption) if len(rows) else []
        return blocks


def _labelled(summary: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """These metrics' rows. A label names the estimator, and the arm if there are several."""
    rows = pd.concat(summary[summary.metric == metric] for metric in metrics)
    several = rows.variable[rows.variable != ""].nunique() > 1
    labels = []
    for estimator, metric, arm in zip(rows.comparison, rows.metric, rows.variable, strict=True):
        word = _LABELS.get(metric, metric.replace("_", " "))
        label = f"{estimator} {word}" if estimator else word[0].upper() + word[1:]
        labels.append(f"{label}, {arm}" if several and arm else label)
    return rows.assign(label=labels).sort_values("comparison", kind="stable")


def _first_arm(summary: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """These metrics' rows for the first arm that is compared with control, which is plotted."""
    rows = summary[summary.metric.isin(metrics)]
    return rows[rows.variable.isin(rows.variable[:1])]


def _of(estimator: object) -> str:
    return f" of {estimator}" if estimator else ""


def _tables(rows: pd.DataFrame, caption: str) -> list[TableBlock]:
    keys = ["mechanism", "method"]
    means = mean_over_scenarios(rows, [*keys, "label"])
    wide = means.assign(shown=with_error(means["mean"], means.mc_error)).pivot(
        index=keys, columns="label", values="shown"
    )
    table = rows.sort_index()[keys].drop_duplicates()
    table = table.join(wide[list(means.label.unique())], on=keys)
    table["mechanism"] = table.mechanism.mask(table.mechanism.duplicated(), "")
    return page_wide(table[keys], table.drop(columns=keys), caption)


def _bias_and_rmse(rows: pd.DataFrame, bias: str) -> "Figure":
    figure, grid = panels(2, 2, 0.9 + 0.34 * rows.scenario.nunique())
    dot_plots(figure, grid, [rows[rows.metric == metric] for metric in (bias, "rmse")])
    grid[0].axvline(0, color=INK, linewidth=0.8)
    grid[0].set_xlabel("Bias" if bias == "bias" else "Bias, % of the true effect")
    grid[1].set(xlabel="RMSE", xlim=(0, None), yticks=[])
    return figure


def _ranking(rmse: pd.DataFrame) -> "Figure":
    ranks = rmse.groupby("method")["mean"].transform("mean")
    rmse = rmse.iloc[ranks.argsort(kind="stable")]
    figure, (axes,) = panels(height=0.8 + 0.28 * rmse.method.nunique())
    dot_plots(figure, [axes], [rmse.assign(scenario=rmse.method, method=rmse.mechanism)])
    axes.set_xlabel("RMSE")
    return figure
