"""Bases for a curved effect: orthogonal polynomials, B-splines and natural cubic splines.

Each has the columns that R's function of the same name has, so that coefficients can be compared.
"""

from collections.abc import Sequence

import numpy as np

from pybridge.base.errors import InputError

_MOST = 50  # columns


def poly(x: np.ndarray, degree: int = 1, raw: bool = False) -> np.ndarray:
    """Orthonormal polynomials of degrees 1 to `degree`, or with `raw` the plain powers."""
    powers = np.arange(_count("degree", degree, 1) + 1)
    if raw:
        return x[:, None] ** powers[1:]
    if len(np.unique(x)) <= degree:
        raise InputError("the degree must be below the number of distinct values.")
    basis, triangle = np.linalg.qr(((x - x.mean()) / x.std())[:, None] ** powers)
    return (basis * np.sign(triangle.diagonal()))[:, 1:]


def bs(
    x: np.ndarray, df: int | None = None, knots: Sequence[float] | None = None, degree: int = 3
) -> np.ndarray:
    """B-splines (de Boor 1978), less the first. `df` puts the inner knots at quantiles."""
    degree = _count("degree", degree, 1)
    inner = 0 if df is None else _count("df", df, degree) - degree
    return _splines(x, inner, knots, degree, x)


def ns(x: np.ndarray, df: int | None = None, knots: Sequence[float] | None = None) -> np.ndarray:
    """Natural cubic splines: the cubic B-splines that have no curvature at either end."""
    inner = 0 if df is None else _count("df", df, 1) - 1
    curvature = _splines(x, inner, knots, 3, np.array([x.min(), x.max()]), derivative=2)
    return _splines(x, inner, knots, 3, x) @ np.linalg.qr(curvature.T, "complete")[0][:, 2:]


def _splines(
    x: np.ndarray,
    count: int,
    knots: Sequence[float] | None,
    degree: int,
    at: np.ndarray,
    derivative: int = 0,
) -> np.ndarray:
    from scipy.interpolate import BSpline

    quantiles = np.linspace(0, 1, count + 2)[1:-1]
    inner = np.quantile(x, quantiles) if knots is None else np.sort(np.ravel(knots).astype(float))
    if not x.min() < x.max() or ((inner <= x.min()) | (inner >= x.max())).any():
        raise InputError("the knots must lie inside the range of the values. Use fewer.")
    every = np.r_[[x.min()] * (degree + 1), inner, [x.max()] * (degree + 1)]
    return BSpline(every, np.eye(len(inner) + degree + 1), degree)(at, derivative)[:, 1:]


def _count(name: str, value: int, least: int) -> int:
    if value not in range(least, _MOST + 1):
        raise InputError(f"`{name}` must be a whole number from {least} to {_MOST}.")
    return int(value)
