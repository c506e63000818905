"""Missingness diagnostics: what each incomplete column's missingness depends on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, choose
from pybridge.base.notes import Note
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.diagnostics.clusters import cluster_columns, prominent_clusters
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.explanation import (
    MAR_IS_UNTESTABLE,
    Explanation,
    explain,
    little_in_words,
    undiagnosed_in_words,
)
from pybridge.diagnostics.graph import GraphEdge, auxiliary_correlations, missingness_edges
from pybridge.diagnostics.little import LittleTest
from pybridge.diagnostics.trial import diagnose_trial
from pybridge.engines import get_engine
from pybridge.report.diagnosis import diagnosis_page, key, overview
from pybridge.report.page import Page
from pybridge.trial.trial import Trial

_FEWEST_TREES, _MOST_TREES = 50, 20_000


@dataclass(repr=False)
class Diagnosis(Result):
    """The missingness diagnostics of every incomplete column, as `diagnose` returns them.

    Nothing that it prints, saves or converts to describes one participant.

    Attributes
    ----------
    little : LittleTest
        Little's MCAR test of the whole table: `statistic`, `df`, `p` and `patterns`, or the
        `reason` why there is none.
    trees, engine, seed
        The settings that were used.
    notes : tuple of Note
        What was left out or changed.

    Examples
    --------
    >>> result = pybridge.diagnose(pybridge.data("actg175"), trees=50, seed=1)
    >>> result.little.p < 0.05
    True
    >>> result.explain("cd496").method
    'mi'
    >>> result.differences().columns.tolist()
    ['variable', 'other', 'difference', 'importance']
    >>> result.auxiliary("cd496").other[0]
    'cd420'
    >>> result.save("missingness.html")
    """

    trial: Trial
    columns: dict[str, ColumnDiagnosis]
    little: LittleTest
    trees: int
    engine: str
    seed: int
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        self._clusters = cluster_columns(self.trial, self.columns.values())

    def explain(self, name: str) -> Explanation:
        """Explain one column's verdict in plain words.

        Parameters
        ----------
        name : str
            An incomplete column.

        Returns
        -------
        Explanation
            Its `finding`, the `reasons`, the `advice`, and the advised missing-data `method`.
        """
        column = choose("incomplete column", name, self.columns)
        return explain(column, self.trial.schema.randomized)

    def headline(self) -> str:
        if not self.columns:
            return self._subtitle()
        return f"{self._subtitle()}\n{little_in_words(self.little)}"

    def _subtitle(self) -> str:
        people, missing = len(self.trial), self.trial.missing
        if not self.columns:
            return f"The table of {people:,} people has no gaps, so there is nothing to diagnose."
        return (
            f"Gaps in {len(self.columns)} of {missing.shape[1]} columns; "
            f"{(~missing.any(axis=1)).sum():,} of {people:,} people have none "
            f"({self.engine} engine, {self.trees:,} trees, seed {self.seed})"
        )

    def to_frame(self) -> pd.DataFrame:
        """A row per incomplete column, with every statistic."""
        return pd.DataFrame([self._row(column) for column in self.columns.values()])

    def summary(self) -> pd.DataFrame:
        return overview(self._clusters)

    def differences(self) -> pd.DataFrame:
        """List the standardized mean differences and permutation importances.

        Returns
        -------
        DataFrame
            A row per incomplete `variable` and `other` column. The `difference` is between the
            people who miss the variable and those who have it.
        """
        rows = [
            (name, other, column.differences.get(other), column.importance.get(other))
            for name, column in self.columns.items()
            for other in column.differences | column.importance
        ]
        table = pd.DataFrame(rows, columns=["variable", "other", "difference", "importance"])
        return table.astype({"difference": float, "importance": float})

    def graph(self) -> pd.DataFrame:
        """List the arrows of the missingness graph.

        Returns
        -------
        DataFrame
            A row per `parent` of the missingness of a `variable`. A `suspected` arrow rests on a
            verdict of MNAR, and comes from the variable itself or from "(unmeasured)".
        """
        edges = [
            e for column in self.columns.values() for e in missingness_edges(self.trial, column)
        ]
        return pd.DataFrame(edges, columns=list(GraphEdge._fields))

    def auxiliary(self, name: str) -> pd.DataFrame:
        """List the auxiliary variables for imputing one column, the most correlated first.

        Parameters
        ----------
        name : str
            An incomplete column.

        Returns
        -------
        DataFrame
            Each `other` column's correlation with this one's `value` and its `missingness`, and
            the share of the people who miss this one that have the other (`usable`).
        """
        choose("incomplete column", name, self.columns)
        table = auxiliary_correlations(self.trial, self.trial.schema.index(name))
        return table.reset_index(drop=True)

    def to_dict(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("trees", "seed", "engine")}
        return super().to_dict() | {
            **settings,
            "little": self.little._asdict(),
            "differences": records(self.differences()),
            "explanations": {name: self.explain(name)._asdict() for name in self.columns},
            "unknowable": MAR_IS_UNTESTABLE,
        }

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file."""
        subtitle = self._subtitle()
        return diagnosis_page(self.trial, self._clusters, self.little, subtitle, self.notes)

    def save(self, path: str | Path) -> None:
        """Write the report: one HTML file that opens offline.

        Parameters
        ----------
        path : str or Path
            A name that ends in .html.
        """
        self.page().save(path, self.trial.sources)

    def paragraphs(self) -> Iterator[list[str]]:
        if not self.columns:
            return
        yield ["Key", key(self._clusters)]
        diagnosed = [cluster for cluster in self._clusters if not cluster[0].reason]
        shown = prominent_clusters(diagnosed)
        for first, *alike in shown:
            finding, reasons, _, advice = explain(first, self.trial.schema.randomized, alike)
            yield [finding, *reasons, advice]
        if len(shown) < len(diagnosed):
            yield ["The page (--out) and the JSON also explain the other columns."]
        yield from undiagnosed_in_words(self.columns.values(), self.trial.schema.randomized)
        yield ["What cannot be known", MAR_IS_UNTESTABLE]

    def _row(self, column: ColumnDiagnosis) -> dict[str, Any]:
        name = column.variable.name
        row = {"variable": name, "missing": column.missing, "people": column.people}
        row |= dict(zip(("compared_with_gap", "compared_without"), column.compared, strict=True))
        row |= {"verdict": column.mechanism.verdict, "method": self.explain(name).method}
        return row | column.statistics()


@checked
def diagnose(
    trial: Trial, *, trees: int | None = None, engine: str = "python", seed: int | None = None
) -> Diagnosis:
    """Find what each incomplete column's missingness depends on, and which method suits it.

    The diagnostics are those of Weberpals et al. (2024): standardized mean differences, Hotelling's
    T² and Little's test; a random forest's AUC and permutation importance; and the association of
    missingness with the outcome. See docs/reference/diagnose.md.

    Parameters
    ----------
    trial : Trial
        The trial or cohort, with its missing values.
    trees : int, optional
        Trees in each forest, from 50 to 20,000. By default 1,000, or as few as 200 if many columns
        are incomplete.
    engine : {"python", "r"}
        What fits the outcome models. All else runs in Python.
    seed : int, optional
        Sets the forests. Without it one is drawn, and kept on the result.

    Returns
    -------
    Diagnosis
        Per column, the statistics, the mechanism that they resemble, and advice.

    Examples
    --------
    >>> result = pybridge.diagnose(pybridge.data("actg175"), trees=50, seed=1)
    >>> result.to_frame().set_index("variable").missing.to_dict()
    {'cd496': 797}
    """
    trial.require_fixed_arm("a diagnosis")
    chosen, seed = get_engine(engine), settle(seed)
    if trees is not None and not _FEWEST_TREES <= trees <= _MOST_TREES:
        raise InputError(
            f"The number of trees must be from {_FEWEST_TREES} to {_MOST_TREES:,}, not {trees!r}."
        )
    trial, columns, little, trees, notes = diagnose_trial(trial, chosen, trees, seed)
    return Diagnosis(trial, columns, little, trees, chosen.name, seed, notes)
