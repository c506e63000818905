"""The values, operators and functions of expressions, vectorized over a table's rows.

A value is an array of floats with NaN for missing, or `Labels`. A condition is 1, 0 or NaN, and
follows Kleene's three-valued logic, as in SQL and R.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, listing, suggest
from pybridge.table.labels import as_number, by_code, matcher
from pybridge.table.spec import Label

_FLOAT_ERROR = 1e-12  # relative: 0.1 + 0.2 equals 0.3


@dataclass(frozen=True)
class Labels:
    """A category per row, or one piece of text: codes into `levels`, with NaN for missing."""

    codes: np.ndarray
    levels: tuple[Label, ...]
    name: str = ""  # of the column, if it is one
    ordered: bool = False
    stored: tuple[float, ...] = ()  # what a Stata or SPSS file stores for each level
    strict: bool = False  # a label that it lacks is an error

    def mapped(self, per_level: Sequence[float | None]) -> np.ndarray:
        """Each row's number, from a number per level."""
        return by_code(per_level, self.codes)

    def find(self, labels: Sequence[Label]) -> list[int | None]:
        """The codes of these labels; None for one that it lacks."""
        codes = list(map(matcher(self.levels, self.stored), labels))
        if self.strict and None in codes:
            label = labels[codes.index(None)]
            raise InputError(f"{self.name!r} has no label {label!r}. {suggest(label, self.levels)}")
        return codes


Value = Any  # an array, `Labels`, or the list or pairs that a function takes


def numbers(value: Value) -> np.ndarray:
    """A value as numbers. Labels count as their stored codes, or the numbers that they spell."""
    if isinstance(value, list):
        raise InputError("a list goes only after `in`, or in cut() or recode().")
    if not isinstance(value, Labels):
        return np.asarray(value, float)
    per_level = value.stored or [as_number(label) for label in value.levels]
    if None in per_level:
        what = f"{value.name!r} holds labels" if value.name else f"{listing(value.levels)} is text"
        raise InputError(f"{what}, where a number is needed. Compare it, as in sex == 'F'.")
    return value.mapped(per_level)


def truth(value: Value) -> np.ndarray:
    """A value as a condition."""
    x = numbers(value)
    return np.where(np.isnan(x), np.nan, x != 0)


def every(*conditions: Value) -> np.ndarray:
    """`and`: false if any is false, and otherwise unknown if any is unknown."""
    x = np.array(np.broadcast_arrays(*map(truth, conditions)))
    return np.where((x == 0).any(axis=0), 0.0, x.min(axis=0))


def either(*conditions: Value) -> np.ndarray:
    """`or`: true if any is true, and otherwise unknown if any is unknown."""
    return 1 - every(*(1 - truth(x) for x in conditions))


def compare(test: Callable[..., np.ndarray], left: Value, right: Value) -> np.ndarray:
    """A comparison of numbers, of dates, of labels, or of the ranks of an ordinal column."""
    a, b = _comparable(left, right, by_rank=test not in (np.equal, np.not_equal))
    close = np.abs(a - b) <= _FLOAT_ERROR * np.maximum(np.abs(a), np.abs(b))
    return np.where(np.isnan(a) | np.isnan(b), np.nan, test(np.where(close, b, a), b))


def _comparable(left: Value, right: Value, by_rank: bool) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(right, Labels) and not (isinstance(left, Labels) and left.name):
        if right.name:
            return _comparable(right, left, by_rank)[::-1]
        if not isinstance(left, Labels) and as_number(right.levels[0]) is None:
            return numbers(left), _date(right)
    if not (isinstance(left, Labels) and isinstance(right, Labels)):
        return numbers(left), numbers(right)
    if by_rank and not left.ordered:
        raise InputError(
            f"the labels of {left.name or left.levels[0]!r} have no order. Use == or `in`, or "
            'state type = "ordinal" and its `levels` in order under [columns].'
        )
    find = left.find if not right.name else lambda x: list(map(matcher(left.levels), x))
    lacking = None if by_rank else -1
    return left.codes, right.mapped([lacking if k is None else k for k in find(right.levels)])


def among(value: Value, choices: Value) -> np.ndarray:
    """`in`."""
    if not isinstance(choices, list) or not choices:
        raise InputError("`in` needs a list, as in site in ['A', 'B'].")
    return either(*(compare(np.equal, value, choice) for choice in choices))


def select(index: np.ndarray, choices: Sequence[Value]) -> Value:
    """Each row's value from the choice that it indexes; missing where the index is."""
    if any(isinstance(choice, Labels) and not choice.stored for choice in choices):
        parts = [as_labels(choice) for choice in choices]
        levels = {x: k for k, x in enumerate(dict.fromkeys(x for p in parts for x in p.levels))}
        codes = select(index, [part.mapped([levels[x] for x in part.levels]) for part in parts])
        return Labels(codes, tuple(levels), ordered=True)
    arrays = [numbers(choice) for choice in choices]
    if all(array.ndim == 0 for array in arrays):
        return by_code(arrays, index)
    return np.select([index == k for k in range(len(arrays))], arrays, np.nan)


def as_labels(value: Value) -> Labels:
    """A value as labels: each distinct number is one."""
    if isinstance(value, Labels):
        return value
    x = numbers(value)
    levels = np.unique(x[~np.isnan(x)])
    codes = np.where(np.isnan(x), np.nan, np.searchsorted(levels, x))
    return Labels(codes, tuple(int(v) if v % 1 == 0 else v for v in levels.tolist()))


def _date(text: Value) -> np.ndarray:
    try:
        return np.array(float((date.fromisoformat(text.levels[0]) - date(1970, 1, 1)).days))
    except (AttributeError, TypeError, ValueError):
        shown = f"{text.levels[0]!r} " if isinstance(text, Labels) else "this "
        raise InputError(f"{shown}is not a number, or a date such as '2024-01-31'.") from None


def _round(x: Value, decimals: Value = 0) -> np.ndarray:
    """Halves go away from zero, as in SAS and spreadsheets."""
    x, scale = numbers(x), 10.0 ** numbers(decimals)
    return np.sign(x) * _floor(np.abs(x) * scale + 0.5) / scale + 0.0


def _floor(x: Value) -> np.ndarray:
    x = numbers(x)
    return np.floor(x + _FLOAT_ERROR * np.abs(x))


def _cut(x: Value, breaks: Value, labels: Value = None) -> Value:
    """The interval that x is in, counted from 0. Each break starts an interval."""
    if not isinstance(breaks, list) or not isinstance(labels, list | None) or not breaks:
        raise InputError("cut() is written cut(age, [50, 65], ['young', 'middle', 'old']).")
    if labels is not None and len(labels) != len(breaks) + 1:
        raise InputError(f"cut() needs {len(breaks) + 1} labels: one more than its breaks.")
    if any((compare(np.less, b, a) == 1).any() for a, b in itertools.pairwise(breaks)):
        raise InputError("the breaks of cut() must rise.")
    index = functools.reduce(np.add, (compare(np.greater_equal, x, at) for at in breaks))
    return index if labels is None else select(index, labels)


def _recode(x: Value, pairs: Value, default: Value = np.nan) -> Value:
    """The value that a mapping gives for each label, or else the default."""
    if not (isinstance(pairs, list) and pairs and all(isinstance(p, tuple) for p in pairs)):
        raise InputError("recode() is written recode(site, {'Leeds': 'UK', 'Lyon': 'France'}).")
    source, keys = as_labels(x), [as_labels(key).levels for key, _ in pairs]
    if any(len(key) != 1 for key in keys):
        raise InputError("each key in recode() must be one label or number.")
    place = {code: k for k, code in enumerate(source.find([key[0] for key in keys]))}
    index = source.mapped([place.get(code, len(pairs)) for code in range(len(source.levels))])
    return select(index, [*(value for _, value in pairs), default])


def _is_missing(x: Value) -> np.ndarray:
    return np.isnan(x.codes if isinstance(x, Labels) else numbers(x)).astype(float)


def _years(start: Value, end: Value) -> np.ndarray:
    """The whole years from one date to another, as an age is counted."""
    stamps = []
    for days in (numbers(start), numbers(end)):
        day = np.floor(np.nan_to_num(days).clip(-1e7, 1e7)).astype(int).astype("datetime64[D]")
        month = day.astype("datetime64[M]")
        stamps.append(month.astype(int) * 32 + (day - month).astype(int) + 0 * days)
    return (stamps[1] - stamps[0]) // (12 * 32)


def _of_one(function: np.ufunc) -> Callable[[Value], np.ndarray]:
    return lambda x: function(numbers(x))


def _of_many(function: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda first, *rest: functools.reduce(function, map(numbers, rest), numbers(first))


def _of_observed(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A summary of the arguments that have a value, as with R's `na.rm`; missing if none has."""

    def summary(first: Value, *rest: Value) -> np.ndarray:
        x = np.array(np.broadcast_arrays(*map(numbers, (first, *rest))))
        empty = np.isnan(x).all(axis=0)
        return np.where(empty, np.nan, function(np.where(empty, 0, x), axis=0))

    return summary


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f.__name__: _of_one(f) for f in (np.sqrt, np.exp, np.log, np.log2, np.log10, np.log1p)},
    "abs": _of_one(np.abs),
    "round": _round,
    "floor": _floor,
    "ceil": lambda x: 0.0 - _floor(-numbers(x)),
    "min": _of_many(np.minimum),
    "max": _of_many(np.maximum),
    "sum": _of_many(np.add),
    "mean": lambda first, *rest: _of_many(np.add)(first, *rest) / (1 + len(rest)),
    **{
        f"observed_{name}": _of_observed(getattr(np, f"nan{name}"))
        for name in ("sum", "mean", "min", "max")
    },
    "count": lambda first, *rest: sum(1 - _is_missing(x) for x in (first, *rest)),
    "coalesce": lambda x, otherwise: select(_is_missing(x), [x, otherwise]),
    "cut": _cut,
    "recode": _recode,
    "is_missing": _is_missing,
    "date": _date,
    "years": _years,
}
