"""Imputation by multinomial and proportional-odds regression: mice's polyreg and polr.

Their fits stop short of the maximum, so these take R's start, parameters and optimizer too.
"""

from typing import NamedTuple

import numpy as np

from pybridge.base.compiled import compiled
from pybridge.engines.protocol import NOT_ORDINAL
from pybridge.engines.python.algebra import predict_at
from pybridge.engines.python.augmentation import augmented
from pybridge.engines.python.category_fits import maximize
from pybridge.engines.python.logistic import logistic
from pybridge.engines.python.target import Target
from pybridge.engines.python.variates import uniforms


class ClassDraw(NamedTuple):
    """One of the `classes`, by a multinomial model or, if there are `cuts`, proportional odds."""

    rows: np.ndarray
    coefficients: np.ndarray  # a row per class, or one row with `cuts`
    cuts: np.ndarray
    classes: np.ndarray

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        return self.pick(x, people, uniforms(stream, len(people)))

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        scores = np.array([predict_at(x, self.rows, own, people) for own in self.coefficients])
        return self.classes[_passed(scores, self.cuts, u)].astype(float)


def polyreg(target: Target, rows: np.ndarray, stream: np.ndarray) -> ClassDraw:
    """Multinomial logistic regression, as `nnet::multinom` fits it from zero."""
    x, y, weights, classes = augmented(target, rows)
    coefficients = np.zeros((len(classes), len(rows)))
    if len(classes) > 1:
        found = maximize(coefficients[1:].ravel(), x, y, weights, False)
        coefficients[1:] = found.reshape(-1, len(rows))
    return ClassDraw(rows, coefficients, np.empty(0), classes)


def polr(target: Target, rows: np.ndarray, stream: np.ndarray) -> ClassDraw:
    """Proportional-odds logistic regression, as `MASS::polr` fits it.

    It starts from a logistic regression at the middle cut, with the other cuts spaced as for equal
    shares. Where that fails, the model is multinomial.
    """
    x, y, weights, classes = augmented(target, rows)
    if len(classes) < 3:
        return polyreg(target, rows, stream)
    middle = len(classes) // 2
    first, root, _, _, converged, *_ = logistic(x, (y >= middle).astype(float), weights)
    spacing = np.log(np.arange(1, len(classes)) / np.arange(len(classes) - 1, 0, -1))
    (kept,) = root.diagonal()[1:].nonzero()
    lowest = spacing[0] - spacing[middle - 1] - first[0]
    start = np.concatenate([first[kept + 1], [lowest], np.log(np.diff(spacing))])
    found = maximize(start, x[kept + 1], y, weights, True) if converged else start[:0]
    if not len(found):
        target.warnings.add(NOT_ORDINAL)
        return polyreg(target, rows, stream)
    cuts = np.cumsum(np.append(found[len(kept)], np.exp(found[len(kept) + 1 :])))
    return ClassDraw(rows[kept + 1], found[None, : len(kept)], cuts, classes)


@compiled
def _passed(scores: np.ndarray, cuts: np.ndarray, u: np.ndarray) -> np.ndarray:
    """For each person, how many of the cumulative probabilities one uniform exceeds."""
    drawn, sums = np.empty(len(u), np.int64), np.empty(len(scores))
    for k in range(len(u)):
        drawn[k], top, total = 0, scores[0, k], 0.0
        for cut in cuts:
            drawn[k] += u[k] > 1 / (1 + np.exp(scores[0, k] - cut))
        for c in range(len(scores)):
            top = max(top, scores[c, k])
        for c in range(len(scores)):
            sums[c] = total = total + np.exp(scores[c, k] - top)
        for c in range(len(scores) - 1):
            drawn[k] += u[k] > sums[c] / total
    return drawn
