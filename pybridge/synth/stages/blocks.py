"""The stage that gives arms in permuted blocks, within strata."""

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.state import SimulationState


class Blocks(Document, tag="blocks"):
    """Within each stratum, every run of `len(block)` people gets these arms in a random order."""

    variable: int
    block: tuple[int, ...]
    strata: tuple[int, ...] = ()

    def fill(self, sheet: SimulationState) -> None:
        """Draw the arm for every row."""
        size = len(self.block)
        stratum = np.zeros(len(sheet), dtype=int)
        for j in self.strata:
            codes = stratum * len(sheet.schema.variables[j].levels) + sheet.values[:, j]
            stratum = np.unique(codes, return_inverse=True)[1]
        people = np.bincount(stratum)
        blocks = -(-people // size)
        arms = sheet.rng.permuted(
            np.tile(np.array(self.block), (int(blocks.sum()), 1)), axis=1
        ).ravel()
        unused = np.cumsum(blocks * size - people) - (blocks * size - people)
        order, cells = np.argsort(stratum, kind="stable"), np.empty(len(sheet))
        cells[order] = arms[np.arange(len(sheet)) + unused[stratum[order]]]
        sheet.put(self.variable, cells)
