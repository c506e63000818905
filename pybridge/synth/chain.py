"""A sequence of stages, and the one place where a kind of variable gets its kind of stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pybridge.base.documents import Document
from pybridge.base.errors import MethodError
from pybridge.base.progress import progress
from pybridge.engines.regression import Regressor
from pybridge.missing.stabilized import has_spike
from pybridge.synth.margins import Curve, normal_scores, quantile_curve
from pybridge.synth.ode.stages import Course, Origin
from pybridge.synth.release import CROWD, safe_range
from pybridge.synth.sheet import Sheet
from pybridge.synth.stages.blocks import Blocks
from pybridge.synth.stages.choice import Choice, fit_choice
from pybridge.synth.stages.ending import Ending, fit_ending
from pybridge.synth.stages.linear import Linear, fit_linear
from pybridge.synth.stages.ranked import Ranked, fit_ranked
from pybridge.synth.stages.task import Task
from pybridge.trial.cases import Cases

Stage = Linear | Choice | Ranked | Ending | Blocks | Origin | Course


class Chain(Document):
    """Stages in order. Numbers with a scale enter as predictors through it."""

    stages: tuple[Stage, ...]
    scales: dict[int, Curve]

    def fill(self, sheet: Sheet) -> None:
        """Draw every stage's variable."""
        sheet.use(self.scales)
        for stage in self.stages:
            stage.fill(sheet)


@dataclass(frozen=True)
class ChainFitter:
    """Fits stages in order, each on all that precedes it."""

    regressor: Regressor
    table: Cases  # everyone, from whom the predictors' scales are learned
    cases: Callable[[int, Sequence[int]], Cases]  # for a variable and its predictors
    smooth: bool
    pooled: bool = False
    pilot: Sheet | None = None  # with one, every number is ranked, and every stage calibrated
    drawn: Sequence[int] = ()  # variables in the order that an earlier stage has already drawn

    def fit(self, known: Sequence[int], order: Sequence[int]) -> Chain:
        """The chain that draws the variables in `order`, once the `known` ones are drawn."""
        schema, known = self.regressor.schema, list(known)
        scales = {j: self._scale(j) for j in [*known, *order[:-1]] if self._scaled(j)}
        if self.pilot is not None:
            self.pilot.use(scales)
        stages: list[Stage | None] = []
        followed_until = 0.0
        with progress("Fitting", len(order)) as advance:
            for j in order:
                variable = schema.variables[j]
                if schema.terminal and (variable.visit is not None or variable.role == "event"):
                    until = None if variable.visit is None else schema.visit_times[variable.visit]
                    if until is None or until > followed_until:
                        task = self._task(schema.having("event")[0], known, scales)
                        stages.append(self._ending(task, followed_until, until))
                        followed_until = until or 0.0
                if not (schema.terminal and variable.role in ("event", "time")):
                    if j not in self.drawn:
                        stages.append(self._stage(self._task(j, known, scales)))
                    known.append(j)
                advance(1)
        return Chain(tuple(stage for stage in stages if stage is not None), scales)

    def _task(self, j: int, known: list[int], scales: dict[int, Curve]) -> Task:
        schema = self.regressor.schema
        variable = schema.variables[j]
        if schema.randomized and variable.role == "baseline":
            known = [k for k in known if k != schema.arm]
        cases = self.cases(j, known).having([j])
        if cases.people.sum() < CROWD:
            raise MethodError(
                f"Column {variable.name!r}: this method leaves under {CROWD} people to learn it "
                "from. Use the method calibrated or mi, or leave the column out of the spec."
            )
        if self.pilot is not None and variable.discrete:
            cases = cases.stacked()
        return Task(
            self.regressor,
            self.table,
            j,
            cases,
            [*known],
            scales,
            self.smooth,
            self.pooled,
            self.pilot,
        )

    def _ending(self, task: Task, start: float, end: float | None) -> Ending | None:
        cases = task.cases.having(task.schema.having("time"))
        return fit_ending(replace(task, cases=cases), start, end)

    def _stage(self, task: Task) -> Stage:
        variable = task.variable
        stage: Stage
        if variable.kind in ("binary", "categorical"):
            stage = fit_choice(task)
        elif variable.role == "time":
            flags = task.schema.having("event")
            stage = fit_ranked(replace(task, cases=task.cases.having(flags)), flags[0])
        elif self._ranked(task.j):
            stage = fit_ranked(task)
        else:
            stage = fit_linear(task)
        if self.pilot is not None:
            stage.fill(self.pilot)
        return stage

    def _ranked(self, j: int) -> bool:
        variable = self.regressor.schema.variables[j]
        if self.pilot is not None or variable.kind != "continuous" or variable.after is not None:
            return True
        return has_spike(self.table.values[~self.table.imputed[:, j], j])

    def _scaled(self, j: int) -> bool:
        variable = self.regressor.schema.variables[j]
        return not variable.discrete and (self.pilot is not None or variable.kind == "count")

    def _scale(self, j: int) -> Curve:
        column = self.table.only(j).having([0]).stacked()
        ends = safe_range(column.values[:, 0], self.regressor.schema.variables[j])
        return normal_scores(quantile_curve(column, 0, ends))
