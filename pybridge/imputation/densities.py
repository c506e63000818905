"""Kernel densities of a variable's observed and imputed values."""

import numpy as np

_BINS = 200


def kernel_densities(observed: np.ndarray, imputed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Binned Gaussian kernel estimates, all with Silverman's bandwidth for the smaller group.

    `imputed` is (tables, cells). Returns a grid, and on it a row for the observed values and one
    for each table. The rows are densities up to one common factor.
    """
    every = np.r_[observed, imputed.ravel()]
    spread = min(every.std(), np.ptp(np.quantile(every, [0.25, 0.75])) / 1.34) or every.std()
    width = max(0.9 * spread * min(len(observed), imputed.shape[1]) ** -0.2, np.ptp(every) / _BINS)
    edges = np.linspace(every.min() - 2 * width, every.max() + 2 * width, _BINS + 1)
    at = (edges[1:] + edges[:-1]) / 2
    kernel = np.exp(-0.5 * np.square((at[:, None] - at) / width))
    return at, np.array([kernel @ np.histogram(x, edges)[0] / len(x) for x in (observed, *imputed)])
