"""The search for rules that a table's rows obey.

Each family proposes candidate expressions from a cheap screen, and `Search.accept` puts them all to
one test against chance.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pybridge.table.rule_search import conditions, cuts, extremes, formulas, orders, recodings
from pybridge.table.rule_search.search import Roles, Search
from pybridge.table.rules import C

__all__ = ["Roles", "find_formulas", "find_rules"]

_MIN_ROWS = 10
_FORMULAS = (formulas.sums, extremes.extremes, formulas.products, formulas.fitted_formulas)
# In this order, as a column that one family derives is not open to the next.
_FAMILIES = (
    cuts.cuts,
    recodings.recodings,
    *_FORMULAS,
    cuts.flags_of_two,
    conditions.skips,
    orders.windows,
    orders.orders,
    orders.limits,
    conditions.implications,
    conditions.ties,
)
_COLLINEAR = (recodings.recodings, formulas.sums, formulas.fitted_formulas)


def find_rules(
    columns: Sequence[C], values: np.ndarray, roles: Roles | None = None, collinear: bool = False
) -> tuple[C, ...]:
    """The columns with the rules that the values show, beside those that they have.

    With `collinear`, only recodings and sums are looked for: what a regression needs to know.
    """
    return _found(columns, values, roles or Roles(), _COLLINEAR if collinear else _FAMILIES)


def find_formulas(columns: Sequence[C], values: np.ndarray, roles: Roles) -> tuple[C, ...]:
    """The columns with only those rules that compute one number from others."""
    return _found(columns, values, roles, _FORMULAS)


def _found(
    columns: Sequence[C],
    values: np.ndarray,
    roles: Roles,
    families: Sequence[Callable[[Search], None]],
) -> tuple[C, ...]:
    if len(values) < _MIN_ROWS:
        return tuple(columns)
    search = Search(columns, values, roles)
    with np.errstate(all="ignore"):
        for family in families:
            family(search)
    return search.result(columns)
