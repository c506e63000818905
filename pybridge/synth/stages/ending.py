"""The stage for an event that ends follow-up, in the interval between two visits.

Among those still followed, it draws who has the event or is censored before the next visit, from
what came before, and then when. Their later visits do not exist.
"""

from dataclasses import replace

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.release import CROWD, unit
from pybridge.synth.sheet import Sheet
from pybridge.synth.stages.choice import Choice, fit_choice
from pybridge.synth.stages.ranked import Ranked, fit_ranked
from pybridge.synth.stages.task import Task


class Ending(Document, tag="ending"):
    """One interval. The last has no end, and everyone still followed ends in it."""

    start: float
    end: float | None
    status: Choice  # 0 to go on, or 1 + the level of the event flag
    time: Ranked | None  # None where too few ended to show more than that: then it is uniform

    def fill(self, sheet: Sheet) -> None:
        """Draw the flag and the time of those whose follow-up ends in this interval."""
        self.fill_time(sheet, _flag(self.status, sheet))

    def fill_time(self, sheet: Sheet, ends: np.ndarray) -> None:
        """Draw the time in the rows whose flag has just been drawn."""
        (j,) = sheet.schema.having("time")
        step = unit(sheet.schema.variables[j])
        if self.time is None:
            cells = self.start + sheet.uniform() * ((self.end or self.start) - self.start)
        else:
            cells = self.time.cells(sheet)
        last = np.inf if self.end is None else np.ceil(self.end / step - 1e-9) * step - step
        sheet.put(j, np.clip(cells, np.ceil(self.start / step - 1e-9) * step, last), ends)


def _flag(status: Choice, sheet: Sheet) -> np.ndarray:
    codes = status.codes(sheet, [k + 1 for k in sheet.schema.event_codes(status.variable)])
    ends = np.isnan(sheet.values[:, status.variable]) & (codes > 0)
    sheet.put(status.variable, codes - 1, ends)
    return ends


def fit_ending(task: Task, start: float, end: float | None) -> Ending | None:
    """Fit one interval, and advance the pilot through it. `task.j` is the event flag."""
    (time,) = task.schema.having("time")
    cases, pilot = task.cases.stacked(), task.pilot
    cases = cases.where(cases.values[:, time] >= start)
    over = cases.values[:, time] < (np.inf if end is None else end)
    if not over.any():
        return None
    followed = None if pilot is None else np.isnan(pilot.values[:, task.j])
    codes = np.where(over, cases.values[:, task.j] + 1, 0)
    status = fit_choice(replace(task, cases=cases), lambda _: codes, followed)
    ends = None if pilot is None else _flag(status, pilot)
    ranked = None
    if cases.people[over].sum() >= 2 * CROWD or not task.smooth:
        predictors = [*task.predictors, task.j]
        timing = replace(task, j=time, cases=cases.where(over), predictors=predictors)
        ranked = fit_ranked(timing, task.j, ends)
    ending = Ending(start, end, status, ranked)
    if pilot is not None and ends is not None:
        ending.fill_time(pilot, ends)
    return ending
