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
# Each value's usual names, as in R's broom, `summary` and `confint`.
_NAMES = {
    "estimate": ("est", "coef", "coefficient"),
    "se": ("standard_error", "std.error", "std_error", "std. error", "std.err", "stderr"),
    "df": (),
    "lower": ("conf.low", "conf_low", "ci_lower", "ci_low", "lwr", "lcl", "2.5 %"),
    "upper": ("conf.high", "conf_high", "ci_upper", "ci_high", "upr", "ucl", "97.5 %"),
    "p": ("p.value", "p_value", "pvalue", "pval", "pr(>|t|)", "pr(>|z|)"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in (role, *names)}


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
        value = value.to_dict() if value.index.is_unique else list(value)
    items = list(value.values()) if isinstance(value, Mapping) else value
    listed = isinstance(items, list | tuple) and len(items) > 0
    if listed and all(isinstance(item, pd.DataFrame) for item in items):
        return list(items)
    if hasattr(value, "params") or hasattr(value, "params_"):
        fit = outside_fit(value)
        df = fit.residual_df if getattr(value, "use_t", True) else math.inf
        return {e.arm: e._replace(df=df) for e in fit.effects(fit.residual_df)}
    if listed and isinstance(value, Mapping) and _by_term(value):
        return {str(term): _estimate(one) for term, one in value.items()}
    return {"": _estimate(value)}


def _by_term(value: Mapping[Any, Any]) -> bool:
    """Whether the keys name terms, as those of R's `coef` do, and not the parts of an estimate."""
    roles = set(map(_role, value))
    if not all(map(_is_number, value.values())):
        return "estimate" not in roles
    return not roles & {"estimate", "se", "lower"} and all(isinstance(key, str) for key in value)


def _named_parts(value: Mapping[Any, Any]) -> dict[str, Any]:
    """The parts by their names. A key that is a number is a position, as in a partly named vector.

    R names a number after its coefficient, so a first value of another name is the estimate.
    """
    roles = [_role(key) for key in value]
    usual = _BY_LENGTH.get(len(value), ())
    if all(isinstance(key, str) for key in value):
        usual = ("estimate",) * ("estimate" not in roles)
        if roles in (["se", ""], ["se", "", "df"]):
            roles[1] = "estimate"
    for position, role in enumerate(usual[: len(roles)]):
        if not roles[position] and role not in roles:
            roles[position] = role
    return dict(zip(roles, value.values(), strict=True))


def _estimate(value: Any) -> AnyEstimate:
    given: dict[str, Any] = {"estimate": value}
    if isinstance(value, Mapping):
        given = _named_parts(value)
    elif isinstance(value, list | tuple) or np.ndim(value):
        given = dict(zip(_BY_LENGTH.get(len(value), ()), value, strict=False))
    given = {role: item for role, item in given.items() if item is not None}
    values = [given.get(name, math.nan) for name in ("se", "lower", "upper", "p")]
    values += [given.get("estimate"), given.get("df", math.inf)]
    if not all(map(_is_number, values)):
        size = f" of length {len(value)}" if hasattr(value, "__len__") else ""
        raise MethodError(
            f"it returned a {type(value).__name__}{size}, where (estimate, standard_error) was "
            "expected, as two numbers"
        )
    error, lower, upper, p, estimate, df = (float(np.asarray(x).item()) for x in values)
    if not math.isfinite(estimate):
        raise MethodError(f"its estimate is {estimate}")
    if error < df and not df.is_integer() and math.isclose(error + df, 2 * estimate):
        raise MethodError(
            "it returned an estimate and its limits, where three numbers are (estimate, "
            "standard_error, df). Put a standard error, or NaN, before the limits"
        )
    faults = {
        "its standard error is negative or infinite": error < 0 or math.isinf(error),
        "its df are not above 0": not df > 0,
        "its limits are in the wrong order": lower > upper,
        "its p-value is outside 0 to 1": p < 0 or p > 1,
    }
    if fault := next(filter(faults.get, faults), None):
        raise MethodError(fault)
    wald = EffectEstimate("", estimate, error, df, residual_df=df)
    if given.keys() & {"lower", "upper", "p"} or error == 0:
        limits = (lower, upper) if given.keys() & {"lower", "upper"} else wald.limits()
        return StatedEstimate("", estimate, error, df, *limits, p)
    return wald


def _role(name: Any) -> str:
    """The part of an estimate that a name means, or "". R makes `c(se = x["arm"])` into se.arm."""
    name = str(name).lower()
    longer = (role for known, role in _ROLES.items() if name.startswith(known + "."))
    return _ROLES.get(name) or next(longer, "")


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 1 and value.dtype.kind in "biuf"
    return isinstance(value, numbers.Real)
