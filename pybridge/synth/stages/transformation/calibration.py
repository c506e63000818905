"""Calibrating a transformation model by simulated moments, to the real least-squares regression.

The real people's histories are run through the stage, each with several evenly spread errors. The
latent coefficients then move until least squares on those draws gives what it gives on the real
values: the same slopes, and the same residual SD in each arm. So Pearson correlations, the SDs of
changes and the adjusted effect are kept, on whatever scale the stage was fitted. Where a sample's
rank correlations disagree with those, the stage goes part of the way toward them. And where least
squares rests on a few extreme people, it stops before its rank correlations are clearly wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.privacy.microaggregation import MarginCells
from pybridge.privacy.tails import Range
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import QuantileCurve, tie_shares
from pybridge.synth.stages.interval_regression import normal_quantile
from pybridge.synth.stages.transformation.latent import LatentRegression
from pybridge.synth.stages.transformation.quantile_map import quantile_map
from pybridge.table.cases import Cases
from pybridge.table.design import design
from pybridge.table.grid import on_grid
from pybridge.trial.schema import Variable

_DRAWS = 1500  # of all rows together; each gets two at least
_ITERATIONS = 10
_TOLERANCE = 0.05  # standard errors
_GAIN = 10.0  # a mismatch weighs this much more than a step away from the fitted coefficients
_BY_RANK, _MOST_RANKED = 0.3, 30  # the weight of rank correlations, in a stage of so few terms
_RANK_SLACK = 0.08  # the error of a rank correlation that it may leave; or two standard errors
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass
class ConditionalSimulation:
    """Repeated draws of variable j for the real rows, each given its own history."""

    cases: Cases
    features: np.ndarray  # the same rows, as the latent regression takes them
    j: int
    variable: Variable
    arm: int
    strata: list[np.ndarray]  # the rows of each T
    cells: list[MarginCells]  # the margin of each
    bounds: Range
    reach: Range

    def _normal(self, mean: np.ndarray) -> np.ndarray:
        """Antithetic normal draws, (draws, rows), on a golden-ratio lattice with the means."""
        half, phases = max(-(-_DRAWS // len(mean) // 2), 1), np.empty(len(mean))
        phases[np.argsort(mean.round(9), kind="stable")] = (
            0.5 + _GOLDEN * np.arange(len(mean))
        ) % 1
        z = normal_quantile((np.arange(half)[:, None] + phases) / half / 2)
        return np.concatenate([z, -z])

    def parts(self, latent: LatentRegression) -> tuple[np.ndarray, np.ndarray]:
        """Each row's latent mean, and its errors about that."""
        features, arms = self.features, self.cases.values[:, self.arm]
        mean = latent.mean.predict(features)
        errors = latent.noise(self._normal(mean), arms)
        return mean, latent.spread(features, mean) * errors

    def maps(self, latent: LatentRegression) -> tuple[QuantileCurve, ...]:
        """The maps that give this regression's draws the real margin."""
        return self.mapped(np.add(*self.parts(latent)))[0]

    def mapped(self, z: np.ndarray) -> tuple[tuple[QuantileCurve, ...], np.ndarray]:
        """The maps that give these latent draws the real margin, and the values that result."""
        curves, values = [], np.empty_like(z)
        for rows, cells in zip(self.strata, self.cells, strict=True):
            draws = z[:, rows].ravel()
            order, cells_drawn = np.argsort(draws), np.empty(len(draws))
            draws, weights = draws[order], self.cases.frequencies[rows][order % len(rows)]
            curves.append(quantile_map(draws, weights, cells, self.bounds, self.reach))
            cells_drawn[order] = np.interp(draws, curves[-1].x, curves[-1].y)
            values[:, rows] = cells_drawn.reshape(len(z), -1)
        return tuple(curves), on_grid(np.clip(values, *self.bounds), self.variable)


def calibrate(
    simulation: ConditionalSimulation, latent: LatentRegression, free: int, raw: np.ndarray
) -> tuple[LatentRegression, tuple[QuantileCurve, ...]]:
    """Move the first `free` slopes and the arms' spreads. `raw` holds those terms' own columns."""
    cases, variable = simulation.cases, simulation.variable
    mean, noise = simulation.parts(latent)
    y = variable.numbers(cases.values[:, simulation.j])
    if not free or np.ptp(y) == 0:
        return latent, simulation.maps(latent)
    shares, centre = cases.frequencies / cases.frequencies.sum(), y.mean()
    directions = design(latent.mean.terms[:free], simulation.features)[:, 1:]
    unchanged = np.array_equal(directions, raw)
    directions -= (centres := shares @ directions)
    inverse = solve_scaled(gram := weighted_gram(directions, shares), np.eye(free))
    by_arm = [
        k for k, t in enumerate(latent.spread.regression.terms) if t.variable == simulation.arm
    ]
    groups = design([latent.spread.regression.terms[k] for k in by_arm], cases.values)
    groups[:, 0] -= groups[:, 1:].sum(axis=1)
    counted = groups * ~cases.imputed[:, [simulation.j]]

    def summary(weights: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Slopes over the residual SD, and log ratios of the arms' residual SDs."""
        x, solver = directions, inverse
        if not (unchanged and weights is shares):
            x = raw - weights @ raw
            solver = solve_scaled(weighted_gram(x, weights), np.eye(free))
        within = counted.T * weights / np.maximum(weights @ counted, 1e-300)[:, None]

        def of(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            slopes = solver @ (weights * first @ x)
            fitted = x @ slopes + weights @ first
            squares = np.maximum(second - 2 * first * fitted + fitted**2, 0) + 1e-12 * y.var()
            spreads = np.log(within @ squares + 1e-300) / 2
            return np.r_[slopes / np.sqrt(weights @ squares), spreads[1:] - spreads[0]]

        return of

    drawn = summary(shares)
    real = drawn if cases.weights is None else summary(cases.fit_weights / cases.fit_weights.sum())
    target = real(y - centre, (y - centre) ** 2)
    rest = mean - shares @ mean - directions @ (inverse @ (shares * mean @ directions))
    scale = np.sqrt(shares @ (rest**2 + (noise**2).mean(axis=0)))
    metric = np.eye(free + len(by_arm))
    metric[:free, :free] = gram / scale**2

    def latent_draws(change: np.ndarray) -> np.ndarray:
        return mean + directions @ change[:free] + noise * np.exp(groups[:, 1:] @ change[free:])

    maps, rank_discrepancy = (
        {},
        _rank_discrepancy(raw, y, shares) if cases.weights is None else None,
    )

    rank_errors: dict[bytes, float] = {}

    def step(change: np.ndarray) -> np.ndarray:
        maps[change.tobytes()], cells = simulation.mapped(latent_draws(change))
        values = variable.numbers(cells)
        cells = values - centre
        discrepancy = target - drawn(cells.mean(axis=0), (cells**2).mean(axis=0))
        wanted = inverse @ (shares * (raw @ discrepancy[:free]) @ directions) * scale
        if rank_discrepancy is not None:
            errors = rank_discrepancy(values)
            rank_errors[change.tobytes()] = np.abs(errors).max()
            if free <= _MOST_RANKED:
                wanted += _BY_RANK * (inverse @ (errors * np.sqrt(gram.diagonal())) - wanted)
        return np.concatenate([wanted, discrepancy[free:]]) - change / _GAIN

    change = anderson(step, metric * cases.frequencies.sum(), _ITERATIONS)
    if rank_errors:
        before, after = next(iter(rank_errors.values())), rank_errors[change.tobytes()]
        allowed = max(before, _RANK_SLACK, 2 / np.sqrt(cases.frequencies.sum()))
        if after > allowed:
            step(change := change * (allowed - before) / (after - before))
    coefficients, spreads = (
        latent.mean.coefficients.copy(),
        latent.spread.regression.coefficients.copy(),
    )
    coefficients[0, : free + 1] += np.r_[-centres @ change[:free], change[:free]]
    spreads[0, np.array(by_arm, dtype=int) + 1] += change[free:]
    spread = replace(latent.spread, regression=Regression(latent.spread.regression.terms, spreads))
    latent = replace(latent, mean=Regression(latent.mean.terms, coefficients), spread=spread)
    # A spread that follows the mean has moved with it, so the maps are then made again.
    return latent, simulation.maps(latent) if any(spread.by_mean) else maps[change.tobytes()]


def _rank_discrepancy(
    x: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A function of draws of y: each column's real Spearman correlation, less the drawn one."""
    ranks = np.array([sum(tie_shares(column, shares)) - 1 for column in (y, *x.T)])
    ranks /= np.sqrt(ranks**2 @ shares + 1e-300)[:, None]
    values, first = np.unique(y, return_index=True)
    real, weighted = ranks[0], ranks[1:] * shares
    return lambda draws: weighted @ (real - np.interp(draws, values, real[first]).mean(axis=0))


def anderson(step: Callable[[np.ndarray], np.ndarray], metric: np.ndarray, most: int) -> np.ndarray:
    """Anderson (1965) acceleration of the iteration x += step(x), from 0, for `most` steps.

    It returns the point with the least step. In the `metric`, a length of 1 is about one standard
    error. SciPy's version gives up on a function with small jumps, which rounding makes here.
    """
    points, steps = [np.zeros(len(metric))], []
    while True:
        steps.append(step(points[-1]))
        gram = np.array(steps) @ metric @ np.array(steps).T
        if gram[-1, -1] < _TOLERANCE**2 * len(metric) or len(steps) == most:
            return points[int(gram.diagonal().argmin())]
        weights = np.linalg.solve(gram + 1e-4 * np.diag(gram.diagonal()), np.ones(len(gram)))
        points.append(weights @ (np.array(points) + steps) / weights.sum())
