"""The formulas that could tie related columns, each with the cost of its constants."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pybridge.table.precision import rounding_units
from pybridge.table.rule_search import formula_text
from pybridge.table.rule_search.constants import digits, simplest
from pybridge.table.rule_search.scoring import scored, term, ticked
from pybridge.table.rule_search.search import Search
from pybridge.table.rule_search.sparse_fit import complete, trimmed_fit

_PRECISE = 20  # times its rounding error
_MAX_POWER, _MAX_COEFFICIENT = 4, 1e12
PLAIN = 4.5 * math.log(10)  # the cost of a formula whose constants have four digits in all
_MARGINS = ((6.0, 3e-3), (4.0, 0.0), (1.0, 0.0))  # of a coefficient: standard errors, and a share
Proposer = Callable[[Search, int, list[int]], Iterator[tuple[str, float]]]


def _coefficients(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[list[float], np.ndarray, float]]:
    """Simple slopes within ever narrower margins, with what they leave of y, and their cost."""
    fit = trimmed_fit(x, y)
    if fit is None:
        return
    x, y = x[fit.kept], y[fit.kept]
    fractions = (2, 3, 4, x.shape[1], *range(5, 13))
    for errors, share in _MARGINS:
        margins = errors * fit.errors + share * np.abs(fit.slopes)
        slopes = [simplest(b, m, fractions) for b, m in zip(fit.slopes, margins, strict=True)]
        if all(0 < abs(slope) < _MAX_COEFFICIENT for slope in slopes):
            yield slopes, y - x @ slopes, sum(map(_cost, set(np.abs(slopes))))


def _cost(number: float) -> float:
    """The logarithm of how many numbers are as simple: a digit for a small fraction."""
    fraction = any(abs(number * k - round(number * k)) <= 1e-9 for k in range(1, 101))
    return math.log(10) * (1 if fraction and digits(number) > 12 else min(digits(number), 4))


def _centres(rest: np.ndarray) -> Iterator[tuple[float, float]]:
    """The constant that slopes leave, with a wide margin and a narrow one."""
    error = rest.std() / math.sqrt(len(rest))
    for errors in (5, 1):
        yield float(rest.mean()), errors * error + 1e-9 * (1 + abs(rest.mean()))


def linear_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    """Column j as a weighted sum of its parents, or as the time between two of them."""
    cells = complete(scored(search, (j, *parents)))
    dated = [search.columns[k].kind == "date" for k in (j, *parents)]
    names = [term(search, k) for k in parents]
    if len(parents) == 1 and not any(dated):
        yield from formula_text.converted_days(names[0], cells[:, 1].sum() / cells[:, 0].sum())
    for slopes, rest, cost in _coefficients(cells[:, 1:], cells[:, 0]):
        for centre, margin in _centres(rest):
            intercept = simplest(centre, margin)
            text = formula_text.weighted_sum(intercept, dict(zip(names, slopes, strict=True)))
            if labels := ticked(search, j):
                text = f"{labels[0]} if {text} == 1 else {labels[1]}"
            elif len(slopes) > 1 and len(set(slopes)) == 1 and not intercept:
                forms = formula_text.of_answered(names, slopes[0])
                yield from ((x, cost) for x in forms if search.fits_incomplete_rows(j, x))
            yield text, cost + _cost(intercept)
    if sum(dated) == 2 and not dated[0]:
        dates = [k for k, date in zip(parents, dated[1:], strict=True) if date]
        start, end = sorted(dates, key=lambda k: np.nanmedian(search.values[:, k]))
        yield from formula_text.durations(search.name(start), search.name(end))


def _powers(
    search: Search, j: int, parents: list[int], shift: float = 0.0
) -> Iterator[tuple[float, dict[str, float], float]]:
    """The factors and powers by which the parents give column j plus a shift, with their cost."""
    cells = search.numbers[:, [j, *parents]]
    cells[:, 0] += shift
    # The logarithm of a value that is a few of its last places is mostly rounding error.
    precise = (np.abs(cells) > _PRECISE * half_units(search, [j, *parents])).all(axis=1)
    cells = cells[precise] if precise.sum() > len(complete(cells)) / 4 + 10 else cells
    sign = float(np.sign(np.nanmedian(cells.prod(axis=1)))) or 1.0
    logs = complete(np.log(np.abs(np.where(cells == 0, np.nan, cells))))
    for powers, rest, cost in _coefficients(logs[:, 1:], logs[:, 0]):
        if not all(1 / _MAX_POWER**2 <= abs(power) <= _MAX_POWER for power in powers):
            continue
        if abs(rest.mean()) > math.log(_MAX_COEFFICIENT):
            continue
        for centre, margin in _centres(rest):
            factor = sign * simplest(math.exp(centre), math.exp(centre) * min(margin, 0.5))
            named = dict(zip(map(search.name, parents), powers, strict=True))
            yield factor, named, cost + _cost(factor)


def product_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    """Column j as a product of powers of its parents, rounded or truncated."""
    # Free powers of many columns, or of one with two values, can imitate any formula.
    flexible = len(parents) > 2 or search.distinct[parents].min() == 2
    for factor, powers, cost in _powers(search, j, parents):
        if cost <= PLAIN or not flexible:
            yield formula_text.product(factor, powers), cost
    scale = 10 ** search.columns[j].decimals  # it may have been truncated, and not rounded
    for factor, powers, cost in _powers(search, j, parents, 0.5 / scale):
        if cost <= PLAIN and scale <= 1000 and factor >= 1:
            text = formula_text.product(factor, powers)
            yield (f"floor({scale} * {text}) / {scale}" if scale > 1 else f"floor({text})"), cost


def percent_texts(sign: int, shift: int) -> Proposer:
    """A rise or a fall from one parent to the other, as a share of `shift`."""

    def texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
        if len(parents) == 2:
            for base, value in (parents, parents[::-1]):
                yield formula_text.change(search.name(base), search.name(value), sign, shift), 3.0

    return texts


def logarithm_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    """Column j as a logarithm of its one parent."""
    for function in ("log", "log10", "log2") if len(parents) == 1 else ():
        yield f"{function}({search.name(parents[0])})", 3.0


def half_units(search: Search, columns: Sequence[int]) -> np.ndarray:
    """Half the last place of each cell. Levels and dates are taken to be exact."""
    half = np.zeros((len(search.values), len(columns)), order="F")
    for k, j in enumerate(columns):
        if not (column := search.columns[j]).discrete and column.kind != "date":
            half[:, k] = rounding_units(search.values[:, j], column.decimals) / 2
    return half
