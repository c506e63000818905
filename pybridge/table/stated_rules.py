"""Rules that the user states: columns that only a formula gives, and the rows that break a rule."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.words import counted
from pybridge.table.cleaning import Cleaner
from pybridge.table.column import Column, Rule
from pybridge.table.dates import from_seconds
from pybridge.table.encoding import encode_column
from pybridge.table.expression_values import Labels
from pybridge.table.expressions import Expression
from pybridge.table.reading_log import ReadingLog
from pybridge.table.rules import (
    C,
    all_rules,
    broken,
    check_no_cycle,
    describe,
    with_rule,
    without_rules,
)
from pybridge.table.spec import ColumnSpec


def counting_slips(columns: Sequence[C], values: np.ndarray, log: ReadingLog) -> tuple[C, ...]:
    """The columns, with the number of rows that break each rule. Rules in a circle are refused."""
    check_no_cycle(columns)
    result = [without_rules(c) if c.derived or c.when or c.rules else c for c in columns]
    for j, form, rule in all_rules(columns):
        slips = int(broken(columns, values, j, form, rule).sum())
        result[j] = with_rule(result[j], form, Rule(rule.text, slips=slips))
        if slips:
            log.note(
                columns[j].name,
                f"the stated rule {describe(columns[j], form, rule)} is broken by "
                f"{counted(slips, 'real row')}",
            )
    return tuple(result)


def computed_column(
    name: str,
    formulas: Sequence[Expression],
    columns: Sequence[Column],
    values: np.ndarray,
    stated: ColumnSpec,
    cleaner: Cleaner,
) -> tuple[Column, np.ndarray]:
    """The type and the cells, per formula, of a derived column that the table does not have.

    Several formulas are one column at several visits.
    """
    parts = []
    for formula in formulas:
        formula.check(columns)
        value = formula.value(columns, values)
        if isinstance(value, Labels):
            codes = np.broadcast_to(np.nan_to_num(value.codes, nan=-1), len(values)).astype(int)
            parts.append(np.array([*value.levels, None], object)[codes])
            if stated.type is None and stated.levels is None and len(value.levels) > 2:
                stated = replace(stated, levels=value.levels)
        else:
            parts.append(formula.evaluate(columns, values))
    cells = np.concatenate(parts)
    if cells.dtype != object:
        if stated.type == "date" or (stated.type is None and formulas[0].gives_date(columns)):
            cells = np.datetime64(0, "s") + from_seconds(cells * 86400)
        elif stated.type is None and not stated.levels and not formulas[0].is_condition:
            stated = replace(stated, type="continuous")  # others may have values that these lack
        if stated.decimals is not None and cells.dtype == float:
            cells = cells.round(stated.decimals)
    column, cells = encode_column(
        cleaner, cleaner.clean(pd.Series(cells, name=name), stated), stated
    )
    return column, cells.reshape(len(formulas), -1)
