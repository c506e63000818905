"""mice's logreg and polyreg models, fitted by Newton's method from the last sweep's coefficients.

A sweep changes few cells, so a step or two find the new maximum, where R's fits start from nothing.
The draws are then not R's, which only a chain that R never runs can afford.
"""

import numpy as np

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.protocol import NOT_CONVERGED
from pybridge.engines.python.augmentation import augmented
from pybridge.engines.python.categories import ClassDraw
from pybridge.engines.python.regression_imputers import LogisticDraw, normal_draw
from pybridge.engines.python.target import ColumnModel, Target

MOST_CLASSES = 8  # the information grows as their square, so with more R's own search is quicker
_MOST_STEPS = 100
_CONVERGED = 0.01  # the squared length, in standard errors, of a step that may be the last
_SLOW = 0.1  # of the step before, likewise; after a longer one the information is summed afresh


class WarmLogit:
    """One column's imputer: a multinomial logit, which keeps its fit and its information."""

    def __init__(self, draws_coefficients: bool) -> None:
        """logreg draws its coefficients from their normal approximation, and polyreg does not."""
        self._draws_coefficients = draws_coefficients
        self._model: tuple[bytes, bytes] | None = None

    def __call__(self, target: Target, rows: np.ndarray, stream: np.ndarray) -> ColumnModel:
        x, y, weights, classes = augmented(target, rows)
        if len(classes) < 2:
            return LogisticDraw(rows, np.zeros(len(rows)), classes)
        if self._model != (model := (rows.tobytes(), classes.tobytes())):
            self._model, self._covariance = model, np.empty((0, 0))
            self._coefficients = np.zeros((len(classes) - 1, len(rows)))
        if not self._fit(x, np.arange(1, len(classes))[:, None] == y, weights):
            target.warnings.add(NOT_CONVERGED)
        if not self._draws_coefficients:
            coefficients = np.vstack([np.zeros(len(rows)), self._coefficients])
            return ClassDraw(rows, coefficients, np.empty(0), classes)
        drawn = normal_draw(self._coefficients[0], self._information, stream)
        return LogisticDraw(rows, drawn, classes, target.shift)

    def _fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> bool:
        """Move the coefficients to the maximum, with step halving. Says whether they got there."""
        value, shares = _likelihood(self._coefficients @ x, y, weights)
        stale, last = self._draws_coefficients or not len(self._covariance), np.inf
        for _ in range(_MOST_STEPS):
            gradient = (weights * (y - shares) @ x.T).ravel()
            if stale or gradient @ self._covariance @ gradient > _SLOW * last:
                self._information = _information(x, shares, weights)
                self._covariance = solve_scaled(self._information, np.eye(len(gradient)))
            step = (self._covariance @ gradient).reshape(len(y), -1)
            if (last := gradient @ step.ravel()) < _CONVERGED:
                self._coefficients = self._coefficients + step
                return True
            for _ in range(_MOST_STEPS):
                reached, shares = _likelihood((self._coefficients + step) @ x, y, weights)
                if reached >= value:
                    break
                step /= 2
            else:
                return False
            self._coefficients, value, stale = self._coefficients + step, reached, False
        return False


def _likelihood(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The log likelihood, and each person's probabilities of the classes after the first."""
    top = scores.max(axis=0, initial=0)
    odds = np.exp(scores - top)
    total = odds.sum(axis=0) + np.exp(-top)
    return float(weights @ ((scores * y).sum(axis=0) - top - np.log(total))), odds / total


def _information(x: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fisher's information, a block for each pair of classes."""
    count, size = len(shares), len(x)
    blocks = np.empty((count, size, count, size))
    for a in range(count):
        blocks[a, :, a] = weighted_gram(x.T, weights * shares[a] * (1 - shares[a]))
        for b in range(a):
            blocks[a, :, b] = blocks[b, :, a] = -weighted_gram(x.T, weights * shares[a] * shares[b])
    return blocks.reshape(count * size, -1)
