"""Quantile mapping: the monotone function that gives latent draws a variable's distribution."""

import numpy as np

from pybridge.privacy.microaggregation import MarginCells
from pybridge.privacy.tails import Range
from pybridge.synth.margins import QuantileCurve

_TAIL = 0.12  # the share of people along whom the map's slope is carried outward
_SWEEPS = 2


def quantile_map(
    latent: np.ndarray, weights: np.ndarray, cells: MarginCells, bounds: Range, reach: Range
) -> QuantileCurve:
    """The map under which these sorted draws have each cell's share and mean.

    It is flat on a point cell and otherwise linear between the cells' centres, so it is nearly a
    straight line where the draws already have the right shape. It goes on beyond the draws, as far
    as `reach`, although they themselves are kept within `bounds`.
    """
    through = np.cumsum(weights) / weights.sum()
    edges = np.r_[0, np.cumsum(cells.weights)] / cells.weights.sum()
    padded, widths = np.r_[0, through], np.maximum(np.diff(edges), 1e-12)

    def cell_means(values: np.ndarray) -> np.ndarray:
        totals = np.r_[0, np.cumsum(weights * values)] / weights.sum()
        return np.diff(np.interp(edges, padded, totals)) / widths

    cuts = np.interp(edges, through - weights / weights.sum() / 2, latent)
    centres, point = np.clip(cell_means(latent), cuts[:-1], cuts[1:]), cells.point
    x = np.column_stack([cuts[:-1], centres, cuts[1:]])
    y = np.column_stack([cells.lower, cells.means, cells.upper])
    sharp = np.r_[False, ~cells.meet, False]  # the cuts that keep a knot on each side
    knots = np.column_stack([sharp[:-1], ~point | (len(point) == 1), sharp[1:]])
    # Each end goes on at the slope between the outer cell and one that is further in.
    ends = []
    low, high = np.searchsorted(edges[1:], [_TAIL, 1 - _TAIL]).tolist()
    for outer, inner, limit in (
        (0, min(max(low, 1), len(point) - 1), reach[0]),
        (-1, max(min(high, len(point) - 2), 0), reach[1]),
    ):
        rise, run = cells.means[outer] - cells.means[inner], centres[outer] - centres[inner]
        if point[outer] or rise * run <= 0:
            ends.append((cuts[outer], cells.means[outer]))
        else:
            ends.append((centres[outer] + (limit - cells.means[outer]) * run / rise, limit))
    along = np.maximum.accumulate(np.r_[min(ends[0][0], centres[0]), x[knots], ends[1][0]])

    def curve() -> QuantileCurve:
        values = np.clip(np.r_[ends[0][1], y[knots], ends[1][1]], *reach)
        return QuantileCurve(along, np.maximum.accumulate(values))

    for _ in range(0 if point.all() else _SWEEPS):
        found = cell_means(np.clip(np.interp(latent, along, curve().y), *bounds))
        y[:, 1] = np.clip(y[:, 1] + (cells.means - found) * ~point, cells.lower, cells.upper)
    return curve()
