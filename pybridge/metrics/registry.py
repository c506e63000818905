"""The registry of similarity scores, which are 1 for equal tables and 0 at worst.

A score from outside the package is a function of two DataFrames::

    def score(real, synthetic) -> float | Mapping[str, float]: ...

It returns one number for the table, or one per column, with NaN where there is none. The frames
have the layout of the user's file. They hold no real id: a long table has made-up ones, and a wide
table none. The function is also called on 80 random splits, which give its yardstick and limit.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.registry import Registry, name_of
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, Metric, MetricValues
from pybridge.metrics.similarity.margins import KS, TVD
from pybridge.metrics.similarity.missingness import DROPOUT, MISSINGNESS_DEPENDENCE, PATTERN
from pybridge.metrics.similarity.pairs import ASSOCIATION, CONTINGENCY, PEARSON, SPEARMAN
from pybridge.metrics.verdict.titles import TITLES
from pybridge.trial.trial import Trial

ScoreFunction: TypeAlias = Callable[
    [pd.DataFrame, pd.DataFrame], float | Mapping[str, float] | pd.Series
]
_VALUES = (KS, TVD, SPEARMAN, PEARSON, ASSOCIATION, CONTINGENCY)
_BUNDLED = (*_VALUES, PATTERN, MISSINGNESS_DEPENDENCE, DROPOUT)
_ROUNDING = 1e-9  # by which a score may pass 0 or 1


def _as_metric(name: str, function: Any) -> Metric:
    if not callable(function):
        raise InputError(
            f"A score is a name or a function of two DataFrames, not a {type(function).__name__}."
        )
    if name in TITLES:
        raise InputError(f"{name!r} is a bundled score. Give yours another name.")
    return Metric(name, partial(_measure, name, function))


SCORES = Registry[Metric]("score", {metric.name: metric for metric in _BUNDLED}, _as_metric)


def similarity_metrics(extra: Iterable[str | ScoreFunction] = ()) -> list[Metric]:
    """Every bundled, installed and registered score, and then the `extra` ones."""
    metrics, given = dict(SCORES), dict[str, object]()
    for score in extra:
        metric = SCORES.resolve(score)
        if callable(score) and given.setdefault(name_of(score), score) is not score:
            raise InputError(f"Two scores are called {metric.name!r}. Give each its own name.")
        metrics[metric.name] = metric
    return list(metrics.values())


def _frame(table: Profile) -> pd.DataFrame:
    schema = table.schema
    frame = Trial.from_values(schema, table.trial.values).to_frame()
    ids = [name for name in schema.layout.id if not schema.of_column(name)]
    return frame if schema.layout.long else frame.drop(columns=ids)


def _measure(
    name: str, function: ScoreFunction, real: Profile, other: Profile, seed: int
) -> MetricValues:
    """Call an outside score on its own copies of the tables, and check what it returns."""
    try:
        result = function(real[_frame].copy(), other[_frame].copy())
    except Exception as error:
        where = " on a random split of the tables" if real.is_split else ""
        raise MethodError(
            f"The score {name!r} failed{where}: {type(error).__name__}: {error}"
        ) from error
    reason = "its function gives no value"
    if not isinstance(result, Mapping | pd.Series):
        return MetricValues([ALL], np.array([_checked(name, result)]), reason)
    by_column = dict(result.items())
    if unknown := [key for key in by_column if key not in real[_frame].columns]:
        raise InputError(
            f"The score {name!r} must return a number per column, but the table has no column "
            f"{listing(unknown)}."
        )
    columns = list(map(str, by_column))
    values = np.array([_checked(name, value) for value in by_column.values()])
    return MetricValues(columns, values, reason, [real.schema.of_column(c) for c in columns])


def _checked(name: str, value: object) -> float:
    if value is pd.NA:
        return np.nan
    if isinstance(value, Real) and not abs(float(value) - 0.5) > 0.5 + _ROUNDING:
        return float(np.clip(float(value), 0, 1))
    found = f"{float(value):g}" if isinstance(value, Real) else f"a {type(value).__name__}"
    raise InputError(
        f"The score {name!r} returned {found}. It must return a number from 0 to 1, which is 1 for "
        "equal tables, or a dict of such numbers by column. NaN stands for no value."
    )
