"""Linear algebra that several layers share: correlations, cross-products, normal equations."""

from contextlib import suppress

import numpy as np


def correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pairwise-complete Pearson correlations of each row of `a` with each row of `b`.

    Written by hand, as pandas loops over the pairs where this multiplies matrices.
    """
    x, in_x = centred(a.T).T, 1.0 - np.isnan(a)
    y, in_y = (x, in_x) if b is a else (centred(b.T).T, 1.0 - np.isnan(b))
    with np.errstate(invalid="ignore", divide="ignore"):
        n, sum_x, sum_y = in_x @ in_y.T, x @ in_y.T, in_x @ y.T
        square_x, square_y = x**2 @ in_y.T, in_x @ (y**2).T
        spread_x, spread_y = square_x - sum_x**2 / n, square_y - sum_y**2 / n
        varies = (spread_x > 1e-12 * square_x) & (spread_y > 1e-12 * square_y)
        r = (x @ y.T - sum_x * sum_y / n) / np.sqrt(spread_x * spread_y)
    return np.where(varies, r.clip(-1, 1), np.nan)


def centred(x: np.ndarray) -> np.ndarray:
    """Each column less the mean of its observed cells, with 0 for NaN: mean imputation."""
    observed = ~np.isnan(x)
    filled = np.where(observed, x, 0.0)
    filled -= filled.sum(axis=0) / np.maximum(observed.sum(axis=0), 1)
    filled *= observed
    return filled


def weighted_gram(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted cross-products X'WX, for weights that are not negative."""
    if x.dtype == float and len(weights) and weights.min() == weights.max():
        return x.T @ x * weights[0]
    root = x * np.sqrt(weights)[:, None]  # a matrix times its own transpose costs BLAS half
    return root.T @ root


def not_aliased(gram: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """Which columns are not aliased, from their Gram matrix, by the sweep operator.

    A column is kept if its residual sum of squares on the kept earlier ones exceeds `floor`.
    """
    with suppress(np.linalg.LinAlgError):  # Cholesky's pivots are those sums, if all are kept
        if (clear := np.linalg.cholesky(gram).diagonal() ** 2 > 2 * floor).all():
            return clear
    rest, kept = gram.copy(), np.zeros(len(gram), dtype=bool)
    for j, least in enumerate(np.broadcast_to(floor, len(gram))):
        if rest[j, j] > least:
            kept[j] = True
            rest -= np.outer(rest[j], rest[j] / rest[j, j])
    return kept


def solve_scaled(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve normal equations, after scaling them to a unit diagonal and adding a tiny ridge.

    The answer does not depend on units, and collinear columns share their effect.
    """
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    balanced = gram / (scale[:, None] * scale)
    balanced.flat[:: len(gram) + 1] += 1e-11
    return (np.linalg.solve(balanced, (right.T / scale).T).T / scale).T


def descending_order(strengths: np.ndarray, most: int | None = None) -> np.ndarray:
    """The indices of the `most` greatest values, in order. Ties up to rounding keep theirs."""
    keys = -strengths.round(9)
    if most is None or most >= len(keys):
        return np.argsort(keys, kind="stable")
    near = np.flatnonzero(~(keys > np.partition(keys, most)[most]))
    return near[np.argsort(keys[near], kind="stable")[:most]]


def with_eigenvalues_within(matrix: np.ndarray, low: float, high: float) -> np.ndarray:
    """The nearest symmetric matrix whose eigenvalues lie between these limits."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.clip(values, low, high)) @ vectors.T
