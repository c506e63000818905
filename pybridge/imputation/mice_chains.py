"""From mice's set-up to the `Chains` that the engines run."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pybridge.base.resources import require_memory
from pybridge.engines.protocol import Chains, Passive
from pybridge.imputation.controls import Controls
from pybridge.imputation.imputers import LOGREG, POLR, POLYREG, Imputers
from pybridge.imputation.mice_setup import MiceSetup
from pybridge.imputation.prepared_table import ColumnCoding, PreparedTable, in_own_units, rescaling
from pybridge.table.column import Column
from pybridge.table.expressions import Expression
from pybridge.table.table import Table

_DESIGN_BYTES = 32  # per row and term, with the copies that a fit makes


def set_up(
    table: Table, imputers: Imputers, controls: Controls, order: Sequence[int]
) -> PreparedTable:
    """Prepare a table for chained equations. `order` gives its columns from left to right."""
    setup = MiceSetup(table, imputers, controls, order)
    setup.leave_out_constants()
    if not controls.plain:
        setup.leave_out_identifiers()
    setup.leave_out_copies()
    if not controls.plain:
        setup.leave_out_unfilled()
        setup.limit_terms()
        setup.check_units()
    setup.replace_failing_imputers()
    return _prepared(setup)


def _prepared(setup: MiceSetup) -> PreparedTable:
    """The columns that are imputed or read, as the engines take them."""
    table, controls, modelled = setup.table, setup.controls, setup.modelled()
    passive = {j: formula for j, formula in controls.passive.items() if setup.wanted[j]}
    parents = {j: [table.index(name) for name in passive[j].names] for j in passive}
    setup.predictors[[j for j in setup.order if j not in modelled]] = 0
    active = setup.wanted | setup.predictors.any(axis=0)
    active[[k for ks in parents.values() for k in ks]] = True
    sources = [j for j in setup.order if active[j]]
    imputers = {j: setup.imputers[j] for j in sources if setup.wanted[j]}
    place = {j: k for k, j in enumerate(sources)}
    codings = {j: _coding(setup, j) for j in sources}
    rest = (imputers, setup.constants, setup.computed, setup.notes, setup.where)
    if not imputers:
        return PreparedTable(None, [], {}, *rest, dropped=setup.dropped)

    levels = [0 if setup.clusters[j] else len(setup.columns[j].levels) for j in sources]
    terms = sum(max(count, 1) for count in levels)
    task = f"A design of {len(table):,} rows and {terms:,} terms"
    require_memory(_DESIGN_BYTES * terms * max(len(table), terms), task, "Use fewer predictors.")
    values, absent = table.values.T[sources], table.absent.T[sources]
    for k, j in enumerate(sources):
        if absent[k].any():  # a placeholder, which its indicator makes up for
            values[k, absent[k]] = np.nan_to_num(setup.lows[j])
        if codings[j].codes is None and setup.guarded:
            values[k] = codings[j].encode(values[k])
    values[setup.clusters[sources]] += [
        [setup.columns[j].discrete] for j in sources if setup.clusters[j]
    ] or 0  # R counts clusters from 1
    patterns = list({cells.tobytes(): k for k, cells in enumerate(absent) if cells.any()}.values())
    predictors = np.zeros((len(sources) + len(patterns),) * 2, dtype=int)
    predictors[: len(sources), : len(sources)] = setup.predictors[np.ix_(sources, sources)]
    for at, k in enumerate(patterns, len(sources)):
        sharing = np.flatnonzero((absent == absent[k]).all(axis=1))
        predictors[:, at] = predictors[:, sharing].any(axis=1)
    own = [
        in_own_units(one, setup.columns[j], codings[j]) if one and one.outside else one
        for j, one in ((j, imputers.get(j)) for j in sources)
    ]
    orders = {
        place[j]: setup.class_order(j) for j in modelled if imputers[j] in (LOGREG, POLYREG, POLR)
    }
    blank, added = np.zeros_like(absent[patterns]), len(patterns)
    chains = Chains(
        np.vstack([values, absent[patterns]]).T if added else values.T,
        np.vstack([absent & setup.wanted[sources, None], blank]).T,
        (*levels, *[0] * added),
        (*(setup.columns[j].kind == "ordinal" for j in sources), *[False] * added),
        (*own, *[None] * added),
        predictors,
        where=np.vstack([setup.where.T[sources] & setup.wanted[sources, None], blank]).T,
        ignore=controls.ignore,
        visit=controls.visit and tuple(place[j] for j in controls.visit if j in imputers),
        passive={
            place[j]: Passive(
                tuple(place[k] for k in parents[j]),
                partial(_compute, formula, table.columns, [codings[k] for k in (j, *parents[j])]),
            )
            for j, formula in passive.items()
        },
        as_mice=not setup.guarded,
        sorted_as={k: places for k, places in orders.items() if places is not None},
    )
    by_place = {place[j]: codings[j] for j in imputers}
    sources += [sources[k] for k in patterns]
    return PreparedTable(chains, sources, by_place, *rest, list(codings.values()), setup.dropped)


def _coding(setup: MiceSetup, j: int) -> ColumnCoding:
    if setup.columns[j].discrete:
        return ColumnCoding(j, np.arange(len(setup.columns[j].levels)))
    if setup.guarded and setup.lows[j] < setup.highs[j] and not setup.clusters[j]:
        return rescaling(j, setup.table.values[setup.seen[:, j], j])
    return ColumnCoding(j)


def _compute(
    formula: Expression, columns: Sequence[Column], codings: list[ColumnCoding], cells: np.ndarray
) -> np.ndarray:
    """A passive column from its parents' cells. `codings` are its own, then theirs."""
    own, parents = codings[0], codings[1:]
    read, values = [columns[coding.source] for coding in parents], cells.copy()
    for k, coding in enumerate(parents):
        values[:, k] = coding.decode(cells[:, k])
    if columns[own.source].discrete:
        return formula.cells(columns[own.source], read, values)
    return own.encode(formula.evaluate(read, values))
