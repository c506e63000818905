"""The Box-Cox transformation."""

import numpy as np

SPIKE = 0.15


def has_spike(cells: np.ndarray) -> bool:
    """Whether many people share one value, as at a floor or in a count with many zeros."""
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max() > SPIKE * counts.sum())
