"""Extrapolated tails: what a number's two largest and two smallest values are expected to be.

A tail is extended along quantile-quantile plots of the inner values, so nothing here depends on
the extremes themselves.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.grid import on_grid, unit
from pybridge.trial.schema import Variable

_MAX_PLOTTED = 60  # inner values, at most, along which a tail is extrapolated
_NEGLIGIBLE = 0.004  # the share of the variance that a tail may lose, to stay within the range;
# a date's may lose ten times that, as one outside the trial's period would be plainly wrong
_LONG_TAIL = 4  # times the length of the other tail
_TAIL_POINTS = 24  # quantiles that represent a tail

Range = tuple[float, float]


class Tail(NamedTuple):
    """The distribution of a number beyond its third largest value."""

    points: np.ndarray  # equally likely values beyond the third largest, rising
    bound: float  # the end of the scale, which not even an unobserved value passes

    @property
    def typical(self) -> float:
        """The expected value of either of the two largest."""
        return float(self.points.mean())

    @property
    def end(self) -> float:
        """The expected maximum, taken as the tail's 80th percentile."""
        return float(self.points[len(self.points) * 4 // 5])


class Ranges(NamedTuple):
    """Three nested ranges of a number that may be released, as none reveals an extreme value."""

    typical: Range  # what to expect of the two smallest values, and of the two largest
    observed: Range  # the least and the greatest to expect among as many people
    plausible: Range  # for values that nobody observed: half the range further, within bounds


def ranges(cells: np.ndarray, variable: Variable) -> Ranges:
    """The releasable ranges of these observed values."""
    low, high = tails(cells, variable)
    reach = (high.end + low.end) / 2
    far = -min(low.end + reach, low.bound), min(high.end + reach, high.bound)
    ends = np.array([[-low.typical, high.typical], [-low.end, high.end], far])
    ends = np.clip(on_grid(ends, variable), variable.minimum, variable.maximum)
    return Ranges(*((low, high) for low, high in ends.tolist()))


def tails(cells: np.ndarray, variable: Variable) -> tuple[Tail, Tail]:
    """The lower tail, as the upper tail of the negated values, and the upper tail."""
    cells = np.sort(cells)
    if len(cells) < 2 * MIN_CELL_SIZE:  # nothing is inner, but for a value that three people share
        values, counts = np.unique(cells, return_counts=True)
        centre = float(values[counts.argmax()] if counts.max() >= MIN_CELL_SIZE else cells.mean())
        return Tail(np.array([-centre]), -centre), Tail(np.array([centre]), centre)
    return _tail(-cells[::-1], variable), _tail(cells, variable)


def _tail(cells: np.ndarray, variable: Variable) -> Tail:
    """Extrapolate the inner tail along four Q-Q plots, weighted by their goodness of fit.

    They are the uniform, exponential, normal and, unless values cross 0, the lognormal.
    """
    count, third, dated = len(cells), float(cells[-MIN_CELL_SIZE]), variable.kind == "date"
    bound = np.inf if dated else _natural_bound(third)
    if cells[-1] == third:  # a ceiling, or else a large trial's coarse tail
        counts = np.r_[0, np.unique(cells, return_counts=True)[1]]
        ceiling = counts[-1] > max(counts[-2], MIN_CELL_SIZE + 2)
        return Tail(np.array([third]), third if ceiling else bound)
    plotted = int(min(np.clip(count / 2, 5, _MAX_PLOTTED), count - 4))
    inner, ranks = cells[-2 - plotted : -2], np.arange(plotted + 2, 2, -1)
    beyond = 2.625 * (np.arange(_TAIL_POINTS, 0, -1) - 0.5) / _TAIL_POINTS
    shares = 1 - np.r_[ranks - 0.375, beyond] / (count + 0.25)
    normal, sign = ndtri(shares), np.sign(third)
    logged = (third < 0 or (cells[2] >= 0 and inner[0] > 0)) and not dated
    plots = np.array([shares, -np.log1p(-shares), normal, normal])
    y = np.array([inner, inner, inner, sign * np.log(sign * inner) if logged else inner])
    x = plots[:, :plotted] - plots[:, :plotted].mean(axis=1, keepdims=True)
    slopes = (x * y).sum(axis=1, keepdims=True) / (x * x).sum(axis=1, keepdims=True)
    fitted = y.mean(axis=1, keepdims=True) + slopes * x
    points = y[:, -1:] + slopes * (plots[:, plotted:] - plots[:, [plotted - 1]])
    if logged:
        fitted[-1], points[-1] = (sign * np.exp(sign * x[-1]) for x in (fitted, points))
    misfit = ((fitted - inner) ** 2).sum(axis=1) + 1e-12 * inner.var() + 1e-300
    weights = (misfit.min() / misfit) ** 2
    points = np.clip(weights @ points / weights.sum(), third, bound)
    middle = cells[count // 2]
    if third > 0 and variable.decimals and third - middle > _LONG_TAIL * (middle - cells[2]):
        bound = np.inf  # a long tail of measurements is no scale, and dropout may hide more of it
    centre, spread = cells[2:-2].mean(), count * cells[2:-2].var()
    if (
        2 * np.mean((points - centre) ** 2 - (third - centre) ** 2)
        < _NEGLIGIBLE * (1 + 9 * dated) * spread
    ):
        # The spread does not need the tail, so nothing goes beyond the observed range.
        shared = (cells[:-2] == third).sum() >= MIN_CELL_SIZE
        below = third if shared else cells[cells < third].max(initial=cells[2])
        points = np.array([(third + below) / 2 - unit(variable) / 4 * (below < third)])
    return Tail(points, bound)


def _natural_bound(third: float) -> float:
    """Where a scale would end above this value: at 0, or at the next power of ten."""
    return 0.0 if third <= 0 else float(10.0 ** max(np.ceil(np.log10(third)), 0))
