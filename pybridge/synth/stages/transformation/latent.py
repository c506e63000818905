"""The latent location-scale regression of a transformation model, and fitting it."""

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.regression.forward_selection import Selection
from pybridge.regression.likelihoods import Gaussian, Poisson, maximize
from pybridge.regression.regressor import Regression
from pybridge.regression.stepwise import Stepwise
from pybridge.synth.margins import QuantileCurve
from pybridge.synth.stages.interval_regression import normal_quantile
from pybridge.synth.stages.transformation.forms import ModelForm
from pybridge.table.cases import Cases
from pybridge.table.design import design

OWN_SPREAD = 8  # people that an arm needs for a variance of its own
_OWN_ERRORS = 20  # and for the shape of its errors
_MOST_SPREAD_TERMS = 4
_NORMAL = normal_quantile((np.arange(400) + 0.5) / 400)


class ScaleModel(Document):
    """Multiplicative heteroscedasticity (Harvey 1976): a model of the errors' log SD.

    It is linear in some terms, and quadratic in the mean.
    """

    regression: Regression
    by_mean: tuple[float, float]
    limits: tuple[float, float]  # of the logarithm, so that it is not extrapolated

    def __call__(self, features: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Each row's SD."""
        logarithm = self.regression.predict(features)
        if any(self.by_mean):
            logarithm += mean * (self.by_mean[0] + self.by_mean[1] * mean)
        return np.exp(np.clip(logarithm, *self.limits))


class LatentRegression(Document):
    """A mean, an SD and a distribution of errors. Its total SD is about 1."""

    scored: bool  # predictors enter as normal scores, and not as they are
    mean: Regression
    spread: ScaleModel
    # From a normal draw to an error: one for all arms, or one each.
    errors: tuple[QuantileCurve, ...]

    def noise(self, normal: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """The errors of these normal draws, whose last axis is the people."""
        if len(self.errors) == 1:
            return np.interp(normal, self.errors[0].x, self.errors[0].y)
        errors = np.zeros_like(normal)
        for arm, curve in enumerate(self.errors):
            rows = np.flatnonzero(arms == arm)
            errors[..., rows] = np.interp(normal[..., rows], curve.x, curve.y)
        return errors


def fit_latent(form: ModelForm) -> tuple[LatentRegression, bool]:
    """The latent regression, and whether its variance depends on more than the arm."""
    cases, selected, schema = form.cases, form.curved, form.regressor.schema
    beta, z = form.fit()
    x = design(selected.terms, cases.values)
    residuals = z - (mean := x @ beta)
    spread, unequal = _fit_spread(
        cases, selected, x, mean, residuals, schema.arm, form.regressor.policy.min_cell_size
    )
    errors = [residuals / spread(cases.values, mean)]
    if schema.arm in {term.variable for term in form.effects}:
        arms = range(len(schema.variables[schema.arm].levels))
        by_arm = [errors[0][cases.values[:, schema.arm] == arm] for arm in arms]
        errors = by_arm if min(map(len, by_arm)) >= _OWN_ERRORS else errors
    mean_model = Regression(selected.terms, beta[None])
    return LatentRegression(
        form.scored, mean_model, spread, tuple(map(_error_curve, errors))
    ), unequal


def _fit_spread(
    cases: Cases,
    selected: Selection,
    x: np.ndarray,
    mean: np.ndarray,
    residuals: np.ndarray,
    arm: int,
    min_cell_size: int,
) -> tuple[ScaleModel, bool]:
    """A log-linear variance: by arm, and in whatever else predicts the absolute residuals."""
    columns = [k for k, term in enumerate(selected.terms[: selected.free]) if term.plain]
    plain = [selected.terms[k] for k in columns]
    x = np.column_stack([x[:, 1:][:, columns], mean, mean**2])
    kept = [
        k
        for k, term in enumerate(plain)
        if term.variable == arm
        and OWN_SPREAD <= cases.frequencies @ x[:, k] <= cases.frequencies.sum() - OWN_SPREAD
    ]
    others = [k for k in range(x.shape[1]) if k not in kept]
    search = Stepwise(
        Gaussian(np.abs(residuals), cases.fit_weights), cases.frequencies, x[:, kept], min_cell_size
    )
    found = [others[k] for k in search.forward(x[:, others], _MOST_SPREAD_TERMS)]
    variance = max(np.average(residuals**2, weights=cases.fit_weights), 1e-8)
    likelihood = Poisson(residuals**2 / variance + 1e-4, cases.fit_weights)
    fit = maximize(likelihood, used := np.column_stack([np.ones(len(x)), x[:, kept + found]]))
    fit[0] += np.log(variance)
    slopes = np.zeros(x.shape[1])
    slopes[kept + found] = fit[1:] / 2
    terms = [k for k in kept + found if k < len(plain)]
    regression = Regression(tuple(plain[k] for k in terms), np.r_[fit[0] / 2, slopes[terms]][None])
    ordered = np.sort(used @ fit / 2)
    few = max(min_cell_size, len(ordered) // 100)
    limits = float(ordered[:few].mean()) - 0.5, float(ordered[-few:].mean()) + 0.5
    return ScaleModel(regression, (float(slopes[-2]), float(slopes[-1])), limits), bool(found)


def _error_curve(errors: np.ndarray) -> QuantileCurve:
    """The quantile map from normal draws to errors of this shape, with mean 0 and variance 1.

    It is microaggregated: it joins the means of groups of at least four people, which are smaller
    toward the tails.
    """
    count, least, far = len(errors), MIN_CELL_SIZE + 1, np.array([-8.0, 8.0])
    shares = np.sin(np.linspace(0, np.pi / 2, min(int(np.sqrt(count)), 25) + 1)) ** 2
    starts = [0]
    for cut in (shares * count).astype(int).tolist():
        starts += [cut] * (starts[-1] + least <= cut <= count - least)
    if len(starts) < 3 or errors.std() < 1e-6:
        return QuantileCurve(far, far)
    scores, sizes = normal_quantile((np.arange(count) + 0.5) / count), np.diff([*starts, count])
    x, y = (np.add.reduceat(cells, starts) / sizes for cells in (scores, np.sort(errors)))
    ends = y[[0, -1]] + (far - x[[0, -1]]) * (np.diff(y) / np.diff(x))[[0, -1]]
    x, y = np.r_[far[0], x, far[1]], np.r_[ends[0], y, ends[1]]
    drawn = np.interp(_NORMAL, x, y)
    return QuantileCurve(x, (y - drawn.mean()) / max(drawn.std(), 1e-6) * _NORMAL.std())
