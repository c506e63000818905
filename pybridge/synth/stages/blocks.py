"""Stratified permuted-block randomization, as the stage of the arm."""

import numpy as np

from pybridge.base.documents import VariableIndex
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema


class PermutedBlocks(Stage, tag="blocks"):
    """Within each stratum, every run of `len(block)` people gets these arms in a random order."""

    variable: VariableIndex
    block: tuple[int, ...]
    strata: tuple[VariableIndex, ...] = ()

    def draw(self, state: SimulationState) -> None:
        """Draw the arm for every row."""
        size = len(self.block)
        stratum = np.zeros(len(state), dtype=int)
        for j in self.strata:
            codes = stratum * len(state.schema.variables[j].levels) + state.values[:, j]
            stratum = np.unique(codes, return_inverse=True)[1]
        people = np.bincount(stratum)
        blocks = -(-people // size)
        arms = state.rng.permuted(
            np.tile(np.array(self.block), (int(blocks.sum()), 1)), axis=1
        ).ravel()
        unused = np.cumsum(blocks * size - people) - (blocks * size - people)
        order, cells = np.argsort(stratum, kind="stable"), np.empty(len(state))
        cells[order] = arms[np.arange(len(state)) + unused[stratum[order]]]
        state.put(self.variable, cells)

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription([self.variable])
