"""The sequential (continuation-ratio) logit model: the stage for a category.

The highest level is decided first, then the next among those who remain, and so on. For two levels
that is one logistic regression.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from pybridge.base.documents import VariableIndex
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.regressor import Regression
from pybridge.synth.rate_calibration import calibrate_intercepts
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.table.design import MOST_LEVELS, common_levels
from pybridge.trial.schema import Schema


class SequentialLogit(Stage, tag="choice"):
    """A logistic regression per step. Those left get the reference or a rare level: the `rest`."""

    variable: VariableIndex
    steps: tuple[tuple[int, Regression], ...]
    rest: tuple[int, ...]
    shares: np.ndarray  # of the rest
    raw: bool = False  # predictors enter as they are, and not on their scales

    @classmethod
    def fit(cls, inputs: StageInputs) -> "SequentialLogit":
        """Fit with curves and interactions if the regressor is flexible, or else main effects."""
        return _fit_flexible(inputs) if inputs.regressor.flexible else fit_main_effects(inputs)

    def codes(self, state: SimulationState, events: Sequence[int]) -> np.ndarray:
        """A level for every row. The state's offset raises the odds of the levels in `events`."""
        offset = state.offset(self.variable)
        fit = state.choose_fits(max((len(r.coefficients) for _, r in self.steps), default=1))
        cuts = np.cumsum(self.shares)[:-1]
        codes = np.full(len(state), float(self.rest[0]))
        if len(cuts):
            codes[:] = np.take(self.rest, np.searchsorted(cuts, state.uniform()))
        for level, regression in reversed(self.steps):
            eta = regression.predict(state.values if self.raw else state.features, fit)
            eta += offset * ((level in events) - (self.rest[0] in events))
            codes[state.uniform() < expit(eta)] = level
        return codes

    def draw(self, state: SimulationState) -> None:
        """Draw the variable for every row."""
        state.put(self.variable, self.codes(state, state.schema.event_codes(self.variable)))

    def describe(self, schema: Schema) -> StageDescription:
        variable = schema.variables[self.variable]
        name, levels = f"generate_{variable.name}", variable.levels
        regressions = {
            name if len(levels) == 2 else f"{name}={levels[k]}": fit for k, fit in self.steps
        }
        return StageDescription([self.variable], regressions)

    @property
    def uses_scales(self) -> bool:
        return not self.raw

    def shifted(self, schema: Schema, j: int, shift: Regression) -> Self | None:
        """With `shift` added to the log odds of an event, if one regression decides that."""
        if j != self.variable or len(self.steps) != 1:
            return None
        ((level, regression),) = self.steps
        sign = 1 if level in schema.event_codes(j) else -1
        return replace(self, steps=((level, regression.plus(shift, sign)),))

    def marginal_shares(self) -> np.ndarray | None:
        return None if self.steps else self.shares


def fit_main_effects(
    inputs: StageInputs, codes: Callable[[int], np.ndarray] | None = None
) -> SequentialLogit:
    """Fit the steps on main effects alone. `codes(i)` replaces version i of the variable."""
    cases = inputs.cases.mapped(inputs.scales)
    codes = codes or partial(cases.column, inputs.j)
    levels, steps = _stepped_levels(inputs, cases, codes(0)), []
    for rank, level in enumerate(levels):
        response = partial(_is_level, codes, level, levels[:rank])
        regression, _ = inputs.regressor.fit(
            cases, response, inputs.predictors, "binomial", inputs.place
        )
        steps.append((level, regression.pooled() if inputs.pooled else regression))
    return _with_rest(inputs, steps, codes(0), cases.fit_weights)


def _fit_flexible(inputs: StageInputs) -> SequentialLogit:
    """Fit the steps with numbers as they are and as normal scores, and keep the better by BIC."""
    forms = []
    for raw in (True, False)[: 1 + any(j in inputs.scales for j in inputs.predictors)]:
        cases = (inputs.cases if raw else inputs.scored).stacked(
            [inputs.j, *inputs.predictors], STACKED_ROWS
        )
        regressor, codes = inputs.regressor.copy(), cases.values[:, inputs.j]
        levels, steps, total = _stepped_levels(inputs, cases, codes), [], 0.0
        for rank, level in enumerate(levels):
            left = cases.where(~np.isin(codes, levels[:rank]))
            y = 1.0 * (left.values[:, inputs.j] == level)
            regression, bic = regressor.fit_flexible(
                left,
                partial(binomial_of_rows, y, left.fit_weights),
                ~left.imputed[:, inputs.j],
                inputs.predictors,
                inputs.place,
            )
            if left.weights is not None:
                regression = calibrate_intercepts(
                    regression, inputs.schema, left, y, left.values, left.frequencies
                )
            steps.append((level, regression))
            total += bic
        forms.append(
            (
                total,
                replace(_with_rest(inputs, steps, codes, cases.fit_weights), raw=raw),
                regressor,
            )
        )
    _, choice, regressor = min(forms, key=lambda form: form[0])
    inputs.regressor.notes += regressor.notes
    return choice


def binomial_of_rows(y: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> Binomial:
    """The likelihood of some rows, as `fit_flexible` asks for it."""
    return Binomial(y[rows], weights[rows])


def _stepped_levels(inputs: StageInputs, cases: Cases, codes: np.ndarray) -> list[int]:
    """The levels that get a regression, from the highest down."""
    most = None if inputs.variable.role == "arm" else MOST_LEVELS
    levels = common_levels(codes, cases.frequencies, inputs.regressor.policy.min_cell_size, most)[
        :0:-1
    ]
    return levels if inputs.predictors else []


def _with_rest(
    inputs: StageInputs, steps: list[tuple[int, Regression]], codes: np.ndarray, weights: np.ndarray
) -> SequentialLogit:
    weights = np.bincount(codes.astype(int), weights)
    weights[[level for level, _ in steps]] = 0
    rest = np.flatnonzero(weights)
    return SequentialLogit(
        inputs.j, tuple(steps), tuple(rest.tolist()), weights[rest] / weights.sum()
    )


def _is_level(
    codes: Callable[[int], np.ndarray], level: int, taken: list[int], version: int
) -> np.ndarray:
    cells = codes(version)
    return (
        np.where(np.isin(cells, taken), np.nan, cells == level) if taken else 1.0 * (cells == level)
    )
