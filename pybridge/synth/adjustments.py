"""What-if settings as a model holds them, and drawing the follow-up under them."""

from collections.abc import Callable

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.chain import Chain
from pybridge.synth.sheet import Sheet, in_steps
from pybridge.trial.relations import fill_related
from pybridge.trial.schema import Schema


class Adjustments(Document):
    """Departures from the fitted model. `Model.what_if` works them out."""

    generated_as: tuple[int, ...] = ()  # per arm, the arm whose values it gets
    endpoint: int | None = None  # the variable whose linear predictor the offsets move
    offsets: tuple[float, ...] = ()  # per arm
    delta: dict[int, float] = {}  # noqa: RUF012  variable -> the shift of its hidden values
    delta_arms: tuple[int, ...] = ()

    def follow(
        self,
        schema: Schema,
        chain: Chain,
        start: np.ndarray,
        sheet_of: Callable[[np.ndarray], Sheet],
        tilt: tuple[int, np.ndarray] | None = None,
    ) -> np.ndarray:
        """The complete table of the people in `start`, who have a baseline and an arm.

        `sheet_of` must give the same random numbers each time. `tilt` is a further offset.
        """
        arm = start[:, schema.arm].astype(int)

        def drawn(arms: np.ndarray) -> np.ndarray:
            sheet = sheet_of(start.copy(order="F"))
            sheet.values[:, schema.arm] = arms
            if self.endpoint is not None:
                sheet.offsets[self.endpoint] = np.take(self.offsets, arm)
            if tilt is not None:
                sheet.offsets[tilt[0]] = sheet.offsets.get(tilt[0], 0) + tilt[1]
            chain.fill(sheet)
            return sheet.values

        values = drawn(np.take(self.generated_as, arm) if self.generated_as else arm)
        values[:, schema.arm] = arm
        partial = [j for j, variable in enumerate(schema.variables) if variable.arms]
        if self.generated_as and partial:
            values[:, partial] = drawn(arm)[:, partial]
        fill_related(schema, values)
        if partial or schema.terminal:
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
        """Move the complete table's hidden values by δ: in their units, or in log odds."""
        chosen = np.isin(complete[:, schema.arm], self.delta_arms)
        for j, delta in self.delta.items():
            variable = schema.variables[j]
            rows = chosen & np.isnan(observed[:, j])
            if variable.kind == "binary":
                cells = redraw((j, delta * rows))[:, j]
            else:
                cells = complete[:, j] + in_steps(variable, delta, rng.random(len(rows)))
                ends = (
                    (0, len(variable.levels) - 1)
                    if variable.discrete
                    else (variable.minimum, variable.maximum)
                )
                cells = np.clip(cells, *ends).round(variable.decimals)
            complete[rows, j] = cells[rows]
        if self.delta:
            related = np.array([variable.relation is not None for variable in schema.variables])
            empty = np.isnan(complete)
            complete[np.isnan(observed) & related] = np.nan
            fill_related(schema, complete)
            complete[empty] = np.nan
