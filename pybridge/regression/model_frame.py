"""The values of a formula's variables in one table, as R's `model.frame` has them.

Row-wise arithmetic is left to `pybridge.table.expressions`. What is here are the functions that
look at a whole column, such as `mean` and `poly`, or that mean something else in R, such as `cut`.
"""

import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, listing, suggest
from pybridge.regression import bases
from pybridge.table.column import Column
from pybridge.table.expression_syntax import quote
from pybridge.table.expression_values import Labels, Value, as_labels, numbers
from pybridge.table.expressions import parse
from pybridge.table.formula_syntax import Call, as_call, as_column, calls_in, r_number
from pybridge.table.plain_table import collation_key

_CONSTANTS = {"TRUE": True, "T": True, "FALSE": False, "F": False, "Inf": math.inf}
_CONSTANTS["-Inf"] = -math.inf
_MOST_INTERVALS = 1000


@dataclass(frozen=True)
class ModelFrame:
    """A table in which variables are evaluated: to numbers, a basis (rows, k), or `Labels`."""

    columns: Sequence[Column]
    values: np.ndarray
    aliases: Mapping[str, int] = field(default_factory=dict)
    references: Mapping[int, int] = field(default_factory=dict)  # where not the first level
    coded: bool = False  # its factors were read from numbers, which `as.numeric` gives back

    def place(self, variable: str) -> int | None:
        """The position of the column, if the text is a column's name and nothing more."""
        if (name := as_column(variable)) is None:
            return None
        places = {**self.aliases, **{column.name: j for j, column in enumerate(self.columns)}}
        if name not in places:
            raise InputError(f"there is no column {name!r}. {suggest(name, places)}")
        return places[name]

    def value(self, variable: str) -> Value:
        """A variable's value in each row. A condition is a factor with levels False and True."""
        if (j := self.place(variable)) is not None:
            column, cells = self.columns[j], self.values[:, j]
            if not column.discrete:
                return cells
            labels = Labels(cells, column.levels, column.name, column.kind == "ordinal")
            if j in self.references:
                return _with_first(labels, self.references[j])
            return labels
        call = as_call(variable)
        if call and call.name in _FUNCTIONS:
            return self._called(call)
        frame = self
        for start, end in calls_in(variable, _FUNCTIONS):
            part = variable[start:end]
            frame = frame._with(part, self.value(part))
            variable = variable[:start] + quote(part) + variable[end:]
        expression = parse(variable)
        value = expression.value(frame.columns, frame.values, frame.aliases, strict=True)
        if isinstance(value, Labels):
            return _factor(replace(value, codes=self._filled(value.codes)), ordered=False)
        cells = self._filled(numbers(value))
        return Labels(cells, (False, True)) if expression.is_condition else cells

    def numbers(self, variable: str) -> np.ndarray:
        """A variable that must be one number per row. True is 1."""
        value = self.value(variable)
        if isinstance(value, Labels):
            if any(isinstance(level, str) for level in value.levels):
                raise InputError(f"{variable} holds labels, where a number is needed.")
            return value.mapped([float(level) for level in value.levels])
        if value.ndim > 1:
            raise InputError(f"{variable} has several columns, where one is needed.")
        return value

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(cells), cells, np.full(len(self.values), np.nan))

    def _with(self, name: str, value: Value) -> "ModelFrame":
        if isinstance(value, Labels):
            column = Column(name, "ordinal" if value.ordered else "categorical", value.levels)
            value = value.codes
        elif value.ndim > 1:
            raise InputError(f"{name} has several columns, so it must be a term by itself.")
        else:
            column = Column(name, "continuous")
        return replace(self, columns=[*self.columns, column], values=np.c_[self.values, value])

    def _called(self, call: Call) -> Value:
        function = _FUNCTIONS[call.name]
        options = list(inspect.signature(function).parameters)[1:]
        keywords = {k.replace(".", "_"): v for k, v in call.keywords.items() if k != "na.rm"}
        given = [*options[: len(call.arguments) - 1], *keywords]
        many = len(call.arguments) - 1 > len(options) or len(set(given)) < len(given)
        if not call.arguments or many or not set(given) <= set(options):
            takes = f" and then {listing(x.replace('_', '.') for x in options)}" * bool(options)
            rowwise = f" Row by row, it is p{call.name}()." * (call.name in ("min", "max"))
            raise InputError(f"{call.name}() takes one variable{takes}.{rowwise}")
        first, *rest = call.arguments
        settings = dict(zip(given, map(self._constant, [*rest, *keywords.values()]), strict=True))
        x: Value = self.value(first) if call.name in _OF_FACTORS else None
        x = x if isinstance(x, Labels) else self.numbers(first)
        if function is _as_numeric and self.coded and (j := self.place(first)) is not None:
            column = self.columns[j]
            return column.numbers(self.values[:, j]) + (column.discrete and not column.numbered)
        try:
            with np.errstate(all="ignore"):
                if call.name in _OF_FACTORS:
                    return function(x, **settings)
                return self._of_known(function, x, settings)
        except InputError as error:
            raise InputError(f"{call.name}({first}): {error}") from None
        except (TypeError, ValueError):
            raise InputError(
                f"{call.name}() cannot take these values for {listing(given)}."
            ) from None

    def _of_known(self, function: Callable[..., Any], x: np.ndarray, settings: dict) -> Value:
        """A function of a column's known values, with NaN put back in the other rows."""
        known = ~np.isnan(x)
        if not known.any():
            raise InputError("it has no values.")
        result = function(x[known], **settings)
        found = result.codes if isinstance(result, Labels) else np.asarray(result, float)
        cells = np.full((len(x), *found.shape[1:]), np.nan)
        cells[known] = np.where(np.isfinite(found), found, np.nan)
        return replace(result, codes=cells) if isinstance(result, Labels) else cells

    def _constant(self, text: str) -> Any:
        """An option's value: a number, a label, TRUE or FALSE, or a list of them from c()."""
        if text in _CONSTANTS:
            return _CONSTANTS[text]
        if (call := as_call(text)) and call.name == "c":
            return [self._constant(item) for item in call.arguments]
        value = self.value(text)
        if isinstance(value, Labels) and len(value.levels) == 1:
            return value.levels[0]
        if isinstance(value, Labels) or len(distinct := np.unique(value[~np.isnan(value)])) != 1:
            raise InputError(f"{text} must be one number or label, or several in c().")
        return distinct.item()


def level_name(level: Any) -> str:
    """A factor's level as R writes it in a term's name."""
    if isinstance(level, bool):
        return str(level).upper()
    return r_number(level) if isinstance(level, float) else str(level)


def _reordered(x: Labels, codes: Sequence[int | None], levels: Sequence[Any]) -> Labels:
    """An unordered factor of these levels, each made of the rows that had one of `codes`."""
    place = {code: k for k, code in enumerate(codes)}
    return Labels(x.mapped([place.get(k) for k in range(len(x.levels))]), tuple(levels), x.name)


def _with_first(x: Labels, first: int) -> Labels:
    codes = sorted(range(len(x.levels)), key=lambda k: k != first)
    return _reordered(x, codes, [x.levels[k] for k in codes])


def _factor(x: Value, levels: Any = None, labels: Any = None, ordered: Any = None) -> Labels:
    x = as_labels(x)
    if levels is not None:
        codes = x.find(levels)
        if not np.isin(x.codes[~np.isnan(x.codes)], [k for k in codes if k is not None]).all():
            raise InputError("`levels` must list every value. To leave rows out, use `subset`.")
    else:
        codes = list(range(len(x.levels)))
        if not x.name:  # labels that an expression made are sorted, as R sorts text
            codes.sort(key=lambda k: collation_key(x.levels[k or 0]))
        levels = [x.levels[k or 0] for k in codes]
    if labels is not None and len(set(labels)) != len(codes):
        raise InputError(f"it needs {len(codes)} different labels.")
    result = _reordered(x, codes, labels or levels)
    return replace(
        result, ordered=x.ordered if ordered is None else bool(ordered), name=x.name or "factor"
    )


def _ordered(x: Value, levels: Any = None, labels: Any = None) -> Labels:
    return _factor(x, levels, labels, ordered=True)


def _relevel(x: Value, ref: Any = 1.0) -> Labels:
    x = replace(as_labels(x), strict=True)
    if not isinstance(ref, str) and ref not in range(1, len(x.levels) + 1):
        raise InputError("`ref` must be a level in quotes, or its position from 1.")
    return _with_first(x, (x.find([ref])[0] or 0) if isinstance(ref, str) else int(ref) - 1)


def _as_numeric(x: Value) -> np.ndarray:
    if not isinstance(x, Labels):
        return x
    return x.codes + (not all(isinstance(level, bool) for level in x.levels))


def _cut(
    x: np.ndarray,
    breaks: Any = None,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
) -> Labels:
    if not isinstance(breaks, list):
        if breaks not in range(2, _MOST_INTERVALS):
            raise InputError("give the breaks, as in c(0, 50, Inf), or a number of intervals.")
        breaks = np.linspace(x.min(), x.max(), int(breaks) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000
    breaks = np.unique(np.asarray(breaks, float))
    codes = np.searchsorted(breaks, x, "left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    if ((codes < 0) | (codes > len(breaks) - 2)).any():
        raise InputError("some values lie outside the breaks. Widen them, or end them with Inf.")
    for digits in range(3, 16):
        shown = [f"{at:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for at in breaks]
        if len(set(shown)) == len(shown):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(shown)]
    if include_lowest:
        names[0 if right else -1] = f"[{names[0 if right else -1][1:-1]}]"
    return _factor(Labels(codes.astype(float), tuple(names), "cut"), labels=labels)


def _log(x: np.ndarray, base: float = math.e) -> np.ndarray:
    return np.log(x) / math.log(base)


def _round(x: np.ndarray, digits: float = 0) -> np.ndarray:
    return np.round(x, int(digits))  # halves go to the even number, as in R


def _scale(x: np.ndarray, center: Any = True, scale: Any = True) -> np.ndarray:
    x = x - (x.mean() if center is True else center)
    return x / (np.sqrt(x @ x / (len(x) - 1)) if scale is True else scale or 1)


_OF_FACTORS: dict[str, Callable[..., Value]] = {
    "factor": _factor,
    "as.factor": lambda x: _factor(x),
    "C": lambda x: _factor(x, ordered=False),
    "ordered": _ordered,
    "relevel": _relevel,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **_OF_FACTORS,
    **{f.__name__: f for f in (bases.poly, bases.bs, bases.ns)},
    "cut": _cut,
    "scale": _scale,
    "log": _log,
    "round": _round,
    "mean": lambda x: x.mean(),
    "median": lambda x: np.median(x),
    "sd": lambda x: x.std(ddof=1),
    "min": lambda x: x.min(),
    "max": lambda x: x.max(),
    "sum": lambda x: x.sum(),
}
