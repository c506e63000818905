"""The order of a table's rows, and the columns that number them."""

from collections.abc import Iterator, Sequence

import numpy as np

from pybridge.table.expressions import quote
from pybridge.trial.draft.design import named_like_id
from pybridge.trial.linked.derive.formulas import Aggregate, evaluate
from pybridge.trial.linked.draft import conventions
from pybridge.trial.linked.draft.columns.search import ColumnSearch, Found

_DESCENTS = 0.02  # of a sort key, per ascent


def sort_keys(search: ColumnSearch, names: Sequence[str]) -> tuple[str, ...]:
    """The columns by which the rows are sorted: each is the coarsest that rises within ties."""
    rows, id, keys = search.rows, search.spec.id, list[str]()
    tied = np.ones(max(len(rows) - 1, 0), bool)
    # People may be in any order, as long as each one's rows are together.
    steps = {id: (np.diff(rows.person) != 0).astype(float)}
    for name in names:
        coded = rows[name].kind != "date" and 2 < search.tally(name).distinct <= 200
        coded = coded and bool(search.tally(name).counts[1:].mean() > len(rows) / 100)
        if coded or name in (*search.stated.structure, *search.stated.unique):
            steps[name] = np.diff(rows[name].ranks)
    together = steps[id].sum() < 1.02 * len(np.unique(rows.person))
    while steps and tied.any():
        rises = {name: np.count_nonzero(tied & (step > 0)) for name, step in steps.items()}
        falls = {name: np.count_nonzero(tied & (step < 0)) for name, step in steps.items()}
        rising = [x for x in steps if rises[x] > 2 and falls[x] <= _DESCENTS * rises[x]]
        if not rising:
            break
        key = min(rising, key=lambda x: (falls[x] > 0, rises[x], x not in search.stated.structure))
        keys.append(key := id if together and not keys else key)
        tied &= steps.pop(key) == 0
    return tuple(keys) if id in keys else (id, *keys)


def numberings(search: ColumnSearch, column: str, inputs: Sequence[str]) -> Iterator[Found | None]:
    """Sequence numbers. One that no order gives is numbered afresh, as only its order matters."""
    cells, rows, stated = search.rows[column], search.rows, search.stated
    if cells.kind != "number" or cells.form.decimals or not cells.known.all():
        return
    stored = tuple(quote(x) for x in stated.order if x in inputs)
    series, time = tuple(map(quote, search.series)), search.chronology
    orders = dict.fromkeys([stored, (*time, *series), (*series, *time)])
    calls = [Aggregate("table_row", order=(quote(search.spec.id), *stored))]
    if not search.single:
        calls += [Aggregate("row_number", order=order) for order in orders]
        terms = [(quote(term),) for term in getattr(stated, "terms", ())]
        calls += [
            Aggregate("row_number", by=by, order=time) for by in filter(None, [series, *terms])
        ]
    least = int(cells.values.min())
    common = search.tally(column).common[:1] == [1]
    shift = f" {'+' if least > 1 else '-'} {abs(least - 1)}" * (least != 1 and common)
    named = conventions.first([column], conventions.SEQUENCE) or stated.unique == (column,)
    unique = search.tally(column).distinct == len(rows) > 20
    named = named or (unique and named_like_id(column))
    rising = unique and (np.diff(cells.values) > 0).mean() > 0.98 and not search.single
    if not (named or rising or (least in (0, 1) and search.tally(column).counts[1:].all())):
        return
    slips = {}
    for call in calls:
        wrong = cells.differ(evaluate(f"{call}{shift}", rows))
        slips[f"{call}{shift}"] = int(wrong.sum())
        yield search.verdict(column, f"{call}{shift}", wrong, 2.0)
    if (named or rising) and not search.single:
        whole, *own = list(slips)[: 1 + len(orders)]
        text = whole if unique else min(own, key=slips.__getitem__)
        yield Found("derived", text, slips[text], close=False)
