"""Guessing the rows that count: one parameter's observed records, as in ADaM and REDCap tables."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.words import some
from pybridge.table.labels import plain
from pybridge.trial.draft import conventions
from pybridge.trial.draft.conventions import VISIT
from pybridge.trial.draft.design import may_be_codes, named_ids, once_each
from pybridge.trial.draft.draft_spec import DraftSpec, fixed_within, is_called
from pybridge.trial.draft.outcomes import times_to_event
from pybridge.trial.rows import derivation_column, never_observed


def guess_filter(plan: DraftSpec) -> None:
    """Keep one observed record per visit of one parameter, or of one of the stacked endpoints."""

    def keep(name: str, label: object, why: str, key: Sequence[str] = ()) -> None:
        cells = plan.clean[name]
        rows = (cells.isna() if label == "" else cells == label).to_numpy()
        if rows.any() and not rows.all():
            plan.guess(f"filter.{name}", label, why)
            if key:  # the trial keeps a row of each person who was never observed
                plan.clean[name] = cells.where(rows)
                rows = rows | never_observed(plan.numbered(key), rows, np.ones(len(rows), bool))
            plan.clean = {other: values[rows] for other, values in plan.clean.items()}

    for name in plan.called(conventions.PARAMETER)[:1] or _stacked_endpoints(plan):
        if labels := may_be_codes(plan.clean[name]) and plan.shared_labels(name):
            commonest = plain(plan.clean[name].value_counts(sort=False).idxmax())
            others = some(map(str, labels), 12)
            keep(name, commonest, f"one parameter of those stacked here: {others}")
    for name in plan.called(conventions.REPEAT_INSTRUMENT):
        keep(name, "", "the other rows are of forms that repeat, such as adverse events")
    for name in (n for n in plan.clean if is_called(n, conventions.ANALYSIS_FLAG, whole=True)):
        keep(name, "Y", "the record chosen for analysis")
    if marks := derivation_column(plan.clean):
        why = "the other rows were derived, not observed, and would hide the dropout"
        keep(marks, "", why, plan.ids or named_ids(plan)[:1])


def _stacked_endpoints(plan: DraftSpec) -> list[str]:
    """The column for each of whose values everybody has one time to an event."""
    for key in plan.ids[-1:] or named_ids(plan)[:1]:
        person, rows = plan.numbered([key]), len(plan.clean[key])
        if person.max() + 1 == rows or rows % (person.max() + 1):
            return []
        if all(fixed_within(plan.clean[time], person) for time, _ in times_to_event(plan)):
            return []
        for name, cells in plan.clean.items():
            whole_grid = cells.nunique() * (person.max() + 1) == rows and once_each(cells, person)
            if whole_grid and name != plan.arm and not is_called(name, VISIT):
                return [name]
    return []
