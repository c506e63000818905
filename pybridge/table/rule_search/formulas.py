"""Formulas among numbers: sums and weighted means, and on a logarithmic scale, products and ratios.

A sparse regression finds which columns are tied. Which of them is derived is decided afterwards.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from pybridge.table.column import Rule
from pybridge.table.expressions import literal, parse
from pybridge.table.rule_search import formula_text
from pybridge.table.rule_search.constants import simplest
from pybridge.table.rule_search.distortion import margin_distortion
from pybridge.table.rule_search.proposals import (
    PLAIN,
    Proposer,
    half_units,
    linear_texts,
    logarithm_texts,
    percent_texts,
    product_texts,
)
from pybridge.table.rule_search.scoring import score_items, scored, term, ticked
from pybridge.table.rule_search.screen import Screen, Terms
from pybridge.table.rule_search.search import Candidate, Search
from pybridge.table.rule_search.significance import allowed_slips
from pybridge.table.rule_search.sparse_fit import complete, trimmed_fit, without_outliers
from pybridge.table.rules import broken

_SIDES = 3  # of one relation that are tried as the derived one
_BEND = 0.04  # a Kolmogorov-Smirnov distance, beyond that of sampling
# A change in percent, or as a fraction, is a ratio once it is shifted: (sign, shift).
_SHIFTS = ((1, 100), (-1, 100), (1, 1), (-1, 1))


def sums(search: Search) -> None:
    """Totals, differences, weighted means, durations and ages; boxes of which one is ticked."""
    flags = [j for j in search.usable if ticked(search, j) and not search.restates_arm(j)]
    search.scores = score_items(search)
    columns = sorted({*search.quantities, *flags, *search.scores})
    if len(columns) < 2:
        return
    cells = scored(search, columns)
    terms = Terms(columns, without_outliers(cells), half_units(search, columns))
    before = [j for j in columns if search.columns[j].derived]
    spent = {j for j in before if (rule := search.columns[j].derived) and rule.expression.linear}
    _relate(search, terms, terms, linear_texts, spent)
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
    cells, half = search.numbers[:, columns], half_units(search, columns)
    logs, spent = _logarithms(columns, cells, half), set[int]()
    _relate(search, logs, logs, product_texts, spent)
    low, high = np.nanquantile(cells, [0.03, 0.97], axis=0, method="nearest")
    for sign, shift in _SHIFTS:
        lowest, highest = (low, high) if sign > 0 else (-high, -low)
        fits = (lowest > -shift) & (np.minimum(highest, -lowest) < shift) & (highest < 20 * shift)
        fits &= (half.min(axis=0) < shift / 100) & (high - low > shift / 50)
        own = np.flatnonzero(fits)
        shifted = _logarithms([columns[k] for k in own], shift + sign * cells[:, own], half[:, own])
        _relate(search, shifted, logs, percent_texts(sign, shift), spent, sides=False)
    own = np.flatnonzero((half.min(axis=0) < 0.05) & (np.maximum(high, -low) < 50))
    plain = Terms([columns[k] for k in own], cells[:, own], half[:, own])
    _relate(search, plain, logs, logarithm_texts, spent, sides=False)


def _relate(
    search: Search,
    targets: Terms,
    terms: Terms,
    texts: Proposer,
    spent: set[int],
    sides: bool = True,
) -> None:
    """Regress each target on the terms. A column that is derived is `spent`: it adds nothing."""
    if not targets.columns:
        return
    place, screen = {j: k for k, j in enumerate(targets.columns)}, Screen(search, targets, terms)
    for j in sorted(place, key=lambda j: _precedence(search, j), reverse=True):
        if search.columns[j].derived or j in search.scores or not (sides or search.derivable(j)):
            continue
        unused = {j}
        while not search.columns[j].derived:
            found = screen.parents(place[j], unused | spent)
            if found is None:
                break
            related = [j, *found]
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
    return texts is product_texts and search.distinct[j] == 2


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
    total = _total(search, related) if texts is linear_texts else None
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
            cells = complete(cells)
            slips = broken(columns, cells, 0, "derived", Rule(text)).sum()
            inexact = (parse(text).cells(columns[0], columns, cells) != cells[:, 0]).sum() - slips
            rough = inexact > 0.02 * len(cells)
            if rough and cost > PLAIN:
                continue
            # A coarse height is given back exactly by a fine BMI, although it was never computed.
            rough &= not (texts is product_texts and re.fullmatch(r"[^*/]+ / [^*]+ \*\* 2", text))
            # Of a percentage, or of a square.
            inverted = texts is product_texts and (text.startswith("0.") or "** 0.5 / " in text)
            ranked.append(
                ((rough, inverted, rank, slips, 0 if rough else inexact, len(ranked)), candidate)
            )
    best = [candidate for _, candidate in sorted(ranked)]
    for candidate in _least_distorting_first(search, best) if texts is product_texts else best:
        if candidate.cost > PLAIN + choosing:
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
    # Of the others, a product comes first, as dividing by a rounded number magnifies its error.
    return sorted(candidates, key=lambda one: (bends[one.column] > tolerated, "/" in one.text))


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
    cells = complete(scored(search, related))
    fit = trimmed_fit(cells[:, 1:], cells[:, 0])
    signs = np.append(-1, np.sign(fit.slopes)) if fit and len(related) > 2 else np.zeros(0)
    alone = [j for j, sign in zip(related, signs, strict=False) if (signs == sign).sum() == 1]
    return alone[0] if alone else None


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
    cells = complete(scored(search, (j, *parents)))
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


def _logarithms(columns: list[int], cells: np.ndarray, half: np.ndarray) -> Terms:
    """The logarithms of sizes, but for those that rounding leaves too uncertain."""
    size = np.where(np.abs(cells) > 5 * half, np.abs(cells), np.nan)
    return Terms(columns, np.log(size), half / size)
