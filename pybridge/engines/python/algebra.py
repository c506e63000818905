"""Compiled linear algebra for many small regressions.

A design here has one row per predictor and one column per person. With tens of predictors these
loops take under half the time of the BLAS calls that they stand for, and they need no copies.
"""

import numpy as np
from numba import uint64  # an unsigned index is never negative, so its loop vectorizes

from pybridge.base.compiled import compiled, summing

_CHUNK = 768  # people at most at a time, so that the rows in use stay in the nearest cache
_LINE = 8  # numbers in a cache line; loading across two lines takes twice as long
SAFE_PIVOT = 1e-9  # the share of a row's squares that must be new for Cholesky to be accurate


def aligned(rows: int, people: int) -> np.ndarray:
    """An empty design for at least this many people, whose rows are whole pairs of cache lines."""
    people += -people % (2 * _LINE)
    cells = np.empty(rows * people + _LINE)
    first = -(cells.ctypes.data // cells.itemsize) % _LINE
    return cells[first : first + rows * people].reshape(rows, people)


@summing
def cross_products(x: np.ndarray, weights: np.ndarray, first: int, gram: np.ndarray) -> None:
    """Set `gram` to the weighted cross-products of `x`, in the rows and columns from `first` on.

    Products are summed three rows by three, as many as the processor's registers hold.
    """
    size, people = x.shape
    sums = np.empty((size + 2, size + 2))  # with a margin for the blocks that overhang
    for k in range(sums.size):
        sums.flat[k] = 0
    scaled = np.empty((3, _CHUNK + _LINE))
    line = uint64(_LINE - np.int64(scaled.ctypes.data) // 8 % _LINE)  # where a cache line starts
    step = 32 * (people // (people // _CHUNK + 1) // 32 + 1)  # a short one costs nearly as much
    for start in range(0, people, step):
        at, count = uint64(start), uint64(min(step, people - start))
        for i in range(size - 1, first - 1, -3):
            for k in range(3):
                row = max(i - k, 0)
                for r in range(count):
                    scaled[k, line + r] = x[row, at + r] * weights[at + r]
            for j in range(i, -1, -3):
                j1, j2 = max(j - 1, 0), max(j - 2, 0)
                a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = 0.0
                for r in range(count):
                    a, b, c = scaled[0, line + r], scaled[1, line + r], scaled[2, line + r]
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
    total = np.empty(x.shape[1])
    for r in range(len(total)):
        total[r] = 0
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


def predict_at(
    x: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """As `predict`, for these people only, and to the same last digit."""
    if 3 * len(people) > x.shape[1]:  # everyone's, in a loop that vectorizes, is then sooner done
        return predict(x, rows, coefficients)[people]
    return _add_predictions(x, rows, coefficients, people, np.zeros(len(people)))


@compiled
def _add_predictions(
    x: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, people: np.ndarray, total: np.ndarray
) -> np.ndarray:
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
    root = np.empty((size, size))
    for i in range(size):
        for j in range(i):
            root[i, j] = 0
        for j in range(i, size):
            root[i, j] = gram[rows[i], rows[j]]
        for k in range(0, i - i % 4, 4):  # four earlier rows at a time, as the loops are short
            a, b, c, d = root[k, i], root[k + 1, i], root[k + 2, i], root[k + 3, i]
            for j in range(uint64(i), uint64(size)):
                first = a * root[k, j] + b * root[k + 1, j]
                root[i, j] -= first + (c * root[k + 2, j] + d * root[k + 3, j])
        for k in range(i - i % 4, i):
            a = root[k, i]
            for j in range(uint64(i), uint64(size)):
                root[i, j] -= a * root[k, j]
        if not root[i, i] > share * gram[rows[i], rows[i]]:
            return root[:0]
        scale = 1 / np.sqrt(root[i, i])
        for j in range(uint64(i), uint64(size)):
            root[i, j] *= scale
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


def least_squares(
    x: np.ndarray, weights: np.ndarray, residuals: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Regress `start @ x + residuals` on `x`: by Cholesky where that is safe, and else by QR.

    Returns the coefficients and the triangular factor. A row whose norm earlier rows explain to
    within `tolerance` is left out: it gets 0 as its coefficient and on the factor's diagonal.
    """
    gram, rows = np.empty((len(x), len(x))), np.arange(len(x))
    cross_products(x, weights, 0, gram)
    root = cholesky(gram, rows, SAFE_PIVOT)
    if len(root):
        return start + solve(root, x @ (weights * residuals)), root
    rest = np.vstack([x, predict(x, rows, start) + residuals]) * np.sqrt(weights)
    root = _gram_schmidt(rest, tolerance * np.sqrt(gram.diagonal()))
    root, projection = root[:, :-1].copy(), root[:, -1].copy()
    return back_solve(root, projection), root


@summing
def _gram_schmidt(rest: np.ndarray, least: np.ndarray) -> np.ndarray:
    """R of the QR factors of the rows, by modified Gram-Schmidt. The last is only projected.

    A row that has a norm of no more than `least` left is passed over.
    """
    root = np.zeros((len(least), len(rest)))
    for i in range(len(least)):
        norm = np.sqrt(dot(rest[i], rest[i]))
        if norm > least[i]:
            root[i, i] = norm
            for j in range(i + 1, len(rest)):
                share = dot(rest[i], rest[j]) / (norm * norm)
                for r in range(rest.shape[1]):
                    rest[j, r] -= share * rest[i, r]
                root[i, j] = share * norm
    return root


@summing
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product, over the length of `a`."""
    total = 0.0
    for r in range(len(a)):
        total += a[r] * b[r]
    return total
