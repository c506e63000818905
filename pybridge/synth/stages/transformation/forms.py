"""Choosing a transformation model's form: linear in the raw values, or in normal scores.

The two are compared as Box and Cox (1964) compare powers, with the Jacobian of the transformation
in the likelihood, and here by BIC.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from pybridge.imputation.box_cox import has_spike
from pybridge.regression.forward_selection import Selection, TermSearch
from pybridge.regression.likelihoods import Gaussian
from pybridge.synth.margins import Margin
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.interval_regression import (
    WIDE,
    draw_within,
    interval_regression,
    normal_quantile,
    truncated_moments,
)
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design
from pybridge.table.grid import unit
from pybridge.trial.regressor import TrialRegressor

_TIED = 0.1  # the share of wide intervals from which they are modelled as such
_OPEN = 40.0  # SDs; the end of an interval that has none


@dataclass
class ModelForm:
    """One candidate: latent values censored to (`low`, `high`), on a scale with an SD near 1."""

    regressor: TrialRegressor
    cases: Cases
    effects: Sequence[Term]
    scored: bool  # whether the cases' predictors are normal scores
    low: np.ndarray
    high: np.ndarray
    jacobian: float = 0.0  # the log of the scale's slope against normal scores, summed over people

    @cached_property
    def _centres(self) -> np.ndarray:
        z, wide = (self.low + self.high) / 2, self.high - self.low > WIDE
        z[wide] = truncated_moments(self.low[wide], self.high[wide])[0]
        return z

    @cached_property
    def _tied(self) -> bool:
        return bool(np.average(self.high - self.low > WIDE, weights=self.cases.frequencies) > _TIED)

    def _search_on(self, z: np.ndarray) -> TermSearch:
        return self.regressor.search(self.cases, Gaussian(z, self.cases.fit_weights), self.effects)

    @cached_property
    def _search(self) -> TermSearch:
        return self._search_on(self._centres)

    @property
    def linear(self) -> Selection:
        """The model of main effects."""
        return self._search.linear

    @cached_property
    def _linear_fit(self) -> tuple[np.ndarray, np.ndarray]:
        return self._refitted(self.linear)

    @cached_property
    def _values(self) -> np.ndarray:
        """Latent values. Ties are drawn from the main effects, or a floor would seem a curve."""
        return self._linear_fit[1] if self._tied else self._centres

    @cached_property
    def curved(self) -> Selection:
        """The model with any curves and interactions."""
        search = self._search_on(self._values) if self._tied else self._search
        return search.curved if self.regressor.flexible else search.linear

    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of that model, and latent values that agree with them."""
        if not self._tied:
            return self.curved.coefficients, self._values
        same = self.curved.terms == self.linear.terms
        return self._linear_fit if same else self._refitted(self.curved)

    def bic(self, curved: bool) -> float:
        """The BIC, with or without curves. It is comparable between the forms of one variable."""
        gain = self.curved.gain if curved else 0
        scale = self.scored * np.log(
            self.cases.frequencies.sum()
        )  # which is paid for as a power is
        return self.linear.bic + scale - gain - self._gain_by_arm - 2 * self.jacobian

    @cached_property
    def _gain_by_arm(self) -> float:
        """The deviance saved by a variance per arm, or unequal ones would seem a long tail."""
        arm, cases = self.regressor.schema.arm, self.cases
        if not any(term.variable == arm for term in self.effects):
            return 0.0
        fitted = design(self.linear.terms, cases.values) @ self.linear.coefficients
        arms, squares = cases.values[:, arm].astype(int), (self._centres - fitted) ** 2 + 1e-12
        weights, pooled = (
            np.bincount(arms, cases.fit_weights),
            np.average(squares, weights=cases.fit_weights),
        )
        variances = (np.bincount(arms, cases.fit_weights * squares) + 2 * pooled) / (weights + 2)
        return float(weights @ np.log(pooled / variances))

    def _refitted(self, selected: Selection) -> tuple[np.ndarray, np.ndarray]:
        x, ends = design(selected.terms, self.cases.values), (self.low, self.high)
        beta, spread = interval_regression(
            x.copy(order="F"), *ends, self.cases.fit_weights, selected.ridge
        )
        uniform = np.random.default_rng(0).random(len(x))
        return beta, draw_within(*ends, x @ beta, spread, uniform)


def best_form(inputs: StageInputs, cases: Cases, scored: Cases, margin: Margin) -> ModelForm:
    """The form with the lower BIC, on cases that all have the variable."""
    regressor, y = inputs.regressor, cases.values[:, inputs.j]
    effects = regressor.effects(cases, inputs.predictors, inputs.place)
    centred = [
        msgspec.structs.replace(term, fill=0.0) if term.variable in inputs.scales else term
        for term in effects
    ]
    low, high = map(normal_quantile, margin.shares(cases, inputs.j))
    forms = [ModelForm(regressor, scored, centred, True, low, high)]
    if not effects or np.ptp(y) == 0:
        return forms[0]
    if inputs.variable.discrete or margin.by or has_spike(y):  # which no raw scale makes normal
        forms.append(ModelForm(regressor, cases, effects, False, low, high))
    else:
        z, width = (y - y.mean()) / y.std(), unit(inputs.variable) / y.std()
        jacobian = cases.fit_weights.sum() * _log_slope(z, width)
        forms.append(ModelForm(regressor, cases, effects, False, *_intervals(z, width), jacobian))
    best = min(forms, key=lambda form: form.bic(False))
    # A curve on one scale may be simpler, or none, on the other.
    return min(forms, key=lambda form: form.bic(True)) if best.curved.curves else best


def _log_slope(z: np.ndarray, width: float) -> float:
    """The mean log slope of values against their normal scores, from spacings (Vasicek 1976)."""
    z, spacing = np.sort(z), int(max(np.sqrt(len(z)), len(z) / 10))
    scores = normal_quantile((np.arange(len(z)) + 0.5) / len(z))
    ranks = np.arange(len(z))
    ahead, behind = (
        np.minimum(ranks + spacing // 2 + 1, len(z) - 1),
        np.maximum(ranks - spacing // 2, 0),
    )
    slopes = np.maximum(z[ahead] - z[behind], width / 2) / (scores[ahead] - scores[behind])
    return float(np.log(slopes).mean() + 1 / (2 * spacing))  # which undoes the bias of a logarithm


def _intervals(z: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """The interval that each value was rounded from. A floor or a ceiling is censored."""
    ends = (z == z.min(), z == z.max())
    floor, ceiling = (end & (end.sum() > max(0.05 * len(z), 4)) for end in ends)
    return np.where(floor, -_OPEN, z - width / 2), np.where(ceiling, _OPEN, z + width / 2)
