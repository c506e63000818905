"""The multi-task network of Yang et al. (2023), which fills covariates and gives the score.

One layer of sigmoid units predicts the covariates, the arm and the gaps at once. It is small
enough for its gradient to be written out, so it needs NumPy alone, on either engine.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from pybridge.analysis.causal.propensity_estimators import groups_of
from pybridge.analysis.context import AnalysisContext, AnalysisSet, LossWeights
from pybridge.analysis.missing_data import samples

PUBLISHED_LOSS = (1.0, 1.0, 1.0)
_UNITS, _STEPS, _RATE = 100, 1000, 0.001
_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8  # Adam's constants


def multitask(question: AnalysisContext) -> Iterator[AnalysisSet]:
    """The people who have the outcome, with the network's values and scores."""
    trial, columns, arms = question.trial, question.covariates, question.arms
    arm, cells = trial.values[:, trial.schema.arm], trial.values[:, columns].T
    gaps, low = np.isnan(cells), np.nanmin(cells, axis=1, keepdims=True)
    span = np.nanmax(cells, axis=1, keepdims=True) - low + 1e-6
    scaled = (np.where(gaps, np.nanmean(cells, axis=1, keepdims=True), cells) - low) / span
    treated = arm == np.array(arms)[:, None]
    asked = treated | (arm == trial.schema.control)

    # As published, the two cross-entropies are means that are then divided again.
    of_values, of_arm, of_gaps = question.approach.loss_weights or _default_loss(question)
    shares = [
        2 * of_values * ~gaps / gaps.size,
        of_arm * asked / len(arm) ** 2,
        np.full(gaps.shape, of_gaps) / gaps.size**2,
    ]
    heads = [scaled, treated, gaps]
    outputs = train(np.vstack([scaled, gaps]), heads, np.vstack(shares), question.seed)

    values = trial.values.copy(order="F")
    for j, guess in zip(columns, low + span * outputs[: len(columns)], strict=True):
        if levels := trial.schema.variables[j].levels:
            guess = np.clip(guess.round(), 0, len(levels) - 1)
        values[trial.missing[:, j], j] = guess[trial.missing[:, j]]
    (sample,) = samples(question, [values], ~trial.missing[:, question.outcomes].any(axis=1))
    for code, logits in zip(arms, outputs[len(columns) :], strict=False):
        sample.memo[code] = groups_of(question, sample, code, logits[sample.rows])
    yield sample


def _default_loss(question: AnalysisContext) -> LossWeights:
    """The published loss all but ignores the arm, and leaves the adjusting to the regression.

    An estimator that has only the score would then be nearly crude, so there the arm leads. A still
    larger weight changes little, as Adam's steps do not grow with it.
    """
    if question.approach.estimator == "weighted_regression":
        return PUBLISHED_LOSS
    of_arm = 10 * len(question.trial)
    question.note(f"the network's loss weights are 1,{of_arm},1, so that it learns the score")
    return 1.0, of_arm, 1.0


def train(inputs: np.ndarray, heads: list[np.ndarray], shares: np.ndarray, seed: int) -> np.ndarray:
    """The outputs after full-batch Adam, a row each: numbers for the first head, logits after it.

    `shares` holds each cell's weight in the loss.
    """
    rng = np.random.default_rng(seed)
    x = np.vstack([inputs, np.ones(inputs.shape[1])]).astype(np.float32)
    layers = [
        _layer(rng, _UNITS, len(inputs)),
        np.vstack([_layer(rng, len(h), _UNITS) for h in heads]),
    ]
    targets, shares = np.vstack(heads).astype(np.float32), shares.astype(np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    hidden = np.ones((_UNITS + 1, x.shape[1]), np.float32)
    for step in range(1, _STEPS + 1):
        slopes = gradient(layers, x, hidden, targets, shares, len(heads[0]))
        for layer, slope, (mean, square) in zip(layers, slopes, moments, strict=True):
            mean += (1 - _FIRST) * (slope - mean)
            square += (1 - _SECOND) * (slope * slope - square)
            spread = np.sqrt(square / (1 - _SECOND**step)) + _EPSILON
            layer -= _RATE / (1 - _FIRST**step) * mean / spread
    return forward(layers, x, hidden).astype(float)


def forward(layers: list[np.ndarray], x: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """The outputs. The units' values are left in `hidden`, whose last row stays 1 for the bias."""
    units = np.matmul(-layers[0], x, out=hidden[:-1])
    np.exp(units, out=units)
    units += 1
    np.divide(1, units, out=units)
    return layers[1] @ hidden


def gradient(
    layers: list[np.ndarray],
    x: np.ndarray,
    hidden: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    numbers: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Of half the squared error in the first `numbers` outputs, and cross-entropy in the rest."""
    outputs = forward(layers, x, hidden)
    outputs[numbers:] = expit(outputs[numbers:])
    errors = shares * (outputs - targets)
    outer, units = errors @ hidden.T, hidden[:-1]
    back = layers[1][:, :-1].T @ errors
    back *= units
    back *= np.subtract(1, units, out=units)
    return back @ x.T, outer


def _layer(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    """Xavier's normal weights, then a column of zero biases."""
    weights = rng.normal(0, np.sqrt(2 / (inputs + outputs)), (outputs, inputs))
    return np.column_stack([weights, np.zeros(outputs)]).astype(np.float32)
