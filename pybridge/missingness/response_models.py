"""Models of who is observed, which give both weights and synthetic gaps.

A variable's *history* is everything before it, with an incomplete V entered as seen(V) and
seen(V)·V. Its *gates* are the earlier variables whose gap always means a gap in it too. The model
is a logistic regression on the history, among people whose gates are all observed. Under dropout
every earlier variable is a gate, which gives the usual conditional models; with intermittent gaps
none is, which gives the missing-indicator models.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from pybridge.base.documents import Document, VariableIndex
from pybridge.regression.regressor import Regression, Regressor
from pybridge.table.cases import Cases
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial


class ResponseModel(Document):
    """The chance that one variable is observed."""

    variable: VariableIndex
    gates: tuple[VariableIndex, ...] = ()
    regression: Regression | None = None  # None: it is observed whenever its gates are

    def open(self, missing: np.ndarray) -> np.ndarray:
        """The people whose gates are all observed."""
        return ~missing[:, list(self.gates)].any(axis=1)

    def chance(self, values: np.ndarray) -> np.ndarray:
        """Each person's chance of being observed, were their gates open."""
        if self.regression is None:
            return np.ones(len(values))
        return expit(self.regression.predict(values))

    def hide(self, values: np.ndarray, missing: np.ndarray, uniform: np.ndarray) -> None:
        """Draw this variable's gaps, emptying `values` and marking `missing` in place."""
        lost = ~self.open(missing) | (uniform >= self.chance(values))
        missing[:, self.variable] = lost & ~np.isnan(values[:, self.variable])
        values[lost, self.variable] = np.nan


def fit_response_model(
    regressor: Regressor, trial: Trial, j: int, history: Sequence[int], step: str = "observe"
) -> ResponseModel:
    """Model whether variable j is observed, from the variables in `history`."""
    variables, missing = trial.schema.variables, trial.missing
    seen = ~np.isnan(trial.values[:, j])
    implies = missing[missing[:, j]].any(axis=0) & ~missing[seen].any(axis=0)
    model = ResponseModel(j, tuple(k for k in history if implies[k]))
    rows = model.open(missing) & ~trial.absent[:, j]
    if seen[rows].all():
        return model
    y = seen[rows].astype(float)
    predictors = [k for k in history if variables[k].relation is None]
    regression, _ = regressor.fit(
        Cases.of(trial.values[rows]), lambda _: y, predictors, "binomial", (step, variables[j].name)
    )
    return ResponseModel(j, model.gates, regression)


def observation_order(trial: Trial) -> list[int]:
    """The variables in the order in which their gaps arise.

    That is time order. Within the baseline or a visit, the better observed come first.
    """
    variables, gaps = trial.schema.variables, trial.missing.sum(axis=0)
    times = time_points(trial.schema)
    return sorted(
        range(len(variables)), key=lambda j: (times[j], gaps[j], bool(variables[j].relation))
    )


def time_points(schema: Schema) -> np.ndarray:
    """A number per variable that rises with time and is shared by one visit's measurements."""
    moments = [
        ("outcome" if v.role in ("time", "event") else v.role, v.visit) for v in schema.variables
    ]
    return np.array([moments.index(moment) for moment in moments])


def fit_response_models(
    regressor: Regressor, trial: Trial, hindsight: bool = False
) -> tuple[ResponseModel, ...]:
    """One model for each incomplete variable, in the order in which gaps arise.

    With `hindsight`, later variables that nobody misses join the history: a visit is often missed
    because of an outcome that is known for everyone.
    """
    order, incomplete = observation_order(trial), trial.missing.any(axis=0)
    variables = trial.schema.variables
    whole = {k for k in order if hindsight and variables[k].follow_up and not incomplete[k]}
    return tuple(
        fit_response_model(regressor, trial, j, sorted({*order[:rank], *whole}))
        for rank, j in enumerate(order)
        if incomplete[j]
    )


def impose(
    models: Sequence[ResponseModel], complete: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A copy of a complete table with gaps drawn from the models, each seeing the gaps so far."""
    values = complete.copy(order="F")
    missing = np.zeros_like(values, dtype=bool)
    for model in models:
        model.hide(values, missing, rng.random(len(values)))
    return values
