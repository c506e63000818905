"""The real rows that break a stated rule. They are shown to the user, and never stored."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pybridge.base.errors import BrokenRuleWarning
from pybridge.base.words import some
from pybridge.table.rules import all_rules, broken, describe, parents_of
from pybridge.trial.schema import Schema

_SHOWN = 5  # rules in a warning, and rows for each


def broken_rows(
    schema: Schema, values: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[str, list[int]]]:
    """Each rule that has slips, and their positions in the user's table, from `RowOrigin.rows`."""
    variables = schema.variables
    for j, form, rule in all_rules(variables):
        if rule.slips:
            own = rows[broken(variables, values, j, form, rule)]
            if own.ndim > 1:  # the row of the rule's latest visit, or else the person's first
                slot = max(variables[k].slot or 0 for k in (j, *parents_of(variables, rule)))
                first = own[np.arange(len(own)), (own >= 0).argmax(axis=1)]
                own = np.where(own[:, slot] >= 0, own[:, slot], first)
            yield describe(variables[j], form, rule), own.tolist()


def warn_of_broken_rows(
    schema: Schema, values: np.ndarray, rows: np.ndarray, index: pd.Index
) -> None:
    """Name the rows that break the schema's rules, by their labels in `index`."""
    lines = [
        f"{rule}: {'row' if len(own) == 1 else 'rows'} {some(map(str, index[own]), _SHOWN)}"
        for rule, own in broken_rows(schema, values, rows)
    ]
    if lines:
        listed = some(lines, _SHOWN, between="\n  ")
        warnings.warn(
            f"Real rows break a stated rule.\n  {listed}", BrokenRuleWarning, stacklevel=4
        )
