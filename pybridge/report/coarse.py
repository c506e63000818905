"""Summaries in which nothing rests on one or two people. All that a report shows of data is here.

They are applied to the synthetic table too, since it may be a copy of the real one.
"""

import numpy as np

from pybridge.analysis.survival import kaplan_meier
from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_SUMMARY_SIZE
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts

FEW, HIDDEN = f"<{MIN_CELL_SIZE}", "·"


def round_steps(low: float, high: float, count: int, whole: bool = False) -> np.ndarray:
    """Evenly spaced round numbers from at most `low` to at least `high`."""
    from matplotlib.ticker import MaxNLocator

    locator = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    return np.asarray(locator.tick_values(low, high if high > low else low + 1))


def bins(cells: np.ndarray, whole: bool = False) -> np.ndarray | None:
    """Round edges with three or more of the values in every bin, once the tails are clipped in."""
    if len(cells) < 2 * MIN_CELL_SIZE:
        return None
    ordered, tail = np.sort(cells), max(MIN_CELL_SIZE, len(cells) // 200)
    count = int(np.clip(np.sqrt(len(cells)), 5, 28))
    edges = round_steps(ordered[tail - 1], ordered[-tail], count, whole)
    if whole:
        edges = np.append(edges, 2 * edges[-1] - edges[-2]) - 0.5
    totals = np.cumsum(binned(cells, edges))
    first, last = int(np.count_nonzero(totals == 0)), int(totals.searchsorted(len(cells)))
    kept, so_far = [first], 0
    for at in range(first, last):
        if totals[at] - so_far >= MIN_CELL_SIZE and len(cells) - totals[at] >= MIN_CELL_SIZE:
            kept.append(at + 1)
            so_far = totals[at]
    return edges[[*kept, last + 1]]


def binned(cells: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The count in each bin. The outer two also hold what lies beyond them."""
    return np.bincount(edges[1:-1].searchsorted(cells, "right"), minlength=len(edges) - 1)


def telling(cells: np.ndarray) -> bool:
    """Whether a summary would tell of a person: too few values, or all but one or two equal."""
    if len(cells) < MIN_SUMMARY_SIZE:
        return True
    return 0 < len(cells) - int(np.unique(cells, return_counts=True)[1].max()) < MIN_CELL_SIZE


def mean_and_sd(cells: np.ndarray) -> tuple[float, float]:
    """Of the values present; NaN where they would be `telling`."""
    cells = cells[~np.isnan(cells)]
    return (np.nan, np.nan) if telling(cells) else (cells.mean(), cells.std(ddof=1))


def count_texts(counts: np.ndarray) -> list[str]:
    """Counts as "n (%)". One or two is hidden, with another cell if the total would give it."""
    few = (counts > 0) & (counts < MIN_CELL_SIZE)
    texts = [
        FEW if f else f"{n:,} ({n / max(counts.sum(), 1):.0%})"
        for n, f in zip(counts, few, strict=True)
    ]
    others = np.flatnonzero(counts >= MIN_CELL_SIZE)
    if few.sum() == 1 and len(others):
        texts[others[counts[others].argmin()]] = HIDDEN
    return texts


def level_groups(real: Profile, j: int, most: int) -> tuple[list[str], np.ndarray]:
    """The labels to show, and each level's place among them. Rare and surplus ones are "other"."""
    counts, levels = real[level_counts][j], real.schema.variables[j].levels
    shown = np.sort(
        np.argsort(-counts, kind="stable")[: min(most, (counts >= MIN_CELL_SIZE).sum())]
    )
    place = np.full(len(levels), len(shown))
    place[shown] = np.arange(len(shown))
    return [str(levels[k]) for k in shown] + ["(other)"] * (len(shown) < len(levels)), place


def survival(
    time: np.ndarray, event: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The curve at those round times between which it falls by three events or more, or none."""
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
