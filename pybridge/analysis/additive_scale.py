"""The scale on which a skewed score is imputed: that on which the arms differ by a shift alone.

An imputation model has the same slopes and errors in every arm. If treatment multiplies the score,
that holds of its logarithm; if it adds to it, of the score itself, however skewed. So Box and Cox's
(1964) power, which only makes errors look normal, is used where it leaves less non-additivity
(Tukey 1949) than the score has. Slopes by arm would need no choice, but are far noisier.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.longitudinal.series import series_of
from pybridge.base.matrices import solve_scaled
from pybridge.imputation.box_cox import BoxCox, choose_power
from pybridge.imputation.screening import ROWS_PER_TERM
from pybridge.trial.series import baseline_of
from pybridge.trial.trial import Trial

_LEAST_GAIN = 1.0  # in the chi-square statistic, that a power needs over no transformation


def additive_scales(context: AnalysisContext, inputs: Trial) -> dict[int, BoxCox]:
    """One transformation for the outcome's measure at baseline and at each visit, or none."""
    schema, values, j = inputs.schema, inputs.values, context.endpoint.variable
    variables, visits = schema.variables, series_of(context.muted())
    baseline = schema.having("baseline")
    before = [k for k in baseline if variables[k].column == variables[j].column]
    series = [
        k
        for k in dict.fromkeys([*(before or baseline_of(variables, j, baseline)), *visits])
        if variables[k].kind in ("continuous", "count") and variables[k].derived is None
        if len(set(values[~np.isnan(values[:, k]), k].tolist())) > 2
    ]
    if j not in series or (least := np.nanmin(values[:, series])) < 0:
        return {}
    scale = choose_power(variables, values, j)
    if scale.power >= 1:
        return {}
    scores, arms = values[:, series], context.trial.values[:, schema.arm]
    shift = 0.0 if least > 0 else float(np.quantile(scores[scores > 0], 0.05))
    scale = replace(scale, power=max(scale.power, 0), shift=shift)
    later = [k for k, own in enumerate(series) if own in visits]
    own, other = (non_additivity(y, arms, later) for y in (scores, scale.forward(scores)))
    if not other + _LEAST_GAIN < own:
        return {}
    name = f"to the power {scale.power:g}" if scale.power else "on the log scale"
    context.note(f"imputed {name}, where the arms differ more nearly by a shift", schema.names[j])
    return dict.fromkeys(series, scale)


def non_additivity(scores: np.ndarray, arms: np.ndarray, visits: Sequence[int]) -> float:
    """The robust score statistic for slopes and spreads that differ by arm, summed over visits.

    Each of the `visits` is a column of `scores`, and is regressed on the arm and the two before it.
    """
    in_arm = 1.0 * (arms[:, None] == np.unique(arms[~np.isnan(arms)])[1:])
    moments = np.zeros((len(arms), 2, in_arm.shape[1]))
    for k in visits:
        recent = scores[:, max(k - 2, 0) : k + 1]
        rows = ~np.isnan(recent).any(axis=1) & ~np.isnan(arms)
        if rows.sum() < ROWS_PER_TERM * (1 + in_arm.shape[1]):
            continue
        a, past, y = in_arm[rows], recent[rows, :-1], recent[rows, -1:]
        x = np.hstack([a, past])
        errors = _residuals(x, y)
        if errors.std() <= 1e-6 * y.std():
            continue
        prognosis = _residuals(a, y - errors)
        prognosis *= 1 / prognosis.std() if prognosis.std() > 1e-6 * y.std() else 0
        errors /= errors.std()
        moments[rows, 0] += _residuals(x, a * prognosis) * errors
        moments[rows, 1] += _residuals(prognosis, a) * _residuals(prognosis, np.abs(errors))
    flat = moments.reshape(len(arms), -1)
    return float(flat.sum(axis=0) @ solve_scaled(flat.T @ flat, flat.sum(axis=0)))


def _residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of each column of y, from least squares on x and an intercept."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return y - x @ solve_scaled(x.T @ x, x.T @ y)
