"""The search for parameters that others give: totals, ratios and changes over time.

Each candidate formula is kept only if it gives nearly all of the parameter's real values.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_SUMMARY_SIZE
from pybridge.base.matrices import correlations
from pybridge.table.column import Column
from pybridge.table.expressions import literal, parse, quote
from pybridge.table.precision import precision
from pybridge.table.rule_search import formulas
from pybridge.table.rule_search.search import Roles, Search
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.links import elapsed
from pybridge.trial.linked.parameters import BASELINE, PREVIOUS, ParameterValues, parameter_name
from pybridge.trial.linked.spec import LinkedSpec, Measures, Tables

_NEARLY_ALL = 0.9
_MIN_VALUES = 20  # that are not zero, for a formula to be tested
_CHANGES = ("({x} - {ref})", "({x} - {ref}) / {ref}", "{x} / {ref}")
_SPLITS = 2  # of the people, one within the other, whose changes have different factors
_ROWS = 2000  # occasions that are searched


def draft_parameters(sources: Tables, spec: LinkedSpec) -> LinkedSpec:
    """The spec with the `formulas` of its tables of measures."""
    tables = dict(spec.tables)
    for name, stated in spec.tables.items():
        if not (isinstance(stated, Measures) and stated.parameter and stated.values):
            continue
        cells = sources[name][stated.values[0]][sources[name][stated.parameter].notna()]
        if cells.dtype == float and cells.count():
            with np.errstate(all="ignore"):
                wide = _wide(sources, spec, name, stated)
                found = dict(_changes(wide))
                tables[name] = replace(stated, formulas=dict(_relations(wide, found)) | found)
    return replace(spec, tables=tables)


def _wide(sources: Tables, spec: LinkedSpec, name: str, stated: Measures) -> ParameterValues:
    """The first people's parameters side by side. Each time point counts as a person."""
    table = sources[name].dropna(subset=stated.parameter)
    person, time = table[spec.id].to_numpy(), np.full(len(table), np.nan)
    if stated.time:
        time = elapsed(table[stated.time], follow_up(sources, spec).start[person])
    point, visit = (
        pd.factorize(table[c], sort=True)[0] if c else 0 for c in (stated.timepoint, stated.visit)
    )
    keys = pd.DataFrame({"person": person, "point": point, "time": time, "visit": visit})
    row = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    keys = keys.iloc[np.unique(row, return_index=True)[1]]
    column, labels = pd.factorize(table[stated.parameter], sort=True)
    values = np.full((len(labels), len(keys)), np.nan)
    values[column, row] = table[stated.values[0]]
    series = keys.groupby(["person", "point"]).ngroup().to_numpy()
    people = sources[spec.people].iloc[keys.person.iloc[np.unique(series, return_index=True)[1]]]
    own = {
        parameter_name(label): cells
        for label, cells in zip(labels, values, strict=True)
        if keys.person[~np.isnan(cells)].nunique() >= MIN_SUMMARY_SIZE
    }
    rows = slice(series.searchsorted(series[min(_ROWS, len(series)) - 1], "right"))
    own = {name: cells[rows] for name, cells in own.items() if np.isfinite(cells[rows]).any()}
    stated_people = spec.tables[spec.people]
    known = [c for c in getattr(stated_people, "baseline", ()) if people[c].dtype.kind in "fO"]
    return ParameterValues(own, series[rows], keys.time.to_numpy()[rows], people[known])


def _agreement(
    wide: ParameterValues, name: str, formula: str, rows: np.ndarray, slack: float = 0
) -> float:
    """The share of these rows in which the formula gives the parameter."""
    real = wide.values[name]
    errors = np.abs(wide.evaluate(formula, ~np.isnan(real)) - real)[rows]
    return float(np.mean(errors <= slack + 1e-6 * np.nanmean(np.abs(real))))


def _rounded(formula: str, cells: np.ndarray) -> str:
    decimals = precision(cells[~np.isnan(cells)])
    return formula if decimals > 8 else f"round({formula}, {decimals})"


def _changes(wide: ParameterValues) -> Iterator[tuple[str, str]]:
    """Changes since the baseline or the previous visit, times a factor such as 1 / normal range."""
    names, everywhere = list(wide.values), np.ones(len(wide.person), bool)
    if len(names) < 2:
        return
    real = np.array(list(wide.values.values()))
    texts, proposed = [], []
    for name in names:
        for lag in (BASELINE, PREVIOUS):
            x, ref = wide.values[name], wide.read(name + lag, everywhere)
            texts += [
                (name, form.format(x=quote(name), ref=quote(name + lag))) for form in _CHANGES
            ]
            proposed += [x - ref, (x - ref) / ref, x / ref]
    changes = np.nan_to_num(proposed, nan=np.nan, posinf=np.nan, neginf=np.nan)
    related, found = np.nan_to_num(np.abs(correlations(real, changes))), set[str]()
    for name, cells, own in zip(names, real, related, strict=True):
        rows = np.nan_to_num(cells) != 0
        for k in np.argsort(-own, kind="stable")[: len(_CHANGES) + 1]:
            parent, text = texts[k]
            if own[k] < 0.8 or parent == name or parent in found or rows.sum() < _MIN_VALUES:
                continue
            change = wide.evaluate(text, ~np.isnan(cells))
            known = ~np.isnan(change + cells)
            unit = 10.0 ** -precision(cells[rows])
            factor = _factor(change, cells, known, wide, _SPLITS)
            formula = _rounded(text if factor == "1" else f"{text} * {factor}", cells)
            if (
                _agreement(wide, name, formula, rows, min(unit, np.nanstd(cells) / 2))
                >= _NEARLY_ALL
            ):
                found.add(name)
                yield name, formula
                break


def _factor(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, wide: ParameterValues, splits: int
) -> str:
    """The slope of y on x through 0, for each side of the condition that best parts the people."""
    size = len(wide.people)
    xx, xy = (np.bincount(wide.person[rows], (x * z)[rows], size) for z in (x, y))
    slope = xy.sum() / xx.sum()
    best, most = None, 0.1 * ((y - slope * x)[rows] ** 2).sum() + 1e-9 * abs(xy.sum() * slope)
    for text, side in _conditions(wide.people, xx > 0) if splits else ():
        gain = sum(xy[s].sum() ** 2 / xx[s].sum() for s in (side, ~side)) - slope * xy.sum()
        if gain > most:
            best, most = (text, side[wide.person]), gain
    if best is None:
        return f"{float(f'{slope:.3g}'):.10g}" if np.isfinite(slope) else "0"
    yes, no = (_factor(x, y, rows & side, wide, splits - 1) for side in (best[1], ~best[1]))
    return f"({yes} if {best[0]} else {no})"


def _conditions(people: pd.DataFrame, among: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Labels and round thresholds of complete columns, with several people on each side."""
    for name, cells in people.loc[:, people.notna().all()].items():
        if cells.dtype == float:
            numbers = cells.to_numpy()
            cuts = np.unique([float(f"{x:.2g}") for x in np.unique(numbers[among])])
            sides = [(f">= {cut:g}", numbers >= cut) for cut in cuts]
        else:
            codes, labels = pd.factorize(cells)
            sides = [(f"== {literal(x)}", codes == k) for k, x in enumerate(labels.tolist()[:8])]
        for text, side in sides:
            if MIN_SUMMARY_SIZE <= (side & among).sum() <= among.sum() - MIN_SUMMARY_SIZE:
                yield f"{quote(str(name))} {text}", side


def _relations(wide: ParameterValues, changes: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Sums and products. A parameter that is measured once, as height is, counts at every visit."""
    values = {}
    for name, cells in wide.values.items():
        seen = ~np.isnan(cells)
        if np.bincount(wide.person[seen]).max() == 1 < np.bincount(wide.person).max():
            values[name + BASELINE] = wide.read(name + BASELINE, seen)
        elif name not in changes:
            values[name] = cells
    if len(values) < 2:
        return
    columns = [
        Column(n, "continuous", decimals=precision(x[~np.isnan(x)])) for n, x in values.items()
    ]
    once = [j for j, name in enumerate(values) if name not in wide.values]
    cells = np.column_stack(list(values.values()))
    search = Search(columns, cells, Roles(modelled=once, person=wide.person))
    formulas.sums(search)
    formulas.products(search)
    for column in search.result(columns):
        if column.derived:
            yield column.name, _completed(wide, column.name, column.derived.text)


def _completed(wide: ParameterValues, name: str, formula: str) -> str:
    """The formula rounded or, if the total stands where items are missing, prorated."""
    real, items = wide.values[name], parse(formula).names
    whole = (
        formula
        if _agreement(wide, name, formula, real == real) >= _NEARLY_ALL
        else _rounded(formula, real)
    )
    if not set(items) <= set(wide.values):
        return whole
    missing = np.isnan([wide.values[item] for item in items])
    partial = missing.any(axis=0) & ~missing.all(axis=0) & ~np.isnan(real)
    if len(np.unique(wide.person[partial])) < MIN_CELL_SIZE:
        return whole
    listed = ", ".join(map(quote, items))
    # An item's greatest value is stated only if the totals show it to be the end of its scale.
    tops = [np.nanmax(wide.values[item]) for item in items]
    lost = " - ".join(
        f"{top:g} * is_missing({quote(item)})"
        for top, item, gaps in zip(tops, items, missing, strict=True)
        if (gaps & partial).any()
    )
    candidates = (
        f"observed_sum({listed})",
        f"observed_mean({listed})",
        f"observed_mean({listed}) * {len(items)}",
        f"observed_sum({listed}) * {sum(tops):g} / ({sum(tops):g} - {lost})",
    )
    for text in candidates:
        for form in (text, _rounded(text, real), f"ceil({text})"):
            if all(
                _agreement(wide, name, form, rows) >= 0.8
                for rows in (partial, ~missing.any(axis=0) & (real == real))
            ):
                return form
    return whole
