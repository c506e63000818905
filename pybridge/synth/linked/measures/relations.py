"""Quantities that need no series of their own: copies, recodings, formulas and anchors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.synth.linked.measures.model import Formula, Quantity, anchor_values
from pybridge.synth.linked.measures.occasions import Occasions
from pybridge.synth.linked.measures.scales import Scale
from pybridge.table.expressions import parse
from pybridge.table.precision import precision
from pybridge.table.spec import Label
from pybridge.trial.linked.parameters import Parameters, parameter_in, parameter_name
from pybridge.trial.linked.spec import Measures

_NEARLY_ALL = 0.95
_EVIDENCE = 10  # values that differ from the commonest, for an agreement not to be chance
_SCREENED = 40  # rows
_ITEMS = 3  # that make a formula a total


class Observed(NamedTuple):
    """A real quantity, by occasion."""

    quantity: Quantity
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
            formula = Formula(text, parents)
            if len(parents) >= _ITEMS and set(parse(text).names) == set(parents):
                parts = {*parents.values()}
                if not (parts & taken or set(parents) & set(stated[table].formulas)):
                    formula, taken = _total(formula, observed, q, at, people), taken | parts
            observed[q] = observed[q]._replace(
                quantity=replace(observed[q].quantity, formula=formula)
            )
    return observed


def _total(
    formula: Formula, observed: list[Observed], q: int, at: Occasions, people: pd.DataFrame
) -> Formula:
    """The formula with the sign of each of its items."""
    wanted = ~np.isnan(observed[q].values)
    values = {name: observed[p].values for name, p in formula.parents.items()}

    def result(changed: dict[str, np.ndarray]) -> np.ndarray:
        parameters = Parameters(values | changed, at.person, at.time, people)
        return parameters.evaluate(formula.text, wanted)

    given = result({})
    items = {
        p: int(np.sign(np.nansum(result({n: values[n] + observed[p].scale.unit}) - given)))
        for n, p in formula.parents.items()
    }
    return replace(formula, items=items, always=bool((wanted & np.isnan(given)).any()))


def with_sources(observed: list[Observed]) -> list[Observed]:
    """The quantities with the earlier one that each repeats, or of whose row it is a recoding."""
    raw, result = np.array([x.raw for x in observed]), list(observed)
    read = {p for x in observed if x.quantity.formula for p in x.quantity.formula.parents.values()}
    main: dict[tuple[str, int], int] = {}
    for q, x in enumerate(observed):
        rows, quantity = np.flatnonzero(~np.isnan(x.raw)), x.quantity
        first = main.setdefault((x.table, quantity.slot), q)
        if quantity.formula or q in read or _variety(x.raw[rows]) < _EVIDENCE:
            continue
        some = rows[:: max(len(rows) // _SCREENED, 1)]
        for p in np.flatnonzero((raw[:q, some] == x.raw[some]).mean(axis=1) > 0.8):
            alike = observed[p].quantity.labels == quantity.labels
            if alike and _agree(raw[p, rows] == x.raw[rows], x.raw[rows]):
                quantity = replace(quantity, source=int(p))
                break
        else:
            if first < q and not np.isnan(by := raw[first, rows]).any():
                own = x.raw[rows][np.argsort(by, kind="stable")]
                if _agree(own == np.sort(own), own) and not observed[first].quantity.formula:
                    recoded = observed[first].scale, x.scale
                    quantity = replace(quantity, source=first, recoded=recoded)
        result[q] = x._replace(quantity=quantity)
    return result


def _variety(values: np.ndarray) -> int:
    return len(values) - int(np.unique(values, return_counts=True)[1].max(initial=0))


def _agree(same: np.ndarray, values: np.ndarray) -> bool:
    """Whether nearly all are the same, and far more than a constant would be."""
    return bool(same.mean() >= _NEARLY_ALL and (~same).sum() < _variety(values) / 4)


def anchor_of(
    baselines: np.ndarray, person: np.ndarray, labels: tuple[Label, ...], people: pd.DataFrame
) -> str | None:
    """The column of the people's table that has these baselines, up to its rounding."""
    if _variety(baselines) < _EVIDENCE:
        return None
    for name, cells in people.items():
        if cells.dtype.kind in "MmO" and (cells.dtype.kind != "O" or cells.nunique() > _SCREENED):
            continue
        own = (
            cells.to_numpy()[person]
            if cells.dtype == float and not labels
            else anchor_values(cells, labels)[person]
        )
        if (known := ~np.isnan(own)).mean() > 0.5 and abs(np.median((own - baselines)[known])) < 1:
            slack = min(0.501 * 10.0 ** -precision(own[known][:_SCREENED]), baselines.std() / 4)
            same = (np.abs(own - baselines) <= slack)[known]
            # The row's two largest and two smallest values may have been replaced.
            if (~same).sum() <= 4 + 0.05 * len(same) and (~same).sum() < _variety(baselines) / 2:
                return str(name)
    return None
