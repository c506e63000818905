"""The predictors that a model can use at one visit: those that vary and are not collinear.

pybridge's rule is `pybridge.engines.predictors.independent`. mice's own differs in three ways. It
drops a predictor that correlates 0.99 with the target, and all of them if the target hardly varies.
And once it has dropped one for collinearity, it still consults the eigenvectors of the whole set.
"""

import numpy as np
from scipy.linalg import eigh

from pybridge.base.compiled import compiled
from pybridge.engines.predictors import MIN_EIGENVALUE, MIN_VARIANCE, independent
from pybridge.engines.protocol import BY_ROUNDING
from pybridge.engines.python.algebra import cholesky
from pybridge.engines.python.target import Target

_MAX_CORRELATION = 0.99
_TIED = 1e-7  # eigenvalues or loadings as close as this are put in order by rounding


def usable(target: Target) -> np.ndarray:
    """The rows of the target's predictors that its model uses, with the intercept's first."""
    as_mice = target.chains.as_mice
    rows = _varying(target.gram, target.predictors, target.response if as_mice else -1)
    if _clearly_independent(target.gram, rows):
        return rows
    moments = target.gram[np.ix_(rows, rows)]
    centred = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
    if not as_mice:
        kept = independent(centred / max(moments[0, 0] - 1, 1), MIN_EIGENVALUE)
        return np.append(0, rows[1:][kept])
    spread = np.sqrt(centred.diagonal())
    kept, tied = _as_mice_keeps(centred / np.outer(spread, spread))
    if tied:
        target.warnings.add(BY_ROUNDING)
        kept, _ = _as_mice_keeps(_r_correlations(target.x[np.ix_(rows[1:], target.donors)]))
    return np.append(0, rows[1:][kept])


def _as_mice_keeps(correlations: np.ndarray) -> tuple[np.ndarray, bool]:
    """The indices of the predictors that mice keeps, and whether rounding had a say."""
    values, vectors = eigh(correlations, driver="evr", check_finite=False)  # R's routine
    kept, tied = list(range(len(values))), False
    for k in range(int((values < MIN_EIGENVALUE * values[-1]).sum())):
        loadings = np.abs(vectors[:, k])
        tied |= min(values[k + 1] - values[k], np.diff(np.sort(loadings))[-1]) < _TIED
        if (place := loadings.argmax()) < len(values) - k:
            del kept[place]
    return np.array(kept, dtype=int), tied


def _r_correlations(x: np.ndarray) -> np.ndarray:
    """R's `cor` of the rows of `x`, to the last digit: its sums are in extended precision."""
    long, count = x.astype(np.longdouble), x.shape[1]
    means = long.cumsum(axis=1)[:, -1:] / count
    means += (long - means).cumsum(axis=1)[:, -1:] / count
    long -= means.astype(float)
    covariance = (long @ long.T / (count - 1)).astype(float)
    spread = np.sqrt(covariance.diagonal())
    correlations = (covariance / np.outer(spread, spread)).clip(-1, 1)
    np.fill_diagonal(correlations, 1)
    return correlations


@compiled
def _varying(gram: np.ndarray, rows: np.ndarray, response: int) -> np.ndarray:
    """The rows that vary enough. Given the `response`, those that pass mice's checks against it."""
    kept, size, count = rows.copy(), 1, gram[0, 0]
    least = MIN_VARIANCE * max(count - 1, 1)
    own = gram[response, response] - gram[0, response] ** 2 / count if response >= 0 else np.inf
    for row in rows[1:]:
        squares = gram[row, row] - gram[0, row] ** 2 / count
        if squares > least and own >= least:
            shared = gram[row, response] - gram[0, row] * gram[0, response] / count
            if response < 0 or shared < _MAX_CORRELATION * np.sqrt(squares * own):
                kept[size], size = row, size + 1
    return kept[:size]


@compiled
def _clearly_independent(gram: np.ndarray, rows: np.ndarray) -> bool:
    """Whether neither rule would find these rows collinear, shown without finding eigenvalues.

    No eigenvalue exceeds a matrix's Frobenius norm, and all exceed t if subtracting t from the
    diagonal leaves a matrix that Cholesky's method can factor.
    """
    size, count = len(rows) - 1, gram[0, 0]
    means, scales, each = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for i in range(size):
        means[i], each[i] = gram[0, rows[i + 1]] / count, i
        scales[i] = 1 / np.sqrt(gram[rows[i + 1], rows[i + 1]] - count * means[i] * means[i])
    correlation, norm = np.empty((size, size)), 0.0
    for i in range(size):
        for j in range(size):
            product = gram[rows[i + 1], rows[j + 1]] - count * means[i] * means[j]
            correlation[i, j] = product * scales[i] * scales[j]
            norm += correlation[i, j] * correlation[i, j]
    for i in range(size):
        correlation[i, i] -= MIN_EIGENVALUE * np.sqrt(norm)
    return len(cholesky(correlation, each, 0.0)) == size
