"""The association of missingness with the outcome, crude and adjusted for earlier columns."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pybridge.analysis.endpoints import Endpoint, endpoints
from pybridge.analysis.estimates import DIVERGED, EffectEstimate, Measure
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.diagnostics.groups import MissingnessGroups
from pybridge.engines.protocol import Engine, Fit
from pybridge.missingness.response_models import time_points
from pybridge.regression.stepwise import forward_selection
from pybridge.table.design import design
from pybridge.trial.trial import Trial

_PER_TERM = 5  # with fewer people or events per term, only the strongest terms are adjusted for
_RATIOS = (Measure.HAZARD_RATIO, Measure.ODDS_RATIO)  # any other outcome gets a linear model


class OutcomeAssociation(NamedTuple):
    """The coefficient of a missingness indicator in models of the outcome."""

    name: str = ""  # of the outcome
    measure: Measure | None = None
    crude: EffectEstimate = EffectEstimate()
    adjusted: EffectEstimate = EffectEstimate()
    reduced: bool = False  # whether it is adjusted for a selection of the covariates only

    @classmethod
    def untested(
        cls, reason: str, name: str = "", measure: Measure | None = None
    ) -> "OutcomeAssociation":
        """No estimates, for this reason."""
        return cls(name, measure, EffectEstimate(reason=reason), EffectEstimate(reason=reason))


class OutcomeModel:
    """Linear, logistic or Cox regressions of the outcome among one column's groups."""

    def __init__(self, groups: MissingnessGroups, endpoint: Endpoint, engine: Engine) -> None:
        self.groups, self.endpoint, self.engine = groups, endpoint, engine
        self.y = endpoint.columns(Trial.from_values(groups.schema, groups.values))
        self.known = ~np.isnan(self.y).any(axis=0)
        self.ratio = endpoint.measure in _RATIOS
        self.measure = endpoint.measure if self.ratio else Measure.MEAN_DIFFERENCE

    def association(self) -> OutcomeAssociation:
        """The missingness indicator's crude and adjusted coefficients."""
        names = self.endpoint.name, self.measure
        is_missing = self.groups.is_missing
        for kind, who in ((is_missing, "with"), (~is_missing, "without")):
            if (self.known & kind).sum() < MIN_SUMMARY_SIZE:
                reason = f"under {MIN_SUMMARY_SIZE} of the people {who} the gap have the outcome"
                return OutcomeAssociation.untested(reason, *names)
        crude = self._coefficient(
            np.ones((self.known.sum(), 1)), is_missing[self.known], self.known
        )
        return OutcomeAssociation(*names, crude, *self.adjusted(is_missing, self.known))

    def adjusted(self, column: np.ndarray, rows: np.ndarray) -> tuple[EffectEstimate, bool]:
        """A column's coefficient given the predictors, and whether only some of those fitted in."""
        groups, rows = self.groups, rows & self.known
        x, column = design(groups.terms(groups.predictors, rows), groups.values[rows]), column[rows]
        max_terms = int(self.endpoint.information(self.y[:, rows]) / _PER_TERM)
        if reduced := x.shape[1] > max(max_terms, 1):
            # Double selection (Belloni, Chernozhukov and Hansen 2014): what predicts either side.
            sides = [column, *self.y[:, rows]]
            picks = [forward_selection(x, side, [0], max_terms // len(sides)) for side in sides]
            x = x[:, sorted(set().union(*picks))]
        return self._coefficient(x, column, rows), reduced

    def _fit(self, x: np.ndarray, y: np.ndarray) -> Fit:
        if len(y) == 2:
            return self.engine.cox(x[:, 1:] if x.shape[1] > 1 else x, y[0], y[1])
        return self.engine.glm(x, y[0], "binomial" if self.ratio else "gaussian")

    def _coefficient(self, x: np.ndarray, column: np.ndarray, rows: np.ndarray) -> EffectEstimate:
        """Its Wald estimate. It goes last, so that it is what is dropped if x determines it."""
        x, y = np.column_stack([x, column]), self.y[:, rows]
        if self.endpoint.information(y) < MIN_SUMMARY_SIZE or np.ptp(y, axis=1).max() == 0:
            return EffectEstimate(reason="too few people differ in the outcome")
        fit = self._fit(x, y)
        estimate, variance = float(fit.coefficients[-1]), float(fit.covariance[-1, -1])
        if math.isnan(estimate):
            return EffectEstimate(reason="the other columns determine the gap")
        if self.ratio and variance * x[:, -1].var() > DIVERGED**2:
            # Wald's test fails here, where the likelihood ratio can be the clearest evidence.
            p = float(chdtrc(1, max(self._fit(x[:, :-1], y).deviance - fit.deviance, 0)))
            return EffectEstimate(
                likelihood_ratio_p=p, reason="its coefficient is infinite: it separates the outcome"
            )
        if not fit.converged:
            return EffectEstimate(reason="the model does not converge")
        if not variance > 0 or (not self.ratio and fit.deviance < 1e-20 * len(x) * y.var()):
            return EffectEstimate(reason="the other columns determine the outcome")
        df = math.inf if self.ratio else fit.residual_df
        return EffectEstimate("", estimate, variance**0.5, df, self.measure)


def later_endpoint(groups: MissingnessGroups) -> Endpoint | None:
    """The trial's endpoint, if it comes after the column.

    Of several, the column's own series comes first, and of a category its commonest level.
    """
    variables, times = groups.schema.variables, time_points(groups.schema)

    def preference(endpoint: Endpoint) -> tuple[bool, int, int]:
        j = endpoint.variable
        own = variables[j].column == variables[groups.variable].column
        return own, -j, int(np.isin(groups.values[:, j], endpoint.levels).sum())

    later = [e for e in endpoints(groups.schema) if times[e.variable] > times[groups.variable]]
    return max(later, key=preference, default=None)
