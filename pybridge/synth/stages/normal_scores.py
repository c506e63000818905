"""Normal-scores regression: the stage for counts, ratings and dates in the paper's methods.

Ties are intervals on the normal scale, so the one model is a Gaussian copula regression for a
measurement or a date, a Tobit-like model for a count with many zeros, and an ordered probit for
a rating. Whatever the margin's skew, spikes or floor, the draws keep them.
"""

import numpy as np
from scipy.special import ndtr

from pybridge.base.documents import Document
from pybridge.privacy.tails import ranges
from pybridge.regression.aliasing import credit_arm
from pybridge.regression.likelihoods import Gaussian
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import Margin, QuantileCurve, fit_margin, stratifier
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.interval import interval_regression, normal_quantile, truncated_moments
from pybridge.synth.state import SimulationState, in_steps
from pybridge.table.design import design


class NormalScoresRegression(Document, tag="ranked"):
    """A value is its margin's quantile at the rank of a latent normal draw."""

    variable: int
    regression: Regression
    spread: float  # the latent draw's SD about its prediction
    latent: tuple[
        QuantileCurve, ...
    ]  # per stratum of the margin, from latent draws to normal scores
    margin: Margin
    bounds: tuple[float, float]
    since: int | None = None  # the margin is that of the time since this variable
    shifts: tuple[float, ...] = ()  # added to the values, per arm, in models of version 1

    def cells(self, sheet: SimulationState) -> np.ndarray:
        """A value for every row."""
        z = self.regression.predict(sheet.features) + self.spread * sheet.normal()
        z += sheet.offsets.get(self.variable, 0)
        parts = zip(self.latent, self.margin.curves, self.margin.strata(sheet.values), strict=True)
        for scores, quantiles, rows in parts:
            z[rows] = quantiles(ndtr(scores(z[rows])))
        if self.shifts:
            shifts = np.take(self.shifts, sheet.values[:, sheet.schema.arm].astype(int))
            z += in_steps(sheet.schema.variables[self.variable], shifts, sheet.uniform())
        return np.clip(z if self.since is None else z + sheet.values[:, self.since], *self.bounds)

    def fill(self, sheet: SimulationState) -> None:
        """Draw the variable for every row."""
        sheet.put(self.variable, self.cells(sheet))


def fit_normal_scores(task: StageInputs, by: int | None = None) -> NormalScoresRegression:
    """Fit on the completed tables together, with a margin per level of `by` if it is given."""
    j, schema, regressor, since = task.j, task.schema, task.regressor, task.since()
    cases, bounds = task.waits(since).stacked(), task.bounds()
    if since is not None:
        bounds = ranges(task.waits(since).values[:, j], task.variable).typical
    strata = stratifier(schema.variables, cases, j, task.predictors) if by is None else [by]
    controlled = task.policy.enabled and not task.variable.discrete
    margin = fit_margin(schema.variables, cases, j, bounds if controlled else None, strata)

    low, high = map(normal_quantile, margin.shares(cases, j))
    scaled, centre = cases.mapped(task.scales), truncated_moments(low, high)[0]
    effects = regressor.effects(scaled, task.predictors, task.place)
    selected = regressor.select(scaled, Gaussian(centre, cases.mass), effects)
    regressor.note_selection(selected, task.place)
    terms = selected.terms
    beta, spread = interval_regression(
        design(terms, scaled.values), low, high, cases.mass, selected.ridge
    )
    regression = Regression(terms, credit_arm(schema, terms, beta, scaled)[None])

    mass, mean = cases.mass, regression.predict(scaled.values)
    latent = [latent_scores(mean[rows], mass[rows], spread) for rows in margin.strata(cases.values)]
    return NormalScoresRegression(
        j, regression, spread, tuple(latent), margin, task.bounds(), since
    )


def latent_scores(mean: np.ndarray, mass: np.ndarray, spread: float) -> QuantileCurve:
    """The map that makes a mixture of normals about these predictions standard normal.

    The mixture is taken over 64 equal groups, so no one person's prediction is kept.
    """
    order = np.argsort(mean)
    shares = np.cumsum(np.r_[0, mass[order]]) / mass.sum()
    totals = np.cumsum(np.r_[0, (mass * mean)[order]]) / mass.sum()
    groups = int(np.clip(len(mean) // 4, 1, 64))
    centres = np.diff(np.interp(np.linspace(0, 1, groups + 1), shares, totals)) * groups
    z = np.linspace(centres[0] - 4.5 * spread, centres[-1] + 4.5 * spread, 40)
    below = ndtr((z[:, None] - centres) / spread).mean(axis=1)
    return QuantileCurve(z, normal_quantile(below))
