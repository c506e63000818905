"""What each column's gaps depend on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, choose, listing
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.diagnostics.clusters import clusters, prominent
from pybridge.diagnostics.columns import ColumnDiagnosis, Forests, diagnose_column, little_test
from pybridge.diagnostics.explanation import UNKNOWABLE, Explanation, explain, little_in_words
from pybridge.diagnostics.multivariate import Little
from pybridge.engines import get_engine
from pybridge.privacy.suppression import mask_rare_labels
from pybridge.privacy.winsorizing import winsorize_outliers
from pybridge.report.diagnosis import diagnosis_page, key, overview
from pybridge.report.page import Page
from pybridge.trial.trial import Trial, check_trial

TREES, MOST_TREES = 1000, 20_000
# By default, a table with many gaps gets smaller forests.
_FEWEST_TREES, _TREES_IN_ALL = 200, 10_000


@dataclass(repr=False)
class Diagnosis(Result):
    """The diagnostics of every incomplete column. Nothing in it describes one participant."""

    trial: Trial
    columns: dict[str, ColumnDiagnosis]
    little: Little
    trees: int
    engine: str
    seed: int
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        self.notes += tuple(self._notes())
        self._clusters = clusters(self.trial, self.columns.values())

    def explain(self, name: str) -> Explanation:
        """A column's verdict, its grounds and the advice, in plain words."""
        column = choose("incomplete column", name, self.columns)
        return explain(column, self.trial.schema.randomized)

    def headline(self) -> str:
        people, missing = len(self.trial), self.trial.missing
        if not self.columns:
            return f"The table of {people:,} people has no gaps, so there is nothing to diagnose."
        return (
            f"Gaps in {len(self.columns)} of {missing.shape[1]} columns; "
            f"{(~missing.any(axis=1)).sum():,} of {people:,} people have none "
            f"({self.engine} engine, {self.trees:,} trees, seed {self.seed})\n"
            + little_in_words(self.little)
        )

    def to_frame(self) -> pd.DataFrame:
        """A row per incomplete column, with every statistic."""
        return pd.DataFrame([self._row(column) for column in self.columns.values()])

    def summary(self) -> pd.DataFrame:
        return overview(self._clusters)

    def differences(self) -> pd.DataFrame:
        """Per incomplete column and other column: the standardized difference and importance."""
        rows = [
            (name, other, column.differences.get(other), column.importance.get(other))
            for name, column in self.columns.items()
            for other in column.differences | column.importance
        ]
        table = pd.DataFrame(rows, columns=["variable", "other", "difference", "importance"])
        return table.astype({"difference": float, "importance": float})

    def to_dict(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("trees", "seed", "engine")}
        return super().to_dict() | {
            **settings,
            "little": self.little._asdict(),
            "differences": records(self.differences()),
            "explanations": {name: self.explain(name)._asdict() for name in self.columns},
            "unknowable": UNKNOWABLE,
        }

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file."""
        subtitle = self.headline().splitlines()[0]
        return diagnosis_page(self.trial, self._clusters, self.little, subtitle, self.notes)

    def save(self, path: str | Path) -> None:
        """Write the HTML page."""
        self.page().save(path, self.trial.sources)

    def paragraphs(self) -> Iterator[list[str]]:
        if not self.columns:
            return
        yield ["Key", key(self._clusters)]
        shown = prominent(self._clusters)
        for first, *alike in shown:
            finding, reasons, _, advice = explain(first, self.trial.schema.randomized, alike)
            yield [finding, *reasons, advice]
        if len(shown) < len(self._clusters):
            yield ["The page (--out) and the JSON also explain the columns with fewer gaps."]
        yield ["What cannot be known", UNKNOWABLE]

    def _row(self, column: ColumnDiagnosis) -> dict[str, Any]:
        prognosis, evidence, name = column.prognosis, column.evidence, column.variable.name
        row = {"variable": name, "missing": column.missing, "people": column.people}
        row |= dict(zip(("compared_with_gap", "compared_without"), column.compared, strict=True))
        row |= {"verdict": evidence.verdict, "method": self.explain(name).method}
        row |= dict(zip(("asmd_median", "asmd_min", "asmd_max"), column.asmd, strict=True))
        row |= {"auc": column.auc, "class_auc": column.class_auc}
        row |= {"top_predictor": next(iter(column.importance), None)}
        row |= {"outcome": prognosis.outcome, "measure": prognosis.measure}
        parts: dict[str, Any] = {"hotelling": column.hotelling, "crude": prognosis.crude}
        for part, numbers in (parts | {"adjusted": prognosis.adjusted}).items():
            row |= {f"{part}_{what}": value for what, value in numbers._asdict().items()}
        row |= {what: getattr(evidence, what) for what in ("recorded_p", "own_value_p", "shift")}
        return row | {"reason": column.reason}

    def _notes(self) -> Iterator[Note]:
        for name, column in self.columns.items():
            if column.hotelling.reason:
                yield Note("diagnose", name, f"no Hotelling test: {column.hotelling.reason}")
        if not self.little.reason and self.trial.absent.any():
            yield Note("diagnose", "", "Little's test leaves out columns that not all can have")
        if thin := [name for name, c in self.columns.items() if c.prognosis.simplified]:
            message = "too few people or events to adjust for all columns; the strongest were used"
            yield Note("diagnose", "", f"for {listing(thin, 3)}, {message}")


def diagnose(
    trial: Trial, *, trees: int | None = None, engine: str = "python", seed: int | None = None
) -> Diagnosis:
    """Find what each incomplete column's gaps depend on, and which method suits them.

    Each forest has 1,000 `trees`, or by default as few as 200 if many columns have gaps. The
    outcome's models run on the `engine`, and all else in Python.
    """
    check_trial(trial)
    trial.require_fixed_arm("a diagnosis")
    chosen, seed = get_engine(engine), settle(seed)
    incomplete = np.flatnonzero(trial.missing.any(axis=0)).tolist()
    if trees is None:
        trees = min(TREES, max(_FEWEST_TREES, _TREES_IN_ALL // max(len(incomplete), 1)))
    elif not isinstance(trees, int | np.integer) or not 50 <= trees <= MOST_TREES:
        raise InputError(f"The number of trees must be from 50 to {MOST_TREES:,}, not {trees!r}.")
    plain = winsorize_outliers(trial, "diagnose")
    trial = trial.recoded(mask_rare_labels(trial), plain.values)
    columns, grown = {}, Forests()
    with progress("Diagnosing", len(incomplete)) as advance:
        for j in incomplete:
            columns[trial.schema.names[j]] = diagnose_column(trial, j, chosen, trees, seed, grown)
            advance(1)
    return Diagnosis(trial, columns, little_test(trial), trees, chosen.name, seed, plain.notes)
