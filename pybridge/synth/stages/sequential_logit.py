"""The stage for a category: logistic regressions, one level after another.

The highest level is decided first, then the next among those who remain, and so on. For two
levels that is one logistic regression.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from pybridge.base.documents import Document
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.regressor import Regression
from pybridge.synth.calibration import match_rates
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.table.design import MOST_LEVELS, common_levels


class SequentialLogit(Document, tag="choice"):
    """People whom no step takes get one of the `rest`: the reference and the rarest levels."""

    variable: int
    steps: tuple[tuple[int, Regression], ...]
    rest: tuple[int, ...]
    shares: np.ndarray  # of the rest
    raw: bool = False  # predictors enter as they are, and not on their scales

    def codes(self, sheet: SimulationState, events: Sequence[int]) -> np.ndarray:
        """A level for every row. The sheet's offset raises the odds of the levels in `events`."""
        offset = sheet.offsets.get(self.variable, 0)
        fit = sheet.which(max((len(r.coefficients) for _, r in self.steps), default=1))
        cuts = np.cumsum(self.shares)[:-1]
        codes = np.full(len(sheet), float(self.rest[0]))
        if len(cuts):
            codes[:] = np.take(self.rest, np.searchsorted(cuts, sheet.uniform()))
        for level, regression in reversed(self.steps):
            eta = regression.predict(sheet.values if self.raw else sheet.features, fit)
            eta += offset * ((level in events) - (self.rest[0] in events))
            codes[sheet.uniform() < expit(eta)] = level
        return codes

    def fill(self, sheet: SimulationState) -> None:
        """Draw the variable for every row."""
        sheet.put(self.variable, self.codes(sheet, sheet.schema.event_codes(self.variable)))


def fit_choice(
    task: StageInputs, codes: Callable[[int], np.ndarray] | None = None
) -> SequentialLogit:
    """Fit the steps as the paper does. `codes(i)` replaces version i of the variable."""
    cases = task.cases.mapped(task.scales)
    codes = codes or partial(cases.column, task.j)
    levels, steps = _stepped_levels(task, cases, codes(0)), []
    for rank, level in enumerate(levels):
        response = partial(_is_level, codes, level, levels[:rank])
        regression, _ = task.regressor.fit(cases, response, task.predictors, "binomial", task.place)
        steps.append((level, regression.pooled() if task.pooled else regression))
    return _with_rest(task, steps, codes(0), cases.mass)


def fit_flexible_choice(task: StageInputs) -> SequentialLogit:
    """Fit the steps with numbers as they are and as normal scores, and keep the better by BIC."""
    forms = []
    for raw in (True, False)[: 1 + any(j in task.scales for j in task.predictors)]:
        cases = (task.cases if raw else task.scored).stacked(
            [task.j, *task.predictors], STACKED_ROWS
        )
        regressor, codes = task.regressor.afresh(), cases.values[:, task.j]
        levels, steps, total = _stepped_levels(task, cases, codes), [], 0.0
        for rank, level in enumerate(levels):
            left = cases.where(~np.isin(codes, levels[:rank]))
            y = 1.0 * (left.values[:, task.j] == level)
            regression, bic = regressor.fit_flexible(
                left,
                partial(_binomial, y, left.mass),
                ~left.imputed[:, task.j],
                task.predictors,
                task.place,
            )
            if left.weights is not None:
                regression = match_rates(regression, task.schema, left, y, left.values, left.people)
            steps.append((level, regression))
            total += bic
        forms.append(
            (total, replace(_with_rest(task, steps, codes, cases.mass), raw=raw), regressor)
        )
    _, choice, regressor = min(forms, key=lambda form: form[0])
    task.regressor.notes += regressor.notes
    return choice


def _binomial(y: np.ndarray, mass: np.ndarray, rows: np.ndarray) -> Binomial:
    return Binomial(y[rows], mass[rows])


def _stepped_levels(task: StageInputs, cases: Cases, codes: np.ndarray) -> list[int]:
    """The levels that get a regression, from the highest down."""
    most = None if task.variable.role == "arm" else MOST_LEVELS
    levels = common_levels(codes, cases.people, task.regressor.policy.min_cell_size, most)[:0:-1]
    return levels if task.predictors else []


def _with_rest(
    task: StageInputs, steps: list[tuple[int, Regression]], codes: np.ndarray, mass: np.ndarray
) -> SequentialLogit:
    mass = np.bincount(codes.astype(int), mass)
    mass[[level for level, _ in steps]] = 0
    rest = np.flatnonzero(mass)
    return SequentialLogit(task.j, tuple(steps), tuple(rest.tolist()), mass[rest] / mass.sum())


def _is_level(
    codes: Callable[[int], np.ndarray], level: int, taken: list[int], version: int
) -> np.ndarray:
    cells = codes(version)
    return (
        np.where(np.isin(cells, taken), np.nan, cells == level) if taken else 1.0 * (cells == level)
    )
