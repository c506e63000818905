"""How columns go together: their correlations despite gaps, and which of them others determine."""

import numpy as np


def correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pearson's correlation of each row of `a` with each row of `b`, where neither is NaN."""
    x, in_x = centred(a)
    y, in_y = (x, in_x) if b is a else centred(b)
    with np.errstate(invalid="ignore", divide="ignore"):
        n, sum_x, sum_y = in_x @ in_y.T, x @ in_y.T, in_x @ y.T
        square_x, square_y = x**2 @ in_y.T, in_x @ (y**2).T
        spread_x, spread_y = square_x - sum_x**2 / n, square_y - sum_y**2 / n
        varies = (spread_x > 1e-12 * square_x) & (spread_y > 1e-12 * square_y)
        r = (x @ y.T - sum_x * sum_y / n) / np.sqrt(spread_x * spread_y)
    return np.where(varies, r.clip(-1, 1), np.nan)


def centred(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row less its mean, with 0 where it is missing; and the indicator of being observed."""
    seen = ~np.isnan(rows)
    filled = np.where(seen, rows, 0)
    means = filled.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    return (filled - means[:, None]) * seen, seen.astype(float)


def undetermined(gram: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """Per column, whether those before it leave more than `floor` of its sum of squares."""
    rest, kept = gram.copy(), np.zeros(len(gram), dtype=bool)
    for j, least in enumerate(np.broadcast_to(floor, len(gram))):
        if rest[j, j] > least:
            kept[j] = True
            rest -= np.outer(rest[j], rest[j] / rest[j, j])
    return kept


def solve_scaled(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve normal equations in any units. Columns that repeat each other share their effect."""
    scale = np.sqrt(np.diag(gram))
    scale[scale == 0] = 1
    balanced = gram / np.outer(scale, scale) + 1e-11 * np.eye(len(gram))
    return (np.linalg.solve(balanced, (right.T / scale).T).T / scale).T


def strongest_first(strengths: np.ndarray) -> np.ndarray:
    """Their indices from the largest down. Ties keep their order, whatever the rounding error."""
    return np.argsort(-strengths.round(9), kind="stable")
