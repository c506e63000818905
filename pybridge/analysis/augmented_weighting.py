"""Augmented inverse-probability weighting (AIPW), by calibrating the weights.

Generalized raking is asymptotically equivalent to AIPW (Lumley, Shaw and Dai 2011). It keeps the
weights positive, so any estimator that takes weights can use it. At each step at which people go
missing, those who stay are reweighted until, in each arm, they have the totals of those who were at
risk: of the outcome and of the covariates' prognostic score, as predicted from the history so far.
The predictions are sequential regressions (Bang and Robins 2005). So a difference in means is
doubly robust: consistent if either the response models or those regressions are right.
"""

from dataclasses import replace

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.protocol import AnalysisSet
from pybridge.analysis.weighted_complete_cases import normalized, response_models
from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.python.newton import maximize
from pybridge.missingness.imputation_inputs import nelson_aalen
from pybridge.missingness.inverse_probability_weights import inverse_probability_weights
from pybridge.regression.forward_selection import TermSearch
from pybridge.regression.likelihoods import Gaussian
from pybridge.table.design import design, main_effects
from pybridge.trial.trial import Trial

# The ridge on raking's coefficients, in people. Where the totals cannot be met, it still has a
# solution; elsewhere it fades as the trial grows.
_RIDGE = 0.1


def with_aipw(context: AnalysisContext, analysis_set: AnalysisSet) -> AnalysisSet:
    """The complete cases, with calibrated weights, and what their variance needs."""
    trial, models, histories = response_models(context)
    steps = [(m, h) for m, h in zip(models, histories, strict=True) if m.regression][::-1]
    if not steps:
        return analysis_set
    staying = np.logical_and.accumulate([~trial.missing[:, m.variable] for m, _ in steps])
    predictions = [_targets(analysis_set)]
    for (_, history), rows in zip(steps[::-1], staying[::-1], strict=True):
        later = predictions[0].T
        predictions.insert(0, np.column_stack([_predict(trial, history, y, rows) for y in later]))

    arms = context.trial.values[:, trial.schema.arm]
    in_arm = arms[:, None] == np.unique(arms)
    weights, scores, augmentation = np.ones(len(trial)), [], []
    for (model, _), rows, predicted in zip(steps, staying, predictions, strict=False):
        auxiliary = np.column_stack([np.ones(len(trial)), predicted])
        auxiliary = (in_arm[:, :, None] * auxiliary[:, None, :]).reshape(len(trial), -1)
        start = weights * rows * inverse_probability_weights(trial, [model], [model.variable])
        at_risk, weights = weights, _rake(start, weights, auxiliary)
        scores.append(auxiliary)
        gained = (weights - at_risk)[:, None] * auxiliary
        augmentation.append(solve_scaled(weighted_gram(auxiliary, weights), gained.T).T)
    weighted = analysis_set.weighted(
        normalized(context, weights, analysis_set.rows), np.hstack(scores)
    )
    return replace(weighted, augmentation=np.hstack(augmentation))


def _targets(analysis_set: AnalysisSet) -> np.ndarray:
    """Per person: being analysed, the outcome, and its prognostic score; 0 for everyone else.

    A time to an event stands as its martingale residual.
    """
    y, x = analysis_set.outcome[-1], analysis_set.covariates
    if len(analysis_set.outcome) == 2:
        y = y - nelson_aalen(*analysis_set.outcome)
    with_arm = np.column_stack([x, analysis_set.arm[:, None] == np.unique(analysis_set.arm)[1:]])
    slopes = solve_scaled(with_arm.T @ with_arm, with_arm.T @ y)[1 : x.shape[1]]
    targets = np.zeros((len(analysis_set.rows), 3))
    targets[analysis_set.rows] = np.column_stack([np.ones(len(y)), y, x[:, 1:] @ slopes])
    return targets


def _predict(trial: Trial, history: list[int], y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Everyone's prediction of y from their history, by a regression on these rows."""
    if np.ptp(y[rows]) == 0:
        return np.zeros(len(y))
    values, ones = trial.values[rows], np.ones(rows.sum())
    effects = main_effects(trial.schema.variables, values, history)
    arm = [term for term in effects if term.variable == trial.schema.arm]
    fit = TermSearch(Gaussian(y[rows], ones), values, ones, effects, arm).linear
    return design(fit.terms, trial.values) @ fit.coefficients


def _rake(start: np.ndarray, wanted: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
    """`start`, tilted exponentially to have the `auxiliary` totals of the `wanted` weights."""
    scales = np.sqrt(wanted @ auxiliary**2 / wanted.sum())
    x = auxiliary[:, scales > 0] / scales[scales > 0]
    variances, axes = np.linalg.eigh(weighted_gram(x, wanted) / wanted.sum())
    x = x @ axes[:, variances > 1e-10] / np.sqrt(variances[variances > 1e-10])
    totals, kept = wanted @ x, start > 0
    x, identity = x[kept], np.eye(x.shape[1])

    def tilted(tilt: np.ndarray) -> np.ndarray:
        return start[kept] * np.exp(np.minimum(x @ tilt, 50))

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        own = tilted(tilt)
        value = totals @ tilt - own.sum() - _RIDGE * (tilt @ tilt) / 2
        return value, totals - own @ x - _RIDGE * tilt, weighted_gram(x, own) + _RIDGE * identity

    tilt = maximize(dual, np.zeros(len(identity)))[0]
    weights = np.zeros(len(start))
    weights[kept] = tilted(tilt)
    return weights
