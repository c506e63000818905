"""Small pieces of inference that several packages share."""

import numpy as np

Z = 1.959963984540054  # the normal quantile of a 95% interval
# The standard error of a log ratio that shows separation. With one event in each arm it is 1.4.
DIVERGED = 20


def share_below(ordered: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The mid-distribution function (ridits, placements) of the sorted `ordered`, at each cell.

    It is the share of `ordered` that lies below the cell, with ties counted as half.
    """
    below = np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right")
    return below / (2 * len(ordered))
