"""The simulation state: a synthetic table while its variables are drawn in turn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from scipy.special import ndtr, ndtri

from pybridge.synth.clusters import Clusters, SharedNoise
from pybridge.synth.margins import QuantileCurve
from pybridge.table.constraints import Inequality, extent
from pybridge.table.dependencies import Dependencies, settle
from pybridge.table.grid import on_grid, unit, with_heaping
from pybridge.trial.schema import Schema, Variable

_STRIDES = np.sqrt([k for k in range(2, 230) if all(k % d for d in range(2, k))]) % 1


def round_at_random(
    variable: Variable, shift: np.ndarray | float, uniform: np.ndarray
) -> np.ndarray:
    """Stochastic rounding of a shift to the variable's precision, which keeps its mean."""
    step = unit(variable)
    return step * np.floor(shift / step + uniform)


class SimulationState:
    """The `values` drawn so far, the same as normal scores (`features`), and the random numbers.

    A stage takes one random number per row whatever the values are, so a change in the last digits
    of a coefficient cannot shift the rest of the table. With `clusters`, the numbers of people in
    one cluster are correlated.
    """

    def __init__(
        self,
        schema: Schema,
        values: np.ndarray,
        rng: np.random.Generator,
        clusters: Clusters | None = None,
    ) -> None:
        self.schema, self.values, self.rng = schema, values, rng
        self.shared = None if clusters is None else SharedNoise(clusters)
        self._sharing = False
        self.features = values
        self.scales: Mapping[int, QuantileCurve] = {}
        # Added to a variable's linear predictor, per row: in log odds, or in about one SD.
        self.offsets: dict[int, np.ndarray] = {}
        self.offsets_taken: set[int] = set()
        self._limited = True

    @staticmethod
    def blank(schema: Schema, rows: int) -> np.ndarray:
        """An empty table."""
        return np.full((rows, len(schema.variables)), np.nan, order="F")

    def __len__(self) -> int:
        return len(self.values)

    def use(self, scales: Mapping[int, QuantileCurve]) -> None:
        """From here on, `features` holds the predictors on these scales."""
        self.scales = scales
        self.features = self.values.copy(order="F") if scales else self.values
        for j, scale in scales.items():
            self.features[:, j] = scale(self.values[:, j])

    def carry(self, hidden: np.ndarray) -> None:
        """Keep latent variables as further columns, until a later stage calls `take`."""
        self.values = np.asfortranarray(np.column_stack([self.values, hidden]))
        self.use(self.scales)

    def take(self) -> np.ndarray:
        """Remove the columns that were carried, and return them."""
        self.values, hidden = np.split(self.values, [len(self.schema.variables)], axis=1)
        self.use(self.scales)
        return hidden

    def uniform(self) -> np.ndarray:
        """One uniform number per row."""
        return ndtr(self.normal()) if self._sharing else self.rng.random(len(self))

    def normal(self) -> np.ndarray:
        """One standard normal number per row."""
        fresh = self.rng.standard_normal(len(self))
        return self.shared.normal(fresh) if self.shared and self._sharing else fresh

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Within it a stage draws once, and its random numbers have any clusters' effects."""
        if self.shared is not None:
            self.shared.next_attempt()
            self._sharing = True
        try:
            yield
        finally:
            self._sharing = False

    def make_cluster_level(self, variables: Sequence[int]) -> None:
        """Of these variables, give those that belong to a cluster its first person's value."""
        assert self.shared is not None
        for j in {*variables} & {self.schema.arm, *self.schema.cluster_level}:
            cells = self.values[self.shared.clusters.first, j]
            self.write(j, cells, ~np.isnan(cells + self.values[:, j]))

    def choose_fits(self, fits: int) -> np.ndarray | int:
        """For each row, a random one of the fits to the imputed tables."""
        return self.rng.integers(fits, size=len(self)) if fits > 1 else 0

    def offset(self, j: int) -> np.ndarray | float:
        """What a what-if setting adds to variable j's linear predictor, per row; usually 0."""
        self.offsets_taken.add(j)
        return self.offsets.get(j, 0.0)

    def possible(self, j: int) -> np.ndarray:
        """The rows in which variable j can exist."""
        variables = self.schema.variables
        if variables[j].when:  # which may read derived variables
            ancestors = Dependencies(variables).closure([j])
            settle(variables, self.values, [k for k in ancestors if variables[k].derived])
        return ~self.schema.impossible(self.values, j)

    def put(self, j: int, cells: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Write variable j, at its precision, in these rows or wherever it can exist."""
        cells = with_heaping(cells, self.schema.variables[j])
        cells = self._admissible(j, cells) if self._limited else cells
        cells = on_grid(cells, self.schema.variables[j])
        self.write(j, cells, self.possible(j) if rows is None else rows)

    def write(self, j: int, cells: np.ndarray, rows: np.ndarray | bool = True) -> None:
        """Write variable j's cells as they are."""
        np.copyto(self.values[:, j], cells, where=rows)
        cells = self.values[:, j]
        self.features[:, j] = self.scales[j](cells) if j in self.scales else cells

    @contextmanager
    def unconstrained(self) -> Iterator[None]:
        """Within it, `put` moves no value to keep a rule, as the caller will test each draw."""
        self._limited = False
        try:
            yield
        finally:
            self._limited = True

    def of_rows(self, rows: np.ndarray, rng: np.random.Generator) -> "SimulationState":
        """A state with copies of these rows, and other random numbers."""
        state = SimulationState(self.schema, np.asfortranarray(self.values[rows]), rng)
        state.offsets = {j: offset[rows] for j, offset in self.offsets.items()}
        if self.scales:
            state.scales, state.features = self.scales, np.asfortranarray(self.features[rows])
        return state

    def _admissible(self, j: int, cells: np.ndarray) -> np.ndarray:
        """The cells of a number, moved as far as it takes to keep the linear rules."""
        variables = self.schema.variables
        variable, step = variables[j], unit(variables[j])
        rules = () if variable.discrete else self.schema.constraints
        for inequality in (x for rule in rules if j in rule.sources for x in rule.inequalities):
            slopes = dict(inequality.slopes)
            if slope := slopes.pop(j, 0):
                # NaN, and so without effect, until the other variables are drawn.
                rest = Inequality(inequality.intercept, slopes).slack(variables, self.values)
                steps = -rest / abs(slope) / step + (1e-6 if inequality.strict else -1e-6)
                limit = np.clip(np.sign(slope) * np.ceil(steps) * step, *extent(variable))
                cells = (np.fmax if slope > 0 else np.fmin)(cells, limit)
        return cells


class CalibrationSample(SimulationState):
    """A quasi-Monte Carlo simulation state, which measures a model with little noise.

    Its random numbers are a Kronecker sequence, which covers every pair of draws evenly. It holds
    each person `copies` times, once per arm, with common random numbers, so differences between
    arms are nearly exact. `drawn` is how many numbers each person has had already.
    """

    def __init__(self, schema: Schema, values: np.ndarray, copies: int = 1, drawn: int = 0) -> None:
        super().__init__(schema, values, np.random.default_rng(drawn))
        self.copies, self.drawn = copies, drawn

    def resumed(self, values: np.ndarray) -> "CalibrationSample":
        """A state of these values that goes on with the same random numbers as this one."""
        return CalibrationSample(self.schema, values, self.copies, self.drawn)

    def uniform(self) -> np.ndarray:
        people = len(self) // self.copies
        self.drawn += 1
        if self.drawn > len(_STRIDES):  # so many strides would include some that are nearly alike
            ranks = np.random.default_rng(self.drawn).permutation(people)
            return np.tile((ranks + 0.5) / people, self.copies)
        stride = _STRIDES[self.drawn - 1]
        return np.tile(np.modf(np.arange(1, people + 1) * stride)[0], self.copies)

    def normal(self) -> np.ndarray:
        return ndtri(self.uniform())
