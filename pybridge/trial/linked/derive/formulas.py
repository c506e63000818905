"""Formulas on linked tables: expressions, with functions over a person's rows.

These are the window functions of SQL. Each is computed here, and then read as a column.

first(AVAL, where = ABLFL == 'Y', by = PARAMCD)
'Y' if is_first(where = TRTEMFL == 'Y', by = AEDECOD, order = [ASTDT, AESEQ])
"""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing
from pybridge.table import expression_values as ops
from pybridge.table.expression_syntax import TOKEN, column_names
from pybridge.table.expressions import parse
from pybridge.trial.linked.derive.cells import Cells, groups, stacked

if TYPE_CHECKING:
    from pybridge.trial.linked.derive.rows import Rows

_VALUES = {  # how many each function takes, before its options
    **dict.fromkeys(["first", "last", "previous", "total", "running_total", "average"], 1),
    **dict.fromkeys(["is_first", "is_last", "row_number", "rows", "table_row"], 0),
}
_OF_ANY_TABLE = ("first", "last", "total", "average", "rows")
_OPTION = re.compile(r"\s*(where|by|order|table)\s*=(?!=)(.*)", re.DOTALL)
_BLANK = "(blank)"


@dataclass(frozen=True)
class Aggregate:
    """A function over the rows of a person that meet `where` and agree in `by`."""

    name: str
    values: tuple[str, ...] = ()
    where: str | None = None
    by: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # ties keep the table's order, and a blank comes first
    table: str | None = None  # whose rows they are, if not the formula's own

    @property
    def parts(self) -> tuple[str, ...]:
        """The formulas within it."""
        return tuple(filter(None, (*self.values, self.where, *self.by, *self.order)))

    def __str__(self) -> str:
        options = {"table": self.table and _quoted(self.table), "where": self.where}
        for option, items in (("by", self.by), ("order", self.order)):
            options[option] = f"[{', '.join(items)}]" if len(items) > 1 else "".join(items)
        named = (f"{option} = {text}" for option, text in options.items() if text)
        return f"{self.name}({', '.join([*self.values, *named])})"


def evaluate(text: str, rows: "Rows") -> Cells:
    """A formula's result in each row. An `if` without an `else` gives a blank."""
    outer, calls = _split(text)
    expression = parse(outer)
    read = {name: _read(name, calls, rows) for name in expression.names}
    if isinstance(expression.tree, ast.Name):
        return next(iter(read.values()))
    columns = [replace(cells, name=name) for name, cells in read.items()]
    matrix = np.array([cells.values for cells in columns]).reshape(len(read), len(rows)).T
    value = expression.value(columns, matrix)
    if isinstance(value, ops.Labels):
        ranks = np.nan_to_num(np.broadcast_to(value.codes, len(rows)), nan=-1).astype(int)
        return Cells.labelled(ranks, value.levels)
    numbers = ops.numbers(value)
    return Cells(np.where(np.isfinite(numbers), numbers, np.full(len(rows), np.nan)))


def check(text: str, rows: "Rows") -> None:
    """Refuse a formula that quotes a label which its column lacks. The table may have no rows."""
    outer, calls = _split(text)
    for call in calls.values():
        for part in call.parts:
            check(part, rows.other(call.table) if call.table else rows)
    if all(call.name != "paste" for call in calls.values()):  # whose labels only rows would tell
        expression = parse(outer)
        expression.check([replace(_read(x, calls, rows), name=x) for x in expression.names])


def holds(condition: str | None, rows: "Rows") -> np.ndarray:
    """The rows in which a condition is true, and not just unknown."""
    if condition is None:
        return np.ones(len(rows), bool)
    result = evaluate(condition, rows)
    if result.levels:
        raise InputError(f"\"{condition}\" must be true or false, as in flag == 'Y'.")
    return result.known & (result.values != 0)


@functools.lru_cache(maxsize=4096)
def columns_read(text: str) -> tuple[tuple[str | None, str], ...]:
    """The columns that a formula reads, each after its table if that is another."""
    return tuple(_columns_read(text))


def _columns_read(text: str) -> Iterator[tuple[str | None, str]]:
    outer, calls = _split(text)
    yield from ((None, name) for name in column_names(outer) if name not in (*calls, _BLANK))
    for call in calls.values():
        for part in call.parts:
            yield from ((table or call.table, name) for table, name in columns_read(part))
        if call.table:
            yield call.table, ""
            yield from (read for part in call.by for read in columns_read(part))


def is_grouped(text: str) -> bool:
    """Whether a formula reads other rows than its own."""
    return any(call.name != "paste" for call in _split(text)[1].values())


def in_order(group: np.ndarray, order: Sequence[Cells]) -> np.ndarray:
    """The rows' positions by group, and within it by these columns."""
    return np.argsort(groups(group, order), kind="stable")


def ends(group: np.ndarray, index: np.ndarray, last: bool) -> np.ndarray:
    """The first or last of each group's rows, among positions that are sorted by group."""
    own = group[index]
    return index[(np.diff(own, append=-1) if last else np.diff(own, prepend=-1)) != 0]


def _read(name: str, calls: dict[str, Aggregate], rows: "Rows") -> Cells:
    if name in calls:
        return _grouped(calls[name], rows)
    return Cells(np.full(len(rows), np.nan)) if name == _BLANK else rows[name]


def _grouped(call: Aggregate, rows: "Rows") -> Cells:
    if call.name == "paste":
        return _pasted([evaluate(text, rows) for text in call.values])
    source = rows.other(call.table) if call.table else rows
    by = [evaluate(text, source) for text in call.by]
    if source is rows:
        own = group = groups(rows.person * (call.name != "table_row"), by)
    else:
        by = [stacked([x, evaluate(text, rows)]) for x, text in zip(by, call.by, strict=True)]
        group, own = np.split(groups(np.append(source.person, rows.person), by), [len(source)])
    size = max(group.max(initial=0), own.max(initial=0)) + 1
    x = evaluate(call.values[0], source) if call.values else Cells(np.ones(len(source)))
    chosen = holds(call.where, source)
    if call.name in ("rows", "total", "average"):
        x = Cells(x.numbers)
        chosen = chosen & x.known
        total = np.bincount(group[chosen], x.values[chosen], size)[own].astype(float)
        count = np.bincount(group[chosen], minlength=size)[own]
        return Cells(total / np.where(count, count, np.nan) if call.name == "average" else total)
    index = in_order(group, [evaluate(text, source) for text in call.order])
    index = index[chosen[index]]
    end = np.full(size, -1)
    outermost = ends(group, index, last=call.name.endswith("last"))
    end[group[outermost]] = outermost
    if call.name in ("first", "last"):
        return x.at(end[own])
    if call.name in ("is_first", "is_last"):
        return Cells((end[own] == np.arange(len(rows))).astype(float))
    place = np.full(len(rows) + 1, np.nan)
    place[index] = np.arange(len(index))
    number = place[:-1] - place[end[own]] + 1
    if call.name == "previous":
        before = np.full(len(rows), -1)
        before[index[1:]] = index[:-1]
        return x.at(np.where(number > 1, before, -1))
    if call.name == "running_total":
        sums = pd.Series(x.numbers[index], index).groupby(group[index]).cumsum()
        return Cells(sums.reindex(range(len(rows))).to_numpy())
    return Cells(number)


def _pasted(parts: Sequence[Cells]) -> Cells:
    """The parts as one text, with dates in ISO 8601; blank if any is."""
    code = groups(np.zeros(len(parts[0].values), int), parts)
    _, first, ranks = np.unique(code, return_index=True, return_inverse=True)
    texts = [
        np.datetime_as_string(part[first].array(), "D")
        if part.kind == "date"
        else part[first].tolist()
        for part in parts
    ]
    known = np.all([part.known for part in parts], axis=0)
    labels = ["".join(map(str, row)) for row in zip(*texts, strict=True)]
    return Cells.labelled(np.where(known, ranks, -1), labels)


@functools.lru_cache(maxsize=4096)
def _split(text: str) -> tuple[str, dict[str, Aggregate]]:
    """A plain expression, in which each function over rows has become a column's name."""
    outer, calls, done, waiting = "", dict[str, Aggregate](), 0, 0
    tokens = list(_nested(text))
    for k, (token, depth) in enumerate(tokens):
        waiting += 0 if depth else {"if": 1, "else": -1}.get(token["name"], 0)
        if token.start() >= done and token["call"] and token["name"] in (*_VALUES, "paste"):
            close = next((later for later, at in tokens[k + 1 :] if at <= depth), None)
            if close is None:
                raise InputError(f'In "{text}": {token["name"]}( is not closed.')
            name = text[token.start() : close.end()]
            calls[name] = _call(token["name"], text[token.end() : close.start()])
            outer += f"{text[done : token.start()]}`{name.replace('`', '``')}`"
            done = close.end()
    return outer + text[done:] + f" else `{_BLANK}`" * waiting, calls


def _nested(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """The tokens, each with the number of brackets around it."""
    depth = 0
    for token in TOKEN.finditer(text):
        depth -= token["sign"] in (")", "]", "}")
        yield token, depth
        depth += bool(token["call"]) or token["sign"] in ("(", "[", "{")


def _items(text: str) -> tuple[str, ...]:
    commas = [token.start() for token, depth in _nested(text) if token[0] == "," and not depth]
    spans = zip([-1, *commas], [*commas, len(text)], strict=True)
    return tuple(item for start, end in spans if (item := text[start + 1 : end].strip()))


def _call(name: str, arguments: str) -> Aggregate:
    items = _items(arguments)
    options = {found[1]: found[2].strip() for found in map(_OPTION.match, items) if found}
    values = tuple(item for item in items if not _OPTION.match(item))
    if len(values) != _VALUES.get(name, max(len(values), 1)):
        raise InputError(
            f"{name}() cannot take {len(values)} values. Its options are written with their "
            "names, as in first(x, where = visit == 0, by = test, order = date)."
        )
    if "table" in options and name not in _OF_ANY_TABLE:
        raise InputError(f"{name}() cannot read another table. {listing(_OF_ANY_TABLE)} can.")
    by, order = (
        _items(text[1:-1] if text[:1] + text[-1:] == "[]" else text)
        for text in (options.get("by", ""), options.get("order", ""))
    )
    table = options["table"].strip("`'\"") if "table" in options else None
    return Aggregate(name, values, options.get("where"), by, order, table)


def _quoted(table: str) -> str:
    return table if table.isidentifier() else f"`{table}`"
