"""Univariate microaggregation: margins and residuals as cells that each rest on several people."""

from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.design import SPIKE

_MAX_CELLS = 200  # of a margin or a pool of residuals
_MIN_HEAP = 8  # people who must share a value, unless it is a spike, for it to be kept exactly
_LARGE_HEAP = 16  # people, from which a heap is kept even if its neighbours are as common


class MarginCells(NamedTuple):
    """A distribution as ascending intervals with weights. A `point` cell is a point mass."""

    lower: np.ndarray
    upper: np.ndarray
    means: np.ndarray
    weights: np.ndarray
    point: np.ndarray
    meet: np.ndarray  # per pair of neighbours, whether one begins where the other ends

    @classmethod
    def exact(cls, values: np.ndarray, weights: np.ndarray) -> "MarginCells":
        """Every distinct value as a cell of its own."""
        point = np.ones(len(values), dtype=bool)
        return cls(values, values, values, weights, point, ~point[1:])


def microaggregate(
    values: np.ndarray,
    weights: np.ndarray,
    people: np.ndarray,
    own: np.ndarray,
    replaced: tuple[float, float] = (-np.inf, np.inf),
    step: float | None = None,
) -> MarginCells:
    """Microaggregate a distribution into cells of about four people, and never of one or two.

    `values` are distinct and sorted. One that many people have as their `own`, not by imputation,
    stays as it is, and the others are grouped. Values from the `replaced` ends outward are
    nobody's own, so they need no minimum size.

    The `step` between possible values asks for broad cells, for a map that curves within them.
    A value then stays only if it stands out, so chance ups and downs of a histogram are not kept.
    """
    total, spike = people.sum(), own >= max(SPIKE * own.sum(), MIN_CELL_SIZE) - 1e-9
    common, min_size = spike | (own >= _MIN_HEAP - 1e-9), max(MIN_CELL_SIZE + 1, total / _MAX_CELLS)
    sizes = np.full(len(values), min_size)
    if step is not None:
        beside = own * 0
        adjacent = np.diff(values) < 1.5 * step
        beside[1:] += adjacent * own[:-1] / 2
        beside[:-1] += adjacent * own[1:] / 2
        common &= spike | (own >= _LARGE_HEAP) | (own > beside + 2.5 * np.sqrt(own))
        shares = (np.cumsum(people) - people / 2) / total
        root = np.sqrt(total * shares * (1 - shares))  # cells are finer in the tails
        sizes = np.maximum(np.clip(2 * (own + beside), 1.6 * root, 2.6 * root), min_size)
    parted = _after_empty_stretch(values, people, max(min_size, np.sqrt(total) / 2))
    run = np.cumsum(common | parted | np.r_[True, common[:-1]]) - 1
    before = np.cumsum(filled := people / sizes) - filled
    before -= before[np.searchsorted(run, run)]
    last = np.maximum(np.floor(np.bincount(run, filled) + 1e-9) - 1, 0)
    piece = np.minimum(np.floor(before + 1e-9), last[run])
    starts = np.flatnonzero(np.r_[True, (np.diff(run) > 0) | (np.diff(piece) > 0)])
    # A value that several people share can leave the piece after it too few: that joins it.
    thin = np.add.reduceat(people, starts) < MIN_CELL_SIZE - 1e-9
    starts = starts[~(thin & np.r_[False, np.diff(run[starts]) == 0])]
    ends = np.r_[starts[1:], len(values)] - 1
    counts, totals = np.add.reduceat(people, starts), np.add.reduceat(weights, starts)
    means = np.add.reduceat(weights * values, starts) / np.maximum(totals, 1e-300)
    means = np.clip(means, values[starts], values[ends])
    point = common[starts]
    kept = (
        (counts >= MIN_CELL_SIZE - 1e-9)
        | (values[starts] >= replaced[1])
        | (values[ends] <= replaced[0])
    )
    if not kept.all() and kept.any():  # one or two people beside a common value join the nearest
        nearest = np.abs(means[~kept, None] - np.where(point, means, np.inf)).argmin(axis=1)
        totals += np.bincount(nearest, totals[~kept], len(totals))
        starts, ends, means, totals, point = (x[kept] for x in (starts, ends, means, totals, point))
    # Two cells meet halfway. Beside a point or a gap, a cell ends between its own two nearest
    # values, so that the space there, as above a detection limit's substitute, stays empty.
    halfway = (values[ends[:-1]] + values[starts[1:]]) / 2
    meet = ~point[:-1] & ~point[1:] & ~parted[starts[1:]]
    lower = np.minimum((values[starts] + values[np.minimum(starts + 1, ends)]) / 2, means)
    upper = np.maximum((values[ends] + values[np.maximum(ends - 1, starts)]) / 2, means)
    lower[1:][meet] = upper[:-1][meet] = halfway[meet]
    adjacent = values[starts[1:]] - values[ends[:-1]] < 1.5 * np.diff(values).min(initial=np.inf)
    for edges, side in ((lower[1:], ~point[1:]), (upper[:-1], ~point[:-1])):  # there is no space
        edges[adjacent & side] = halfway[adjacent & side]
    if len(means) > 1:  # an outer cell reaches as far as keeps its mean
        lower[0], upper[-1] = 2 * means[0] - upper[0], 2 * means[-1] - lower[-1]
    return MarginCells(lower, upper, means, totals, point, meet)


def _after_empty_stretch(values: np.ndarray, people: np.ndarray, size: float) -> np.ndarray:
    """The values that follow a space wider than a cell on each side together, as between humps."""
    through = np.cumsum(people)
    back, ahead = (
        through.searchsorted(through[:-1] - size),
        through.searchsorted(through[:-1] + size + 1),
    )
    inner = (through[:-1] > size) & (ahead < len(values))
    cells = values[:-1] - values[back] + values[np.minimum(ahead, len(values) - 1)] - values[1:]
    return np.r_[False, inner & (np.diff(values) > cells)]


def microaggregate_residuals(pools: np.ndarray) -> np.ndarray:
    """Fixed-size microaggregation: each row of sorted residuals as the means of equal groups."""
    count = pools.shape[1]
    groups = int(np.clip(count // MIN_CELL_SIZE, 1, _MAX_CELLS))
    cuts = np.linspace(0, count, groups + 1)
    totals = np.cumsum(np.pad(pools, ((0, 0), (1, 0))), axis=1)
    at_cuts = np.array([np.interp(cuts, np.arange(count + 1), row) for row in totals])
    return np.sort(np.diff(at_cuts, axis=1) * groups / count, axis=1)
