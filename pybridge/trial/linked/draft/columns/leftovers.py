"""The columns that no rule of the usual forms gives: free text, other formulas, and dates."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from pybridge.table.column import Column
from pybridge.table.expressions import quote
from pybridge.table.rule_search import Roles, find_formulas
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.trial.linked.derive.formulas import evaluate
from pybridge.trial.linked.draft.columns import proposals
from pybridge.trial.linked.draft.columns.keys import lookups
from pybridge.trial.linked.draft.columns.placing import best
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found
from pybridge.trial.linked.spec import Times

_SHARED = 1 / 3  # of a label's cells: with fewer that several people have, it is free text
_FITTED = 1000  # rows
_UNITS = (365.25, 30.4375, 7)  # in days


def is_free_text(search: ColumnSearch, name: str) -> bool:
    """Whether most of a column's labels are too rare to be released."""
    if not search.rows[name].levels:
        return False
    tally = search.tally(name)
    shared = sum(tally.counts[rank] for rank in tally.common if rank)
    return bool(shared < _SHARED * tally.counts[1:].sum())


def rules_for_text(search: ColumnSearch, names: Sequence[str]) -> dict[str, Found]:
    """Rules for the rare labels that only restate other columns."""
    families = (proposals.repeats, proposals.texts, lookups)
    found = {
        x: best(rule for f in families for rule in f(search, x, search.near(x))) for x in names
    }
    return {name: rule for name, rule in found.items() if rule}


def formulas(
    search: ColumnSearch, fixed: Sequence[str], drawn: Sequence[str], earlier: Mapping[str, Found]
) -> dict[str, Found]:
    """Sums, products and fitted formulas among the numbers that would be drawn."""
    computed = [x for x, r in earlier.items() if r.place == "derived" and len(r.parents) > 1]
    fixed = [*fixed, *computed]
    names = search.of_kind([*fixed, *drawn], "number")
    if len(names) < 2 or not set(names) & set(drawn):
        return {}
    rows = np.sort(search.shuffled[:_FITTED])
    columns = [Column(x, "continuous", decimals=search.rows[x].form.decimals) for x in names]
    values = np.column_stack([search.rows[x].values[rows] for x in names])
    kept = [j for j, name in enumerate(names) if name in fixed]
    found = find_formulas(columns, values, Roles(modelled=kept, person=search.rows.person[rows]))
    rules: dict[str, Found] = {}

    def reads(rule: Found | None, name: str) -> bool:
        parents = rule.parents if rule else ()
        return any(x == name or reads(earlier.get(x) or rules.get(x), name) for x in parents)

    for column in (column for column in found if column.derived):
        text = column.derived.text  # type: ignore[union-attr]
        blanks = search.rows[column.name].known != evaluate(text, search.rows).known
        if blanks.sum() <= allowed_slips(len(blanks)) and not reads(
            Found("derived", text), column.name
        ):
            rules[column.name] = Found("derived", text)
    return rules


def dates_from_times(
    search: ColumnSearch, drawn: Sequence[str], earlier: Mapping[str, Found]
) -> dict[str, Found]:
    """The date of an event, counted on from its origin by a rounded time in months or the like."""
    rules, rows, stated = dict[str, Found](), search.rows, search.stated
    if not isinstance(stated, Times) or rows[stated.time].kind != "number":
        return rules
    time, rounding = rows[stated.time].values, 0.5 * 10.0 ** -rows[stated.time].form.decimals
    for name in search.of_kind(drawn, "date"):
        origins = [x for x in search.near(name) if x not in earlier or earlier[x].place == "copied"]
        fits = []
        for origin, first_day in itertools.product(search.of_kind(origins, "date"), (0, 1)):
            days = rows[name].values - rows[origin].values + first_day
            known = (days > 0) & (time > 0)
            if known.sum() < max(rows[name].known.sum() / 2, 10):
                continue
            fitted = round(float(np.median(days[known] / time[known])), 2)
            for unit in (*_UNITS, fitted):
                gaps = np.abs(days - np.round(time * unit))[known]
                if np.mean(gaps <= rounding * unit + 0.5) > 0.95:
                    text = f"{quote(origin)} + round({quote(stated.time)} * {unit:g})"
                    fits.append((gaps.mean(), text + " - 1" * first_day))
        if fits:
            rules[name] = Found("derived", min(fits, key=lambda fit: fit[0])[1], close=False)
    return rules


def dates_from_ages(search: ColumnSearch) -> dict[str, Found]:
    """A date that identifies people, such as a birth, counted back from the time since it."""
    rules, rows = {}, search.rows
    for name in search.of_kind(search.stated.empty, "date"):
        dates, numbers = (search.of_kind(search.near(name), kind) for kind in ("date", "number"))
        fits = []
        for date, number, unit in itertools.product(dates, numbers, _UNITS):
            rest = ((rows[date].values - rows[name].values) / unit - rows[number].values)[
                rows[name].known
            ]
            for half in (0, 0.5):  # a time in completed years is half a year short
                if len(rest) > 10 and np.mean(np.abs(rest - half) <= 0.51) > 0.95:
                    time = f"({quote(number)} + 0.5)" if half else quote(number)
                    text = f"{quote(date)} - round({time} * {unit})"
                    fits.append((np.nanmean(np.abs(rest - half)), text))
        if fits:
            rules[name] = Found("derived", min(fits)[1], close=False)
    return rules
