"""Rows that have no arm or fail the filter: they are not scored, but may copy or be copied."""

from contextlib import suppress

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError
from pybridge.metrics.disclosure.record_linkage import disguised_copies
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore
from pybridge.table.reading_log import ReadingLog
from pybridge.trial.align import align
from pybridge.trial.encode_like import spec_like
from pybridge.trial.people import PeopleRows
from pybridge.trial.rows import find_columns
from pybridge.trial.trial import Trial


def copies_in_file(
    real: Trial, table: pd.DataFrame | Trial, scored: tuple[Profile, Profile], seed: int
) -> list[GradedScore]:
    """Disguised copies, also of and among people without an arm; and the rows not searched.

    `table` is the synthetic table as it was given, and `scored` is both tables as they are scored.
    """
    unsearched, tables = [], None
    if real.screened is not None:
        try:
            real = _with_unassigned(real, real.screened)
            tables = align(real, table)
        except InputError:
            reason = "the real people without an arm cannot be read"
            unsearched.append(GradedScore("observed", "unscored_rows", "real", np.nan, reason))
    if isinstance(table, pd.DataFrame):
        table = table.reset_index(drop=True).dropna(how="all")
        if (left := _left_out(real, table)).any():
            with suppress(InputError):  # then they cannot be read, and are told as not searched
                armed = _as_controls(real, table, left)
                tables, left = align(real, armed), _left_out(real, armed)
        if left.any():
            fields = ("observed", "unscored_rows", ALL, float(left.mean()), "")
            unsearched.append(GradedScore(*fields, 0.0, 0.0, "minor"))
    if tables is not None:
        scored = (grid := Profile(tables[0])), Profile(tables[1], grid)
    return [disguised_copies(*scored, seed), *unsearched]


def _with_unassigned(real: Trial, table: pd.DataFrame) -> Trial:
    """Everybody in the real table. Screen failures often have a remark in place of a number."""
    spec = spec_like(real.schema, real.spec)
    columns = {name: replace(x, unreadable="missing") for name, x in spec.columns.items()}
    lenient = real.recoded(real.schema, real.values)
    lenient.spec = replace(spec, columns=columns)
    everybody = align(lenient, _as_controls(real, table, _left_out(real, table)))[1]
    everybody.spec = real.spec
    return everybody


def _left_out(real: Trial, table: pd.DataFrame) -> pd.Series:
    """Per row, whether it has no arm or fails the spec's filter."""
    kept = PeopleRows(table, spec_like(real.schema, real.spec), ReadingLog(), real=False).table
    return pd.Series(~table.index.isin(kept.index), table.index)


def _as_controls(real: Trial, table: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    arm, table = real.schema.variables[real.schema.arm], table.copy()
    name = table.columns[find_columns(table, [arm.column])[arm.column][0]]
    table[name] = table[name].astype(object).mask(rows, arm.levels[real.schema.control])
    return table
