"""What-if settings as a model stores them, and drawing the follow-up under them."""

from collections.abc import Callable

import numpy as np
from msgspec import field

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.errors import MethodError
from pybridge.synth.chain import Chain
from pybridge.synth.state import SimulationState, round_at_random
from pybridge.table.grid import recompute_related
from pybridge.table.rules import fill_derived, linear_form
from pybridge.trial.schema import Schema


def driving_variable(schema: Schema, j: int) -> tuple[int, float]:
    """The drawn variable that moves endpoint j, and the slope of j on it.

    That is j itself, a time's event flag, or the latest parent of a derived variable such as a
    change from baseline. The slope is 0 where the relation is not linear.
    """
    driver = schema.times_to_event.get(j, j)
    if (relation := schema.variables[driver].derived) is None:
        return driver, 1.0
    latest, linear = max(map(schema.index, relation.parents)), linear_form(schema.variables, driver)
    return latest, linear[1].get(latest, 0.0) if linear else 0.0


class Rescaling(Document):
    """A linear transformation of the outcome, which gives it another SD."""

    variable: VariableIndex
    factor: float
    shifts: tuple[float, ...]  # per arm
    positive: bool = False  # no fitted value is below 0, so none becomes so

    def apply(self, state: SimulationState) -> None:
        """Transform the outcome or, if it is derived, its driving variable."""
        schema, values = state.schema, state.values
        driver, slope = driving_variable(schema, self.variable)
        shifts = np.take(self.shifts, values[:, schema.arm].astype(int))
        change = ((self.factor - 1) * values[:, self.variable] + shifts) / slope
        variable = schema.variables[driver]
        cells = values[:, driver] + round_at_random(variable, change, state.uniform())
        cells = np.maximum(cells, 0) if self.positive else cells
        state.put(driver, np.clip(cells, variable.minimum, variable.maximum), ~np.isnan(change))
        recompute_related(schema.variables, values)


class Adjustments(Document):
    """Departures from the fitted model, which `Model.what_if` solves for."""

    generated_as: tuple[int, ...] = ()  # per arm, the arm whose values it gets
    endpoint: VariableIndex | None = None  # the variable whose linear predictor the offsets move
    offsets: tuple[float, ...] = ()  # per arm
    delta: dict[VariableIndex, float] = {}  # noqa: RUF012  the shift of the hidden values
    delta_arms: tuple[int, ...] = ()
    rescaling: Rescaling | None = field(default=None, name="stretch")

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
            if self.endpoint is not None:
                state.offsets[self.endpoint] = np.take(self.offsets, arm)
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
        arm_specific = [j for j, variable in enumerate(schema.variables) if variable.arms]
        if self.generated_as and arm_specific:
            values[:, arm_specific] = drawn(arm).values[:, arm_specific]
        fill_derived(schema.variables, values)
        if self.rescaling is not None:
            self.rescaling.apply(state)
        if arm_specific or schema.terminal:
            values[schema.impossible(values)] = np.nan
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
                ends = (
                    (0, len(variable.levels) - 1)
                    if variable.discrete
                    else (variable.minimum, variable.maximum)
                )
                cells = variable.censor(np.clip(cells, *ends).round(variable.decimals))
            complete[rows, j] = cells[rows]
        if self.delta:
            related = np.array([variable.derived is not None for variable in schema.variables])
            empty = np.isnan(complete)
            complete[np.isnan(observed) & related] = np.nan
            fill_derived(schema.variables, complete)
            complete[empty] = np.nan
