"""An MMRM, or an imputation from one, visit by visit: LS-mean profiles, differences and the fit."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybridge.analysis.longitudinal import tables
from pybridge.analysis.longitudinal.covariance import LABELS
from pybridge.analysis.longitudinal.results import AVERAGE, LongitudinalResult
from pybridge.analysis.longitudinal.series import series_of, visit_label
from pybridge.base.words import number
from pybridge.metrics.labels import column_labels
from pybridge.report.estimate.view import (
    EstimateView,
    bracketed,
    decimals,
    once,
    p_values,
    sentence_case,
    with_intervals,
)
from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.style import INK, legend, panels, series, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def visit_blocks(view: EstimateView, results: Mapping[str, LongitudinalResult]) -> list[Block]:
    """The profiles and their table. The fitted models are folded away."""
    if not results:
        return []
    means, differences = tables.ls_means(results, view.alpha), tables.by_visit(results, view.alpha)
    schema, change = view.context.trial.schema, view.context.options.change
    own, what = (
        schema.variables[view.context.endpoint.variable],
        "LS mean" + " change" * bool(change),
    )
    what += f", {shorten(column_labels(schema)[own.column], 24)}" * bool(schema.layout.long)
    plots = {
        "ls-means": (
            f"Least-squares (LS) means by arm and visit, each with its {view.interval}.",
            partial(_profiles, view, means, what, bool(change)),
        ),
        "visits": (
            f"Each arm's difference from control by visit, with its {view.interval}.",
            partial(_profiles, view, differences, sentence_case(view.measure.label), True),
        ),
    }
    several = len(next(iter(results.values())).visits) > 1
    fits = [_model_table(view, tables.models(results)), _covariance_table(view, results)]
    return [
        *(Picture(name, *plot) for name, plot in plots.items() if several),
        _visit_table(view, means, differences),
        Folded("The fitted models", fits),
    ]


def _times(view: EstimateView) -> dict[str, float]:
    """Each visit's place on an axis: its time if that is known, and else its rank."""
    schema, variables = view.context.trial.schema, series_of(view.context.muted())
    places: list[object] = [schema.visit_of(j) for j in variables]
    if long := schema.layout.long:
        places = [long.schedule[schema.variables[j].slot or 0] for j in variables]
    if len(schema.visit_times) > schema.visit_of(variables[-1]):
        places = [schema.visit_times[schema.visit_of(j)] for j in variables]
    numbers = [place for place in places if isinstance(place, int | float)]
    if len(numbers) < len(places) or (np.diff(numbers) <= 0).any():
        numbers = list(range(len(places)))
    return {visit_label(schema, j): x for j, x in zip(variables, numbers, strict=True)}


def _profiles(view: EstimateView, table: pd.DataFrame, label: str, zero: bool) -> "Figure":
    """A panel per analysis, with a line per arm. An arm looks the same in every figure."""
    table, times = table[table.visit != AVERAGE], _times(view)
    context, methods = view.context, table.groupby("missing", sort=False)
    order = [context.arm_labels[k] for k in (context.trial.schema.control, *context.arms)]
    arms, columns = list(table.arm.unique()), 2 if len(methods) == 4 else min(len(methods), 3)
    height = 3.2 if columns == 1 else 2.7
    figure, grid = panels(len(methods), columns, height, sharex=True, sharey=True)
    span, ticks = max(times.values()) - min(times.values()), list[str]()
    for visit in table.visit.unique():  # as many labels as fit
        if not ticks or times[visit] - times[ticks[-1]] >= span * columns / 26:
            ticks.append(visit)
    long = context.trial.schema.layout.long
    texts = [shorten(v if long else view.visits[v], 12) for v in ticks]
    slant: dict[str, Any] = (
        {"rotation": 35, "ha": "right"} if sum(map(len, texts)) * columns > 75 else {}
    )
    for k, (axes, (method, rows)) in enumerate(zip(grid, methods, strict=True)):
        for place, arm in enumerate(arms):
            own, look = rows[rows.arm == arm], series(order.index(arm))
            at = own.visit.map(times) + (place - (len(arms) - 1) / 2) * span * columns / 120
            axes.vlines(at, own.lower, own.upper, color=look["color"], linewidth=1)
            axes.plot(at, own.estimate, **look, linewidth=1.2)
        if zero:
            axes.axhline(0, color=INK, linewidth=0.8)
        axes.set_xticks([times[visit] for visit in ticks], texts, **slant)
        axes.set(title=view.analysis(str(method)), ylabel="" if k % columns else label)
        if long and k >= len(methods) - columns:
            axes.set_xlabel(context.trial.schema.layout.labels.get(long.column, long.column))
    legend(figure, [(view.arm(arm), series(order.index(arm))) for arm in arms])
    return figure


def _visit_table(view: EstimateView, means: pd.DataFrame, differences: pd.DataFrame) -> TableBlock:
    """Per analysis, visit and arm: n, the LS mean, and its difference from control."""
    keys = ["missing", "visit", "arm"]
    effects = differences[[*keys, "estimate", "lower", "upper", "p", "standard_error", "df"]]
    own = {name: f"ls_mean_{name}" for name in ("lower", "upper", "standard_error", "df")}
    table = means.rename(columns=own | {"estimate": "ls_mean"}).merge(effects, "left", keys)
    table["variance"] = table.missing.map(differences.groupby("missing").variance.first())
    ranks = pd.DataFrame({key: pd.factorize(table[key])[0] for key in keys})
    table = table.loc[ranks.sort_values(keys).index].reset_index(drop=True)
    digits = decimals(table.estimate - table.lower)
    shown = {
        "Analysis": once(table.missing.map(view.analysis)),
        "Visit": np.where(table.estimate.isna(), table.visit.map(view.visits), ""),
        "Arm": table.arm.map(view.arm),
        "n": table.n,
        "LS mean (SE)": bracketed(digits, table.ls_mean, table.ls_mean_standard_error),
        f"Difference from control ({view.interval})": with_intervals(table, digits),
        "p": p_values(table.p),
    }
    caption = (
        "LS means and their differences by visit. n counts observed values. Weights of the "
        f"covariates: {_by_model(view, table, 'weights')}. Variance: "
        f"{_by_model(view, table, 'variance')}"
    )
    return TableBlock(pd.DataFrame(shown), f"{caption}.", labels=3, name="by_visit", data=table)


def _by_model(view: EstimateView, table: pd.DataFrame, column: str) -> str:
    """A setting, which may be one in the MMRM and another in the ANCOVAs."""
    methods = table.groupby(column, sort=False).missing.first()
    return "; ".join(
        f"{setting}" + f" ({view.analysis(method).split(',')[0]})" * (len(methods) > 1)
        for setting, method in methods.items()
    )


def _model_table(view: EstimateView, models: pd.DataFrame) -> TableBlock:
    shown = {
        "Analysis": models.missing.map(view.analysis),
        "Covariance": [
            sentence_case(LABELS[name]) + ", by arm" * by_arm
            for name, by_arm in zip(models.covariance, models.by_arm, strict=True)
        ],
        "−2 log likelihood": [number(x, 2) for x in models.minus_2_log_likelihood],
        "F (df)": [
            "" if np.isnan(f) else f"{f:.2f} ({df1:g}, {df2:.1f})"
            for f, df1, df2 in zip(models.joint_f, models.df1, models.df2, strict=True)
        ],
        "p": p_values(models.p),
    }
    caption = (
        "The MMRM behind each analysis. F tests that no arm differs from control at any visit."
    )
    return TableBlock(pd.DataFrame(shown), caption, labels=2, name="models", data=models)


def _covariance_table(view: EstimateView, results: Mapping[str, LongitudinalResult]) -> TableBlock:
    table = tables.covariances(results)
    digits = decimals(table.covariance)
    shown = {
        "Analysis": once(table.missing.map(view.analysis)),
        "Arm": table.arm,
        "Visit": table.visit.map(view.visits),
        "With": table.other_visit.map(view.visits),
        "Covariance": [number(x, digits) for x in table.covariance],
        "Correlation": table.correlation,
    }
    caption = "The fitted covariances."
    return TableBlock(pd.DataFrame(shown), caption, labels=4, name="covariances", data=table)
