"""Normal-scores regression: the cc, ipw and mi methods' stage for counts, ratings and dates.

Ties are intervals on the normal scale, so the one model is a Gaussian copula regression for a
measurement or a date, a Tobit-like model for a count with many zeros, and an ordered probit for a
rating. Whatever the margin's skew, spikes or floor, the draws keep them.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from pybridge.base.documents import VariableIndex
from pybridge.privacy.tails import ranges
from pybridge.regression.likelihoods import Gaussian
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import Margin, QuantileCurve, fit_margin, stratifier
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.interval_regression import (
    interval_regression,
    normal_quantile,
    truncated_moments,
)
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState, round_at_random
from pybridge.table.design import design
from pybridge.trial.schema import Schema


class NormalScoresRegression(Stage, tag="ranked"):
    """A value is its margin's quantile at the rank of a latent normal draw."""

    variable: VariableIndex
    regression: Regression
    spread: float  # the latent draw's SD about its prediction
    # Per stratum of the margin, from latent draws to normal scores.
    latent: tuple[QuantileCurve, ...]
    margin: Margin
    bounds: tuple[float, float]
    since: VariableIndex | None = None  # the margin is that of the time since this variable
    shifts: tuple[float, ...] = ()  # added to the values, per arm, in models of version 1

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self:
        """Fit on the completed tables together. A time has a margin per level of its event flag."""
        flags = [k for j, k in inputs.schema.times_to_event.items() if j == inputs.j]
        inputs = replace(inputs, cases=inputs.cases.having(flags))
        j, schema, regressor, since = inputs.j, inputs.schema, inputs.regressor, inputs.since()
        cases, bounds = inputs.durations(since).stacked(), inputs.bounds()
        if since is not None:
            bounds = ranges(inputs.durations(since).values[:, j], inputs.as_modelled(since)).typical
        strata = flags or stratifier(schema.variables, cases, j, inputs.predictors)
        controlled = inputs.policy.enabled and not inputs.variable.discrete
        margin = fit_margin(schema.variables, cases, j, bounds if controlled else None, strata)

        low, high = map(normal_quantile, margin.shares(cases, j))
        scaled, centre = cases.mapped(inputs.scales), truncated_moments(low, high)[0]
        effects = regressor.effects(scaled, inputs.predictors, inputs.place)
        selected = regressor.select(scaled, Gaussian(centre, cases.fit_weights), effects)
        regressor.note_selection(selected, inputs.place)
        terms = selected.terms
        beta, spread = interval_regression(
            design(terms, scaled.values), low, high, cases.fit_weights, selected.ridge
        )
        regression = Regression(terms, inputs.regressor.resolve_aliasing(terms, beta, scaled)[None])

        weights, mean = cases.fit_weights, regression.predict(scaled.values)
        latent = [
            latent_scores(mean[rows], weights[rows], spread) for rows in margin.strata(cases.values)
        ]
        return cls(j, regression, spread, tuple(latent), margin, inputs.bounds(), since)

    def cells(self, state: SimulationState) -> np.ndarray:
        """A value for every row."""
        z = self.regression.predict(state.features) + self.spread * state.normal()
        z += state.offset(self.variable)
        parts = zip(self.latent, self.margin.curves, self.margin.strata(state.values), strict=True)
        for scores, quantiles, rows in parts:
            z[rows] = quantiles(ndtr(scores(z[rows])))
        if self.shifts:
            shifts = np.take(self.shifts, state.values[:, state.schema.arm].astype(int))
            z += round_at_random(state.schema.variables[self.variable], shifts, state.uniform())
        return np.clip(z if self.since is None else z + state.values[:, self.since], *self.bounds)

    def draw(self, state: SimulationState) -> None:
        """Draw the variable for every row."""
        state.put(self.variable, self.cells(state))

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription.of_regression(schema, self.variable, self.regression)

    @property
    def uses_scales(self) -> bool:
        return True


def latent_scores(mean: np.ndarray, weights: np.ndarray, spread: float) -> QuantileCurve:
    """The map that makes a mixture of normals about these predictions standard normal.

    The mixture is taken over 64 equal groups, so no one person's prediction is kept.
    """
    order = np.argsort(mean)
    shares = np.cumsum(np.r_[0, weights[order]]) / weights.sum()
    totals = np.cumsum(np.r_[0, (weights * mean)[order]]) / weights.sum()
    groups = int(np.clip(len(mean) // 4, 1, 64))
    centres = np.diff(np.interp(np.linspace(0, 1, groups + 1), shares, totals)) * groups
    z = np.linspace(centres[0] - 4.5 * spread, centres[-1] + 4.5 * spread, 40)
    below = ndtr((z[:, None] - centres) / spread).mean(axis=1)
    return QuantileCurve(z, normal_quantile(below))
