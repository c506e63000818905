"""The missingness diagnostics of a whole trial: every incomplete column, and Little's test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.base.progress import progress
from pybridge.diagnostics.columns import ColumnDiagnosis, ForestCache, diagnose_column
from pybridge.diagnostics.groups import design_with_missing
from pybridge.diagnostics.little import LittleTest, little_mcar_test
from pybridge.engines.protocol import Engine
from pybridge.privacy.suppression import mask_rare_labels
from pybridge.privacy.winsorizing import winsorize_outliers
from pybridge.table.design import main_effects
from pybridge.trial.trial import Trial

# By default, a table with many incomplete columns gets smaller forests.
_TREES, _FEWEST_TREES, _TREES_IN_ALL = 1000, 200, 10_000
_MOST_COLUMNS = 120  # of Little's test, whose work grows with their cube


class TrialDiagnostics(NamedTuple):
    """What `diagnose_trial` finds."""

    trial: Trial  # as it was diagnosed: outliers winsorized and rare labels masked
    columns: dict[str, ColumnDiagnosis]
    little: LittleTest
    trees: int  # in each forest
    notes: tuple[Note, ...]


def diagnose_trial(trial: Trial, engine: Engine, trees: int | None, seed: int) -> TrialDiagnostics:
    """Diagnose every incomplete column, under disclosure control."""
    incomplete = np.flatnonzero(trial.missing.any(axis=0)).tolist()
    if trees is None:
        trees = min(_TREES, max(_FEWEST_TREES, _TREES_IN_ALL // max(len(incomplete), 1)))
    winsorized = winsorize_outliers(trial, "diagnose")
    trial = trial.recoded(mask_rare_labels(trial), winsorized.values)
    columns, cache = {}, ForestCache()
    with progress("Diagnosing", len(incomplete)) as advance:
        for j in incomplete:
            columns[trial.schema.names[j]] = diagnose_column(trial, j, engine, trees, seed, cache)
            advance(1)
    little = little_test_of_trial(trial)
    notes = (*winsorized.notes, *_notes(trial, columns, little))
    return TrialDiagnostics(trial, columns, little, trees, notes)


def little_test_of_trial(trial: Trial) -> LittleTest:
    """Little's test on the columns that can exist for everyone and do not follow from others."""
    variables = trial.schema.variables
    usable = [j for j, v in enumerate(variables) if not (v.derived or trial.absent[:, j].any())]
    terms = [
        t for t in main_effects(variables, trial.values, usable, MIN_SUMMARY_SIZE) if not t.seen
    ]
    if len(terms) > _MOST_COLUMNS:
        return LittleTest(reason=f"it would compare over {_MOST_COLUMNS} columns and levels")
    if trial.missing.any(axis=1).sum() < MIN_SUMMARY_SIZE:
        return LittleTest(reason=f"under {MIN_SUMMARY_SIZE} people have a gap")
    return little_mcar_test(design_with_missing(terms, trial.values))


def _notes(trial: Trial, columns: dict[str, ColumnDiagnosis], little: LittleTest) -> Iterator[Note]:
    for name, column in columns.items():
        if column.hotelling.reason:
            yield Note("diagnose", name, f"no Hotelling test: {column.hotelling.reason}")
    if not little.reason and trial.absent.any():
        yield Note("diagnose", "", "Little's test leaves out columns that not all can have")
    if reduced := [name for name, column in columns.items() if column.outcome.reduced]:
        message = "too few people or events to adjust for all columns; the strongest were used"
        yield Note("diagnose", "", f"for {listing(reduced, 3)}, {message}")
