"""Drafting the analyses that a replica matches: each efficacy table's main score, and events."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_TRIAL_SIZE
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.expressions import literal, quote
from pybridge.table.labels import in_time_order
from pybridge.table.spec import Label
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.outcomes import event_value, times_to_event
from pybridge.trial.linked.draft.conventions import first
from pybridge.trial.linked.spec import Events, LinkedSpec, Measures, People, TableAnalysis, Tables
from pybridge.trial.linked.table_rows import TableRows

_SAFETY_TABLE = (r"(ad)?(lb\w*|vs|eg|ex|pc|pp|pe)|labs?|laboratory|vitals?|ecg|exposure|dos\w+",)
_POPULATION = ("efffl", "fasfl", "mittfl", "ittfl")
_STRATA = ("sitegr1", r"strat\w*")
_OUTCOME = ("outcome|primary", "response|responder|change")
_FEW = 3  # scores of one table, and visits of one score
_ATTENDED = 0.3  # of the people who have a score; a visit with fewer is not analysed
_TOTAL = 0.9  # a total's least correlation with the sum of the other parameters


def draft_analyses(tables: Tables, spec: LinkedSpec) -> LinkedSpec:
    """The spec with `analyses`, in the tables whose usual ones can be told."""
    drafted = dict(spec.tables)
    for name, stated in spec.tables.items():
        rows = TableRows(tables, spec, name)
        if isinstance(stated, Measures) and not first([name], _SAFETY_TABLE, whole=False):
            found = [list(_of_score(rows, stated, *score)) for score in _scores(rows, stated)]
            ordered = [x for own in found for x in own[:1]] + [
                x for own in found[:1] for x in own[1:]
            ]
            drafted[name] = replace(stated, analyses=tuple(ordered))
        elif isinstance(stated, Events) and (emergent := _flags(rows, ("trtemfl",))):
            columns = stated.terms[-1:] + stated.terms[:-1][:1]
            drafted[name] = replace(
                stated, analyses=(*(TableAnalysis(x, _all(emergent)) for x in columns),)
            )
        elif isinstance(stated, People):
            drafted[name] = replace(stated, analyses=tuple(_of_people(rows, stated)))
    return replace(spec, tables=drafted)


def _of_people(rows: TableRows, stated: People) -> Iterator[TableAnalysis]:
    """Each time to an event in a person's row, and a number that is named like an outcome."""
    known = (*rows.spec.ids, *stated.empty, *stated.baseline, *stated.copied)
    later = {name: cells for name, cells in rows.table.items() if name not in known}
    plan = DraftSpec({"arm": rows.spec.arm}, {}, later)
    for time, flag in times_to_event(plan):
        if (label := event_value(plan, flag)) is not None:
            yield TableAnalysis(time, event=_is(flag, label))
    numbers = [name for name in later if later[name].dtype == float and name != rows.spec.arm]
    if rows.name == rows.spec.people and (outcome := first(numbers, _OUTCOME, whole=False)):
        yield TableAnalysis(outcome)


def _scores(rows: TableRows, stated: Measures) -> list[tuple[str, list[str]]]:
    """The main scores, each as a column and the conditions that pick its rows.

    They are those that are carried forward, a total, those that people have once, or all of a few.
    """
    table, everyone = rows.table, rows.where(None)
    if not stated.parameter:
        values = [name for name in stated.values if table[name].dtype == float]
        return [(name, []) for name in values] if len(values) <= _FEW else []
    people = rows.people_by_label(stated.parameter, everyone)
    common = [label for label, count in people.items() if count >= MIN_TRIAL_SIZE]
    sizes, carried = table[stated.parameter].value_counts(), first(table, ("dtype",))
    once = [label for label in common if sizes[label] == people[label]]
    main = [*table[stated.parameter][table[carried].notna()].unique()] if carried else []
    main = [label for label in common if label in main]
    main = main if 0 < len(main) <= _FEW else _totals(rows, stated, common) or main[:1]
    found = []
    for label in [*dict.fromkeys(main + once)][:_FEW] or (common if len(common) <= _FEW else []):
        where = _is(stated.parameter, label)
        filled = table[rows.where(where)][list(stated.values)].count()
        found += [(str(filled.idxmax()), [where])] if filled.any() else []
    return found


def _totals(rows: TableRows, stated: Measures, labels: list[Label]) -> list[Label]:
    values = [name for name in stated.values if rows.table[name].dtype == float]
    if not values or len(labels) <= _FEW:
        return []
    means = rows.table.groupby([rows.spec.id, stated.parameter], observed=True)[values[0]].mean()
    wide = means.unstack()[labels]
    wide = wide.loc[:, wide.std() > 0].fillna(wide.mean())
    if wide.shape[1] <= _FEW:
        return []
    strength = wide.corrwith(wide.rsub(wide.sum(axis=1), axis=0))
    return [strength.idxmax()] if strength.max() > _TOTAL else []


def _of_score(
    rows: TableRows, stated: Measures, value: str, own: list[str]
) -> Iterator[TableAnalysis]:
    """An ANCOVA at the last visit; then without carried-forward rows, and at earlier visits."""
    table = rows.table
    own = [*own, *_flags(rows, _POPULATION)]
    if stated.timepoint and (points := _attended(rows, stated.timepoint, own)):
        own.append(_is(stated.timepoint, points[0]))
    analysed = [*own, *_flags(rows, ("anl01fl",), own)]
    picked = rows.where(_all(analysed)) & table[value].notna().to_numpy()
    strata = [x for x in [first(rows.people, _STRATA)] if x and x not in _empty(rows)]
    strata = [x for x in strata if 1 < rows.people[x].nunique() < len(rows.people) / 10]
    if rows.total(picked).max() == 1:
        yield TableAnalysis(value, _all(analysed), tuple(strata))
        return
    visit = first(table, ("avisit",)) or stated.visit
    if not visit or len(visits := _in_order(rows, stated, visit, analysed)) < 2:
        return
    change, base = (first(table, (name,)) for name in ("chg", "base"))
    outcome, baseline = value, None
    if change and base and table[change][picked].count() and not {change, base} & _empty(rows):
        outcome, strata = change, [base, *strata]
        visits = [x for x in visits if table[change][picked & (table[visit] == x)].std() > 0]
    elif _is_baseline(rows, stated, picked & (table[visit] == visits[0]).to_numpy()):
        baseline = _all([*own, _is(visit, visits.pop(0))])
    carried = first(table, ("dtype",))
    # The last visit, the one before, and one halfway.
    for k in dict.fromkeys([len(visits) - 1, len(visits) - 2, (len(visits) - 2) // 2]):
        if k >= 0:
            where = [*analysed, _is(visit, visits[k])]
            yield TableAnalysis(outcome, _all(where), tuple(strata), baseline)
            if k == len(visits) - 1 and carried and table[carried][rows.where(_all(where))].count():
                where.append(f"is_missing({quote(carried)})")
                if rows.where(_all(where)).sum() >= MIN_TRIAL_SIZE:
                    yield TableAnalysis(outcome, _all(where), tuple(strata), baseline)


def _attended(rows: TableRows, column: str, conditions: list[str]) -> list[Label]:
    picked = rows.where(_all(conditions))
    least = max(_ATTENDED * np.count_nonzero(rows.total(picked)), MIN_TRIAL_SIZE)
    return [label for label, n in rows.people_by_label(column, picked).items() if n >= least]


def _in_order(rows: TableRows, stated: Measures, visit: str, conditions: list[str]) -> list[Label]:
    visits, cells = _attended(rows, visit, conditions), rows.table[visit]
    clock = first(rows.table, (f"{visit.casefold()}n",)) if visit.isalnum() else None
    if cells.dtype != float and (clock := clock or stated.time):
        times = pd.Series(numbers_of(rows.table[clock]))
        if clock == stated.time:
            times -= times.groupby(rows.person).transform("min")
        return sorted(visits, key=times.groupby(cells, observed=True).median().get)
    return in_time_order(visits) or visits


def _is_baseline(rows: TableRows, stated: Measures, picked: np.ndarray) -> bool:
    """Whether these rows of a first visit are mostly from the start of follow-up, or before."""
    start = getattr(rows.spec.tables[rows.spec.people], "start", None)
    if not stated.time or (not start and rows.table[stated.time].dtype.kind == "M"):
        return True
    times = numbers_of(rows.table[stated.time])
    if start and rows.people[start].dtype.kind == rows.table[stated.time].dtype.kind:
        times = times - numbers_of(rows.people[start])[rows.person]
    return bool(np.mean(times[picked] <= 1) > 0.5)


def _flags(rows: TableRows, names: tuple[str, ...], among: list[str] | None = None) -> list[str]:
    """The condition that the first of these flags is set, if that picks some rows and not all."""
    name = first([x for x in (*rows.table, *rows.people) if x not in _empty(rows)], names)
    if not name or "Y" not in levels_of(rows.cells(name))[0]:
        return []
    chosen = rows.where(_is(name, "Y"))[rows.where(_all(among or []))]
    return [_is(name, "Y")] if chosen.any() and not chosen.all() else []


def _empty(rows: TableRows) -> set[str]:
    return {*rows.spec.tables[rows.name].empty, *rows.spec.tables[rows.spec.people].empty}


def _is(column: str, label: Label) -> str:
    return f"{quote(column)} == {literal(label)}"


def _all(conditions: list[str]) -> str | None:
    return " and ".join(conditions) or None
