"""The steps from linked tables to a draft spec."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pybridge.base.documents import convert
from pybridge.base.errors import InputError
from pybridge.trial.linked.derive import source_tables
from pybridge.trial.linked.draft.analyses import draft_analyses
from pybridge.trial.linked.draft.columns import draft_columns, why_empty
from pybridge.trial.linked.draft.events import draft_events
from pybridge.trial.linked.draft.identifiers import without_identifiers
from pybridge.trial.linked.draft.parameters import draft_parameters
from pybridge.trial.linked.draft.structure import draft_structure
from pybridge.trial.linked.spec import LinkedSpec
from pybridge.trial.linked.trial import LinkedTrial, key_problems


def draft_linked(
    tables: Mapping[str, pd.DataFrame],
    arm: str | None = None,
    id: str | None = None,
    file: dict[str, Any] | None = None,
) -> tuple[LinkedTrial, dict[str, str]]:
    """The trial under a guessed spec, and why some tables and columns were left out."""
    if not tables:
        raise InputError("There is no table.")
    found = draft_structure(tables, arm, id, file or {})
    spec = convert(found.keys, LinkedSpec, "The draft")
    tables = {name: tables[name] for name in tables if name in spec.tables}
    trial = LinkedTrial(tables, spec)
    trial.spec = draft_columns(trial.tables, trial.spec)
    if _disagrees(trial):
        LinkedTrial(tables, trial.spec)  # which refuses them, and names the rows
    trial.spec, identifying = without_identifiers(trial.tables, trial.spec)
    trial.spec = draft_parameters(source_tables(trial.tables, trial.spec), trial.spec)
    trial.spec = draft_events(trial.tables, trial.spec)
    trial.spec = draft_analyses(trial.tables, trial.spec)
    return trial, why_empty(trial.tables, trial.spec, found.left_out | identifying)


def _disagrees(trial: LinkedTrial) -> bool:
    """Whether a column that was found to be a copy of the arm has another arm in some row."""
    spec, tables = trial.spec, trial.tables
    return any(
        key_problems(name, tables, x[spec.id].to_numpy(), spec) for name, x in tables.items()
    )
