"""Calibration in the large: shifting a logistic model until each arm has the real rate."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.missingness.rates import shift_for_rate
from pybridge.missingness.response_models import ResponseModel
from pybridge.missingness.rules import forced_response
from pybridge.regression.regressor import Regression
from pybridge.synth.enforcement import complete_table
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


def calibrate_intercepts(
    regression: Regression,
    schema: Schema,
    cases: Cases,
    y: np.ndarray,
    values: np.ndarray,
    at_risk: np.ndarray,
) -> Regression:
    """Shift the intercept and the arms' terms until the rates among `values` are those of `y`.

    `y` is NaN for cases that do not count, and `at_risk` weights the rows of `values`.
    """
    arm = schema.arm
    slots = {
        term.level: k
        for k, term in enumerate(regression.terms, 1)
        if term.variable == arm and term.plain
    }
    slot_of = np.array([slots.get(level, 0) for level in range(len(schema.variables[arm].levels))])
    real = slot_of[cases.values[:, arm].astype(int)]
    simulated = slot_of[np.nan_to_num(values[:, arm]).astype(int)]
    eta, shifts = regression.predict(values), np.zeros(len(regression.terms) + 1)
    for slot in {0, *slots.values()}:
        counted, rows = (real == slot) & ~np.isnan(y), (simulated == slot) & (at_risk > 0)
        if counted.any() and rows.any():
            rate = float(np.average(y[counted], weights=cases.fit_weights[counted]))
            shifts[slot] = shift_for_rate(eta[rows], at_risk[rows], rate)
    shifts[list(slots.values())] -= shifts[0]
    return Regression(regression.terms, regression.coefficients + shifts)


def calibrate_response_models(
    response_models: Sequence[ResponseModel], trial: Trial, sample: SimulationState
) -> tuple[tuple[ResponseModel, ...], np.ndarray]:
    """Shift each response model until the sample has the trial's missing rates, by arm.

    Returns the models, and the cells that they make missing in the sample.
    """
    schema = trial.schema
    complete_table(schema, sample.values)
    values, missing = sample.values.copy(order="F"), np.zeros_like(sample.values, dtype=bool)
    everyone, matched = Cases.of(trial.values), []
    for model in response_models:
        j = model.variable
        forced = forced_response(schema, response_models, j, values)
        if model.regression is not None:
            counted = model.risk_set(trial)
            counted &= ~forced_response(schema, response_models, j, trial.values)[0]
            y = np.where(counted, ~trial.missing[:, j], np.nan)
            at_risk = 1.0 * (
                model.at_risk(missing) & ~np.isnan(values[:, j]) & ~np.any(forced, axis=0)
            )
            shifted = calibrate_intercepts(
                model.regression, trial.schema, everyone, y, values, at_risk
            )
            model = replace(model, regression=shifted)
        model.hide(values, missing, sample.uniform(), forced)
        matched.append(model)
    return tuple(matched), missing
