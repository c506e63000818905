"""A fitted model's parameters, and drawing a block of people from them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from msgspec import field

from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.missingness.response_models import ResponseModel, impose
from pybridge.synth.adjustments import Adjustments, jump_to_reference
from pybridge.synth.baseline import Baseline
from pybridge.synth.chain import Chain
from pybridge.synth.clusters import ClusterModel, Clusters, apportion, labelled
from pybridge.synth.enforcement import move_within_rules, redraw_broken
from pybridge.synth.order import baseline_order
from pybridge.synth.replica.targets import Targets
from pybridge.synth.settings import Settings
from pybridge.synth.stages.stage import Stage
from pybridge.synth.state import SimulationState
from pybridge.table.dependencies import refresh
from pybridge.table.grid import on_grid
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

FORMAT = "pybridge model"
VERSION = 2
_OWN_BASELINE = 2  # attempts at another follow-up, before a broken row gets another baseline too


class FittedModel(Document, kw_only=True):
    """Everything that a saved model holds. `storage` writes it. See docs/reference/models.md."""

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
    clusters: ClusterModel | None = None

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Every stage, in the order in which they draw."""
        stages = self.baseline.chain.stages + self.follow_up.stages
        return tuple(stage.unwrapped() for stage in stages)

    def draw_clusters(self, rows: int, seed: tuple[int, ...]) -> Clusters | None:
        """New clusters for so many people, if the trial had clusters."""
        if self.clusters is None:
            return None
        shares = self.baseline.chain.stages[-1].marginal_shares()
        people = apportion(np.ones(1) if shares is None else shares, rows)
        design = self.clusters.sizes(people, np.random.default_rng([*seed, 8]))
        return self.clusters.draw(*design, seed)

    def draw_baseline(
        self, rows: int, seed: tuple[int, ...], clusters: Clusters | None = None
    ) -> np.ndarray:
        """A table of people who have a baseline and an arm, and nothing else yet.

        Without `clusters` they are independent people of the same population.
        """
        schema = self.schema

        def drawn(rows: int, *attempt: int) -> np.ndarray:
            rng = np.random.default_rng([*seed, 0, *attempt])
            blank = SimulationState.blank(schema, rows)
            state = SimulationState(schema, blank, rng, None if attempt else clusters)
            self.baseline.draw(state)
            return state.values

        values = drawn(rows)
        if schema.constraints:
            early = set(baseline_order(schema))
            rules = [rule for rule in schema.constraints if rule.sources <= early]

            def others(rows: np.ndarray, attempt: int) -> tuple[np.ndarray]:
                people = drawn(len(rows), attempt)
                kept = self._assigned(clusters) if schema.randomized or clusters else []
                people[:, kept] = values[np.ix_(rows, kept)]
                return (people,)

            redraw_broken((values,), [rules], others)
        return values

    def _assigned(self, clusters: Clusters | None) -> list[int]:
        """The variables that somebody keeps, if they are drawn again for the sake of a rule."""
        schema = self.schema
        return [schema.arm, *schema.having("cluster"), *(schema.cluster_level if clusters else ())]

    def draw_follow_up(
        self, start: np.ndarray, seed: tuple[int, ...], clusters: Clusters | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The complete and the observed table of the people from `draw_baseline`."""
        schema, tables = self.schema, self._followed(start, seed, clusters)

        def again(rows: np.ndarray, attempt: int) -> tuple[np.ndarray, np.ndarray]:
            people = np.asfortranarray(start[rows])
            if attempt > _OWN_BASELINE:  # theirs leaves no way to keep the rules
                people = self.draw_baseline(len(rows), (*seed, 6, attempt))
                kept = self._assigned(clusters)
                people[:, kept] = start[np.ix_(rows, kept)]
            return self._followed(people, (*seed, 7, attempt))

        if schema.constraints or schema.missingness_rules:
            redraw_broken(tables, [schema.constraints, schema.missingness_rules], again)
        return tables

    def _followed(
        self, start: np.ndarray, seed: tuple[int, ...], clusters: Clusters | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        schema, adjustments = self.schema, self.adjustments

        def state_of(values: np.ndarray) -> SimulationState:
            return SimulationState(schema, values, np.random.default_rng([*seed, 1]), clusters)

        follow = partial(adjustments.draw_complete, schema, self.follow_up, start, state_of)
        complete, rng = follow(), np.random.default_rng([*seed, 2])
        observed = impose(schema, self.response_models, complete, rng)
        if self.clusters and clusters:
            for j in self.clusters.missing_together:
                observed[:, j] = complete[:, j] + 0 * observed[clusters.first, j]
        if not (adjustments.generated_as or adjustments.rescaling):  # which leave the real trial
            self._keep_in_observed_range(complete, observed)
        refresh(schema.variables, observed)
        if adjustments.jump_to_reference:
            in_control = start.copy(order="F")
            in_control[:, schema.arm] = schema.control
            reference = partial(follow.func, schema, self.follow_up, in_control, state_of)
            incomplete = [model.variable for model in self.response_models]
            jumped = jump_to_reference(schema, complete, observed, reference(), incomplete)
            follow = partial(_either, jumped, reference, follow)
        adjustments.shift_hidden(schema, complete, observed, follow, rng)
        return complete, observed

    def left_empty(self, complete: Trial) -> np.ndarray:
        """The drawn variables that have a gap in a complete trial. A formula may, as for 0 / 0."""
        return complete.missing.any(axis=0) & [v.derived is None for v in self.schema.variables]

    def test_draw(self) -> Trial:
        """A small complete trial, which shows whether the stages work together."""
        clusters = self.draw_clusters(64, (0, 0))
        complete, _ = self.draw_follow_up(
            self.draw_baseline(64, (0, 0), clusters), (0, 0), clusters
        )
        return Trial.from_values(labelled(self.schema, complete), complete)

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
        moved = np.zeros(len(complete), dtype=bool)
        for stage in self.stages:
            for j, (low, high) in stage.observed_ranges().items():
                rows = (observed[:, j] < low) | (observed[:, j] > high)
                if rows.any():
                    cells = on_grid(np.clip(complete[:, j], low, high), self.schema.variables[j])
                    move_within_rules(self.schema, complete, j, np.where(rows, cells, np.nan))
                    moved |= rows
        observed[moved] = np.where(np.isnan(observed[moved]), np.nan, complete[moved])


def _either(
    cells: np.ndarray,
    first: Callable[..., np.ndarray],
    second: Callable[..., np.ndarray],
    *args: Any,
) -> np.ndarray:
    """A table with these cells from the first function's, and the others from the second's."""
    return np.where(cells, first(*args), second(*args))
