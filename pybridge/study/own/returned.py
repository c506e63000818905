"""Reading what a user's method returns: estimates in their usual forms, or completed tables."""

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.table_fits import outside_fit
from pybridge.base.errors import MethodError
from pybridge.study.performance import AnyEstimate, StatedEstimate

Estimates = dict[str, AnyEstimate]  # by term, or under "" where there is only one
_BY_LENGTH = {
    1: ("estimate",),
    2: ("estimate", "se"),
    3: ("estimate", "se", "df"),
    4: ("estimate", "se", "lower", "upper"),
}
# Other names of the same values, as in R's broom and `summary`.
_SYNONYMS = {
    **dict.fromkeys(("standard_error", "std.error", "std_error", "std. error"), "se"),
    **dict.fromkeys(("p.value", "p_value", "pr(>|t|)", "pr(>|z|)"), "p"),
    **{"est": "estimate", "conf.low": "lower", "conf.high": "upper"},
}


def read_returned(value: Any) -> Estimates | list[pd.DataFrame]:
    """A function's estimates, or else the tables that it has made for the next step."""
    if isinstance(value, Iterator):
        value = list(value)
    if isinstance(value, pd.DataFrame):
        if "estimate" not in value or ("term" not in value and len(value) > 1):
            return [value]
        rows = value.to_dict("records")
        return {str(row.get("term", "")): _estimate(row) for row in rows}
    if isinstance(value, pd.Series):
        value = value.to_dict() if "estimate" in map(_key, value.index) else list(value)
    items = list(value.values()) if isinstance(value, Mapping) else value
    listed = isinstance(items, list | tuple) and len(items) > 0
    if listed and all(isinstance(item, pd.DataFrame) for item in items):
        return list(items)
    if hasattr(value, "params") or hasattr(value, "params_"):
        fit = outside_fit(value)
        df = fit.residual_df if getattr(value, "use_t", True) else math.inf
        return {e.arm: e._replace(df=df) for e in fit.effects(fit.residual_df)}
    if isinstance(value, Mapping) and listed and not all(map(_is_number, items)):
        named = {_key(name) for name in value}
        if "estimate" not in named:
            return {str(term): _estimate(one) for term, one in value.items()}
    return {"": _estimate(value)}


def _estimate(value: Any) -> AnyEstimate:
    given: dict[str, Any] = {}
    if isinstance(value, Mapping):
        given = {_key(name): item for name, item in value.items()}
        if not given.keys() & {"estimate", "se"}:  # R names a number after its coefficient
            return _estimate(list(value.values())) if len(value) == 2 else _unreadable(value)
        if "estimate" not in given and len(given) == 2:
            given["estimate"] = next(item for name, item in given.items() if name != "se")
    elif isinstance(value, list | tuple) or np.ndim(value):
        given = dict(zip(_BY_LENGTH.get(len(value), ()), value, strict=False))
    else:
        given = {"estimate": value}
    values = [given.get(name, math.nan) for name in ("se", "lower", "upper", "p")]
    values += [given.get("estimate"), given.get("df", math.inf)]
    if not all(map(_is_number, values)):
        return _unreadable(value)
    error, lower, upper, p, estimate, df = map(float, values)
    if not math.isfinite(estimate):
        raise MethodError(f"its estimate is {estimate}")
    if error < 0 or math.isinf(error) or not df > 0 or lower > upper:
        raise MethodError(
            "its standard error is negative or infinite, its df are not above 0, or its limits "
            "are in the wrong order"
        )
    wald = EffectEstimate("", estimate, error, df, residual_df=df)
    if given.keys() & {"lower", "upper", "p"} or error == 0:
        limits = (lower, upper) if given.keys() & {"lower", "upper"} else wald.limits()
        return StatedEstimate("", estimate, error, df, *limits, p)
    return wald


def _unreadable(value: Any) -> Any:
    size = f" of length {len(value)}" if hasattr(value, "__len__") else ""
    raise MethodError(
        f"it returned a {type(value).__name__}{size}, where (estimate, standard_error) was "
        "expected, as two numbers"
    )


def _key(name: Any) -> str:
    return _SYNONYMS.get(str(name).lower(), str(name).lower())


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) or (isinstance(value, np.ndarray) and not value.ndim)
