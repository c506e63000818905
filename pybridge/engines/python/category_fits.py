"""Multinomial and proportional-odds likelihoods, maximized as by R's `optim(method = "BFGS")`.

That is the variable metric method of Nash (1990, algorithm 21). It is written out for parity with
R: mice allows it 100 iterations, and imputes from wherever it stops.
"""

import math

import numpy as np
from numba import uint64

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.algebra import dot

_ITERATIONS = 100
_SHRINK, _SUFFICIENT = 0.2, 1e-4  # of the backtracking line search
_MULTINOM_TOLERANCE, _MULTINOM_FLOOR = 1e-8, 1e-4  # a relative change, and a perfect fit's loss
_POLR_TOLERANCE = math.sqrt(np.finfo(float).eps)
_MARGIN = 1e-9  # for the rounding of a bound on the loss
_FAR = 100.0  # the logit that stands for an infinite cut
_CHUNK = 512  # people at a time, so that their scores stay in the processor's nearest cache
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LOG2_HIGH, _LOG2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10


@compiled
def maximize(
    start: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray, ordinal: bool
) -> np.ndarray:
    """The parameters at which the search stops; none if the start has no likelihood.

    A multinomial model has coefficients for each class but the first. An ordinal one has one set,
    then its first cut and the logarithms of the distances between cuts. The inverse Hessian is
    kept as its updates (Nocedal 1980), so that memory does not grow as the square of the size.
    """
    size, point, trial = len(start), start.copy(), start.copy()
    tolerance = _POLR_TOLERANCE if ordinal else _MULTINOM_TOLERANCE
    floor = -np.inf if ordinal else _MULTINOM_FLOOR
    slopes = np.empty((3 if ordinal else size // len(x), len(y)))
    chunks = -(-len(y) // _CHUNK)
    losses, tried, least = np.empty(chunks), np.empty(chunks), np.zeros(chunks)
    loss = _loss(point, x, y, weights, ordinal, slopes, losses, least, np.inf)
    if not np.isfinite(loss):
        return np.empty(0)
    tangents = np.empty((chunks, size))
    gradient = _gradient(point, x, y, ordinal, slopes, tangents)
    moves, changes = np.empty((_ITERATIONS, size)), np.empty((_ITERATIONS, size))
    iteration, updates = 1, 0
    while iteration < _ITERATIONS:
        direction = _direction(gradient, moves[:updates], changes[:updates])
        descent, step, reached = dot(direction, gradient), 1.0, loss
        moved = descent < 0
        while moved:
            moved = False
            for k in range(size):
                trial[k] = point[k] + step * direction[k]
                moved |= 10 + trial[k] != 10 + point[k]
            if moved:
                enough = loss + _SUFFICIENT * step * descent
                _lower_bounds(point, trial, len(x) if ordinal else size, losses, tangents, least)
                reached = _loss(trial, x, y, weights, ordinal, slopes, tried, least, enough)
                if reached <= enough:
                    break
                step *= _SHRINK
        gained = moved and reached > floor and loss - reached > tolerance * (abs(loss) + tolerance)
        if moved:
            point, trial, loss, losses, tried = trial, point, reached, tried, losses
        if not gained:  # one more try, by steepest descent
            losses[:] = -np.inf  # the tangents are those of the point before
            if not updates:
                break
            updates = 0
            continue
        before, gradient = gradient, _gradient(point, x, y, ordinal, slopes, tangents)
        for k in range(size):
            moves[updates, k], changes[updates, k] = step * direction[k], gradient[k] - before[k]
        curved = dot(moves[updates], changes[updates]) > 0
        iteration, updates = iteration + 1, updates + 1 if curved and updates < 2 * size else 0
    return point


@compiled
def _direction(gradient: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Minus the gradient times the inverse Hessian that these BFGS updates make of the identity."""
    direction, shares = np.zeros(len(gradient)), np.empty(len(moves))
    _add(direction, -1.0, gradient)
    for k in range(len(moves) - 1, -1, -1):
        shares[k] = dot(moves[k], direction) / dot(moves[k], changes[k])
        _add(direction, -shares[k], changes[k])
    for k in range(len(moves)):
        back = dot(changes[k], direction) / dot(moves[k], changes[k])
        _add(direction, shares[k] - back, moves[k])
    return direction


@compiled
def _lower_bounds(
    point: np.ndarray,
    trial: np.ndarray,
    first_cut: int,
    losses: np.ndarray,
    tangents: np.ndarray,
    least: np.ndarray,
) -> None:
    """Set `least[k]` to a lower bound of the loss at `trial`, of the chunks after the kth.

    A chunk's loss is convex in the coefficients and cuts, so it lies above its tangent at `point`.
    Most steps of a line search are far too long, and their first chunks then suffice to show it.
    """
    move, later = np.empty(len(point)), 0.0
    for k in range(len(point)):
        move[k] = trial[k] - point[k]
        if k > first_cut:
            move[k] = move[k - 1] + np.exp(trial[k]) - np.exp(point[k])
    for k in range(len(least) - 1, -1, -1):
        least[k] = later
        later += losses[k] + dot(tangents[k], move)


@compiled
def _loss(
    parameters: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    ordinal: bool,
    slopes: np.ndarray,
    losses: np.ndarray,
    least: np.ndarray,
    limit: float,
) -> float:
    """Minus the log likelihood, or infinity once `least` shows that it will pass the `limit`.

    `slopes` gets its derivatives by each person's scores, and `losses` each chunk's part of it.
    """
    work, bits = np.empty((len(slopes) + 3, _CHUNK)), np.empty(_CHUNK, np.int64)
    total = 0.0
    for at in range(0, len(y), _CHUNK):
        count = min(_CHUNK, len(y) - at)
        classes, prior = y[at : at + count], weights[at : at + count]
        if ordinal:
            _ordinal(parameters, x, at, classes, prior, slopes, work, bits)
        else:
            _multinomial(parameters, x, at, classes, prior, slopes, work, bits)
        own, loss, product = work[-1], 0.0, 1.0
        for r in range(count):  # one logarithm serves a run of unit weights
            if prior[r] == 1 and own[r] > 1e-100:
                product *= own[r]
            else:
                loss -= prior[r] * np.log(own[r])
            if product < 1e-200:
                loss, product = loss - np.log(product), 1.0
        losses[at // _CHUNK] = loss = loss - np.log(product)
        total += loss
        if total + least[at // _CHUNK] > limit * (1 + _MARGIN):
            return np.inf
    return total


@summing
def _multinomial(
    parameters: np.ndarray,
    x: np.ndarray,
    at: int,
    y: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    work: np.ndarray,
    bits: np.ndarray,
) -> None:
    """For the people from `at` on: their slopes, and in `work[-1]` their own class's share."""
    count, own, total = len(y), work[-1], work[-2]
    for r in range(count):
        work[0, r] = own[r] = total[r] = 0.0
    for c in range(1, len(slopes) + 1):
        _score(parameters[(c - 1) * len(x) :], x, at, work[c, :count])
        for r in range(count):
            own[r] = work[c, r] if work[c, r] > own[r] else own[r]  # the largest score, for now
    for c in range(len(slopes) + 1):
        odds = work[c, :count]
        _add(odds, -1.0, own)
        _exponentiate(odds, bits)
        _add(total[:count], 1.0, odds)
    for r in range(count):
        total[r] = 1 / total[r]
        own[r] = work[0, r] * total[r]
    for c in range(1, len(slopes) + 1):
        odds, slope = work[c], slopes[c - 1, at:]
        for r in range(count):
            share, mine = odds[r] * total[r], y[r] == c
            own[r] = share if mine else own[r]
            slope[r] = weights[r] * (share - mine)


@compiled
def _ordinal(
    parameters: np.ndarray,
    x: np.ndarray,
    at: int,
    y: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    work: np.ndarray,
    bits: np.ndarray,
) -> None:
    """As `_multinomial`. The slopes are by the score, the upper cut and the lower cut."""
    count, cuts = len(y), np.empty(len(parameters) - len(x) + 2)
    cuts[0], cuts[1], cuts[-1] = -np.inf, parameters[len(x)], np.inf
    for c in range(2, len(cuts) - 1):
        cuts[c] = cuts[c - 1] + np.exp(parameters[len(x) + c - 1])
    above, below, own = work[0, :count], work[1, :count], work[-1, :count]
    _score(parameters, x, at, own)
    for r in range(count):
        above[r] = -min(cuts[uint64(int(y[r]) + 1)] - own[r], _FAR)
        below[r] = -max(cuts[uint64(int(y[r]))] - own[r], -_FAR)
    _exponentiate(above, bits)
    _exponentiate(below, bits)
    by_score, by_upper, by_lower = slopes[0, at:], slopes[1, at:], slopes[2, at:]
    for r in range(count):
        upper, lower = 1 / (1 + above[r]), 1 / (1 + below[r])
        own[r], scale = upper - lower, weights[r] / (upper - lower)
        above[r], below[r] = above[r] * upper * upper * scale, below[r] * lower * lower * scale
    for r in range(count):
        by_score[r], by_upper[r], by_lower[r] = above[r] - below[r], -above[r], below[r]


@compiled
def _gradient(
    parameters: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    ordinal: bool,
    slopes: np.ndarray,
    tangents: np.ndarray,
) -> np.ndarray:
    """The gradient. `tangents` gets each chunk's, by the coefficients and the cuts themselves."""
    gradient, by_cut = np.zeros(len(parameters)), np.empty(len(parameters) - len(x) + 2)
    for at in range(0, len(y), _CHUNK):
        own = tangents[at // _CHUNK]
        for c in range(1 if ordinal else len(slopes)):
            for i in range(len(x)):
                own[c * len(x) + i] = dot(slopes[c, at : at + _CHUNK], x[i, at:])
        if ordinal:
            by_cut[:] = 0.0
            for r in range(at, min(at + _CHUNK, len(y))):
                by_cut[uint64(int(y[r]) + 1)] += slopes[1, r]
                by_cut[uint64(int(y[r]))] += slopes[2, r]
            for k in range(len(x), len(own)):
                own[k] = by_cut[k - len(x) + 1]
        _add(gradient, 1.0, own)
    if ordinal:
        later = 0.0
        for k in range(len(gradient) - 1, len(x) - 1, -1):  # a distance moves every later cut
            later += gradient[k]
            gradient[k] = later * (np.exp(parameters[k]) if k > len(x) else 1.0)
    return gradient


@summing
def _score(coefficients: np.ndarray, x: np.ndarray, at: int, scores: np.ndarray) -> None:
    for r in range(len(scores)):
        scores[r] = 0.0
    for i in range(0, len(x) - 1, 2):
        a, b, s, t = coefficients[i], coefficients[i + 1], x[i, at:], x[i + 1, at:]
        for r in range(len(scores)):
            scores[r] += a * s[r] + b * t[r]
    if len(x) % 2:
        _add(scores, coefficients[len(x) - 1], x[-1, at:])


@compiled
def _exponentiate(values: np.ndarray, bits: np.ndarray) -> None:
    """exp in place, to the last digit or so, in loops that vectorize where `np.exp` does not."""
    for r in range(len(values)):
        x = -700.0 if values[r] < -700 else 700.0 if values[r] > 700 else values[r]
        twos = np.floor(x * (1 / math.log(2)) + 0.5)
        values[r] = _series(x - twos * _LOG2_HIGH - twos * _LOG2_LOW)
        bits[r] = np.int64(np.int32(twos) + 1023) << 52
    powers = bits.view(np.float64)
    for r in range(len(values)):
        values[r] *= powers[r]


@summing
def _series(x: float) -> float:
    value = 0.0
    for term in _EXP_SERIES:
        value = value * x + term
    return value


@summing
def _add(total: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for r in range(len(total)):
        total[r] += factor * vector[r]
