"""Solving the ODE: one classical Runge–Kutta step per interval of the grid."""

from typing import Any, Protocol

import numpy as np


class RightHandSide(Protocol):
    """An autonomous ODE. `backward` backpropagates through its calls, from last to first."""

    def __call__(self, state: np.ndarray) -> np.ndarray: ...

    def backward(self, gradient: np.ndarray) -> np.ndarray: ...


class Solution:
    """The `states` by time, dimension and person: on the grid, or at `times` by time and person.

    The steps are the grid's whatever the times are, as the network was trained with those.
    """

    def __init__(
        self,
        field: RightHandSide,
        start: np.ndarray,
        grid: np.ndarray,
        times: np.ndarray | None = None,
    ) -> None:
        self._field, self._sizes, self._dense = field, np.diff(grid).tolist(), None
        ends, slopes = [start], []
        for size in self._sizes:
            k1 = field(state := ends[-1])
            k2 = field(state + size / 2 * k1)
            k3 = field(state + size / 2 * k2)
            k4 = field(state + size * k3)
            ends.append(state + size / 6 * (k1 + 2 * (k2 + k3) + k4))
            slopes += [k1, k4]
        if times is None:
            self.states = np.array(ends)
        else:
            self._dense = _hermite_matrix(grid, times).astype(start.dtype)
            self.states = _per_person(self._dense, np.array(ends + slopes))

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        """From a loss's gradient in `states`, that in the start, through the solver's own steps."""
        steps, back = len(self._sizes), self._field.backward
        if self._dense is not None:
            gradient = _per_person(self._dense.T, gradient)
        of_state, of_slopes = gradient[steps], gradient[steps + 1 :]
        for k, size in reversed([*enumerate(self._sizes)]):
            first = last = size / 6 * of_state
            middle = 2 * first
            if len(of_slopes):
                first, last = first + of_slopes[2 * k], last + of_slopes[2 * k + 1]
            g4 = back(last)
            g3 = back(middle + size * g4)
            g2 = back(middle + size / 2 * g3)
            g1 = back(first + size / 2 * g2)
            of_state = of_state + gradient[k] + g1 + g2 + g3 + g4
        return of_state


def _hermite_matrix(grid: np.ndarray, times: np.ndarray) -> Any:
    """Cubic Hermite interpolation, as a sparse map from the steps' ends and slopes to the times."""
    from scipy.sparse import csr_array

    people, steps = times.shape[1], len(grid) - 1
    k = (grid.searchsorted(times) - 1).clip(0, steps - 1)
    size = np.diff(grid)[k]
    u = (times - grid[k]) / size
    rise, bend = u * u * (3 - 2 * u), size * u * (1 - u)
    weights = np.stack([1 - rise, rise, bend * (1 - u), -bend * u], axis=-1)
    knots = np.stack([k, k + 1, steps + 1 + 2 * k, steps + 2 + 2 * k], axis=-1)
    columns = knots * people + np.arange(people)[:, None]
    rows = np.arange(0, weights.size + 1, 4)
    return csr_array((weights.ravel(), columns.ravel(), rows), (k.size, (3 * steps + 1) * people))


def _per_person(matrix: Any, states: np.ndarray) -> np.ndarray:
    _, dimensions, people = states.shape
    mapped = matrix @ states.mT.reshape(-1, dimensions)
    return np.ascontiguousarray(mapped.reshape(-1, people, dimensions).mT)
