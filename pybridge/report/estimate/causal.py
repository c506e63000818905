"""What `estimate` shows of weights and matches: balance, overlap, and the effect at each visit."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.analyse import AnalysisResult
from pybridge.analysis.causal.balance import IMBALANCE
from pybridge.analysis.causal.weight_diagnostics import BINS, WeightDiagnostics
from pybridge.analysis.estimates import Measure
from pybridge.report.forest import marks
from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.style import (
    COLOURS,
    FAINT,
    INK,
    STRIPE,
    dodge,
    legend,
    panels,
    series,
    shorten,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WEIGHTS = ["mean_weight", "max_weight", "effective_size"]
_MOST_TERMS = 40  # in a balance plot
_BEFORE = {"color": FAINT, "marker": "o", "mfc": "white", "linestyle": "none"}


def balance_table(results: Mapping[str, AnalysisResult]) -> pd.DataFrame:
    """Per method, arm and term, the standardized difference before and after adjusting."""
    rows = [
        (name, arm, term, *differences)
        for (name, arm), diagnostic in _with_propensity_scores(results).items()
        for term, differences in zip(diagnostic.terms, diagnostic.balance.T, strict=True)
    ]
    return pd.DataFrame(rows, columns=["missing", "arm", "term", "before", "after"])


def balance_blocks(results: Mapping[str, AnalysisResult]) -> list[Block]:
    """The plots of a propensity-score estimator; nothing for another."""
    if not (diagnostics := _with_propensity_scores(results)):
        return []
    table = balance_table(results)
    balance = (
        "The treated's mean less the controls', in unweighted SDs, before and after weighting or "
        f"matching. The band is ±{IMBALANCE}. Imputed tables are averaged."
    )
    if table.term.nunique() > _MOST_TERMS:
        balance += f" Only the {_MOST_TERMS} terms furthest apart afterwards are drawn."
    overlap = (
        "Propensity scores of the treated (above) and the controls (below), as shares of each."
    )
    return [
        Picture("balance", balance, partial(_love_plot, table)),
        Picture("overlap", overlap, partial(_overlap, diagnostics)),
        Folded("The standardized differences", [TableBlock(table, labels=3, name="balance")]),
    ]


def visits_plot(table: pd.DataFrame, measure: Measure) -> "Figure":
    """The effect of always against never treating at each visit, with a series per method."""
    figure, (axes,) = panels(height=3.2)
    methods, visits = list(table.missing.unique()), list(table.visit.unique())
    for k, method in enumerate(methods):
        own = table[table.missing == method]
        at = own.visit.map(visits.index) + dodge(k, len(methods), 0.3 / len(methods))
        axes.vlines(at, own.lower, own.upper, color=series(k)["color"], linewidth=1)
        axes.plot(at, own.estimate, **series(k), linewidth=1)
    axes.axhline(0, color=INK, linewidth=0.8)
    step = -(-len(visits) // 12)
    axes.set_xticks(range(0, len(visits), step), [shorten(v, 12) for v in visits[::step]])
    axes.set(xlabel="Visit", ylabel=measure.label.capitalize())
    legend(figure, [(method, series(k)) for k, method in enumerate(methods)])
    return figure


def _with_propensity_scores(
    results: Mapping[str, AnalysisResult],
) -> dict[tuple[str, str], WeightDiagnostics]:
    return {
        (name, effect.arm): diagnostic
        for name, result in results.items()
        for effect, diagnostic in zip(result.estimates, result.diagnostics, strict=False)
        if diagnostic.terms
    }


def _title(name: object, arm: object, arms: int) -> str:
    return f"{name}, arm {shorten(arm, 14)}" if arms > 1 else str(name)


def _love_plot(table: pd.DataFrame) -> "Figure":
    worst = table.after.abs().groupby(table.term, sort=False).max().nlargest(_MOST_TERMS)
    terms = [term for term in table.term.unique() if term in worst]
    groups = table.groupby(["missing", "arm"], sort=False)
    height = 0.7 + 0.2 * len(terms)
    figure, grid = panels(len(groups), min(len(groups), 3), height, sharex=True, sharey=True)
    for axes, ((name, arm), rows) in zip(grid, groups, strict=True):
        rows, at = rows.set_index("term").reindex(terms), np.arange(len(terms))
        axes.axvspan(-IMBALANCE, IMBALANCE, color=STRIPE, linewidth=0)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.plot(rows.before, at, **_BEFORE)  # type: ignore[arg-type]
        axes.plot(rows.after, at, **marks(0))
        axes.set_yticks(at, [shorten(term) for term in terms])
        axes.set(title=_title(name, arm, table.arm.nunique()), ylim=(len(terms) - 0.5, -0.5))
        axes.set_xlabel("Standardized difference")
    legend(figure, [("before", _BEFORE), ("after", marks(0))])
    return figure


def _overlap(diagnostics: Mapping[tuple[str, str], WeightDiagnostics]) -> "Figure":
    figure, grid = panels(len(diagnostics), min(len(diagnostics), 3), 2.2, sharex=True, sharey=True)
    edges, arms = np.linspace(0, 1, BINS + 1), len({arm for _, arm in diagnostics})
    for axes, (key, diagnostic) in zip(grid, diagnostics.items(), strict=True):
        control, treated = diagnostic.scores / diagnostic.scores.sum(axis=1, keepdims=True)
        axes.stairs(treated, edges, fill=True, color=COLOURS[0])
        axes.stairs(-control, edges, fill=True, color=FAINT)
        axes.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
        axes.set(title=_title(*key, arms), xlabel="Propensity score", xlim=(0, 1))
    return figure
