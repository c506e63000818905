"""Contrasts for factors, and the check for constant and collinear predictors, as in mice."""

import numpy as np

MIN_VARIANCE = 1e-4  # mice leaves out a predictor that varies no more than this
MIN_EIGENVALUE = 1e-4  # and others, until the smallest eigenvalue is this share of the largest
_ROUNDING = 1e-10


def contrasts(levels: int, ordered: bool) -> np.ndarray:
    """The design columns of each level, (levels, levels - 1), as R's default contrasts."""
    if not ordered:
        return np.eye(levels)[:, 1:]
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, levels), levels - 1)
    basis, triangle = np.linalg.qr(powers)
    return (basis * np.sign(triangle.diagonal()))[:, 1:]


def independent(covariance: np.ndarray, share: float = _ROUNDING) -> np.ndarray:
    """The indices of the predictors that vary, and that together are not collinear.

    While the smallest eigenvalue of their correlations is under `share` of the largest, the one
    that weighs most in its direction goes, and of equals the last. R/predictors.R applies
    the same rule within mice.
    """
    kept = np.flatnonzero(covariance.diagonal() > MIN_VARIANCE)
    while len(kept) > 1:
        spread = np.sqrt(covariance.diagonal()[kept])
        values, vectors = np.linalg.eigh(covariance[np.ix_(kept, kept)] / np.outer(spread, spread))
        if values[0] >= share * values[-1]:
            break
        weights = np.square(vectors[:, values <= values[0] + _ROUNDING * values[-1]]).sum(axis=1)
        kept = np.delete(kept, np.flatnonzero(weights >= weights.max() - _ROUNDING)[-1])
    return kept
