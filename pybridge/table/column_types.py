"""Type inference: a clean column's kind, levels and precision, where they are not stated."""

from datetime import date

import numpy as np
import pandas as pd
from msgspec.structs import replace
from pandas.api import types

from pybridge.base.errors import InputError, listing
from pybridge.table.cleaning import SECOND_DECIMALS, CellFormat, levels_of, numbers_of
from pybridge.table.column import Column
from pybridge.table.dates import DAY_MINUTES
from pybridge.table.distinct import FEW_LABELS, PER_POINT, SCALE_POINTS, scale_like
from pybridge.table.labels import in_rank_order, matcher
from pybridge.table.precision import precision, to_precision
from pybridge.table.reading_log import CellError
from pybridge.table.size_limits import check_limit
from pybridge.table.spec import DISCRETE, LARGEST, ColumnSpec, ColumnType, Label


def infer_column(
    cells: pd.Series, stated: ColumnSpec, codes: dict[Label, float], spelling: CellFormat
) -> tuple[Column, np.ndarray]:
    """A clean column's `Column`, and its cells as floats. `codes` are of value labels."""
    name = str(cells.name)
    if pd.isna(cells.array).all():
        raise InputError(f"Column {name!r} is empty. Leave it out of the spec.")
    if spelling.type is not None and spelling.type != stated.type:
        dated = spelling.type == "date"
        stated = replace(stated, type=spelling.type, min=None if dated else stated.min)
    kind = stated.type or infer_kind(cells, stated)
    if kind == "time":
        return _time_of_day(Column(name, "continuous"), cells, stated)
    column = Column(name, kind, notation=spelling.notation)
    if column.discrete:
        return _discrete(column, cells, stated, codes)
    if spelling.limits:
        column = replace(column, limits=spelling.limits)
    return _numeric(column, cells, stated)


def infer_kind(cells: pd.Series, stated: ColumnSpec) -> ColumnType:
    """The kind that a clean column's values suggest."""
    if types.is_datetime64_any_dtype(cells):
        return "date"
    if cells.dtype.kind == "m":
        return "time"
    labels = isinstance(cells.dtype, pd.CategoricalDtype)
    seen = np.asarray(cells.cat.codes if labels else cells)[~pd.isna(cells.array)]
    many = len(pd.unique(seen[:200])) > SCALE_POINTS  # which spares counting them all
    distinct = np.inf if many else len(pd.unique(seen))
    if labels or stated.levels:
        ordered = cells.cat.ordered if labels else True
        return "binary" if distinct == 2 else "ordinal" if ordered else "categorical"
    if (stated.min, stated.max, stated.decimals, stated.after) == (None,) * 4:
        if distinct == 1:
            return "categorical"
        if distinct == 2 and (len(seen) >= 2 * PER_POINT or np.isin(seen, [0, 1, 2]).all()):
            return "binary"
        if scale_like(distinct, len(seen)):
            return "ordinal"
    return "count" if count_like(seen) and not stated.decimals else "continuous"


def count_like(x: np.ndarray) -> bool:
    """Whether numbers look like counts: whole, 0 or more, and zero-heavy or right-skewed."""
    if x.min() < 0 or x.min() == x.max() or x.max() > 1e15 or precision(x) > 0:
        return False
    mean, spread = x.mean(), x.std()
    skew = np.mean(((x - mean) / spread) ** 3)
    near_zero = x.min() == 0 and mean < 10 and skew > 0.3
    tailed = spread >= (0.75 if skew >= 1 else 0.9) * mean
    return bool(np.mean(x == 0) >= 0.15 or near_zero or tailed)


def _numeric(column: Column, cells: pd.Series, stated: ColumnSpec) -> tuple[Column, np.ndarray]:
    values = numbers_of(cells)
    if (huge := np.abs(values) > LARGEST).any():
        raise CellError(cells, huge, ", too large to be a measure.")
    dated = column.kind == "date"
    if any(isinstance(x, date) != dated for x in (stated.min, stated.max) if x is not None):
        wanted = "dates, as in min = 2020-01-31" if dated else "numbers"
        raise InputError(f"[columns] {column.name}: `min` and `max` must be {wanted}.")
    decimals = precision(values[~np.isnan(values)])
    if dated:
        decimals = SECOND_DECIMALS if np.nanmax(values % 1) else 0
    values = to_precision(values, decimals)
    if column.limits:  # a substitute says nothing of the precision
        known = values[~np.isnan(values) & ~column.censored(values)]
        decimals = precision(np.append(known, [limit.value for limit in column.limits]))
    low, high = stated.bounds
    if column.kind == "count":
        low = max(low or 0.0, 0.0)
        if decimals:
            remedy = 'Correct the cell, or state type = "continuous".'
            raise CellError(cells, values % 1 > 0, f", but a count is whole. {remedy}")
    for bound, sign, word in ((low, -1, "below its minimum"), (high, 1, "above its maximum")):
        if bound is not None and (bad := sign * values > sign * bound).any():
            shown = np.datetime64(int(bound), "D") if dated else f"{bound:g}"
            remedy = "Correct the cell or the bound, or list the value in `missing_codes`."
            raise CellError(cells, bad, f", {word} of {shown}. {remedy}")
    if stated.decimals is not None and column.kind == "continuous":
        decimals = stated.decimals
    return replace(column, minimum=low, maximum=high, decimals=decimals), values


def _time_of_day(column: Column, cells: pd.Series, stated: ColumnSpec) -> tuple[Column, np.ndarray]:
    """Minutes since midnight. Times around midnight, such as bedtimes, run on past it."""
    minutes = numbers_of(cells)
    seconds = bool(np.nanmax(minutes % 1))
    last = DAY_MINUTES - (0.02 if seconds else 1)
    night = replace(column, maximum=last + DAY_MINUTES / 2)
    low, high = stated.bounds
    if high is None:
        overnight = low is None and np.nanstd(night.on_clock(minutes)) < np.nanstd(minutes) / 2
        high = night.maximum if overnight else last
    if high is not None and high > DAY_MINUTES:
        minutes, low = night.on_clock(minutes), low or DAY_MINUTES / 2
    column = replace(column, notation="%H:%M:%S" if seconds else "%H:%M")
    bounded = replace(stated, min=low or 0.0, max=high)
    return _numeric(column, pd.Series(minutes.round(2), cells.index, name=cells.name), bounded)


def _discrete(
    column: Column, cells: pd.Series, stated: ColumnSpec, codes: dict[Label, float]
) -> tuple[Column, np.ndarray]:
    name = column.name
    found, ranks = levels_of(cells)
    if cells.dtype == float and any(isinstance(label, float) for label in found):
        cells = cells.round(precision(np.array(found, float)))
        found, ranks = levels_of(cells)
    check_limit("levels", len(found), "Group them, or leave it out.", f"Column {name!r}")
    unstated = stated.type not in DISCRETE and not stated.levels
    if unstated and len(found) > FEW_LABELS and identifying(cells):
        raise InputError(
            f"Column {name!r} has {len(found):,} different labels in {cells.count():,} cells, such "
            f"as {listing(found[:2])}, like an identifier or free text. Leave it out, or state "
            "its type under [columns]."
        )
    stored = [codes[label] for label in found] if set(found) <= set(codes) else []
    order = _order(column, cells, found, ranks, stated, stored)
    if column.kind == "binary" and len(order) > 2:
        raise InputError(
            f"Column {name!r} is stated to be binary, but has {listing(found)}. Correct the cells, "
            'list one in `missing_codes`, or state type = "categorical".'
        )
    column = replace(
        column,
        kind=column.kind if len(order) > 1 else "categorical",
        levels=tuple(found[k] for k in order),
        codes=tuple(float(stored[k]) for k in order) if stored else (),
    )
    return column, np.append(np.argsort(order), np.nan)[ranks]


def identifying(cells: pd.Series) -> bool:
    """Whether a column has so many distinct labels that it is an identifier or free text."""
    return cells.nunique() > max(FEW_LABELS, cells.count() / 2)


def _order(
    column: Column,
    cells: pd.Series,
    found: list[Label],
    ranks: np.ndarray,
    stated: ColumnSpec,
    stored: list[float],
) -> list[int]:
    """The levels that were found, in the order that is stated or that their labels give."""
    levels = stated.levels
    if levels is None and column.kind == "ordinal" and isinstance(found[0], str):
        sorted_already = cells.cat.ordered or stored or len(found) < 3
        levels = tuple((found if sorted_already else in_rank_order(found)) or ())
        if not levels:
            raise InputError(
                f"Column {column.name!r} is ordinal, but {listing(found)} do not show their "
                "order. List them from lowest to highest in its `levels`."
            )
    if levels is None:
        return list(range(len(found)))
    named = map(matcher(found, stored), levels)
    order = list(dict.fromkeys(k for k in named if k is not None))
    if len(order) < len(found):
        remedy = "Add it there or to `missing_codes`, or correct the cell."
        outside = (ranks >= 0) & ~np.isin(ranks, order)
        raise CellError(cells, outside, f", outside its `levels`. {remedy}")
    return order
