"""The multi-task network of Yang et al. (2023), which imputes covariates and gives the score.

One layer of sigmoid units predicts the covariates, the arm and the missingness indicators at once.
Backpropagation and Adam (Kingma and Ba 2015) are written out: on 614 people they take 0.2 s, where
JAX and Optax, which pybridge does without, take 1.0 s to load, compile and run.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from pybridge.analysis.analysis_sets import analysis_sets
from pybridge.analysis.causal.propensity_estimators import propensity_groups
from pybridge.analysis.context import AnalysisContext, LossWeights
from pybridge.analysis.protocol import AnalysisSet, MissingDataMethod

PUBLISHED_LOSS = (1.0, 1.0, 1.0)
_UNITS, _STEPS, _RATE = 100, 1000, 0.001
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8  # Adam's constants


def multitask(context: AnalysisContext) -> Iterator[AnalysisSet]:
    """The people who have the outcome, with the network's values and scores."""
    trial, columns, arms = context.trial, context.covariates, context.arms
    arm, cells = trial.values[:, trial.schema.arm], trial.values[:, columns].T
    missing, low = np.isnan(cells), np.nanmin(cells, axis=1, keepdims=True)
    span = np.nanmax(cells, axis=1, keepdims=True) - low + 1e-6
    scaled = (np.where(missing, np.nanmean(cells, axis=1, keepdims=True), cells) - low) / span
    treated = arm == np.array(arms)[:, None]
    compared = treated | (arm == trial.schema.control)

    # As published, the two cross-entropies are means that are then divided again.
    of_values, of_arm, of_missing = context.options.loss_weights or _default_loss(context)
    cell_weights = [
        2 * of_values * ~missing / missing.size,
        of_arm * compared / len(arm) ** 2,
        np.full(missing.shape, of_missing) / missing.size**2,
    ]
    heads = [scaled, treated, missing]
    outputs = train(np.vstack([scaled, missing]), heads, np.vstack(cell_weights), context.seed)

    values = trial.values.copy(order="F")
    for j, prediction in zip(columns, low + span * outputs[: len(columns)], strict=True):
        if levels := trial.schema.variables[j].levels:
            prediction = np.clip(prediction.round(), 0, len(levels) - 1)
        values[trial.missing[:, j], j] = prediction[trial.missing[:, j]]
    (analysis_set,) = analysis_sets(
        context, [values], ~trial.missing[:, context.outcomes].any(axis=1)
    )
    for code, logits in zip(arms, outputs[len(columns) :], strict=False):
        analysis_set.propensity[code] = propensity_groups(
            context, analysis_set, code, logits[analysis_set.rows]
        )
    yield analysis_set


MULTITASK = MissingDataMethod(
    multitask,
    "multi-task network",
    "a network that never sees the outcome recovers the covariates and the propensity score; "
    "its one guess makes the interval too narrow",
)


def _default_loss(context: AnalysisContext) -> LossWeights:
    """The published loss all but ignores the arm, and leaves the adjusting to the regression.

    An estimator that has only the score would then be nearly crude, so there the arm leads. A still
    larger weight changes little, as Adam's steps do not grow with it.
    """
    if context.options.estimator == "weighted_regression":
        return PUBLISHED_LOSS
    of_arm = 10 * len(context.trial)
    context.note(f"the network's loss weights are 1,{of_arm},1, so that it learns the score")
    return 1.0, of_arm, 1.0


def train(
    inputs: np.ndarray, heads: list[np.ndarray], cell_weights: np.ndarray, seed: int
) -> np.ndarray:
    """The outputs after full-batch Adam, a row each: numbers for the first head, logits after it.

    `cell_weights` holds each cell's weight in the loss.
    """
    rng = np.random.default_rng(seed)
    x = np.vstack([inputs, np.ones(inputs.shape[1])]).astype(np.float32)
    layers = [
        _layer(rng, _UNITS, len(inputs)),
        np.vstack([_layer(rng, len(h), _UNITS) for h in heads]),
    ]
    targets, cell_weights = np.vstack(heads).astype(np.float32), cell_weights.astype(np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    hidden = np.ones((_UNITS + 1, x.shape[1]), np.float32)
    for step in range(1, _STEPS + 1):
        gradients = gradient(layers, x, hidden, targets, cell_weights, len(heads[0]))
        for layer, step_gradient, (mean, square) in zip(layers, gradients, moments, strict=True):
            mean += (1 - _BETA_1) * (step_gradient - mean)
            square += (1 - _BETA_2) * (step_gradient * step_gradient - square)
            spread = np.sqrt(square / (1 - _BETA_2**step)) + _EPSILON
            layer -= _RATE / (1 - _BETA_1**step) * mean / spread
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
    cell_weights: np.ndarray,
    numbers: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Backpropagation of half the squared error in `numbers` outputs, then cross-entropy."""
    outputs = forward(layers, x, hidden)
    outputs[numbers:] = expit(outputs[numbers:])
    errors = cell_weights * (outputs - targets)
    outer, units = errors @ hidden.T, hidden[:-1]
    back = layers[1][:, :-1].T @ errors
    back *= units
    back *= np.subtract(1, units, out=units)
    return back @ x.T, outer


def _layer(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    """Xavier's normal weights, then a column of zero biases."""
    weights = rng.normal(0, np.sqrt(2 / (inputs + outputs)), (outputs, inputs))
    return np.column_stack([weights, np.zeros(outputs)]).astype(np.float32)
