"""Imputation by multinomial and proportional-odds regression: mice's polyreg and polr.

mice stops its multinomial and ordinal fits short of the maximum, at a point that depends on its
optimizer. These stop elsewhere, so the two engines agree in distribution, not in every cell.
"""

from collections.abc import Callable

import numpy as np
from numba import uint64
from scipy.special import expit, logit, softmax

from pybridge.base.compiled import compiled, summing
from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target

_CLOSE_ENOUGH = 0.015  # a gradient, at which the maximum is about 0.1 standard errors away
# From the parameters, design, codes and weights: minus the log likelihood, and its gradient.
_Loss = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def augmented(target: Target, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Data augmentation against perfect prediction (White, Daniel and Royston 2010).

    Returns the donors' design, codes and weights, with two pseudo-observations of low weight for
    each predictor and category. They are at the means, but for half a standard deviation either way
    in that predictor. mice adds none where only one value is missing.
    """
    wanted = target.x.shape[1] - len(target.donors) != 1
    return _augmented(target.x, rows, target.donors, target.values, target.levels * wanted)


@compiled
def _augmented(
    design: np.ndarray, rows: np.ndarray, donors: np.ndarray, values: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    real, added = len(donors), 2 * levels * (len(rows) - 1)
    x = np.empty((len(rows), real + added))
    y, weights = np.empty(real + added), np.empty(real + added)
    for k in range(real):
        y[k], weights[k] = values[k], 1.0
    for k in range(added):
        y[real + k], weights[real + k] = k // 2 % levels, len(rows) / added
    for i in range(len(rows)):
        source, row = design[rows[i]], x[i]
        for k in range(real):
            row[k] = source[uint64(donors[k])]
        mean, high, low = _centre_and_steps(source)
        for k in range(added):
            row[real + k] = mean
        for k in range(levels if i else 0):
            at = real + 2 * ((i - 1) * levels + k)
            row[at], row[at + 1] = high, low
    return x, y, weights


@summing
def _centre_and_steps(values: np.ndarray) -> tuple[float, float, float]:
    """The mean, and half a standard deviation above and below it, within the values' range."""
    first, total, squares = values[0], 0.0, 0.0
    for k in range(len(values)):
        total += values[k] - first
        squares += (values[k] - first) * (values[k] - first)
    least = most = mean = first + total / len(values)
    step = np.sqrt((squares - total * total / len(values)) / (len(values) - 1)) / 2
    for k in range(len(values)):
        if not least <= values[k] <= most:
            least, most = min(least, values[k]), max(most, values[k])
            if most - mean >= step and mean - least >= step:
                break
    return mean, min(mean + step, most), max(mean - step, least)


def polyreg(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Multinomial logistic regression."""
    start = np.zeros(len(rows) * target.levels)
    parameters, x = _fit(target, rows, _multinomial_loss, start, target.levels)
    probability = softmax(parameters.reshape(target.levels, -1) @ x, axis=0)
    return _draw(np.cumsum(probability, axis=0)[:-1], stream)


def polr(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Proportional-odds logistic regression."""
    counts = np.bincount(target.values.astype(int), minlength=target.levels) + 0.5
    cuts = logit(np.cumsum(counts)[:-1] / counts.sum())
    start = np.r_[-cuts[0], np.zeros(len(rows) - 1), np.log(np.diff(cuts))]
    parameters, x = _fit(target, rows, _ordinal_loss, start, 1)
    cuts = np.r_[0, np.cumsum(np.exp(parameters[len(rows) :]))]
    return _draw(expit(cuts[:, None] - parameters[: len(rows)] @ x), stream)


def _draw(cumulative: np.ndarray, stream: Stream) -> np.ndarray:
    return (stream.uniform(cumulative.shape[1]) > cumulative).sum(axis=0)


def _fit(
    target: Target, rows: np.ndarray, loss: _Loss, start: np.ndarray, blocks: int
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters, and the recipients' design.

    The parameters are `blocks` sets of coefficients, then any others. The search is in units of
    about a standard error, along uncorrelated predictors, and goes on from the column's last fit.
    """
    from scipy.optimize import minimize

    x, y, weights = augmented(target, rows)
    whiten = np.linalg.inv(np.linalg.cholesky(target.gram[np.ix_(rows, rows)]))
    if target.start is not None and len(target.start) == len(start):
        start = target.start
    codes, cut = y.astype(int), blocks * len(x)

    def scaled(vector: np.ndarray, by: np.ndarray) -> np.ndarray:
        result = vector / len(y) ** 0.5
        result[:cut] = (vector[:cut].reshape(blocks, -1) @ by).ravel()
        return result

    def objective(move: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(start + scaled(move, whiten), x, codes, weights)
        return value, scaled(gradient, whiten.T)

    limits = {"gtol": _CLOSE_ENOUGH, "ftol": 0, "maxiter": 200}
    best = minimize(objective, np.zeros(len(start)), method="L-BFGS-B", jac=True, options=limits)
    target.start = start + scaled(best.x, whiten)
    return target.start, target.x.take(target.recipients, axis=1)[rows]


def _multinomial_loss(
    parameters: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    probability, own = softmax(parameters.reshape(-1, len(x)) @ x, axis=0), (y, np.arange(len(y)))
    loss = -weights @ np.log(np.maximum(probability[own], 1e-300))
    probability[own] -= 1
    return loss, ((probability * weights) @ x.T).ravel()


def _ordinal_loss(
    parameters: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The parameters are the coefficients, then the log distances between cuts that start at 0."""
    score, steps = parameters[: len(x)] @ x, np.exp(np.minimum(parameters[len(x) :], 30))
    cuts = np.concatenate([[-np.inf, 0], np.cumsum(steps), [np.inf]])
    upper, lower = expit(cuts[y + 1] - score), expit(cuts[y] - score)
    probability = np.maximum(upper - lower, 1e-100)
    rise, fall = (weights * side * (1 - side) / probability for side in (upper, lower))
    by_cut = np.bincount(y, fall, len(cuts)) - np.bincount(y + 1, rise, len(cuts))
    by_step = steps * np.cumsum(by_cut[-2:1:-1])[::-1]
    return -weights @ np.log(probability), np.concatenate([x @ (rise - fall), by_step])
