"""Predictive mean matching (PMM; Little 1988), as mice's pmm does it.

The search for donors is written out, so that it takes mice's random draws and breaks ties alike.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy.linalg.blas import dgemv

from pybridge.base.compiled import compiled
from pybridge.engines.protocol import BY_ROUNDING, SPLIT_TIES
from pybridge.engines.python.algebra import predict_at
from pybridge.engines.python.exact_fits import householder_fit, predict_extended
from pybridge.engines.python.regression_imputers import EXACT_FIT, posterior_draw
from pybridge.engines.python.target import Target
from pybridge.engines.python.variates import sample

_BLOCK = 4  # rows that OpenBLAS multiplies at once; those left over are rounded another way
_REPLAYED = 2000  # the most donors for whom it is worth finding out whether that changes a draw
_PLACE_BITS = 26  # of a sort key, for the donor's place; the rest hold the score


class MatchedDraw(NamedTuple):
    """The value of one of the `pool` donors whose scores are nearest to a person's."""

    rows: np.ndarray
    coefficients: np.ndarray
    scores: np.ndarray
    values: np.ndarray
    pool: int
    predict: Callable[..., np.ndarray]

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        scores = self.predict(x, self.rows, self.coefficients, people)
        return self.values[match(self.scores, scores, self.pool, stream)]

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        return self.values[self.donors_at(self.predict(x, self.rows, self.coefficients, people), u)]

    def donors_at(self, scores: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The donor that each uniform picks. Any who tie with the chosen one may stand in."""
        order = self.scores.argsort()
        rest, ranks = np.modf(u * min(self.pool, len(order)))
        order, places = order.astype(np.int32), np.arange(len(order))
        chosen = _nearest(places, self.scores, order, scores, ranks.astype(np.int32))
        line, score = self.scores[order], self.scores[chosen]
        first, last = line.searchsorted(score, "left"), line.searchsorted(score, "right")
        return order[first + (rest * (last - first)).astype(int)]


def pmm(target: Target, rows: np.ndarray, stream: np.ndarray) -> MatchedDraw:
    """Type 1 matching scores donors by least squares, and recipients by a posterior draw.

    Type 0 scores both by least squares, and type 2 both by the draw.
    """
    fitted, drawn, sigma = posterior_draw(target, rows, stream)
    squares, predict = target.gram[target.response, target.response], predict_at
    if target.chains.as_mice and sigma**2 * len(target.donors) < EXACT_FIT * squares:
        predict = predict_extended
        target.warnings.add(BY_ROUNDING)
    matchtype, count = target.chains.matchtype, target.chains.donors
    scores = predict(target.x, rows, drawn if matchtype == 2 else fitted, target.donors)
    model = MatchedDraw(rows, drawn if matchtype else fitted, scores, target.values, count, predict)
    unsaid = target.chains.as_mice and not target.warnings & {SPLIT_TIES, BY_ROUNDING}
    if unsaid and len(rows) > 1 and _blas_changes_a_draw(target, model, stream):
        target.warnings.add(SPLIT_TIES)
    return model


def _blas_changes_a_draw(target: Target, model: MatchedDraw, stream: np.ndarray) -> bool:
    """Whether scores from the BLAS, which R uses by default, would split a tie that matters."""
    if target.chains.matchtype != 1:  # a recipient can then tie with a donor as well
        own = predict_at(target.x, model.rows, model.coefficients, target.recipients)
        if np.isin(own, model.scores).any():
            return True
    if not _leftovers_tie(model.scores):
        return False
    if target.chains.matchtype == 2 or len(model.scores) > _REPLAYED:
        return True
    x = target.x[model.rows].take(target.donors, axis=1)
    with np.errstate(all="ignore"):
        scores = dgemv(1.0, x.T, householder_fit(x, target.x[target.response, target.donors])[0])
    if not np.isfinite(scores).all():
        return True
    ours, theirs = (
        one.draw(target.x, target.recipients, stream.copy())
        for one in (model, model._replace(scores=scores))
    )
    return not np.array_equal(ours, theirs)


@compiled
def _leftovers_tie(scores: np.ndarray) -> bool:
    """Whether one of the last rows, which fill no block, has the score of an earlier one."""
    whole, ties = len(scores) - len(scores) % _BLOCK, 0
    for score in scores[whole:]:
        for k in range(whole):
            ties += scores[k] == score
    return ties > 0


def match(donors: np.ndarray, recipients: np.ndarray, count: int, stream: np.ndarray) -> np.ndarray:
    """For each recipient's score, the index of one of the `count` donors with the nearest scores.

    Tied donors are ranked in one random order, which all recipients share.
    """
    shuffled = sample(stream, len(donors), len(donors), False)
    ranks = sample(stream, min(count, len(donors)), len(recipients), True)
    keys = _keys(donors, shuffled)
    keys.sort()
    return _nearest(keys, donors, shuffled, recipients, ranks)


@compiled
def _keys(scores: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """Integers that sort by rounded score, then by place: far quicker than a stable argsort."""
    low = high = scores[0]
    for score in scores:
        low, high = min(low, score), max(high, score)
    scale = 2.0 ** (62 - _PLACE_BITS) / max(high - low, 1e-200)
    keys = np.empty(len(scores), dtype=np.int64)
    for place in range(len(scores)):
        keys[place] = int((scores[uint64(shuffled[place])] - low) * scale) << _PLACE_BITS | place
    return keys


@compiled
def _nearest(
    keys: np.ndarray,
    scores: np.ndarray,
    shuffled: np.ndarray,
    recipients: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """For each recipient, the donor of the given rank by distance; of two as near, the higher."""
    count = len(keys)
    line, donors = np.empty(count + 2), np.empty(count + 2, dtype=np.int64)
    line[0], line[count + 1] = -np.inf, np.inf
    for k in range(count):  # an insertion sort, which has only the keys' rounding left to undo
        donor = shuffled[uint64(keys[k] & ((1 << _PLACE_BITS) - 1))]
        score, at = scores[uint64(donor)], k + 1
        while line[uint64(at - 1)] > score:
            line[at], donors[at] = line[at - 1], donors[at - 1]
            at -= 1
        line[uint64(at)], donors[uint64(at)] = score, donor

    below = np.zeros(len(recipients), dtype=np.int64)  # the last donor with a lower score
    width = count + 1
    while width > 1:  # every recipient's binary search at once, so that their waits overlap
        half = width // 2
        for k in range(len(recipients)):
            below[k] += half * (line[uint64(below[k] + half)] < recipients[k])
        width -= half

    chosen = np.empty(len(recipients), dtype=np.int64)
    for k in range(len(recipients)):
        left, right, last = below[k], below[k] + 1, 0
        for _ in range(ranks[k] + 1):
            down = recipients[k] - line[uint64(left)] < line[uint64(right)] - recipients[k]
            last = right + down * (left - right)
            left, right = left - down, right + 1 - down
        chosen[k] = donors[uint64(last)]
    return chosen
