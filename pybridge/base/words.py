"""Counts, sizes, shares, p-values and lists, as messages and reports write them."""

import math
from collections.abc import Iterable


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def number(value: float, digits: int = 3) -> str:
    """A number with this many decimals, a true minus sign and no negative zero."""
    return "" if math.isnan(value) else f"{value:z,.{digits}f}".replace("-", "−")


def percent(share: float) -> str:
    """A share as a percentage, which is 0% or 100% only if it is exactly that."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def p_value(p: float, equals: str = "= ") -> str:
    """A p-value as a journal prints it, with its sign: "= 0.04" or "< 0.001"."""
    return "< 0.001" if p < 0.001 else f"{equals}{p:.{3 if p < 0.1 else 2}f}"


def size(count: float) -> str:
    """A number of bytes: "350 MB", "2.4 GB"."""
    return f"{count / 1e6:,.0f} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"


def some(items: Iterable[str], most: int, between: str = ", ") -> str:
    """The first few items: "a, b and 3 more"."""
    named = list(items)
    more = f" and {len(named) - most:,} more" if len(named) > most else ""
    return between.join(named[:most]) + more
