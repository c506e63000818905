"""Linear regression with resampled residuals: Petrakos, Moodie and Savy's stage for a number."""

from typing import Self

import numpy as np

from pybridge.base.documents import VariableIndex
from pybridge.privacy.microaggregation import microaggregate_residuals
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema


class Linear(Stage, tag="linear"):
    """A prediction plus a residual, chosen uniformly among those that keep it admissible."""

    variable: VariableIndex
    regression: Regression
    residuals: np.ndarray  # (fits, residuals), each row sorted
    admissible: tuple[float, float]
    bounds: tuple[float, float]  # of what is released; a value beyond them is pulled in

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self:
        """Least squares on each completed table. Residuals are unweighted, as published."""
        regression, residuals = inputs.regressor.fit(
            inputs.cases.mapped(inputs.scales),
            lambda i: inputs.cases.column(inputs.j, i),
            inputs.predictors,
            "gaussian",
            inputs.place,
        )
        pools = np.sort(residuals, axis=1)
        if inputs.policy.enabled:
            pools = microaggregate_residuals(pools)
        if inputs.pooled:
            regression, pools = regression.pooled(), np.sort(pools.reshape(1, -1))
        return cls(inputs.j, regression, pools, inputs.stated_bounds(), inputs.bounds())

    def draw(self, state: SimulationState) -> None:
        """Draw the variable for every row."""
        fits, count = self.residuals.shape
        fit = state.choose_fits(fits)
        mean = self.regression.predict(state.features, fit)
        if self.variable in state.offsets:
            mean += state.offset(self.variable) * self.residuals.std()
        # Laid end to end at equal distances, all the fits' residuals take one search.
        reach = 2 * np.abs(self.residuals).max() + 1
        line = (self.residuals + 2 * reach * np.arange(fits)[:, None]).ravel()
        low, high = (
            np.clip(bound - mean, -reach, reach) + 2 * reach * fit for bound in self.admissible
        )
        first, last = np.searchsorted(line, low), np.searchsorted(line, high, side="right")
        chosen = first + (state.uniform() * (last - first)).astype(int)
        chosen = np.clip(chosen, fit * count, (fit + 1) * count - 1)
        state.put(self.variable, np.clip(mean + self.residuals.ravel()[chosen], *self.bounds))

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription.of_regression(schema, self.variable, self.regression)

    @property
    def uses_scales(self) -> bool:
        return True
