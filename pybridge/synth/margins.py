"""Marginal distributions as quantile functions, overall or within strata."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from pybridge.base.documents import Document, VariableIndex
from pybridge.privacy.microaggregation import MarginCells, microaggregate
from pybridge.privacy.tails import Range
from pybridge.table.cases import Cases
from pybridge.trial.schema import Variable

_OWN_MARGIN = 20  # people that a level needs for a margin of its own
_DETERMINES = 0.5  # the share of a number's rank variance that makes a category its stratum


class QuantileCurve(Document):
    """A monotone piecewise-linear function, which is constant beyond its knots."""

    x: np.ndarray
    y: np.ndarray

    def __post_init__(self) -> None:
        if self.x.ndim != 1 or self.x.shape != self.y.shape or not len(self.x):
            raise ValueError("Expected as many x as y")

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The function's values. NaN stays NaN."""
        return np.interp(points, self.x, self.y) + 0 * points


def cells_of(
    cases: Cases, j: int, replaced: Range | None = None, step: float | None = None
) -> MarginCells:
    """Variable j's empirical distribution, microaggregated if its `replaced` ends are given."""
    values, which = np.unique(cases.values[:, j], return_inverse=True)
    weights = np.bincount(which, cases.fit_weights)
    if replaced is None:
        return MarginCells.exact(values, weights)
    people = np.bincount(which, cases.frequencies)
    own = np.bincount(which, cases.frequencies * ~cases.imputed[:, j])
    return microaggregate(values, weights, people, own, replaced, step)


def quantile_curve(cases: Cases, j: int, within: Range | None) -> QuantileCurve:
    """Variable j's quantile function: microaggregated and `within` a range, or else empirical."""
    lower, upper, means, weights, *_ = cells_of(cases, j, within)
    shares = np.cumsum(np.r_[0, weights]) / weights.sum()
    knots = np.column_stack([np.repeat(shares, 2)[1:-1], np.column_stack([lower, upper]).ravel()])
    if within is not None:
        # An outer cell that would pass the range keeps its mean by a heap at the range's end.
        piles = []
        for (end, inner, cell), bound in zip(((0, 1, 0), (-1, -2, -1)), within, strict=True):
            (share, value), (start, edge) = knots[end], knots[inner]
            if (value - bound) * (bound - edge) > 0:
                spread = np.clip(2 * (bound - means[cell]) / (bound - edge), 0, 1)
                share = start + spread * (share - start)
            piles.append([share, value])
        knots = np.r_[knots[:1], piles[:1], knots[1:-1], piles[1:], knots[-1:]]
        knots = np.maximum.accumulate(np.column_stack([knots[:, 0], np.clip(knots[:, 1], *within)]))
    knots = knots[np.r_[True, np.diff(knots, axis=0).any(axis=1)]]
    return QuantileCurve(*map(np.ascontiguousarray, knots.T))


def normal_scores(quantiles: QuantileCurve) -> QuantileCurve:
    """The normal-scores (rank-based inverse normal) transformation, from these quantiles."""
    z = np.linspace(-3, 3, 37)
    x, which = np.unique(quantiles(ndtr(z)), return_inverse=True)
    density = np.exp(-(z**2) / 2)
    return QuantileCurve(x, np.bincount(which, density * z) / np.bincount(which, density))


class Margin(Document):
    """A variable's quantiles, within each combination of levels of the categories `by`."""

    curves: tuple[QuantileCurve, ...]
    by: tuple[tuple[VariableIndex, int], ...] = ()  # each category, with its number of levels
    curve_of_group: tuple[int, ...] = (0,)

    def strata(self, values: np.ndarray) -> list[np.ndarray]:
        """For each curve, the rows that it serves."""
        return strata(self.by, self.curve_of_group, values)

    def quantile(self, shares: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The value at each row's share of its stratum."""
        cells = np.empty(len(values))
        for curve, rows in zip(self.curves, self.strata(values), strict=True):
            cells[rows] = curve(shares[rows])
        return cells

    def shares(self, cases: Cases, j: int) -> tuple[np.ndarray, np.ndarray]:
        """Each case's empirical distribution function in its stratum: F(y-) and F(y)."""
        below, through = np.empty((2, len(cases)))
        for rows in self.strata(cases.values):
            below[rows], through[rows] = tie_shares(cases.values[rows, j], cases.fit_weights[rows])
        return below, through


def fit_margin(
    variables: Sequence[Variable],
    cases: Cases,
    j: int,
    within: Range | None,
    by: Sequence[int] = (),
) -> Margin:
    """The margin of variable j, within the levels of `by`. Levels with few people share a curve.

    Those of a rating share their nearest neighbour's.
    """
    categories = tuple((k, len(variables[k].levels)) for k in by)
    codes = _groups(categories, cases.values)
    sizes = np.bincount(codes, cases.frequencies, math.prod(levels for _, levels in categories))
    group = np.where(sizes >= _OWN_MARGIN, np.arange(len(sizes)), -1)
    if [variables[k].kind for k in by] == ["ordinal"] and len(large := group[group >= 0]):
        group = large[np.abs(np.arange(len(sizes))[:, None] - large).argmin(axis=1)]
    elif sizes[group < 0].sum() < _OWN_MARGIN:
        group[group < 0] = group[sizes.argmax()]
    groups, curve_of_group = np.unique(group, return_inverse=True)
    column = cases.only(j)
    parts = (column.where(curve_of_group[codes] == k) for k in range(len(groups)))
    curves = tuple(quantile_curve(part, 0, within) for part in parts)
    return (
        Margin(curves, categories, tuple(curve_of_group.tolist()))
        if len(curves) > 1
        else Margin(curves)
    )


def strata(
    by: Sequence[tuple[int, int]], curve_of_group: Sequence[int], values: np.ndarray
) -> list[np.ndarray]:
    """The rows that each curve serves, given the categories and each combination's curve."""
    if not by:
        return [np.arange(len(values))]
    curve = np.take(curve_of_group, _groups(by, values))
    return [np.flatnonzero(curve == k) for k in range(max(curve_of_group) + 1)]


def _groups(by: Sequence[tuple[int, int]], values: np.ndarray) -> np.ndarray:
    codes = np.zeros(len(values), dtype=int)
    for k, levels in by:
        codes = codes * levels + np.fmax(values[:, k], 0).astype(int)
    return codes


def stratifier(
    variables: Sequence[Variable], cases: Cases, j: int, candidates: Sequence[int]
) -> list[int]:
    """The category that explains over half of number j's rank variance, if any does.

    The number then gets a margin per level, as days of earlier therapy do per stratum.
    """
    ranks = sum(tie_shares(cases.values[:, j], cases.fit_weights)) - 1
    best: list[int] = []
    most = _DETERMINES * (cases.fit_weights @ ranks**2)
    for k in candidates:
        cells = cases.values[:, k]
        if variables[k].discrete and not np.isnan(cells).any():
            codes = cells.astype(int)
            sums, weights = (
                np.bincount(codes, cases.fit_weights * ranks),
                np.bincount(codes, cases.fit_weights),
            )
            large = np.bincount(codes, cases.frequencies) >= _OWN_MARGIN
            if (explained := (sums[large] ** 2 / weights[large]).sum()) > most:
                best, most = [k], explained
    return best


def reshaping_category(
    variables: Sequence[Variable], cases: Cases, j: int, candidates: Sequence[int]
) -> list[int]:
    """The unordered category whose levels give rating j different shapes, if any does.

    One latent scale cannot make a single site favour the middle grade. Pearson's chi-square is
    split into a shift in the ranks and a remainder, which the extended BIC tests.
    """
    candidates = [k for k in candidates if variables[k].kind == "categorical"]
    best, most = list[int](), 2 * np.log(max(len(candidates), 1))
    for k in candidates:
        if np.isnan(cells := cases.values[:, [k, j]]).any():
            continue
        table = np.zeros((len(variables[k].levels), len(variables[j].levels)))
        np.add.at(table, tuple(cells.astype(int).T), cases.frequencies)
        table = table[table.sum(axis=1) >= _OWN_MARGIN]
        table = table[:, table.sum(axis=0) > 0]
        if len(table) < 2 or table.shape[1] < 3:
            continue
        sizes, shares = table.sum(axis=1), table.sum(axis=0) / table.sum()
        ridits, expected = np.cumsum(shares) - shares / 2 - 0.5, np.outer(sizes, shares)
        shift = ((table @ ridits) ** 2 / sizes).sum() / (shares @ ridits**2)
        rest = ((table - expected) ** 2 / expected).sum() - shift
        if (gain := rest - (len(table) - 1) * (len(shares) - 2) * np.log(table.sum())) > most:
            best, most = [k], gain
    return best


def tie_shares(cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted empirical distribution function just below each cell, and at it."""
    which = np.unique(cells, return_inverse=True)[1]
    edges = np.minimum(np.cumsum(np.r_[0, np.bincount(which, weights)]) / weights.sum(), 1)
    return edges[which], edges[which + 1]
