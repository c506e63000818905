"""Rank statistics."""

import numpy as np


def share_below(ordered: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The mid-distribution function (ridits, placements) of the sorted `ordered`, at each cell.

    It is the share of `ordered` that lies below the cell, with ties counted as half.
    """
    below = np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right")
    return below / (2 * len(ordered))
