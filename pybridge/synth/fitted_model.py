"""A fitted model's parameters, and drawing a block of people from them."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec import field

from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.missingness.response_models import ResponseModel, impose
from pybridge.synth.adjustments import Adjustments
from pybridge.synth.baseline import Baseline
from pybridge.synth.chain import Chain
from pybridge.synth.replica.targets import Targets
from pybridge.synth.settings import Settings
from pybridge.synth.stages.stage import Stage
from pybridge.synth.state import SimulationState
from pybridge.table.grid import recompute_related
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

FORMAT = "pybridge model"
VERSION = 2


class FittedModel(Document, kw_only=True):
    """Everything that a saved model holds. `storage` writes it; docs/models.md describes it."""

    format: str
    version: int
    pybridge: str
    method: str
    engine: str
    seed: int | None  # None if the fit drew no random number
    settings: Settings
    people: int
    schema: Schema
    baseline: Baseline
    follow_up: Chain
    response_models: tuple[ResponseModel, ...] = field(name="gaps")
    notes: tuple[Note, ...]
    adjustments: Adjustments = Adjustments()
    targets: Targets | None = None  # of a replica; the default method has them, from version 2

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Every stage, in the order in which they draw."""
        return self.baseline.chain.stages + self.follow_up.stages

    def draw_baseline(self, rows: int, seed: tuple[int, ...]) -> np.ndarray:
        """A table of people who have a baseline and an arm, and nothing else yet."""
        state = SimulationState(
            self.schema, SimulationState.blank(self.schema, rows), np.random.default_rng([*seed, 0])
        )
        self.baseline.draw(state)
        return state.values

    def draw_follow_up(
        self, start: np.ndarray, seed: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The complete and the observed table of the people from `draw_baseline`."""
        schema, adjustments = self.schema, self.adjustments

        def state_of(values: np.ndarray) -> SimulationState:
            return SimulationState(schema, values, np.random.default_rng([*seed, 1]))

        follow = partial(adjustments.draw_complete, schema, self.follow_up, start, state_of)
        complete, rng = follow(), np.random.default_rng([*seed, 2])
        observed = impose(self.response_models, complete, rng)
        if not (adjustments.generated_as or adjustments.rescaling):  # which leave the real trial
            self._keep_in_observed_range(complete, observed)
        adjustments.shift_hidden(schema, complete, observed, follow, rng)
        return complete, observed

    def test_draw(self) -> Trial:
        """A small complete trial, which shows whether the stages work together."""
        complete, _ = self.draw_follow_up(self.draw_baseline(64, (0, 0)), (0, 0))
        return Trial.from_values(self.schema, complete)

    def coefficients(self, auxiliary: Mapping[str, ResponseModel]) -> list[tuple[str, str, float]]:
        """Model, term and estimate, of the response models, these others and the follow-up."""
        variables = self.schema.variables
        models = {f"observe_{variables[x.variable].name}": x for x in self.response_models}
        regressions = {name: x.regression for name, x in (models | dict(auxiliary)).items()}
        for stage in self.follow_up.stages:
            regressions |= stage.describe(self.schema).regressions
        return [
            (name, term, estimate)
            for name, regression in regressions.items()
            if regression is not None
            for term, estimate in regression.named(variables).items()
        ]

    def _keep_in_observed_range(self, complete: np.ndarray, observed: np.ndarray) -> None:
        """Clip observed values to the real range. Missing ones may lie beyond, as dropouts do."""
        state = SimulationState(self.schema, complete, np.random.default_rng(0))
        moved = np.zeros(len(complete), dtype=bool)
        for stage in self.stages:
            for j, (low, high) in stage.observed_ranges().items():
                rows = (observed[:, j] < low) | (observed[:, j] > high)
                if rows.any():
                    state.put(j, np.clip(complete[:, j], low, high), rows)
                    moved |= rows
        part = complete[moved]
        recompute_related(self.schema.variables, part)
        complete[moved], observed[moved] = part, np.where(np.isnan(observed[moved]), np.nan, part)
