"""What fitting one stage takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pybridge.engines.regression import Place, Regressor
from pybridge.synth.margins import Curve, Range
from pybridge.synth.release import safe_range
from pybridge.synth.sheet import Sheet
from pybridge.trial.cases import Cases
from pybridge.trial.schema import Schema, Variable

_UNBOUNDED = 1e300  # JSON has no infinity


@dataclass(frozen=True)
class Task:
    """Variable j, the cases and predictors to learn it from, and how."""

    regressor: Regressor
    table: Cases  # everyone
    j: int
    cases: Cases
    predictors: Sequence[int]
    scales: Mapping[int, Curve]
    smooth: bool  # whether the release step applies
    pooled: bool = False  # average the fits to the completed tables, rather than keep each
    # With a pilot, the stage is calibrated: on the pilot's people, as drawn up to this stage,
    # it gives each arm the margin that the cases have.
    pilot: Sheet | None = None

    @property
    def schema(self) -> Schema:
        """The trial's schema."""
        return self.regressor.schema

    @property
    def variable(self) -> Variable:
        """The variable to generate."""
        return self.schema.variables[self.j]

    @property
    def place(self) -> Place:
        """Where notes on this stage belong."""
        return ("generate", self.variable.name)

    def stated_bounds(self) -> Range:
        """The least and the greatest value that the spec admits."""
        low, high = self.variable.minimum, self.variable.maximum
        return (-_UNBOUNDED if low is None else low, _UNBOUNDED if high is None else high)

    def bounds(self) -> Range:
        """The least and the greatest value that the stage may release."""
        if not self.smooth or self.variable.discrete:
            return self.stated_bounds()
        cells = self.table.values[:, self.j]
        ends = safe_range(cells[~np.isnan(cells)], self.variable)
        low, high = np.clip(ends, *self.stated_bounds()).tolist()
        return low, high
