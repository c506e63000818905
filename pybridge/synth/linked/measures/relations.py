"""Quantities that need no series of their own: copies, recodings, formulas and anchors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.synth.linked.measures.model import Measure, ParameterFormula, anchor_values
from pybridge.synth.linked.measures.occasions import Occasions
from pybridge.synth.linked.measures.scales import Scale
from pybridge.synth.linked.measures.trees import grow, grow_screened
from pybridge.table.expressions import parse
from pybridge.table.labels import by_code
from pybridge.table.precision import precision
from pybridge.table.spec import LARGEST, Label
from pybridge.trial.linked.parameters import ParameterValues, parameter_in, parameter_name
from pybridge.trial.linked.spec import Measures

_NEARLY_ALL = 0.95
_EVIDENCE = 10  # values that differ from the commonest, for an agreement not to be chance
_SCREENED = 40  # rows
_GRADES = 12  # labels, at most
_UNEXPLAINED = 0.6  # the share of a grade's deviance that its row's value may leave
_ITEMS = 3  # that make a formula a total


class Observed(NamedTuple):
    """A real quantity, by occasion."""

    quantity: Measure
    scale: Scale
    values: np.ndarray  # after disclosure control
    raw: np.ndarray  # before it: only to tell what equals what
    table: str = ""
    labels: tuple[Label | None, ...] = ()  # of its slot


def with_formulas(
    observed: list[Observed],
    stated: Mapping[str, Measures],
    at: Occasions,
    people: pd.DataFrame,
    notes: list[Note],
) -> list[Observed]:
    """The quantities with the spec's formulas. A parent is at the same time point if it can be."""
    places: dict[tuple[str, str], list[int]] = {}
    for q, x in enumerate(observed):
        main = (x.quantity.column,) == stated[x.table].values[:1]
        if stated[x.table].parameter and main and not x.quantity.labels:
            places.setdefault((x.table, parameter_name(x.labels[0])), []).append(q)
    observed, taken = list(observed), set[int]()
    for (table, name), own in places.items():
        if (text := stated[table].formulas.get(name)) is None:
            continue
        read = [parameter_in(n) for n in parse(text).names]
        read = [n for n in read if (table, n) in places or n not in people]
        if not all((table, n) in places for n in read):
            notes.append(
                Note("release", f"{table}.{name}", "modelled, as its formula lacks a part")
            )
            continue
        for q in own:
            point = observed[q].labels[1:]
            parents = {
                n: max(places[table, n], key=lambda p: observed[p].labels[1:] == point)
                for n in read
            }
            formula = ParameterFormula(text, parents)
            if len(parents) >= _ITEMS and set(parse(text).names) == set(parents):
                parts = {*parents.values()}
                if not (parts & taken or set(parents) & set(stated[table].formulas)):
                    formula, taken = _total(formula, observed, q, at, people), taken | parts
            observed[q] = observed[q]._replace(
                quantity=replace(observed[q].quantity, formula=formula)
            )
    return observed


def _total(
    formula: ParameterFormula, observed: list[Observed], q: int, at: Occasions, people: pd.DataFrame
) -> ParameterFormula:
    """The formula with the sign of each of its items."""
    wanted = ~np.isnan(observed[q].values)
    values = {name: observed[p].values for name, p in formula.parents.items()}

    def result(changed: dict[str, np.ndarray]) -> np.ndarray:
        parameters = ParameterValues(values | changed, at.person, at.time, people)
        return parameters.evaluate(formula.text, wanted)

    given = result({})
    items = {
        p: int(np.sign(np.nansum(result({n: values[n] + observed[p].scale.unit}) - given)))
        for n, p in formula.parents.items()
    }
    return replace(formula, items=items, always=bool((wanted & np.isnan(given)).any()))


def with_sources(observed: list[Observed], person: np.ndarray, x: np.ndarray) -> list[Observed]:
    """The quantities with the earlier one that each repeats, recodes or grades."""
    raw, quantities = _comparable(observed), [own.quantity for own in observed]
    read = {p for own in quantities if own.formula for p in own.formula.parents.values()}
    free = [q for q, own in enumerate(quantities) if not (own.formula or q in read)]
    main: dict[tuple[str, int], int] = {}
    firsts = [main.setdefault((own.table, own.quantity.slot), q) for q, own in enumerate(observed)]
    originals = {q: _originals(raw, q) for q in free}
    for q in free:
        if (
            (first := firsts[q]) < q
            and first not in originals[q]
            and not observed[q].scale.constant
        ):
            quantities[q] = _following(observed[q], observed[first], first, person, x)

    def rests_on(p: int | None, q: int) -> bool:
        return p is not None and (p == q or rests_on(quantities[p].source, q))

    for q in (q for q in free if quantities[q].source is None):
        known = (p for p in originals[q] if p < q or quantities[p].source is not None)
        if (p := next((p for p in known if not rests_on(p, q)), None)) is not None:
            quantities[q] = replace(quantities[q], source=p, labels=quantities[p].labels)
    return [own._replace(quantity=new) for own, new in zip(observed, quantities, strict=True)]


def _originals(raw: np.ndarray, q: int) -> list[int]:
    """The quantities that have this one's values, wherever it has one."""
    rows = np.flatnonzero(~np.isnan(raw[q]))
    some = rows[:: max(len(rows) // _SCREENED, 1)]
    like = np.flatnonzero((raw[:, some] == raw[q, some]).mean(axis=1) > 0.8).tolist()
    return [p for p in like if p != q and _agree(raw[p, rows] == raw[q, rows], raw[q, rows])]


def _comparable(observed: list[Observed]) -> np.ndarray:
    """The quantities' values, with one number for a label in all of them, which no measure has."""
    raw, numbers = np.array([own.raw for own in observed]), dict[Label, float]()
    for cells, own in zip(raw, observed, strict=True):
        if labels := own.quantity.labels:
            codes = [numbers.setdefault(x, LARGEST * (1 + len(numbers))) for x in labels]
            cells[:] = by_code(codes, cells)
    return raw


def _following(
    own: Observed, main: Observed, source: int, person: np.ndarray, x: np.ndarray
) -> Measure:
    """The quantity as a recoding of its row's main value or, like a range flag, a grade of it."""
    rows = np.flatnonzero(~np.isnan(own.raw + main.raw))
    if len(rows) < _NEARLY_ALL * np.isfinite(own.raw).sum():
        return own.quantity
    ranked = own.raw[rows][np.argsort(main.raw[rows], kind="stable")]
    if (ranked == np.sort(ranked)).all() and _variety(ranked) >= _EVIDENCE:
        return replace(own.quantity, source=source, recoded=(main.scale, own.scale))
    codes, values = own.values[rows].astype(int), main.values[rows]
    if not 1 < len(own.quantity.labels) <= _GRADES:
        return own.quantity
    plain = grow(values[:, None], codes, person[rows])
    if plain.classes != tuple(range(len(own.quantity.labels))):
        return own.quantity
    chances = plain.chances([values])[np.arange(len(rows)), codes]
    if np.log(chances).sum() < _UNEXPLAINED * np.log(np.bincount(codes)[codes] / len(rows)).sum():
        return own.quantity
    graded = grow_screened(
        np.vstack([values, x[person[rows]].T]),
        codes,
        person[rows],
        codes - plain.chances([values]) @ plain.classes,
        1,
    )
    return replace(own.quantity, source=source, graded=graded)


def _variety(values: np.ndarray) -> int:
    return len(values) - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _agree(same: np.ndarray, values: np.ndarray) -> bool:
    """Whether nearly all are the same, and far more than a constant would be."""
    variety = _variety(values)
    return bool(same.mean() >= _NEARLY_ALL and (~same).sum() < variety / 4 and variety >= _EVIDENCE)


class Anchors:
    """The columns of the people's table that could be a series' baseline."""

    def __init__(self, people: pd.DataFrame) -> None:
        self.labelled = {
            str(name): cells
            for name, cells in people.items()
            if cells.dtype.kind == "O" and cells.nunique() <= _SCREENED
        }
        columns = {str(n): x for n, x in people.items() if x.dtype == float} | self.labelled
        self.numbers = {name: anchor_values(cells, ()) for name, cells in columns.items()}

    def of(
        self, baselines: np.ndarray, person: np.ndarray, labels: tuple[Label, ...]
    ) -> str | None:
        """The one that has these people's baselines, up to its rounding."""
        if (variety := _variety(baselines)) < _EVIDENCE:
            return None
        columns, near = self.numbers, baselines.std() / 4
        if labels:
            columns = {
                n: anchor_values(x, labels)
                for n, x in self.labelled.items()
                if labels[0] in x.array
            }
        for name, cells in columns.items():
            errors = np.abs(cells[person] - baselines)
            if (errors <= near).mean() > 0.5:
                own = cells[person][~np.isnan(errors)]
                differ = (errors > min(0.501 * 10.0 ** -precision(own[:_SCREENED]), near)).sum()
                # The row's two largest and two smallest values may have been replaced.
                if differ <= 4 + (1 - _NEARLY_ALL) * len(own) and differ < variety / 2:
                    return name
        return None
