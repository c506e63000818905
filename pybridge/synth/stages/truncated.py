"""A stage truncated to what the rules allow, given the variables that are already drawn.

Only the stage's own variable is drawn again, so earlier margins stay as they are. A `Tilt` then
restores its own. The draw is by sampling-importance-resampling, and works for any stage.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Self

import numpy as np
from msgspec.structs import replace

from pybridge.base.documents import VariableIndex
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.stage import AnyStage, Stage, StageDescription
from pybridge.synth.stages.ties import Ties
from pybridge.synth.stages.tilt import Tilt, fit_tilt
from pybridge.synth.state import SimulationState
from pybridge.table.constraints import Constraint, Inequality, breaking
from pybridge.trial.schema import Schema

_DRAWS = 16  # per row, among which a tilt chooses
_HARMLESS = 0.003  # a share of broken draws that is too small to bend anything
_RETRIES, _MOST_COPIES, _RETRIED_ROWS = 4, 128, 8192  # for the rows that have no draw yet

Test = Callable[[np.ndarray], np.ndarray]


class Truncated(Stage, tag="truncated"):
    """Another stage, whose draws keep the rules that they decide or could make impossible."""

    stage: AnyStage
    awaited: tuple[VariableIndex, ...] = ()  # the later variables of those rules
    ties: Ties | None = None
    tilt: Tilt | None = None

    @classmethod
    def around(
        cls, stage: Stage, schema: Schema, drawn: Collection[int], ties: Ties | None
    ) -> Stage:
        """The stage, truncated if any rule binds it once the variables `drawn` are known."""
        own = set(stage.describe(schema).variables)
        sources = {j for rule in schema.constraints if own & rule.sources for j in rule.sources}
        truncated = cls(stage, tuple(sorted(sources - own - set(drawn))), ties)
        return truncated if any(truncated._rules(schema)) else stage

    def _rules(self, schema: Schema) -> tuple[list[Constraint], list[Inequality]]:
        """The rules that it decides, and what the others need if they are still to be kept."""
        own, variables = set(self.describe(schema).variables), schema.variables
        rules = [rule for rule in schema.constraints if own & rule.sources]
        later = [rule for rule in rules if rule.sources.intersection(self.awaited)]
        needed = (
            inequality.at_best(variables, self.awaited)
            for rule in later
            if not any(schema.may_be_absent(j) for j in rule.sources.intersection(self.awaited))
            for inequality in rule.inequalities
        )
        decided = [rule for rule in rules if rule not in later]
        return decided, [x for x in needed if x is not None and own & x.slopes.keys()]

    def _test(self, schema: Schema, untied: bool) -> Test:
        """A function that finds a table's inadmissible rows."""
        rules, inequalities = self._rules(schema)

        def inadmissible(values: np.ndarray) -> np.ndarray:
            rows = breaking(rules, values)
            for inequality in inequalities:
                rows |= inequality.slack(schema.variables, values) < -1e-9
            if untied and self.ties is not None:
                rows |= values[:, self.ties.variable] == values[:, self.ties.partner]
            return rows

        return inadmissible

    def draw(self, state: SimulationState) -> None:
        """Draw the stage's variables for every row."""
        variables = list(self.describe(state.schema).variables)
        before, tied = state.values[:, variables], self._tie(state)
        chosen, tilt = state.values[:, variables], self.tilt
        test, best = self._test(state.schema, True), np.where(tied, np.inf, -np.inf)
        slopes = tilt.slope.predict(state.values) if tilt else best
        for _ in range(_DRAWS if tilt else 1):
            drawn, kept = self._candidate(state, variables, before, test)
            # The Gumbel-max trick picks one of the draws in proportion to its weight.
            key = tilt.log_weights(drawn, slopes) - np.log(-np.log(state.uniform())) if tilt else 0
            better = kept & (key > best)
            np.copyto(chosen, drawn, where=(better | np.isneginf(best))[:, None])
            np.copyto(best, key, where=better)
        stuck = self._retry(state, variables, before, chosen, np.isneginf(best), test)
        for j, cells in zip(variables, chosen.T, strict=True):
            state.write(j, cells)
        if stuck.any():  # the stage hardly reaches what is allowed, so they get the nearest of it
            state.put(variables[-1], chosen[:, -1], stuck)

    def _tie(self, state: SimulationState) -> np.ndarray:
        if self.ties is None:
            return np.zeros(len(state), dtype=bool)
        return self.ties.draw(state) & ~self._test(state.schema, False)(state.values)

    def _candidate(
        self, state: SimulationState, variables: list[int], before: np.ndarray, test: Test
    ) -> tuple[np.ndarray, np.ndarray]:
        """One draw of the stage for each row, and whether it is admissible."""
        for j, cells in zip(variables, before.T, strict=True):
            state.write(j, cells)
        with state.unconstrained(), state.sharing():
            self.stage.draw(state)
        return state.values[:, variables], ~test(state.values)

    def _retry(
        self,
        state: SimulationState,
        variables: list[int],
        before: np.ndarray,
        chosen: np.ndarray,
        stuck: np.ndarray,
        test: Test,
    ) -> np.ndarray:
        """Rejection sampling, into `chosen`, for the rows without a draw. Returns those left."""
        rng = np.random.default_rng(state.rng.integers(2**63))
        for _ in range(_RETRIES):
            if not len(rows := np.flatnonzero(stuck)):
                break
            copies = int(np.clip(_RETRIED_ROWS // len(rows), 4, _MOST_COPIES))
            tiled = np.tile(rows, copies)
            drawn, kept = self._candidate(state.of_rows(tiled, rng), variables, before[tiled], test)
            chosen[tiled[kept]], stuck[tiled[kept]] = drawn[kept], False
        return stuck

    def calibrated(self, state: SimulationState) -> Self:
        """With the tilt that undoes the truncation's bias, for people like these. None is drawn."""
        schema, variables = state.schema, list(self.describe(state.schema).variables)
        state = state.of_rows(np.arange(len(state)), np.random.default_rng(0))
        before, earlier = state.values[:, variables], state.values.copy(order="F")
        rows, test = ~self._tie(state), self._test(schema, True)
        draws = [self._candidate(state, variables, before, test)]
        rows &= np.isnan(before[:, -1]) & state.possible(variables[-1])
        if (~draws[0][1] & rows).sum() <= _HARMLESS * rows.sum():
            return self
        draws += [self._candidate(state, variables, before, test) for _ in range(_DRAWS - 1)]
        drawn, kept = (np.array(x)[:, rows] for x in zip(*draws, strict=True))
        return replace(self, tilt=fit_tilt(schema, earlier[rows], variables, drawn, kept))

    def unwrapped(self) -> Stage:
        return self.stage

    def describe(self, schema: Schema) -> StageDescription:
        return self.stage.describe(schema)

    @property
    def uses_scales(self) -> bool:
        return self.stage.uses_scales

    def shifted(self, schema: Schema, j: int, shift: Regression) -> Self | None:
        stage = self.stage.shifted(schema, j, shift)
        return None if stage is None else replace(self, stage=stage)

    def residual_variance(self, features: np.ndarray) -> float:
        return self.stage.residual_variance(features)

    def observed_ranges(self) -> Mapping[int, tuple[float, float]]:
        return self.stage.observed_ranges()

    def erase(self, schema: Schema, values: np.ndarray) -> None:
        self.stage.erase(schema, values)
