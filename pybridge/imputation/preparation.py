"""A trial's set-up of chained equations: the one numeric table that both engines impute.

An ordinary table is prepared as mice would see it, so the result equals a plain `mice()` call.
Whatever would make mice leave values missing, lose predictors, stop or crawl is settled here first.
"""

from dataclasses import replace

import numpy as np

from pybridge.base.errors import MethodError, listing
from pybridge.base.notes import Note
from pybridge.engines.predictors import contrasts
from pybridge.engines.protocol import Chains, Imputer
from pybridge.imputation.imputers import (
    LOGREG,
    PMM,
    POLR,
    POLYREG,
    SAMPLE,
    Imputers,
    choose_imputers,
)
from pybridge.imputation.predictor_selection import (
    PredictorOptions,
    PreparedColumn,
    select_predictors,
)
from pybridge.imputation.prepared_table import (
    MAX_LEVELS,
    ColumnCoding,
    PreparedTable,
    adds_a_term,
    computable,
    in_own_units,
    rescaling,
)
from pybridge.table.column import Column
from pybridge.table.plain_table import collation_key
from pybridge.table.table import Table

_ORDINARY = 2.0**-6, 2.0**10  # the scales of numbers that mice takes as they are
_SHRINKAGE = 5  # the number of average rows added to each level of a large factor
_MOST_ENCODED = 5  # the most categories of a target for which such a factor is encoded


def prepare(table: Table, imputers: Imputers, options: PredictorOptions) -> PreparedTable:
    """Prepare a table for chained equations, or refuse it by the name of the column at fault."""
    names, chosen = table.names, choose_imputers(table.columns, imputers)
    incomplete = table.missing.any(axis=0)
    _refuse_empty(table, incomplete)
    columns: list[PreparedColumn] = []
    every = []
    codings, constants, computed, notes, large = {}, {}, [], [], []
    # Where the fits of polyreg and polr stop depends on the units, so those stay as mice has them.
    searched = any(chosen[j] in (POLYREG, POLR) for j in np.flatnonzero(incomplete))
    own_units = searched and not options.screen

    for j in range(len(names)) if options.order is None else options.order:
        cells = table.values[:, j]
        seen = cells[~np.isnan(cells)]
        if computable(table, j) and (options.screen or not adds_a_term(table, j)):
            computed += [j] if incomplete[j] else []
        elif not len(seen):
            continue
        elif seen.min() == seen.max():
            if incomplete[j]:
                constants[j] = seen[0]
                notes.append(Note("impute", names[j], "has one value only, which fills its gaps"))
        else:
            coding = _coding(j, table.columns[j], seen)
            if own_units and not coding.offset and _ORDINARY[0] <= coding.scale <= _ORDINARY[1]:
                coding = replace(coding, scale=1.0)
            every.append(coding)
            placeholder = np.sort(seen)[len(seen) // 2] if table.absent[:, j].any() else 0
            cells = coding.encode(np.where(table.absent[:, j], placeholder, cells))
            column = _prepared(
                table.columns[j], cells, coding, chosen[j] if incomplete[j] else None
            )
            if not column.predicts:
                large.append(column)
            if incomplete[j]:
                codings[len(columns)] = coding
                columns.append(column)
            elif column.predicts:
                columns += _design_columns(column)
    if not codings:
        return PreparedTable(None, [], {}, {}, constants, computed, notes)

    for factor in large:
        notes.append(Note("impute", names[factor.source], _about_large(factor)))
        for k in codings:
            if columns[k] is not factor:
                columns += _target_encoded(factor, columns[k], k, table.absent)
    patterns = {cells.tobytes(): j for j, cells in enumerate(table.absent.T) if cells.any()}
    columns += [
        PreparedColumn(j, table.absent[:, j].astype(float), indicator=True)
        for j in patterns.values()
    ]

    values = np.array([column.cells for column in columns]).T
    absent = np.array([table.absent[:, c.source] & bool(c.imputer) for c in columns]).T
    predictors, omissions, dropped = select_predictors(columns, values, absent, names, options)
    for k in codings:  # with no predictor, matching would use the same five donors for all
        if not predictors[k].any() and not chosen[columns[k].source].outside:
            columns[k].imputer = SAMPLE
    chains = Chains(
        values,
        absent,
        tuple(column.levels for column in columns),
        tuple(column.ordered for column in columns),
        tuple(column.imputer for column in columns),
        predictors,
    )
    sources = [column.source for column in columns]
    used = {column.source: column.imputer for column in columns if column.imputer}
    notes += omissions
    return PreparedTable(
        chains, sources, codings, used, constants, computed, notes, None, every, dropped
    )


def _refuse_empty(table: Table, incomplete: np.ndarray) -> None:
    empty = np.flatnonzero(incomplete & np.isnan(table.values).all(axis=0)).tolist()
    if names := [table.columns[j].name for j in empty if not computable(table, j)]:
        raise MethodError(
            f"Nobody has a value in {listing(names)}, so there is nothing to impute from. "
            "Leave it out of the spec."
        )


def _coding(j: int, column: Column, seen: np.ndarray) -> ColumnCoding:
    """Keep the observed levels, in R's order; or rescale a number."""
    if column.discrete:
        codes = np.flatnonzero(np.bincount(seen.astype(int))).tolist()
        if column.kind != "ordinal":
            codes.sort(key=lambda code: collation_key(column.levels[code]))
        return ColumnCoding(j, np.array(codes))
    return rescaling(j, seen)


def _prepared(
    column: Column, cells: np.ndarray, coding: ColumnCoding, imputer: Imputer | None
) -> PreparedColumn:
    """The column with the imputer that its observed levels allow."""
    levels, ordered = 0 if coding.codes is None else len(coding.codes), column.kind == "ordinal"
    if imputer and imputer.outside:
        imputer = in_own_units(imputer, column, coding)
    elif imputer and levels > MAX_LEVELS:
        imputer = PMM
    elif levels == 2 and imputer in (POLYREG, POLR):
        imputer = LOGREG
    if levels > MAX_LEVELS:
        return PreparedColumn(coding.source, cells, imputer=imputer, predicts=ordered)
    return PreparedColumn(coding.source, cells, levels, ordered, imputer)


def _design_columns(column: PreparedColumn) -> list[PreparedColumn]:
    """A complete factor as one column per contrast, so that each can be left out by itself."""
    if not column.levels:
        return [column]
    design = contrasts(column.levels, column.ordered).T[:, column.cells.astype(int)]
    return [PreparedColumn(column.source, cells) for cells in design]


def _target_encoded(
    factor: PreparedColumn, target: PreparedColumn, index: int, absent: np.ndarray
) -> list[PreparedColumn]:
    """Leave-one-out target encoding: a large factor as the target's shrunken mean per level."""
    known = ~np.isnan(factor.cells)
    fitted = known & ~np.isnan(target.cells) & ~absent[:, target.source]
    if not fitted.any():
        return []
    level = np.where(known, factor.cells + 1, 0).astype(int)
    outcomes = [target.cells]
    if target.levels > 2 and not target.ordered:
        common = np.argsort(-np.bincount(target.cells[fitted].astype(int)), kind="stable")
        outcomes = [target.cells == code for code in common[:-1][:_MOST_ENCODED]]
    encoded = []
    for outcome in outcomes:
        own = np.where(fitted, outcome - outcome[fitted].mean(), 0)
        others = np.bincount(level, fitted)[level] - fitted
        means = (np.bincount(level, own)[level] - own) / (others + _SHRINKAGE)
        encoded.append(PreparedColumn(factor.source, means / (means.std() or 1), only_for=index))
    return encoded


def _about_large(factor: PreparedColumn) -> str:
    about = f"has over {MAX_LEVELS} levels, so it predicts a column by that column's mean per level"
    if factor.imputer is PMM:
        about += "; its own gaps are matched on the levels' sorted order, which may say little"
    return about
