"""The default's stage for an ordered variable: a semiparametric transformation model.

A value is a rising function of a latent location-scale regression, y = T(mean + spread × error).
T gives the variable its margin, with any skew, heaps or floor.
"""

import numpy as np

from pybridge.base.documents import Document
from pybridge.regression.regressor import Regression
from pybridge.synth.margins import QuantileCurve, strata
from pybridge.synth.state import SimulationState


class Spread(Document):
    """The logarithm of the errors' SD: linear in some terms, and quadratic in the mean."""

    regression: Regression
    by_mean: tuple[float, float]
    limits: tuple[float, float]  # of the logarithm, so that it is not extrapolated

    def __call__(self, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Each row's SD."""
        logarithm = self.regression.predict(features)
        if any(self.by_mean):
            logarithm += mean * (self.by_mean[0] + self.by_mean[1] * mean)
        return np.exp(np.clip(logarithm, *self.limits))


class Latent(Document):
    """The latent regression. Its total SD is about 1."""

    scored: bool  # predictors enter as normal scores, and not as they are
    mean: Regression
    spread: Spread
    errors: tuple[
        QuantileCurve, ...
    ]  # from a normal draw to an error: one for all arms, or one each

    def noise(self, normal: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """The errors of these normal draws, whose last axis is the people."""
        if len(self.errors) == 1:
            return np.interp(normal, self.errors[0].x, self.errors[0].y)
        errors = np.zeros_like(normal)
        for arm, curve in enumerate(self.errors):
            rows = np.flatnonzero(arms == arm)
            errors[..., rows] = np.interp(normal[..., rows], curve.x, curve.y)
        return errors


class Transformation(Document, tag="transformation"):
    """A latent draw, mapped to the variable's margin."""

    variable: int
    latent: Latent
    curves: tuple[QuantileCurve, ...]  # T; one, or one per stratum
    bounds: tuple[float, float]  # of observed values
    reach: tuple[float, float]  # of values that dropout hides, or that a what-if effect moves
    incomplete: bool = False  # so `bounds` apply only once it is known who is observed
    by: tuple[tuple[int, int], ...] = ()  # the category that nearly fixes it, with its levels
    curve_of_group: tuple[int, ...] = (0,)
    since: int | None = None  # T gives the time since this variable

    @property
    def regression(self) -> Regression:
        """The latent mean."""
        return self.latent.mean

    def fill(self, sheet: SimulationState) -> None:
        """Draw the variable for every row."""
        latent, values = self.latent, sheet.values
        features = sheet.features if latent.scored else values
        z = latent.mean.predict(features)
        z += latent.spread(features, z) * latent.noise(sheet.normal(), values[:, sheet.schema.arm])
        z += sheet.offsets.get(self.variable, 0)
        for curve, rows in zip(
            self.curves, strata(self.by, self.curve_of_group, values), strict=True
        ):
            z[rows] = np.interp(z[rows], curve.x, curve.y)
        if self.since is not None:
            z += values[:, self.since]
        free = self.incomplete or self.variable in sheet.offsets
        sheet.put(self.variable, np.clip(z, *(self.reach if free else self.bounds)))
