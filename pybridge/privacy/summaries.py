"""Histograms, means and survival curves, coarsened so that nothing rests on one or two people.

Pages apply them to the synthetic table too, since it may be a copy of the real one.
"""

import numpy as np

from pybridge.analysis.survival import kaplan_meier
from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_SUMMARY_SIZE
from pybridge.privacy.suppression import is_small_cell


def round_steps(low: float, high: float, count: int, whole: bool = False) -> np.ndarray:
    """Evenly spaced round numbers from at most `low` to at least `high`."""
    from matplotlib.ticker import MaxNLocator

    locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    return np.asarray(locator.tick_values(low, high if high > low else low + 1))


def bin_edges(cells: np.ndarray, whole: bool = False) -> np.ndarray | None:
    """Round histogram edges, merged until every bin reaches the minimum cell size.

    The tails count in the outer bins (top- and bottom-coding). None if the values are too few.
    """
    if len(cells) < 2 * MIN_CELL_SIZE:
        return None
    ordered, tail = np.sort(cells), max(MIN_CELL_SIZE, len(cells) // 200)
    count = int(np.clip(np.sqrt(len(cells)), 5, 28))
    edges = round_steps(ordered[tail - 1], ordered[-tail], count, whole)
    if whole:
        edges = np.append(edges, 2 * edges[-1] - edges[-2]) - 0.5
    totals = np.cumsum(bin_counts(cells, edges))
    first, last = int(np.count_nonzero(totals == 0)), int(totals.searchsorted(len(cells)))
    kept, so_far = [first], 0
    for at in range(first, last):
        if totals[at] - so_far >= MIN_CELL_SIZE and len(cells) - totals[at] >= MIN_CELL_SIZE:
            kept.append(at + 1)
            so_far = totals[at]
    return edges[[*kept, last + 1]]


def bin_counts(cells: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The count in each bin. The outer two also hold what lies beyond them."""
    return np.bincount(edges[1:-1].searchsorted(cells, "right"), minlength=len(edges) - 1)


def is_disclosive(cells: np.ndarray) -> bool:
    """Whether a summary would reveal a person: too few values, or all but one or two equal."""
    if len(cells) < MIN_SUMMARY_SIZE:
        return True
    return bool(is_small_cell(len(cells) - int(np.unique(cells, return_counts=True)[1].max())))


def mean_and_sd(cells: np.ndarray) -> tuple[float, float]:
    """The mean and SD of the observed values, or NaN where they would be disclosive."""
    cells = cells[~np.isnan(cells)]
    return (np.nan, np.nan) if is_disclosive(cells) else (cells.mean(), cells.std(ddof=1))


def survival_curve(
    time: np.ndarray, event: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The Kaplan-Meier curve, coarsened: its times and its survival probabilities.

    It keeps the times of `grid` between which the events are none, or reach the minimum cell size.
    """
    events = np.sort(time[event == 1]).searchsorted(grid, "right")
    at_risk = len(time) - np.sort(time).searchsorted(grid, "right")
    kept, so_far = [], 0
    for at in np.flatnonzero(at_risk >= MIN_CELL_SIZE):
        if events[at] - so_far >= MIN_CELL_SIZE:
            kept.append(at)
            so_far = events[at]
    level = np.flatnonzero((events == so_far) & (at_risk >= MIN_CELL_SIZE))
    if len(level) and events[-1] == so_far:  # nothing more happens, so the curve runs on flat
        kept.append(level[-1])
    return np.r_[grid[0], grid[kept]], np.r_[1, kaplan_meier(time, event, grid[kept])]
