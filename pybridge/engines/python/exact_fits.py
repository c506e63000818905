"""Least squares and predictions with R's own rounding, for a model that fits exactly.

Such a model's residuals are rounding error, which then decides between donors who are equally near.
"""

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dnrm2


def householder_fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and residuals, by Householder's QR in LINPACK's order of operations.

    `x` has a row per predictor, and full rank (Dongarra et al. 1979, chapter 9).
    """
    x, y, diagonal = x.copy(), y.copy(), np.empty(len(x))

    def reflect(k: int, vector: np.ndarray) -> None:
        vector[k:] = daxpy(x[k, k:], vector[k:], a=-ddot(x[k, k:], vector[k:]) / x[k, k])

    for k in range(len(x)):
        norm = np.copysign(dnrm2(x[k, k:]), x[k, k])
        x[k, k:] *= 1 / norm
        x[k, k], diagonal[k] = x[k, k] + 1, -norm
        for vector in (*x[k + 1 :], y):
            reflect(k, vector)
    coefficients, y[: len(x)] = y[: len(x)].copy(), 0
    for k in reversed(range(len(x))):
        coefficients[k] /= diagonal[k]
        if k:
            coefficients[:k] = daxpy(x[k, :k], coefficients[:k], a=-coefficients[k])
        reflect(k, y)
    return coefficients, y


def predict_extended(
    x: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """As `predict_at`, but summed in extended precision, as by R's own matrix product."""
    terms = coefficients[:, None] * x[np.ix_(rows, people)]
    return terms.astype(np.longdouble).cumsum(axis=0)[-1].astype(float)
