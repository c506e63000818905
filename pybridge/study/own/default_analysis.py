"""What a table without a spec or a formula is taken to estimate, from its columns' names."""

from typing import NamedTuple

import pandas as pd

from pybridge.table.expression_syntax import quote
from pybridge.table.plain_table import PlainTable
from pybridge.trial.spec import Spec
from pybridge.trial.spec_parsing import as_spec
from pybridge.trial.trial import Trial

_OUTCOMES = ("y", "outcome")
_ARMS = ("arm", "treatment", "treat", "trt", "group")


class Convention(NamedTuple):
    """The regression of the outcome on the arm and on every other column but `id`."""

    formula: str
    spec: Spec | None  # of the same analysis, where there is an arm


def arm_column(frame: pd.DataFrame) -> str:
    """The column that is named as an arm is, or ""."""
    return _named(frame, _ARMS)


def by_convention(frame: pd.DataFrame) -> Convention | None:
    """None where the names do not say what the outcome is, or which coefficient is wanted."""
    outcome, arm = _named(frame, _OUTCOMES), arm_column(frame)
    others = [
        name for name in map(str, frame) if name not in (outcome, arm, _named(frame, ("id",)))
    ]
    if not outcome or (not arm and len(others) > 1):
        return None
    terms, spec = [quote(name) for name in others], None
    if arm:
        y, treatment = PlainTable.of(frame[[outcome, arm]]).table.columns
        columns = {} if y.levels else {outcome: {"type": "continuous"}}
        spec = as_spec({"arm": arm, "outcome": outcome, "baseline": others, "columns": columns})
        terms.insert(0, quote(arm))
        if treatment.levels and isinstance(treatment.levels[0], str):
            schema = Trial(frame[[arm, outcome]], arm=arm, outcome=outcome).schema
            control = schema.variables[schema.arm].levels[schema.control]
            if control != treatment.levels[0] and control in treatment.levels:
                terms[0] = f"relevel({terms[0]}, {control!r})"  # as "placebo" after "drug"
    return Convention(f"{quote(outcome)} ~ {' + '.join(terms) or 1}", spec)


def _named(frame: pd.DataFrame, names: tuple[str, ...]) -> str:
    found = {label.lower(): label for label in frame if isinstance(label, str)}
    return next((found[name] for name in names if name in found), "")
