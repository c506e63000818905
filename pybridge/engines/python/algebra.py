"""Compiled linear algebra for many small regressions.

A design here has one row per predictor and one column per person. With tens of predictors these
loops take under half the time of the BLAS calls that they stand for, and they need no copies.
"""

import numpy as np
from numba import int64, uint64  # an unsigned index is never negative, so its loop vectorizes

from pybridge.base.compiled import compiled, summing

_CHUNK = 768  # people at most at a time, so that the rows in use stay in the nearest cache
_SAFE_PIVOT = 1e-9  # the share of a row's squares that must be new for Cholesky to be accurate


@summing
def cross_products(x: np.ndarray, weights: np.ndarray, first: int, gram: np.ndarray) -> None:
    """Set `gram` to the weighted cross-products of `x`, in the rows and columns from `first` on.

    Products are summed three rows by three, as many as the processor's registers hold.
    """
    size, people = x.shape
    sums = np.zeros((size + 2, size + 2))  # with a margin for the blocks that overhang
    scaled = np.empty((3, _CHUNK))
    step = 32 * (people // (people // _CHUNK + 1) // 32 + 1)  # a short one costs nearly as much
    for start in range(0, people, step):
        at, count = uint64(start), uint64(min(step, people - start))
        for i in range(size - 1, first - 1, -3):
            for k in range(3):
                row = max(i - k, 0)
                for r in range(count):
                    scaled[k, r] = x[row, at + r] * weights[at + r]
            for j in range(i, -1, -3):
                j1, j2 = max(j - 1, 0), max(j - 2, 0)
                a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = 0.0
                for r in range(count):
                    a, b, c = scaled[0, r], scaled[1, r], scaled[2, r]
                    u, v, w = x[j, at + r], x[j1, at + r], x[j2, at + r]
                    a0, a1, a2 = a0 + a * u, a1 + a * v, a2 + a * w
                    b0, b1, b2 = b0 + b * u, b1 + b * v, b2 + b * w
                    c0, c1, c2 = c0 + c * u, c1 + c * v, c2 + c * w
                for k, block in enumerate(((a0, a1, a2), (b0, b1, b2), (c0, c1, c2))):
                    sums[i + 2 - k, j + 2] += block[0]
                    sums[i + 2 - k, j + 1] += block[1]
                    sums[i + 2 - k, j] += block[2]
    for i in range(first, size):
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = sums[i + 2, j + 2]


@compiled
def predict(x: np.ndarray, rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The linear predictor from these rows of `x`. Unlike BLAS, it keeps equal people tied."""
    total = np.zeros(x.shape[1])
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):
        a, b, c, d = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        s, t, u, v = x[rows[k]], x[rows[k + 1]], x[rows[k + 2]], x[rows[k + 3]]
        for r in range(len(total)):
            total[r] += (a * s[r] + b * t[r]) + (c * u[r] + d * v[r])
    for k in range(whole, len(rows)):
        a, s = coefficients[k], x[rows[k]]
        for r in range(len(total)):
            total[r] += a * s[r]
    return total


@compiled
def predict_at(
    x: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """As `predict`, for these people only, and to the same last digit."""
    total = np.zeros(len(people))
    if 3 * len(people) > x.shape[1]:  # everyone's, in a loop that vectorizes, is then sooner done
        everyone = predict(x, rows, coefficients)
        for i in range(len(people)):
            total[i] = everyone[uint64(people[i])]
        return total
    whole = len(rows) - len(rows) % 4
    for k in range(0, whole, 4):
        a, b, c, d = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        s, t, u, v = x[rows[k]], x[rows[k + 1]], x[rows[k + 2]], x[rows[k + 3]]
        for i in range(len(people)):
            r = uint64(people[i])
            total[i] += (a * s[r] + b * t[r]) + (c * u[r] + d * v[r])
    for k in range(whole, len(rows)):
        a, s = coefficients[k], x[rows[k]]
        for i in range(len(people)):
            total[i] += a * s[uint64(people[i])]
    return total


@summing
def cholesky(gram: np.ndarray, rows: np.ndarray, share: float) -> np.ndarray:
    """The upper triangular R with R'R = `gram` in these rows and columns.

    It is empty if earlier rows leave no more than `share` of a row's sum of squares unexplained.
    """
    size = len(rows)
    root = np.zeros((size, size))
    for i in range(size):
        for j in range(i, size):
            root[i, j] = gram[rows[i], rows[j]]
    for i in range(size):
        if not root[i, i] > share * gram[rows[i], rows[i]]:
            return np.zeros((0, 0))
        scale = 1 / np.sqrt(root[i, i])
        for j in range(uint64(i), uint64(size)):
            root[i, j] *= scale
        for k in range(i + 1, size):
            factor = root[i, k]
            for j in range(uint64(k), uint64(size)):
                root[k, j] -= factor * root[i, j]
    return root


@summing
def back_solve(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The solution of R b = `right`, with 0 where R's diagonal is 0."""
    solution = np.empty(len(right))
    for i in range(len(right) - 1, -1, -1):
        rest = right[i]
        for j in range(uint64(i + 1), uint64(len(right))):
            rest -= root[i, j] * solution[j]
        solution[i] = rest / root[i, i] if root[i, i] else 0.0
    return solution


@summing
def solve(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The solution of R'R b = `right`."""
    rest = right.copy()
    for i in range(len(right)):
        rest[i] = value = rest[i] / root[i, i] if root[i, i] else 0.0
        for j in range(uint64(i + 1), uint64(len(right))):
            rest[j] -= root[i, j] * value
    return back_solve(root, rest)


@summing
def least_squares(
    x: np.ndarray, weights: np.ndarray, residuals: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Regress `start @ x + residuals` on `x`: by Cholesky where that is safe, and else by QR.

    Returns the coefficients and the triangular factor. A row whose norm earlier rows explain to
    within `tolerance` is left out: it gets 0 as its coefficient and on the factor's diagonal.
    """
    size, people = x.shape
    gram, rows = np.empty((size, size)), np.arange(size)
    cross_products(x, weights, int(int64(0)), gram)  # a plain 0 would be compiled as a new case
    root = cholesky(gram, rows, _SAFE_PIVOT)
    if len(root):
        weighted, score = np.empty(people), np.empty(size)
        for r in range(people):
            weighted[r] = weights[r] * residuals[r]
        for i in range(size):
            score[i] = dot(x[i], weighted)
        coefficients = solve(root, score)
        for i in range(size):
            coefficients[i] += start[i]
        return coefficients, root

    rest, response = np.empty((size, people)), predict(x, rows, start)
    for r in range(people):
        scale = np.sqrt(weights[r])
        response[r] = (response[r] + residuals[r]) * scale
        for i in range(size):
            rest[i, r] = x[i, r] * scale
    root, projection = np.zeros((size, size)), np.zeros(size)
    for i in range(size):  # modified Gram-Schmidt, which takes the rows in their order
        norm = np.sqrt(dot(rest[i], rest[i]))
        if norm > tolerance * np.sqrt(gram[i, i]):
            root[i, i] = norm
            for j in range(i + 1, size):
                root[i, j] = _project_out(rest[i], norm, rest[j])
            projection[i] = _project_out(rest[i], norm, response)
    return back_solve(root, projection), root


@summing
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product, over the length of `a`."""
    total = 0.0
    for r in range(len(a)):
        total += a[r] * b[r]
    return total


@summing
def _project_out(direction: np.ndarray, norm: float, vector: np.ndarray) -> float:
    """Take from `vector` its part along `direction`, and return that part's signed length."""
    share = dot(direction, vector) / (norm * norm)
    for r in range(len(vector)):
        vector[r] -= share * direction[r]
    return share * norm
