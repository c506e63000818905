"""A sequence of stages, and the one place where a kind of variable gets its kind of stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, DisclosurePolicy
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError
from pybridge.base.progress import progress
from pybridge.imputation.box_cox import has_spike
from pybridge.privacy.tails import ranges
from pybridge.regression.regressor import Regressor
from pybridge.synth.margins import QuantileCurve, normal_scores, quantile_curve
from pybridge.synth.ode.stages import OdeBaseline, OdeVisits
from pybridge.synth.stages.blocks import Blocks
from pybridge.synth.stages.cause_specific import CauseSpecificHazards, fit_hazard
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.interval_hazard import IntervalHazard, fit_ending
from pybridge.synth.stages.linear import Linear, fit_linear
from pybridge.synth.stages.normal_scores import NormalScoresRegression, fit_normal_scores
from pybridge.synth.stages.ordered import fit_transformation
from pybridge.synth.stages.sequential_logit import SequentialLogit, fit_choice, fit_flexible_choice
from pybridge.synth.stages.transformation import Transformation
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases

Stage = (
    Transformation
    | CauseSpecificHazards
    | Linear
    | SequentialLogit
    | NormalScoresRegression
    | IntervalHazard
    | Blocks
    | OdeBaseline
    | OdeVisits
)


class Chain(Document):
    """Stages in order. Numbers with a scale enter as predictors through it."""

    stages: tuple[Stage, ...]
    scales: dict[int, QuantileCurve]

    def fill(self, sheet: SimulationState) -> None:
        """Draw every stage's variable."""
        sheet.use(self.scales)
        for stage in self.stages:
            stage.fill(sheet)


def takes_raw(stage: Stage) -> bool:
    """Whether one of the default's stages takes its predictors as they are."""
    if isinstance(stage, Transformation):
        return not stage.latent.scored
    return not isinstance(stage, SequentialLogit) or stage.raw


def _scored(stages: Sequence[Stage]) -> set[int]:
    """The variables that any of the default's stages takes as normal scores."""
    regressions = [
        x.regression for x in stages if isinstance(x, Transformation) and not takes_raw(x)
    ]
    regressions += [
        r for x in stages if isinstance(x, SequentialLogit) and not x.raw for _, r in x.steps
    ]
    terms = [term for regression in regressions for term in regression.terms]
    return {term.variable for term in terms} | {term.times.variable for term in terms if term.times}


@dataclass(frozen=True)
class ChainFitter:
    """Fits stages in order, each on all that precedes it.

    A flexible regressor gets the default's stages, and any other those of the paper's methods.
    """

    regressor: Regressor
    table: Cases  # everyone, from whom the predictors' scales are learned
    cases: Callable[[int, Sequence[int]], Cases]  # for a variable and its predictors
    policy: DisclosurePolicy
    pooled: bool = False
    drawn: Sequence[int] = ()  # variables in the order that an earlier stage has already drawn

    def fit(self, known: Sequence[int], order: Sequence[int]) -> Chain:
        """The chain that draws the variables in `order`, once the `known` ones are drawn."""
        schema, known, flexible = self.regressor.schema, list(known), self.regressor.flexible
        scales = {j: self._scale(j) for j in [*known, *order[:-1]] if self._scaled(j)}
        flags = [j for j in schema.having("event") if j in order and (flexible or schema.terminal)]
        stages: list[Stage | None] = []
        followed_until = 0.0
        with progress("Fitting", len(order)) as advance:
            for rank, j in enumerate(order):
                variable = schema.variables[j]
                if flags and (j in flags or (schema.terminal and variable.visit is not None)):
                    until = None if variable.visit is None else schema.visit_times[variable.visit]
                    if until is None or until > followed_until:
                        task = self._task(flags[0], known, order[rank:], scales)
                        stages.append(self._ending(task, followed_until, until))
                        followed_until = until or 0.0
                if not (flags and variable.role in ("event", "time")):
                    if j not in self.drawn:
                        stages.append(self._stage(self._task(j, known, order[rank:], scales)))
                    known.append(j)
                advance(1)
        fitted = tuple(stage for stage in stages if stage is not None)
        if flexible:  # a scale that no stage takes would only slow sampling
            scales = {j: scales[j] for j in sorted(_scored(fitted)) if j in scales}
        return Chain(fitted, scales)

    def _task(
        self, j: int, known: list[int], rest: Sequence[int], scales: dict[int, QuantileCurve]
    ) -> StageInputs:
        schema = self.regressor.schema
        variable = schema.variables[j]
        if schema.randomized and variable.role == "baseline":
            known = [k for k in known if k != schema.arm]
        everyone = self.cases(j, known)
        rows = ~np.isnan(everyone.values[:, j])
        if self.regressor.flexible and variable.follow_up and everyone.weights is None:
            # Past a person's last observation, imputed values are noise that tells nothing.
            rows &= (~everyone.imputed[:, rest] & ~np.isnan(everyone.values[:, rest])).any(axis=1)
        if everyone.people[rows].sum() < MIN_CELL_SIZE:
            raise MethodError(
                f"Column {variable.name!r}: this method leaves under {MIN_CELL_SIZE} people to "
                "learn it from. Use the method calibrated or mi, or leave the "
                "column out of the spec."
            )
        cases = everyone.where(rows)
        scored = everyone.mapped(scales).where(rows) if self.regressor.flexible else cases
        return StageInputs(
            self.regressor, self.table, j, cases, scored, [*known], scales, self.policy, self.pooled
        )

    def _ending(
        self, task: StageInputs, start: float, end: float | None
    ) -> CauseSpecificHazards | IntervalHazard | None:
        fit = fit_hazard if self.regressor.flexible else fit_ending
        return fit(replace(task, cases=task.cases.having(task.schema.having("time"))), start, end)

    def _stage(self, task: StageInputs) -> Stage:
        variable = task.variable
        if variable.kind in ("binary", "categorical"):
            return fit_flexible_choice(task) if self.regressor.flexible else fit_choice(task)
        if self.regressor.flexible:
            return fit_transformation(task)
        if variable.role == "time":
            flags = task.schema.having("event")
            return fit_normal_scores(replace(task, cases=task.cases.having(flags)), flags[0])
        cells = self.table.values[~self.table.imputed[:, task.j], task.j]
        if variable.kind != "continuous" or variable.after is not None or has_spike(cells):
            return fit_normal_scores(task)
        return fit_linear(task)

    def _scaled(self, j: int) -> bool:
        variable = self.regressor.schema.variables[j]
        return not variable.discrete and (self.regressor.flexible or variable.kind == "count")

    def _scale(self, j: int) -> QuantileCurve:
        column = self.table.only(j).having([0])
        ends = ranges(column.values[:, 0], self.regressor.schema.variables[j]).typical
        return normal_scores(quantile_curve(column.stacked(rows=STACKED_ROWS), 0, ends))
