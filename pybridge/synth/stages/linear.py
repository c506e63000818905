"""The paper's stage for a number: a linear prediction plus one of the model's residuals."""

import numpy as np

from pybridge.base.documents import Document
from pybridge.privacy.microaggregation import microaggregate_residuals
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.state import SimulationState


class Linear(Document, tag="linear"):
    """The residual is chosen uniformly among those that keep the value admissible."""

    variable: int
    regression: Regression
    residuals: np.ndarray  # (fits, residuals), each row sorted
    admissible: tuple[float, float]
    bounds: tuple[float, float]  # of what is released; a value beyond them is pulled in

    def fill(self, sheet: SimulationState) -> None:
        """Draw the variable for every row."""
        fits, count = self.residuals.shape
        fit = sheet.which(fits)
        mean = self.regression.predict(sheet.features, fit)
        if self.variable in sheet.offsets:
            mean += sheet.offsets[self.variable] * self.residuals.std()
        # Laid end to end at equal distances, all the fits' residuals take one search.
        reach = 2 * np.abs(self.residuals).max() + 1
        line = (self.residuals + 2 * reach * np.arange(fits)[:, None]).ravel()
        low, high = (
            np.clip(bound - mean, -reach, reach) + 2 * reach * fit for bound in self.admissible
        )
        first, last = np.searchsorted(line, low), np.searchsorted(line, high, side="right")
        chosen = first + (sheet.uniform() * (last - first)).astype(int)
        chosen = np.clip(chosen, fit * count, (fit + 1) * count - 1)
        sheet.put(self.variable, np.clip(mean + self.residuals.ravel()[chosen], *self.bounds))


def fit_linear(task: StageInputs) -> Linear:
    """Least squares on each completed table. Residuals are unweighted, as in the paper."""
    regression, residuals = task.regressor.fit(
        task.cases.mapped(task.scales),
        lambda i: task.cases.column(task.j, i),
        task.predictors,
        "gaussian",
        task.place,
    )
    pools = np.sort(residuals, axis=1)
    if task.policy.enabled:
        pools = microaggregate_residuals(pools)
    if task.pooled:
        regression, pools = regression.pooled(), np.sort(pools.reshape(1, -1))
    return Linear(task.j, regression, pools, task.stated_bounds(), task.bounds())
