"""Limits of detection: censored cells such as `<50` and `>1000` among measurements.

The cells of one limit become one tied substitute value beyond it, and are written back as they
were. Half the limit is the usual substitute (Hornung and Reed, 1990).
"""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.base.errors import InputError
from pybridge.table.precision import precision
from pybridge.table.spec import ColumnSpec

_SIGN = r"(?:[<＜>＞]=?|=[<>]|[≤≦⩽≥≧⩾])"
# A limit without its number.
_NAMED = r"(?i:[<>] *[lu]?l(?:o?q|od|ln)|[<>] *uln|[ab]lo?q|[ab]ql|bdl|blod)"
CENSORED = rf"{_SIGN} *[-+−]?[.,]?\d[\d.,' eE+-]*|{_NAMED}"
_EXCEPTIONS = 3  # with fewer measured values beyond a limit than this, it holds for everybody
_SEARCH = 1000  # steps of precision on each side of the usual substitute


class DetectionLimit(Document):
    """A limit that some cells are only known to lie beyond."""

    label: str  # as the table spells it, such as "<50"
    value: float
    substitute: float  # stands for the label in arrays; no measured value equals it
    upper: bool = False
    inclusive: bool = False  # as in ≤50
    partial: bool = False  # others have measured values beyond it, as when the assay changed

    def beyond(self, values: np.ndarray) -> np.ndarray:
        """Which values the label is true of."""
        past = values > self.value if self.upper else values < self.value
        return past | (values == self.value) if self.inclusive else past


def without_signs(texts: pd.Series) -> pd.Series:
    """The texts with `<50` as `50`."""
    return texts.str.replace(rf"^{_SIGN} *", "", regex=True)


def substitute(
    texts: list[str],
    numbers: np.ndarray,
    counts: np.ndarray,
    censored: np.ndarray,
    stated: ColumnSpec,
) -> tuple[np.ndarray, tuple[DetectionLimit, ...]]:
    """A column's distinct values with a substitute for each `censored` one, and its limits.

    `numbers` are those that the texts spell, whatever their signs; `counts` are of their cells.
    """
    held = ~censored & ~np.isnan(numbers)
    measured, sizes = numbers[held], counts[held]
    decimals = precision(numbers[np.isfinite(numbers)])
    given = {_identity(label): value for label, value in stated.substitutes.items()}
    groups: dict[tuple[bool, bool, float], list[int]] = {}
    for k in sorted(np.flatnonzero(censored).tolist(), key=lambda k: -counts[k]):
        upper, inclusive, _ = _identity(texts[k])
        value = _unnumbered(measured, upper) if np.isnan(numbers[k]) else float(numbers[k])
        groups.setdefault((upper, inclusive, value), []).append(k)
    taken = {*measured.tolist(), *given.values()}
    values, limits = numbers.copy(), []
    for (upper, inclusive, value), members in sorted(groups.items(), key=_outermost_first):
        label = _label(texts[members[0]], float(numbers[members[0]]))
        limit = DetectionLimit(label, value, 0.0, upper, inclusive)
        chosen = _stated(limit, given)
        if chosen is None:
            chosen = next(x for x in _candidates(limit, decimals, stated) if x not in taken)
        taken.add(chosen)
        values[members] = chosen
        others = sizes[limit.beyond(measured) & (measured != chosen)].sum()
        limits.append(replace(limit, substitute=chosen, partial=bool(others >= _EXCEPTIONS)))
    return values, tuple(limits)


def _outermost_first(group: tuple[tuple[bool, bool, float], object]) -> tuple[bool, float, bool]:
    upper, inclusive, value = group[0]
    return upper, -value if upper else value, inclusive


def _identity(label: str) -> tuple[bool, bool, float | str]:
    """What the spellings of a limit share: its side, whether it is inclusive, and its number."""
    upper, inclusive = (bool(re.search(signs, label)) for signs in ("[>＞≥≧⩾]|^[aA]", "[=≤≦⩽≥≧⩾]"))
    rest = re.sub(rf"^{_SIGN} *", "", label.strip())
    try:
        return upper, inclusive, float(rest)
    except ValueError:
        return upper, inclusive, rest.casefold()


def _label(text: str, number: float) -> str:
    """The cell as it is spelled, but with a decimal point, as all output has."""
    sign = re.match(_SIGN, text)
    if sign is None or np.isnan(number) or _identity(text)[2] == number:
        return text
    return f"{sign[0]}{number:.15g}"


def _unnumbered(measured: np.ndarray, upper: bool) -> float:
    """A limit that is only named, such as BLQ: the extreme value, rounded out to one digit."""
    positive = measured[measured > 0]
    if not len(positive):
        return 1.0
    end = positive.max() if upper else positive.min()
    unit = 10.0 ** np.floor(np.log10(end))
    return float(f"{(np.ceil if upper else np.floor)(round(end / unit, 9)) * unit:.2g}")


def _stated(
    limit: DetectionLimit, given: Mapping[tuple[bool, bool, float | str], float]
) -> float | None:
    """The user's substitute for a limit, if there is one."""
    value = given.get(_identity(limit.label))
    numbered = not isinstance(_identity(limit.label)[2], str)
    if value is not None and numbered and not limit.beyond(np.array(value)):
        raise InputError(
            f"The substitute for {limit.label!r} is {value:g}, which is not beyond that limit. "
            "Correct `substitutes` under [columns]."
        )
    return value


def _candidates(limit: DetectionLimit, decimals: int, stated: ColumnSpec) -> Iterator[float]:
    """Substitutes from best to worst: at the column's precision if possible, and within bounds.

    Below a positive limit the best is halfway to 0, or to `min`. Elsewhere it is one step beyond.
    """
    low, high = stated.bounds
    if low is None and limit.value > 0:
        low = 0.0
    halfway = not limit.upper and low is not None
    best = (limit.value + (low or 0.0)) / 2 if halfway else limit.value
    steps = np.array([0, *chain.from_iterable((-k, k) for k in range(1, _SEARCH))])
    for places in (decimals, decimals + 1, decimals + 3):
        near = ((np.floor(round(best * 10.0**places, 6)) + steps) / 10.0**places).round(places)
        inside = (near >= (-np.inf if low is None else low)) & (
            near <= (np.inf if high is None else high)
        )
        yield from near[limit.beyond(near) & inside].tolist()
    # A bound leaves no room. The check of bounds then names the cell.
    yield from (limit.value + (1 if limit.upper else -1) * np.arange(1, _SEARCH)).tolist()
