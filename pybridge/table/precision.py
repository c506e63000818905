"""The decimals that numbers were recorded to."""

import numpy as np

_DIGITS = 15  # that a float always gives back


def precision(x: np.ndarray) -> int:
    """The decimals that numbers were recorded to, ignoring float error as in 87.9999999."""
    size = np.abs(x)
    if not size.any():
        return 0
    full = min(max(_DIGITS + 2 - int(np.log10(size.max())), 0), 300)
    first = max(-int(np.log10(size.max())) - 1, 0)
    for decimals in range(first, full - 2):
        if all(_rounded(part, decimals) for part in (x[:50], x)):
            return decimals
    return full


def _rounded(x: np.ndarray, decimals: int) -> bool:
    noise = np.minimum(2e-7 * np.abs(x), 1e-3 * 10.0**-decimals) + 1e-12 * 10.0**-decimals
    return bool((np.abs(x - x.round(decimals)) <= noise).all())


def to_precision(x: np.ndarray, decimals: int) -> np.ndarray:
    """Numbers rounded, except where the decimals are more than a float holds."""
    return np.where(np.abs(x) < 10.0 ** (_DIGITS - decimals), x.round(decimals) + 0.0, x)


def rounding_unit(cells: np.ndarray, decimals: int) -> float:
    """The last recorded decimal of a column, which has at most these decimals."""
    return 10.0 ** -(decimals if decimals < _DIGITS else precision(cells[~np.isnan(cells)]))
