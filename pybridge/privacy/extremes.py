"""Replacing a number's two largest and two smallest values by what the others suggest.

Winsorizing would hide them too, but takes a fifth off a small trial's SD. Here the tail is
extrapolated along quantile plots of the inner values, so the spread stays. Each person is then
placed in that tail by their other values, so that strong relations stay too. A replacement depends
on who has an extreme value, and never on the value.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import ndtri, softmax

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.matrices import correlations
from pybridge.table.grid import on_grid, unit
from pybridge.trial.schema import Schema, Variable

_PLOTTED = 60  # inner values, at most, along which a tail is extrapolated
_NEGLIGIBLE = 0.004  # the share of the variance that a tail may lose, to stay within the range;
# a date's may lose ten times that, as one outside the trial's period would be plainly wrong
_LONG = 4  # times the reach of the other side
_POINTS = 24  # that stand for a tail

Range = tuple[float, float]


class Tail(NamedTuple):
    """The upper end of a number's values."""

    points: np.ndarray  # equally likely values beyond the third largest, rising
    wall: float  # a natural end, which not even an unobserved value passes

    @property
    def typical(self) -> float:
        """What to expect of either of the two largest values."""
        return float(self.points.mean())

    @property
    def end(self) -> float:
        """How far the largest may be taken to go."""
        return float(self.points[len(self.points) * 4 // 5])


def replace_extremes(schema: Schema, values: np.ndarray, numbers: list[int]) -> None:
    """Replace, in place, the extremes of these variables."""
    replaced, real = (
        [],
        values.copy(order="F") if any(v.after for v in schema.variables) else values,
    )
    for k, j in enumerate(numbers):
        rows = np.flatnonzero(~np.isnan(values[:, j]))
        cells, variable = values[rows, j], schema.variables[j]
        order, (low, high) = rows[np.argsort(cells, kind="stable")], tails(cells, variable)
        if len(rows) < 2 * MIN_CELL_SIZE:
            values[rows, j] = high.typical
        for people, points in ((order[:2], -low.points), (order[-2:], high.points)):
            values[people, j] = points.mean()
            replaced.append((k, np.sort(people), points))
    table, arms = values.T[numbers], values[:, schema.arm].astype(int)
    means = np.array([_arm_means(cells, arms) for cells in table]).reshape(len(table), len(values))
    centres, table = np.nanmean(table, axis=1), table - means
    spreads = np.sqrt(np.nanmean(table**2, axis=1)) + 1e-300
    related = np.nan_to_num(correlations(table, table)).clip(-0.999, 0.999)
    np.fill_diagonal(related, 0)
    for k, people, points in replaced:
        for i in people:
            # Bayes' rule, from the most strongly related number that this person has.
            other = (np.abs(related[k]) * ~np.isnan(table[:, i])).argmax()
            r, z = related[k, other] * (other != k), np.nan_to_num(table[other, i] / spreads[other])
            misfit = (z - r * (points - means[k, i]) / spreads[k]) ** 2 / (1 - r * r)
            # The root mean square keeps the variance, where the mean would lose the tail's own.
            weights, away = softmax(-misfit / 2), points - centres[k]
            values[i, numbers[k]] = centres[k] + np.sign(weights @ away) * np.sqrt(
                weights @ away**2
            )
            table[k, i] = values[i, numbers[k]] - means[k, i]
    for j in numbers:
        variable = schema.variables[j]
        values[:, j] = on_grid(np.clip(values[:, j], variable.minimum, variable.maximum), variable)
        if variable.after is not None:
            _keep_waits(real, values, j, schema.index(variable.after), variable)


def _keep_waits(
    real: np.ndarray, values: np.ndarray, j: int, start: int, variable: Variable
) -> None:
    """Where the time since a start is the steadier, replace its extremes, and add it back."""
    rows = np.flatnonzero(~np.isnan(real[:, j] + real[:, start]))
    waits = real[rows, j] - real[rows, start]
    order = np.argsort(waits, kind="stable")
    if len(rows) >= 2 * MIN_CELL_SIZE and waits[order[2:-2]].std() < values[rows, j].std():
        low, high = tails(waits, replace(variable, kind="continuous"))
        waits[order[:2]], waits[order[-2:]] = max(-low.typical, 0), high.typical
        values[rows, j] = on_grid(values[rows, start] + waits, variable)


def _arm_means(cells: np.ndarray, arms: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(cells)
    return (np.bincount(arms, np.nan_to_num(cells)) / np.maximum(np.bincount(arms, seen), 1))[arms]


class Ranges(NamedTuple):
    """Three ranges of a number, each within the next. None tells an extreme value."""

    typical: Range  # what to expect of the two smallest values, and of the two largest
    observed: Range  # the least and the greatest to expect among as many people
    plausible: Range  # for values that nobody observed: half the range further, short of a wall


def ranges(cells: np.ndarray, variable: Variable) -> Ranges:
    """The ranges of these cells."""
    low, high = tails(cells, variable)
    reach = (high.end + low.end) / 2
    far = -min(low.end + reach, low.wall), min(high.end + reach, high.wall)
    ends = np.array([[-low.typical, high.typical], [-low.end, high.end], far])
    ends = np.clip(on_grid(ends, variable), variable.minimum, variable.maximum)
    return Ranges(*((low, high) for low, high in ends.tolist()))


def tails(cells: np.ndarray, variable: Variable) -> tuple[Tail, Tail]:
    """The tail of the negated values, and that of the values."""
    cells = np.sort(cells)
    if len(cells) < 2 * MIN_CELL_SIZE:  # nothing is inner, but for a value that three people share
        values, counts = np.unique(cells, return_counts=True)
        centre = float(values[counts.argmax()] if counts.max() >= MIN_CELL_SIZE else cells.mean())
        return Tail(np.array([-centre]), -centre), Tail(np.array([centre]), centre)
    return _tail(-cells[::-1], variable), _tail(cells, variable)


def _tail(cells: np.ndarray, variable: Variable) -> Tail:
    """Extrapolate the inner tail along four quantile plots, weighted by how straight they are.

    They are the uniform, exponential, normal and, unless values cross 0, the lognormal.
    """
    count, third, dated = len(cells), float(cells[-MIN_CELL_SIZE]), variable.kind == "date"
    wall = np.inf if dated else _natural_end(third)
    if cells[-1] == third:  # a ceiling, or else a large trial's coarse tail
        counts = np.r_[0, np.unique(cells, return_counts=True)[1]]
        ceiling = counts[-1] > max(counts[-2], MIN_CELL_SIZE + 2)
        return Tail(np.array([third]), third if ceiling else wall)
    plotted = int(min(np.clip(count / 2, 5, _PLOTTED), count - 4))
    inner, ranks = cells[-2 - plotted : -2], np.arange(plotted + 2, 2, -1)
    beyond = 2.625 * (np.arange(_POINTS, 0, -1) - 0.5) / _POINTS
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
    points = np.clip(weights @ points / weights.sum(), third, wall)
    middle = cells[count // 2]
    if third > 0 and variable.decimals and third - middle > _LONG * (middle - cells[2]):
        wall = np.inf  # a long tail of measurements is no scale, and dropout may hide more of it
    centre, spread = cells[2:-2].mean(), count * cells[2:-2].var()
    if (
        2 * np.mean((points - centre) ** 2 - (third - centre) ** 2)
        < _NEGLIGIBLE * (1 + 9 * dated) * spread
    ):
        # The spread does not need the tail, so nothing goes beyond the observed range.
        shared = (cells[:-2] == third).sum() >= MIN_CELL_SIZE
        below = third if shared else cells[cells < third].max(initial=cells[2])
        points = np.array([(third + below) / 2 - unit(variable) / 4 * (below < third)])
    return Tail(points, wall)


def _natural_end(third: float) -> float:
    """Where a scale would end above this value: at 0, or at the next power of ten."""
    return 0.0 if third <= 0 else float(10.0 ** max(np.ceil(np.log10(third)), 0))
