"""Solving the ODE: one classical Runge–Kutta step per interval of the grid."""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
from jax import Array

RightHandSide = Callable[[Array], Array]


class RungeKutta4(diffrax.AbstractSolver):
    """Classical fourth-order Runge–Kutta, which Diffrax lacks, with cubic Hermite dense output."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = diffrax.ThirdOrderHermitePolynomialInterpolation

    def order(self, terms: Any) -> int:
        return 4

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: None, made_jump: Any
    ) -> Any:
        size = terms.contr(t0, t1)
        k1 = terms.vf_prod(t0, y0, args, size)
        k2 = terms.vf_prod(t0 + size / 2, y0 + k1 / 2, args, size)
        k3 = terms.vf_prod(t0 + size / 2, y0 + k2 / 2, args, size)
        k4 = terms.vf_prod(t1, y0 + k3, args, size)
        y1 = y0 + (k1 + 2 * (k2 + k3) + k4) / 6
        return y1, None, {"y0": y0, "y1": y1, "k0": k1, "k1": k4}, None, diffrax.RESULTS.successful


def solve(field: RightHandSide, start: Array, grid: Any, times: Array | None = None) -> Array:
    """The states at `times`, by default the grid's own, with time as the first axis.

    The steps are the grid's whatever the times are, as the network was trained with those.
    """
    grid = jnp.asarray(grid, start.dtype)
    pieces = _steps(field, start, grid)
    if times is None:
        return jnp.concatenate([start[None], pieces["y1"]])
    k = jnp.clip((grid < times[:, None]).sum(axis=1) - 1, 0, len(grid) - 2)
    return jax.vmap(_interpolate)(jax.tree.map(lambda x: x[k], pieces), grid[k], grid[k + 1], times)


def solve_near(field: RightHandSide, start: Array, grid: Any, clock: Array) -> Array:
    """Each person's states at their own times, each within a step of the grid's.

    `clock` is by time and person. It begins at the start, and the grid has one time more.
    """
    grid = jnp.asarray(grid, start.dtype)
    early = clock[1:] < grid[1:-1, None]
    pieces = jax.tree.map(
        lambda x: jnp.where(early[..., None], x[:-1], x[1:]), _steps(field, start, grid)
    )
    begin, end = (jnp.where(early, x[:-1, None], x[1:, None]) for x in (grid[:-1], grid[1:]))
    return jnp.concatenate(
        [start[None], jax.vmap(jax.vmap(_interpolate))(pieces, begin, end, clock[1:])]
    )


def _steps(field: RightHandSide, start: Array, grid: Array) -> dict[str, Array]:
    """Each step's ends and slopes. A scan trains faster than `diffeqsolve`, to the same states."""
    term, solver = diffrax.ODETerm(lambda t, state, args: field(state)), RungeKutta4()

    def step(state: Array, ends: tuple[Array, Array]) -> tuple[Array, dict[str, Array]]:
        state, _, piece, _, _ = solver.step(term, *ends, state, None, None, False)
        return state, piece

    return jax.lax.scan(step, start, (grid[:-1], grid[1:]))[1]


def _interpolate(piece: dict[str, Array], begin: Array, end: Array, time: Array) -> Array:
    return RungeKutta4.interpolation_cls(t0=begin, t1=end, **piece).evaluate(time)
