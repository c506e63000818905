"""The stage for a category: logistic regressions, one level after another.

The highest level is decided first, then the next among those who remain, and so on. For two
levels that is one logistic regression.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from pybridge.base.documents import Document
from pybridge.engines.regression import Regression
from pybridge.synth.calibration import match_rates
from pybridge.synth.sheet import Sheet
from pybridge.synth.stages.task import Task
from pybridge.trial.design import common_levels


class Choice(Document, tag="choice"):
    """People whom no step takes get one of the `rest`: the reference and the rarest levels."""

    variable: int
    steps: tuple[tuple[int, Regression], ...]
    rest: tuple[int, ...]
    shares: np.ndarray  # of the rest

    def codes(self, sheet: Sheet, events: Sequence[int]) -> np.ndarray:
        """A level for every row. The sheet's offset raises the odds of the levels in `events`."""
        offset = sheet.offsets.get(self.variable, 0)
        fit = sheet.which(max((len(r.coefficients) for _, r in self.steps), default=1))
        cuts = np.cumsum(self.shares)[:-1]
        codes = np.full(len(sheet), float(self.rest[0]))
        if len(cuts):
            codes[:] = np.take(self.rest, np.searchsorted(cuts, sheet.uniform()))
        for level, regression in reversed(self.steps):
            eta = regression.predict(sheet.features, fit)
            eta += offset * ((level in events) - (self.rest[0] in events))
            codes[sheet.uniform() < expit(eta)] = level
        return codes

    def fill(self, sheet: Sheet) -> None:
        """Draw the variable for every row."""
        sheet.put(self.variable, self.codes(sheet, sheet.schema.event_codes(self.variable)))


def fit_choice(
    task: Task,
    codes: Callable[[int], np.ndarray] | None = None,
    pilot_rows: np.ndarray | None = None,
) -> Choice:
    """Fit the steps. `codes(i)` replaces version i of the variable, in the pilot's rows given."""
    cases, pilot = task.cases.mapped(task.scales), task.pilot
    codes = codes or partial(cases.column, task.j)
    first = codes(0)
    levels = common_levels(first, cases.people, task.regressor.least)[:0:-1]
    remaining = np.zeros(0)
    if pilot is not None:
        remaining = (pilot.possible(task.j) if pilot_rows is None else pilot_rows).astype(float)
    steps = []
    for rank, level in enumerate(levels if task.predictors else []):
        response = partial(_is_level, codes, level, levels[:rank])
        regression, _ = task.regressor.fit(cases, response, task.predictors, "binomial", task.place)
        if task.pooled:
            regression = regression.pooled()
        if pilot is not None:
            regression = match_rates(
                regression, cases, response(0), pilot, pilot.features, remaining
            )
            remaining = remaining * expit(-regression.predict(pilot.features))
        steps.append((level, regression))
    mass = np.bincount(first.astype(int), cases.mass)
    mass[[level for level, _ in steps]] = 0
    rest = np.flatnonzero(mass)
    return Choice(task.j, tuple(steps), tuple(rest.tolist()), mass[rest] / mass.sum())


def _is_level(
    codes: Callable[[int], np.ndarray], level: int, taken: list[int], version: int
) -> np.ndarray:
    cells = codes(version)
    return (
        np.where(np.isin(cells, taken), np.nan, cells == level) if taken else 1.0 * (cells == level)
    )
