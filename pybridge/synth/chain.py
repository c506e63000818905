"""Sequential synthesis: a joint distribution as a chain of conditional models, or stages."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, DisclosurePolicy
from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.progress import progress
from pybridge.imputation.box_cox import has_spike
from pybridge.privacy.tails import ranges
from pybridge.regression.forward_regression import ForwardRegression
from pybridge.synth.margins import QuantileCurve, normal_scores, quantile_curve
from pybridge.synth.stages.cause_specific import CauseSpecificHazards
from pybridge.synth.stages.inputs import STACKED_ROWS, StageInputs
from pybridge.synth.stages.interval_hazard import IntervalHazard
from pybridge.synth.stages.linear import Linear
from pybridge.synth.stages.normal_scores import NormalScoresRegression
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.stages.stage import AnyStage, Stage, check_stage
from pybridge.synth.stages.ties import fit_ties
from pybridge.synth.stages.transformation.stage import Transformation
from pybridge.synth.stages.truncated import Truncated
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.schema import Schema

# Gives the class of a variable's stage, or None for the bundled choice.
StageChooser = Callable[[StageInputs], type[Stage] | None]


class Chain(Document):
    """Stages in order, and the normal-scores transformations of their numeric predictors."""

    stages: tuple[AnyStage, ...]
    scales: dict[VariableIndex, QuantileCurve]

    def draw(self, state: SimulationState) -> None:
        """Draw every stage's variable."""
        state.use(self.scales)
        for stage in self.stages:
            if state.shared is None:
                stage.draw(state)
                continue
            variables = stage.describe(state.schema).variables
            state.shared.next_stage(variables[0])
            # A truncated stage shares the numbers of its candidates, and not those that choose one.
            with nullcontext() if isinstance(stage, Truncated) else state.sharing():
                stage.draw(state)
            state.make_cluster_level(variables)

    def tilted(self, state: SimulationState) -> "Chain":
        """This chain with its truncated stages calibrated, on people whom it draws in `state`."""
        state.use(self.scales)
        stages = list(self.stages)
        for k, stage in enumerate(stages):
            stages[k] = stage.calibrated(state)
            stages[k].draw(state)
        return Chain(tuple(stages), self.scales)

    @property
    def truncated(self) -> bool:
        """Whether a rule binds any of its stages."""
        return any(stage.unwrapped() is not stage for stage in self.stages)


def default_stage(inputs: StageInputs) -> type[Stage]:
    """The bundled stage for a variable: the default method's if the regressor is flexible."""
    variable, flexible = inputs.variable, inputs.regressor.flexible
    if inputs.interval is not None:
        return CauseSpecificHazards if flexible else IntervalHazard
    if variable.kind in ("binary", "categorical"):
        return SequentialLogit
    if flexible:
        return Transformation
    timed = inputs.j in inputs.schema.times_to_event
    plain = variable.kind == "continuous" and not timed and inputs.since() is None
    observed = inputs.table.values[~inputs.table.imputed[:, inputs.j], inputs.j]
    return Linear if plain and not has_spike(observed) else NormalScoresRegression


def _scaled_predictors(schema: Schema, stages: Sequence[Stage]) -> set[int]:
    """The variables that any of these stages takes as normal scores."""
    terms = [
        term
        for stage in stages
        if stage.uses_scales
        for regression in stage.describe(schema).regressions.values()
        for term in regression.terms
    ]
    return {term.variable for term in terms} | {term.times.variable for term in terms if term.times}


@dataclass(frozen=True)
class ChainFitter:
    """Fits stages in order, each conditional on all that precedes it.

    A flexible regressor gets the default method's stages, and any other those of Petrakos, Moodie
    and Savy. A terminal event gets a stage for each interval between visits.
    """

    regressor: TrialRegressor
    table: Cases  # everyone, from whom the predictors' scales are learned
    cases: Callable[[int, Sequence[int]], Cases]  # for a variable and its predictors
    policy: DisclosurePolicy
    pooled: bool = False
    drawn: Sequence[int] = ()  # variables in the order that an earlier stage has already drawn
    choose_stage: StageChooser | None = None

    def fit(self, known: Sequence[int], order: Sequence[int]) -> Chain:
        """The chain that draws the variables in `order`, once the `known` ones are drawn."""
        schema, known, flexible = self.regressor.schema, list(known), self.regressor.flexible
        scales = {j: self._scale(j) for j in [*known, *order[:-1]] if self._scaled(j)}
        flags = [j for j in schema.having("event") if j in order and (flexible or schema.terminal)]
        stages: list[Stage | None] = []
        screen = ForwardRegression(self.regressor, self.table, scales)
        followed_until, drawn = 0.0, {*known, *self.drawn}
        with progress("Fitting", len(order)) as advance:
            for rank, j in enumerate(order):
                variable = schema.variables[j]
                if flags and (j in flags or (schema.terminal and variable.visit is not None)):
                    until = None if variable.visit is None else schema.visit_times[variable.visit]
                    if (np.inf if until is None else until) > followed_until:
                        inputs = self._inputs(flags[0], known, order[rank:], scales)
                        timed = inputs.cases.having(schema.having("time"))
                        inputs = replace(inputs, cases=timed, interval=(followed_until, until))
                        stages.append(self._fit_stage(inputs, drawn))
                        followed_until = np.inf if until is None else until
                if not (flags and variable.role in ("event", "time")):
                    if j not in self.drawn:
                        inputs = self._inputs(j, known, order[rank:], scales)
                        regressor = screen.screened(self.regressor, j, inputs.predictors)
                        inputs = replace(inputs, regressor=regressor, followed_until=followed_until)
                        stages.append(self._fit_stage(inputs, drawn))
                    known.append(j)
                advance(1)
        fitted = tuple(stage for stage in stages if stage is not None)
        if flexible:  # a scale that no stage takes would only slow sampling
            scales = {
                j: scales[j] for j in sorted(_scaled_predictors(schema, fitted)) if j in scales
            }
        return Chain(fitted, scales)

    def _inputs(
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
        if everyone.frequencies[rows].sum() < MIN_CELL_SIZE:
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

    def _fit_stage(self, inputs: StageInputs, drawn: set[int]) -> Stage | None:
        """The stage, kept to the rules. Its variables are added to those `drawn`."""
        schema = inputs.schema
        ties, inputs = fit_ties(inputs)
        kind = (self.choose_stage and self.choose_stage(inputs)) or default_stage(inputs)
        stage = check_stage(kind).fit(inputs)
        if stage is None and inputs.interval is not None:
            return None
        wanted = [inputs.j] if inputs.interval is None else schema.having("event", "time")
        if not isinstance(stage, Stage) or {*stage.describe(schema).variables} != {*wanted}:
            names = listing(schema.names[j] for j in wanted)
            raise InputError(f"{kind.__name__}.fit must return a stage that draws {names}.")
        drawn.update(wanted)
        return Truncated.around(stage, schema, drawn, ties)

    def _scaled(self, j: int) -> bool:
        variable = self.regressor.schema.variables[j]
        return not variable.discrete and (self.regressor.flexible or variable.kind == "count")

    def _scale(self, j: int) -> QuantileCurve:
        column = self.table.only(j).having([0])
        ends = ranges(column.values[:, 0], self.regressor.schema.variables[j]).typical
        return normal_scores(quantile_curve(column.stacked(rows=STACKED_ROWS), 0, ends))
