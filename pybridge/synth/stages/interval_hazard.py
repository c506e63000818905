"""A discrete-time hazard model of a terminal event, for the cc, ipw and mi methods.

Among those still at risk, it draws who has the event or is censored before the next visit, given
their history, and then when. Their later visits do not exist.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.normal_scores import NormalScoresRegression
from pybridge.synth.stages.sequential_logit import SequentialLogit, fit_main_effects
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.table.grid import unit
from pybridge.trial.schema import Schema


class IntervalHazard(Stage, tag="ending"):
    """One interval. The last has no end, and everyone still followed ends in it."""

    start: float
    end: float | None
    status: SequentialLogit  # 0 to go on, or 1 + the level of the event flag
    # None where too few ended to show more than that: then it is uniform.
    time: NormalScoresRegression | None

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self | None:
        """Fit one interval. `inputs.j` is the event flag."""
        (time,), (start, end) = inputs.schema.having("time"), inputs.interval or (0.0, None)
        cases = inputs.cases.stacked()
        cases = cases.where(cases.values[:, time] >= start)
        over = cases.values[:, time] < (np.inf if end is None else end)
        if not over.any():
            return None
        codes = np.where(over, cases.values[:, inputs.j] + 1, 0)
        status = fit_main_effects(replace(inputs, cases=cases), lambda _: codes)
        ranked = None
        if cases.frequencies[over].sum() >= 2 * MIN_CELL_SIZE or not inputs.policy.enabled:
            predictors = [*inputs.predictors, inputs.j]
            timing = replace(inputs, j=time, cases=cases.where(over), predictors=predictors)
            ranked = NormalScoresRegression.fit(timing)
        return cls(start, end, status, ranked)

    def draw(self, state: SimulationState) -> None:
        """Draw the flag and the time of those whose follow-up ends in this interval."""
        flag = self.status.variable
        codes = self.status.codes(state, [k + 1 for k in state.schema.event_codes(flag)])
        ends = np.isnan(state.values[:, flag]) & (codes > 0)
        state.put(flag, codes - 1, ends)
        if self.time is None:
            cells = self.start + state.uniform() * ((self.end or self.start) - self.start)
        else:
            cells = self.time.cells(state)
        put_time(state, cells, self.start, self.end, ends)

    def describe(self, schema: Schema) -> StageDescription:
        regressions = {f"end_from_{self.start:g}_{level}": fit for level, fit in self.status.steps}
        return StageDescription(schema.having("event", "time"), regressions)

    @property
    def uses_scales(self) -> bool:
        return True

    def erase(self, schema: Schema, values: np.ndarray) -> None:
        """Only for those who are still followed when the interval starts."""
        at_risk = ~(values[:, schema.having("time")[0]] < self.start)
        values[np.ix_(at_risk, schema.having("event", "time"))] = np.nan


def put_time(
    state: SimulationState, cells: np.ndarray, start: float, end: float | None, rows: np.ndarray
) -> None:
    """Write these rows' times, so that rounding moves none out of its interval."""
    (j,) = state.schema.having("time")
    step = unit(state.schema.variables[j])
    last = np.inf if end is None else np.ceil(end / step - 1e-9) * step - step
    state.put(j, np.clip(cells, np.ceil(start / step - 1e-9) * step, last), rows)
