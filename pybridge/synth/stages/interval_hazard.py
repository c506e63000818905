"""The stage of the paper's methods for an event that ends follow-up, between two visits.

Among those still followed, it draws who has the event or is censored before the next visit, from
what came before, and then when. Their later visits do not exist.
"""

from dataclasses import replace

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.normal_scores import NormalScoresRegression, fit_normal_scores
from pybridge.synth.stages.sequential_logit import SequentialLogit, fit_choice
from pybridge.synth.state import SimulationState
from pybridge.table.grid import unit


class IntervalHazard(Document, tag="ending"):
    """One interval. The last has no end, and everyone still followed ends in it."""

    start: float
    end: float | None
    status: SequentialLogit  # 0 to go on, or 1 + the level of the event flag
    time: (
        NormalScoresRegression | None
    )  # None where too few ended to show more than that: then it is uniform

    def fill(self, sheet: SimulationState) -> None:
        """Draw the flag and the time of those whose follow-up ends in this interval."""
        flag = self.status.variable
        codes = self.status.codes(sheet, [k + 1 for k in sheet.schema.event_codes(flag)])
        ends = np.isnan(sheet.values[:, flag]) & (codes > 0)
        sheet.put(flag, codes - 1, ends)
        if self.time is None:
            cells = self.start + sheet.uniform() * ((self.end or self.start) - self.start)
        else:
            cells = self.time.cells(sheet)
        put_time(sheet, cells, self.start, self.end, ends)


def put_time(
    sheet: SimulationState, cells: np.ndarray, start: float, end: float | None, rows: np.ndarray
) -> None:
    """Write these rows' times, so that rounding moves none out of its interval."""
    (j,) = sheet.schema.having("time")
    step = unit(sheet.schema.variables[j])
    last = np.inf if end is None else np.ceil(end / step - 1e-9) * step - step
    sheet.put(j, np.clip(cells, np.ceil(start / step - 1e-9) * step, last), rows)


def fit_ending(task: StageInputs, start: float, end: float | None) -> IntervalHazard | None:
    """Fit one interval. `task.j` is the event flag."""
    (time,) = task.schema.having("time")
    cases = task.cases.stacked()
    cases = cases.where(cases.values[:, time] >= start)
    over = cases.values[:, time] < (np.inf if end is None else end)
    if not over.any():
        return None
    codes = np.where(over, cases.values[:, task.j] + 1, 0)
    status = fit_choice(replace(task, cases=cases), lambda _: codes)
    ranked = None
    if cases.people[over].sum() >= 2 * MIN_CELL_SIZE or not task.policy.enabled:
        predictors = [*task.predictors, task.j]
        timing = replace(task, j=time, cases=cases.where(over), predictors=predictors)
        ranked = fit_normal_scores(timing, task.j)
    return IntervalHazard(start, end, status, ranked)
