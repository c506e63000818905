"""Fitting the model of repeated measures to real source tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import refuse
from pybridge.base.notes import Note
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures.ancova import fit_series
from pybridge.synth.linked.measures.calibration import with_label_shares
from pybridge.synth.linked.measures.codings import as_codes, as_numbers, plain, storage_of
from pybridge.synth.linked.measures.covariance import Residuals, fit_covariance
from pybridge.synth.linked.measures.model import (
    Measure,
    MeasuresModel,
    MeasuresTable,
    Slot,
    features,
    series_rows,
)
from pybridge.synth.linked.measures.occasions import Occasions, real_calendars
from pybridge.synth.linked.measures.presence import Flag, FlagChain
from pybridge.synth.linked.measures.relations import (
    Anchors,
    Observed,
    with_formulas,
    with_sources,
)
from pybridge.synth.linked.measures.scales import fit_levels, fit_scale
from pybridge.synth.linked.measures.schedule import Schedule, fit_schedule
from pybridge.synth.linked.measures.series import SeriesRows
from pybridge.table.spec import ColumnSpec
from pybridge.trial.linked.derive.cells import people_in
from pybridge.trial.linked.links import date_grids
from pybridge.trial.linked.parameters import formula_problems, is_replicate_number
from pybridge.trial.linked.spec import LinkedSpec, Measures, Tables

_NO_ROWS = f"has no rows: under {MIN_CELL_SIZE} people share any visit or parameter"
_RARE_ROWS = f"visits and parameters that under {MIN_CELL_SIZE} people have are left out"
_NO_VALUES = "left empty where no value is common enough"
_FIRST_DAY = 30  # a schedule that runs past this counts days, and may start on day 1


@dataclass(frozen=True)
class _Real:
    """What the fit of every table reads, and adds to."""

    lives: Lives
    x: np.ndarray
    at: Occasions
    visits: int
    tables: FlagChain
    observed: list[Observed]
    notes: list[Note]


def fit_measures(
    sources: Tables, spec: LinkedSpec, lives: Lives, rng: np.random.Generator
) -> MeasuresModel:
    """The model of all tables of the kind "measures", given the real people's rows."""
    stated = {name: x for name, x in spec.tables.items() if isinstance(x, Measures)}
    refuse(
        [
            x
            for name in stated
            for x in formula_problems(name, stated[name], sources[name], lives.people)
        ],
        "The spec",
    )
    slotted = {name: _slotted(sources[name], stated[name], spec.id) for name in stated}
    calendars = real_calendars({n: x for n, x in slotted.items() if len(x[0])}, spec.id, lives)
    calendars = [calendar for calendar in calendars if len(calendar.visits)]
    blank = {
        name: MeasuresTable({c: storage_of(x) for c, x in sources[name].items() if c != spec.id})
        for name in stated
    }
    shown = [name for calendar in calendars for name in calendar.rows]
    notes = [Note("release", name, _NO_ROWS) for name in stated if name not in shown]
    if not calendars:
        return MeasuresModel(spec.id, tables_by_name=blank, notes=tuple(notes))
    x = features(lives, predictors := tuple(lives.predictors))
    baseline = getattr(spec.tables[spec.people], "baseline", ())
    outcomes = [name.partition("=")[0] not in baseline for name in predictors]
    outcomes = [False] * (x.shape[1] - len(outcomes)) + outcomes
    schedule, at, rows = fit_schedule(calendars, lives, x, np.array(outcomes))
    visits, first, tables = len(schedule.visits), 0, {}
    real = _Real(lives, x, at, visits, FlagChain(at, x, visits), [], notes)
    for calendar in calendars:
        for name in calendar.rows:
            names = enumerate(calendar.visits.name, first)
            labels = {v: plain(calendar.labels[name].get(label)) for v, label in names}
            table = replace(blank.pop(name), visits=labels)
            tables[name] = _fit_table(name, table, *slotted[name], rows[name], real)
            if (rows[name] < 0).any() or len(slotted[name][0]) < len(sources[name]):
                notes.append(Note("release", name, _RARE_ROWS))
        first += len(calendar.visits)
    observed = with_formulas(real.observed, stated, at, lives.people, notes)
    observed = with_sources(observed, at.person, x)
    quantities, residuals = _fit_quantities(observed, schedule, real, rng)
    covariance = fit_covariance(residuals, at.person, schedule.clock(at)) if residuals else None
    told = tuple(dict.fromkeys(notes))
    return MeasuresModel(
        spec.id, predictors, tables | blank, schedule, quantities, covariance, told
    )


def _slot_columns(table: pd.DataFrame, stated: Measures) -> list[str]:
    """The parameter, the time point, and what else the key needs, such as a side or a replicate."""
    keys = [c for c in stated.unique if c in stated.modelled]
    keys = [c for c in keys if storage_of(table[c]) == "label" or is_replicate_number(table[c])]
    return [*filter(None, (stated.parameter, stated.timepoint)), *keys]


def _slotted(
    table: pd.DataFrame, stated: Measures, id: str
) -> tuple[pd.DataFrame, Measures, np.ndarray]:
    """The rows of the slots that enough people have, and each one's slot."""
    by = _slot_columns(table, stated) or np.zeros(len(table))
    slot = table.groupby(by, dropna=False, observed=True).ngroup().to_numpy()
    common = people_in(slot, table[id].to_numpy())[slot] >= MIN_CELL_SIZE
    slot = np.unique(slot[common], return_inverse=True)[1]
    return table[common].reset_index(drop=True), stated, slot


def _fit_table(
    name: str,
    table: MeasuresTable,
    source: pd.DataFrame,
    stated: Measures,
    slot: np.ndarray,
    row: np.ndarray,
    real: _Real,
) -> MeasuresTable:
    """Which rows and values the table has. Its quantities are added to those observed."""
    at, slot_columns = real.at, _slot_columns(source, stated)
    has = np.isin(np.arange(len(at)), row)
    common = people_in(at.visit[has], at.person[has], real.visits) >= MIN_CELL_SIZE
    present = real.tables.fit(has, common[at.visit])
    has &= common[at.visit]
    order = np.argsort(slot, kind="stable")
    parts = [
        rows[(row[rows] >= 0) & has[row[rows]]]
        for rows in np.split(order, np.cumsum(np.bincount(slot))[:-1])
    ]
    parts = [rows for rows in parts if len(np.unique(at.person[row[rows]])) >= MIN_CELL_SIZE]
    chain, slots, first = FlagChain(at, real.x, real.visits), [], len(real.observed)
    for rows in parts:
        labels = tuple(plain(source[column].iloc[rows[0]]) for column in slot_columns)
        slots.append(Slot(labels, chain.fit(np.isin(np.arange(len(at)), row[rows]), has)))
    main: dict[int, np.ndarray] = {}
    for column in (c for c in (*stated.values, *stated.modelled) if c not in slot_columns):
        for k, rows in enumerate(parts):
            cells, own = source[column].iloc[rows], row[rows]
            if not cells.count():
                continue
            beside = main[k][own] if k in main else np.full(len(own), np.nan)
            found = _observed(cells, own, beside, stated.columns.get(column, ColumnSpec()), real)
            if found is None:
                real.notes.append(Note("release", f"{name}.{column}", _NO_VALUES))
                continue
            main.setdefault(k, found.raw)
            filled = chain.fit(~np.isnan(found.values), chain.flags[k])
            quantity = replace(found.quantity, slot=k, column=column, filled=filled)
            real.observed.append(
                found._replace(quantity=quantity, table=name, labels=slots[k].labels)
            )
    key = [column for column in stated.unique if column in table.storage]
    once = (
        key
        and not pd.DataFrame({"": at.person[row]}).join(source[key])[row >= 0].duplicated().any()
    )
    return MeasuresTable(
        table.storage,
        present,
        tuple(slot_columns),
        tuple(slots),
        tuple(range(first, len(real.observed))),
        stated.visit,
        {v: label for v, label in table.visits.items() if common[v]},
        stated.time,
        tuple(key) if once else (),
        date_grids(source),
    )


def _observed(
    cells: pd.Series, row: np.ndarray, beside: np.ndarray, stated: ColumnSpec, real: _Real
) -> Observed | None:
    """One parameter's cells under disclosure control, or None if none can be released."""
    person, quantity = real.at.person[row], Measure(0, "", Flag())
    if (numbers := as_numbers(cells)) is None:
        numbers, labels = as_codes(cells, person, beside)
        quantity = replace(quantity, labels=labels)
    elif storage_of(cells) == "date":
        numbers = numbers - real.lives.start[person]
        late = np.unique(person[numbers > real.lives.follow_up[person]])
        quantity = replace(quantity, in_follow_up=len(late) < MIN_CELL_SIZE)
        numbers = numbers - np.nan_to_num(real.at.time[row])
    if not (seen := ~np.isnan(numbers)).any():
        return None
    bounds = stated.bounds if storage_of(cells) == "number" else (None, None)
    fitted = (
        (fit_levels(numbers[seen]), numbers[seen])
        if quantity.labels
        else fit_scale(numbers[seen], person[seen], bounds)
    )
    if fitted is None:
        return None
    raw, values = np.full((2, len(real.at)), np.nan)
    raw[row], values[row[seen]] = numbers, fitted[1]
    return Observed(quantity, fitted[0], values, raw)


def _fit_quantities(
    observed: list[Observed], schedule: Schedule, real: _Real, rng: np.random.Generator
) -> tuple[tuple[Measure, ...], list[Residuals]]:
    """The quantities with their series, and the series' residuals."""
    at, lives, times = real.at, real.lives, schedule.times
    everybody = series_rows(lives, real.x, at, schedule)
    quantities, residuals, anchors = [], [], Anchors(lives.people)
    for quantity, scale, values, raw, *_ in observed:
        if scale.constant and not quantity.formula:
            quantity = replace(quantity, constant=float(scale.curve.y[0]))
        elif quantity.source is None and (quantity.formula is None or quantity.formula.items):
            rows = everybody.take(seen := ~np.isnan(values))
            baseline = _baseline(rows, schedule)
            first = rows.period == baseline
            anchor = anchors.of(raw[seen][first], rows.person[first], quantity.labels)
            series, own = fit_series(scale, values[seen], rows, times, baseline, bool(anchor), rng)
            if len(quantity.labels) > 2 and series.course == "free":
                series = with_label_shares(series, rows, values[seen], rng)
            quantity = replace(quantity, series=replace(series, anchor=anchor))
            later = np.full(len(at), np.nan)
            later[seen] = own.later
            residuals.append(own._replace(later=later))
        quantities.append(quantity)
    return tuple(quantities), residuals


def _baseline(rows: SeriesRows, schedule: Schedule) -> int:
    """The last visit by the start that most people have, or else a first that nearly all have."""
    visits = schedule.visits
    shares = np.bincount(rows.period, minlength=len(visits))[: len(visits)] / len(
        np.unique(rows.person)
    )
    times = schedule.times[: len(visits)]
    days = times[shares > 0].max(initial=0) > _FIRST_DAY and visits[shares.argmax()].timing
    early = np.flatnonzero((times <= bool(days)) & (shares > 0.7))
    first = np.flatnonzero(shares > 0.05)[:1]
    return int(np.r_[-1, first[shares[first] > 0.9], early][-1])
