"""What-if settings as a model stores them, and drawing the follow-up under them."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import field

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import MethodError
from pybridge.synth.chain import Chain
from pybridge.synth.drivers import slopes
from pybridge.synth.enforcement import complete_table, move_within_rules
from pybridge.synth.state import SimulationState, round_at_random
from pybridge.table.constraints import extent
from pybridge.table.dependencies import Dependencies
from pybridge.table.grid import on_grid
from pybridge.trial.schema import Schema, Variable


class Rescaling(Document):
    """A linear transformation of the outcome, which gives it another SD."""

    variable: VariableIndex
    factor: float
    shifts: tuple[float, ...]  # per arm
    positive: bool = False  # no fitted value is below 0, so none becomes so
    drivers: tuple[VariableIndex, ...] = ()  # of a derived outcome, if it has several

    def apply(self, state: SimulationState) -> None:
        """Transform the outcome or, if it is derived, its driving variables, each by its share."""
        schema, values, j = state.schema, state.values, self.variable
        drivers = self.drivers or (max(Dependencies(schema.variables).inputs(j)),)
        shifts = np.take(self.shifts, values[:, schema.arm].astype(int))
        wanted = self.factor * values[:, j] + shifts
        for done, k in enumerate(drivers):
            variable, slope = schema.variables[k], slopes(schema, j, k, values)
            change = (
                (wanted - values[:, j]) / np.where(slope, slope, np.nan) / (len(drivers) - done)
            )
            cells = values[:, k] + round_at_random(variable, change, state.uniform())
            cells = np.clip(np.maximum(cells, 0) if self.positive else cells, *_ends(variable))
            move_within_rules(schema, values, k, on_grid(cells, variable))


def _ends(variable: Variable) -> tuple[float, float]:
    return (0, len(variable.levels) - 1) if variable.discrete else extent(variable)


class Adjustments(Document):
    """Departures from the fitted model, which `Model.what_if` solves for."""

    generated_as: tuple[int, ...] = ()  # per arm, the arm whose values it gets
    endpoint: VariableIndex | None = None  # the variable whose linear predictor the offsets move
    also_moved: tuple[VariableIndex, ...] = ()  # the further inputs of a derived outcome
    offsets: tuple[float, ...] = ()  # per arm
    delta: dict[VariableIndex, float] = {}  # noqa: RUF012  the shift of the hidden values
    delta_arms: tuple[int, ...] = ()
    rescaling: Rescaling | None = field(default=None, name="stretch")
    jump_to_reference: bool = False  # after dropout, the hidden values are as in the control arm

    def draw_complete(
        self,
        schema: Schema,
        chain: Chain,
        start: np.ndarray,
        state_of: Callable[[np.ndarray], SimulationState],
        extra_offset: tuple[int, np.ndarray] | None = None,
    ) -> np.ndarray:
        """The complete table of the people in `start`, who have a baseline and an arm.

        `state_of` must give the same random numbers each time (common random numbers).
        `extra_offset` is a variable, and a further offset to its linear predictor.
        """
        arm = start[:, schema.arm].astype(int)

        def drawn(arms: np.ndarray) -> SimulationState:
            state = state_of(start.copy(order="F"))
            state.values[:, schema.arm] = arms
            for j in () if self.endpoint is None else (self.endpoint, *self.also_moved):
                state.offsets[j] = np.take(self.offsets, arm)
            if extra_offset is not None:
                state.offsets[extra_offset[0]] = (
                    state.offsets.get(extra_offset[0], 0) + extra_offset[1]
                )
            chain.draw(state)
            if ignored := state.offsets.keys() - state.offsets_taken:
                raise MethodError(
                    f"This what-if setting must move {schema.names[min(ignored)]!r}, and no stage "
                    "of this model can. A stage does so by adding `state.offset` to its predictor."
                )
            return state

        state = drawn(np.take(self.generated_as, arm) if self.generated_as else arm)
        values = state.values
        values[:, schema.arm] = arm
        if self.generated_as and (arm_specific := _arm_specific(schema)):
            values[:, arm_specific] = drawn(arm).values[:, arm_specific]
        complete_table(schema, values)
        if self.rescaling is not None:
            self.rescaling.apply(state)
        return values

    def shift_hidden(
        self,
        schema: Schema,
        complete: np.ndarray,
        observed: np.ndarray,
        redraw: Callable[[tuple[int, np.ndarray]], np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        """Delta adjustment: shift the values that went missing, in their units or in log odds."""
        chosen = np.isin(complete[:, schema.arm], self.delta_arms)
        for j, delta in self.delta.items():
            variable = schema.variables[j]
            rows = chosen & np.isnan(observed[:, j])
            if variable.kind == "binary":
                cells = redraw((j, delta * rows))[:, j]
            else:
                cells = complete[:, j] + round_at_random(variable, delta, rng.random(len(rows)))
                cells = variable.censor(np.clip(cells, *_ends(variable)).round(variable.decimals))
            move_within_rules(schema, complete, j, np.where(rows, cells, np.nan))


def jump_to_reference(
    schema: Schema,
    complete: np.ndarray,
    observed: np.ndarray,
    reference: np.ndarray,
    incomplete: Sequence[int],
) -> np.ndarray:
    """Jump to reference (Carpenter, Roger and Kenward 2013), in place. Returns the cells after it.

    `reference` is the same people in the control arm, with the same random numbers, so a person
    keeps their own departures from the mean. Dropout is a final run of gaps in the `incomplete`
    variables: an intermittent gap is none, and a variable that is known for everybody ends none.
    """
    later = [j for j in incomplete if schema.variables[j].follow_up]
    visits = np.array([schema.visit_of(j) for j in later])
    last_seen = np.where(np.isnan(observed[:, later]), -1, visits).max(axis=1, initial=-1)
    jumped = np.zeros(complete.shape, dtype=bool)
    jumped[:, later] = np.isnan(observed[:, later]) & (visits >= last_seen[:, None])
    jumped[complete[:, schema.arm] == schema.control] = False
    for j in sorted(later):
        if not schema.variables[j].derived and schema.variables[j].role not in ("time", "event"):
            move_within_rules(schema, complete, j, np.where(jumped[:, j], reference[:, j], np.nan))
    return jumped


def _arm_specific(schema: Schema) -> list[int]:
    """The variables that the arm decides by design: through `arms`, a `when` or a rule."""
    graph = Dependencies(schema.variables)
    ruled = {
        max(x.sources - {schema.arm}, default=-1)
        for x in schema.constraints
        if schema.arm in x.sources
    }
    found = ruled | {schema.arm} | {j for j, v in enumerate(schema.variables) if v.arms}
    return [
        j
        for j, v in enumerate(schema.variables)
        if j != schema.arm and (j in found or (v.when and found & graph.sources([j])))
    ]
