"""Local residual draws (LRD; Schenker and Taylor 1996): a prediction plus a near donor's residual.

The donor is that of predictive mean matching, so the errors keep their local shape and spread.
Matching copies the donor's value, which falls short wherever the people who are missing lie beyond
those who are not. R/local_residuals.R is the same method for mice.
"""

from typing import NamedTuple

import numpy as np

from pybridge.engines.python.predictive_mean_matching import MatchedDraw, match, pmm
from pybridge.engines.python.target import Target


class ResidualDraw(NamedTuple):
    """A matched donor's value, moved by the difference between the two people's predictions."""

    matched: MatchedDraw

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        rows, coefficients, scores, values, pool, predict = self.matched
        own = predict(x, rows, coefficients, people)
        donors = match(scores, own, pool, stream)
        return moved(values, donors, own - scores[donors])

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        rows, coefficients, scores, values, _, predict = self.matched
        own = predict(x, rows, coefficients, people)
        donors = self.matched.donors_at(own, u)
        return moved(values, donors, own - scores[donors])


def lrd(target: Target, rows: np.ndarray, stream: np.ndarray) -> ResidualDraw:
    """It takes the same random numbers as `pmm`."""
    return ResidualDraw(pmm(target, rows, stream))


def moved(values: np.ndarray, donors: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The donors' values plus the gaps, within what the scale allows.

    An extreme that several people share is a floor or a ceiling, which no value passes or leaves.
    Among positive values, one under half the smallest becomes the smallest, so none rounds to 0.
    """
    given, low, high = values[donors], values.min(), values.max()
    drawn = given + gaps
    if np.count_nonzero(values == low) > 1:
        drawn[(given == low) | (drawn < low)] = low
    if np.count_nonzero(values == high) > 1:
        drawn[(given == high) | (drawn > high)] = high
    if low >= 0:
        drawn[drawn <= low / 2] = low
    return drawn
