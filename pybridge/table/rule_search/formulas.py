"""Formulas among numbers: sums and weighted means, and on a logarithmic scale, products and ratios.

A sparse regression finds which columns are tied. Which of them is derived is decided afterwards.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.table.column import Rule
from pybridge.table.expressions import literal, parse
from pybridge.table.precision import rounding_units
from pybridge.table.rule_search import formula_text
from pybridge.table.rule_search.constants import digits, simplest
from pybridge.table.rule_search.distortion import margin_distortion
from pybridge.table.rule_search.scoring import counted, score_items, term, ticked
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.table.rule_search.sparse_fit import (
    exact_terms,
    standardized,
    trimmed_fit,
    without_outliers,
)
from pybridge.table.rules import broken

_ROWS = 400  # on which columns are selected
_NEAREST = 150  # predictors of one column, in a wider table
_SIDES = 3  # of one relation that are tried as the derived one
_BEND = 0.04  # a Kolmogorov-Smirnov distance, beyond that of sampling
_MAX_POWER, _MAX_COEFFICIENT = 4, 1e12
_PLAIN = 4.5 * math.log(10)  # the cost of a formula whose constants have four digits in all
_MARGINS = ((6.0, 3e-3), (4.0, 0.0), (1.0, 0.0))  # of a coefficient: standard errors, and a share
# A change in percent, or as a fraction, is a ratio once it is shifted: (sign, shift).
_SHIFTS = ((1, 100), (-1, 100), (1, 1), (-1, 1))


@dataclass(frozen=True)
class Terms:
    """Columns on the scale of a regression, with the slack that their rounding gives each cell."""

    columns: list[int]
    cells: np.ndarray
    slack: np.ndarray


Proposer = Callable[[Search, int, list[int]], Iterator[tuple[str, float]]]


def sums(search: Search) -> None:
    """Totals, differences, weighted means, durations and ages; boxes of which one is ticked."""
    flags = [j for j in search.usable if ticked(search, j) and not search.restates_arm(j)]
    search.scores = score_items(search)
    columns = sorted({*search.quantities, *flags, *search.scores})
    if len(columns) < 2:
        return
    cells = np.column_stack([counted(search, j) for j in columns])
    terms = Terms(columns, without_outliers(cells), _half_units(search, columns))
    before = [j for j in columns if search.columns[j].derived]
    spent = {j for j in before if (rule := search.columns[j].derived) and rule.expression.linear}
    _relate(search, terms, terms, _linear_texts, spent)
    for j in (j for j in columns if j not in before and search.columns[j].derived):
        _shorten(search, j)
        _keep_parts_positive(search, j)


def products(search: Search) -> None:
    """Products, ratios and powers such as BMI, changes in percent, and logarithms."""
    columns = [
        j
        for j in search.quantities
        if search.columns[j].kind != "date"
        and (search.distinct[j] > 2 or np.nanmin(search.numbers[:, j]) > 1)  # and so is no flag
    ]
    if len(columns) < 2:
        return
    cells, half = search.numbers[:, columns], _half_units(search, columns)
    logs, spent = _logarithms(columns, cells, half), set[int]()
    _relate(search, logs, logs, _product_texts, spent)
    low, high = np.nanquantile(cells, [0.03, 0.97], axis=0, method="nearest")
    for sign, shift in _SHIFTS:
        lowest, highest = (low, high) if sign > 0 else (-high, -low)
        fits = (lowest > -shift) & (np.minimum(highest, -lowest) < shift) & (highest < 20 * shift)
        fits &= (half.min(axis=0) < shift / 100) & (high - low > shift / 50)
        own = np.flatnonzero(fits)
        shifted = _logarithms([columns[k] for k in own], shift + sign * cells[:, own], half[:, own])
        _relate(search, shifted, logs, _percent_texts(sign, shift), spent, sides=False)
    own = np.flatnonzero((half.min(axis=0) < 0.05) & (np.maximum(high, -low) < 50))
    plain = Terms([columns[k] for k in own], cells[:, own], half[:, own])
    _relate(search, plain, logs, _logarithm_texts, spent, sides=False)


def _relate(
    search: Search,
    targets: Terms,
    terms: Terms,
    texts: Proposer,
    spent: set[int],
    sides: bool = True,
) -> None:
    """Regress each target on the terms. A column that is derived is `spent`: it adds nothing."""
    prepared: dict[bytes, tuple[np.ndarray, ...]] = {}
    place = {j: k for k, j in enumerate(targets.columns)}
    for j in sorted(place, key=lambda j: _precedence(search, j), reverse=True):
        if search.columns[j].derived or j in search.scores or not (sides or search.derivable(j)):
            continue
        rows = search.sample(~np.isnan(targets.cells[:, place[j]]), _ROWS)
        y, y_slack = targets.cells[rows, place[j]], targets.slack[rows, place[j]]
        if len(rows) < 10:
            continue
        if rows.tobytes() not in prepared:
            x = terms.cells[rows]
            prepared = {rows.tobytes(): (x, standardized(x), terms.slack[rows])}
        x, ready, slack = prepared[rows.tobytes()]
        unused = {j}
        while not search.columns[j].derived:
            own = _predictors(terms.columns, ready, y, j, unused | spent)
            found = exact_terms(x[:, own], ready[:, own], y, slack[:, own], y_slack)
            if found is None:
                break
            related = [j, *(terms.columns[own[k]] for k in found)]
            derived = _derive(search, related, texts, len(terms.columns), sides)
            blocking = {
                k for k in related[1:] if search.columns[k].derived or _aliased(search, k, texts)
            }
            if derived is not None:
                spent.add(derived)
            elif not blocking:
                break
            else:
                unused |= blocking


def _aliased(search: Search, j: int, texts: Proposer) -> bool:
    """Whether a column with two values may stand in a product for another that has two."""
    return texts is _product_texts and search.distinct[j] == 2


def _predictors(
    columns: list[int], ready: np.ndarray, y: np.ndarray, j: int, unused: set[int]
) -> np.ndarray:
    """The places of the usable terms; in a wide table, the nearest and the most correlated."""
    own = np.flatnonzero([k not in unused for k in columns])
    if len(own) <= _NEAREST:
        return own
    near = np.abs(np.array(columns)[own] - j).argsort(kind="stable")
    correlated = (-np.abs((y - y.mean()) @ ready)[own]).argsort(kind="stable")
    return own[np.union1d(near[: _NEAREST // 2], correlated[: _NEAREST // 2])]


def _precedence(
    search: Search, j: int, related: Sequence[int] = (), total: bool = False
) -> tuple[float, ...]:
    """Of related columns, the last by this key is derived.

    That is a difference, as the measurements have bounds to keep; then a total, as a part computed
    from it could fall below zero; then the latest, the least observed, and the last in the table.
    A column that is known where the others are not was not computed from them.
    """
    known = search.known[:, j]
    follows = (known & ~search.known[:, related].all(axis=1)).sum() <= allowed_slips(known.sum())
    signed = search.columns[j].kind != "date" and (search.numbers[:, j] < 0).any()
    return bool(signed and follows), total and not signed, follows, search.times[j], -known.sum(), j


def _derive(
    search: Search, related: list[int], texts: Proposer, pool: int, sides: bool
) -> int | None:
    """Give one of the related columns its formula: by precedence, the first that is exact."""
    total = _total(search, related) if texts is _linear_texts else None
    choices = [
        j
        for j in (related if sides else related[:1])
        if search.derivable(j) and j not in search.scores
        if search.may_depend(j, set(related) - {j})
    ]
    choices.sort(key=lambda j: _precedence(search, j, related, j == total), reverse=True)
    choosing = len(related) * math.log(2 * pool)  # the columns, and their signs
    ranked: list[tuple[tuple[float, ...], Candidate]] = []
    for rank, j in enumerate(choices[:_SIDES]):
        parents = sorted(set(related) - {j})
        for text, cost in dict(texts(search, j, parents)).items():
            candidate = Candidate("derived", j, text, cost + choosing)
            columns, cells = search.part(candidate)
            cells = cells[~np.isnan(cells).any(axis=1)]
            slips = broken(columns, cells, 0, "derived", Rule(text)).sum()
            inexact = (parse(text).cells(columns[0], columns, cells) != cells[:, 0]).sum() - slips
            rough = inexact > 0.02 * len(cells)
            if rough and cost > _PLAIN:
                continue
            inverted = texts is _product_texts and text.startswith("0.")  # of a percentage, say
            ranked.append(
                ((rough, inverted, rank, slips, 0 if rough else inexact, len(ranked)), candidate)
            )
    best = [candidate for _, candidate in sorted(ranked)]
    for candidate in _least_distorting_first(search, best) if texts is _product_texts else best:
        if candidate.cost > _PLAIN + choosing:
            search.postponed.append(candidate)
        elif search.accept(candidate):
            return candidate.column
    return None


def _least_distorting_first(search: Search, candidates: list[Candidate]) -> list[Candidate]:
    """The same order, unless the first would clearly bend its margin more than another."""
    first = {candidate.column: candidate for candidate in candidates[::-1]}
    if len(first) < 2:
        return candidates
    bends = {j: margin_distortion(*search.part(one), one.text) for j, one in first.items()}
    rows = min(search.people(search.known[:, j]) for j in first)
    tolerated = min(bends.values()) + _BEND + 0.5 / math.sqrt(rows)
    if bends[candidates[0].column] <= tolerated:
        return candidates
    return sorted(candidates, key=lambda candidate: bends[candidate.column])


def fitted_formulas(search: Search) -> None:
    """The exact formulas with awkward coefficients, where no plain one has taken their place."""
    for candidate in search.postponed:
        others = search.named(candidate.text)
        if search.derivable(candidate.column) and not search.is_explained(
            candidate.column, *others
        ):
            search.accept(candidate)


def _total(search: Search, related: list[int]) -> int | None:
    """The one column, if any, that rises with each of the others."""
    cells = _complete(np.column_stack([counted(search, j) for j in related]))
    fit = trimmed_fit(cells[:, 1:], cells[:, 0])
    signs = np.append(-1, np.sign(fit.slopes)) if fit and len(related) > 2 else np.zeros(0)
    alone = [j for j, sign in zip(related, signs, strict=False) if (signs == sign).sum() == 1]
    return alone[0] if alone else None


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
    fraction = any(np.isclose(number * k, round(number * k), 0, 1e-9) for k in range(1, 101))
    return math.log(10) * (1 if fraction and digits(number) > 12 else min(digits(number), 4))


def _centres(rest: np.ndarray) -> Iterator[tuple[float, float]]:
    """The constant that slopes leave, with a wide margin and a narrow one."""
    error = rest.std() / math.sqrt(len(rest))
    for errors in (5, 1):
        yield float(rest.mean()), errors * error + 1e-9 * (1 + abs(rest.mean()))


def _linear_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    cells = _complete(np.column_stack([counted(search, k) for k in (j, *parents)]))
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
    search: Search, y: np.ndarray, parents: list[int]
) -> Iterator[tuple[float, dict[str, float], float]]:
    """The factors and powers by which the parents give y, each with its cost."""
    cells = np.column_stack([y, search.numbers[:, parents]])
    sign = float(np.sign(np.nanmedian(cells.prod(axis=1)))) or 1.0
    logs = _complete(np.log(np.abs(np.where(cells == 0, np.nan, cells))))
    for powers, rest, cost in _coefficients(logs[:, 1:], logs[:, 0]):
        if not all(1 / _MAX_POWER**2 <= abs(power) <= _MAX_POWER for power in powers):
            continue
        if abs(rest.mean()) > math.log(_MAX_COEFFICIENT):
            continue
        for centre, margin in _centres(rest):
            factor = sign * simplest(math.exp(centre), math.exp(centre) * min(margin, 0.5))
            named = dict(zip(map(search.name, parents), powers, strict=True))
            yield factor, named, cost + _cost(factor)


def _product_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    # Free powers of many columns, or of one with two values, can imitate any formula.
    flexible = len(parents) > 2 or search.distinct[parents].min() == 2
    for factor, powers, cost in _powers(search, search.numbers[:, j], parents):
        if cost <= _PLAIN or not flexible:
            yield formula_text.product(factor, powers), cost
    scale = 10 ** search.columns[j].decimals  # it may have been truncated, and not rounded
    for factor, powers, cost in _powers(search, search.numbers[:, j] + 0.5 / scale, parents):
        if cost <= _PLAIN and scale <= 1000 and factor >= 1:
            text = formula_text.product(factor, powers)
            yield (f"floor({scale} * {text}) / {scale}" if scale > 1 else f"floor({text})"), cost


def _percent_texts(sign: int, shift: int) -> Proposer:
    def texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
        if len(parents) == 2:
            for base, value in (parents, parents[::-1]):
                yield formula_text.change(search.name(base), search.name(value), sign, shift), 3.0

    return texts


def _logarithm_texts(search: Search, j: int, parents: list[int]) -> Iterator[tuple[str, float]]:
    for function in ("log", "log10", "log2") if len(parents) == 1 else ():
        yield f"{function}({search.name(parents[0])})", 3.0


def _shorten(search: Search, j: int) -> None:
    """Put a derived parent's own formula in its place, where terms then cancel."""
    rule = search.columns[j].derived
    if rule is None or (linear := rule.expression.linear) is None:
        return
    for name, weight in linear[1].items():
        inner = search.columns[search.index[name]].derived
        if inner and (part := inner.expression.linear):
            slopes = {n: s for n, s in linear[1].items() if n != name}
            slopes |= {n: slopes.get(n, 0) + weight * s for n, s in part[1].items()}
            named = {search.name(search.index[n]): s for n, s in slopes.items() if abs(s) > 1e-12}
            if 0 < len(named) < len(linear[1]):
                text = formula_text.weighted_sum(linear[0] + weight * part[0], named)
                if search.accept(Candidate("derived", j, text, 0.0)):
                    _shorten(search, j)
                    return


def _keep_parts_positive(search: Search, j: int) -> None:
    """Parts of a whole are never negative. That needs saying once one is got by subtraction."""
    rule = search.columns[j].derived
    parents = search.named(rule.text) if rule else []
    cells = _complete(np.column_stack([counted(search, k) for k in (j, *parents)]))
    if len(parents) < 2 or cells.min() < 0:
        return
    totals = cells.sum(axis=1)
    whole = simplest(np.median(totals), 0.005 * np.median(totals))
    linear = rule and rule.expression.linear
    rest = not linear or set(linear[1].values()) == {-1}
    fixed = (
        rest
        and whole
        and (np.abs(totals - whole) > 0.01 * whole).sum() <= allowed_slips(len(cells))
    )
    exclusive = np.isin(cells, [0, 1]).all() and cells[:, 1:].sum(axis=1).mean() < 1
    if fixed or (exclusive and (totals > 2).sum() <= allowed_slips(len(cells))):
        parts = formula_text.weighted_sum(0, {term(search, k): 1 for k in parents})
        search.add("rule", j, f"{parts} <= {literal(whole if fixed else 1)}")
    elif linear and min(linear[1].values()) > 0:
        for k, part in zip(parents, cells[:, 1:].T, strict=True):
            column, near_zero = search.columns[k], part.mean() < 3 * part.std()
            bounded = column.discrete or column.minimum is not None or search.is_explained(k)
            if near_zero and not bounded and not (search.numbers[:, k] < 0).any():
                search.add("rule", k, f"{search.name(k)} >= 0")


def _half_units(search: Search, columns: Sequence[int]) -> np.ndarray:
    """Half the last place of each cell. Levels and dates are taken to be exact."""
    half = np.zeros((len(search.values), len(columns)), order="F")
    for k, j in enumerate(columns):
        if not (column := search.columns[j]).discrete and column.kind != "date":
            half[:, k] = rounding_units(search.values[:, j], column.decimals) / 2
    return half


def _logarithms(columns: list[int], cells: np.ndarray, half: np.ndarray) -> Terms:
    """The logarithms of sizes, but for those that rounding leaves too uncertain."""
    size = np.where(np.abs(cells) > 5 * half, np.abs(cells), np.nan)
    return Terms(columns, np.log(size), half / size)


def _complete(cells: np.ndarray) -> np.ndarray:
    return cells[~np.isnan(cells).any(axis=1)]
