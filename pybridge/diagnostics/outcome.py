"""Whether having a gap predicts the outcome, crudely and given the other columns."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pybridge.analysis.endpoints import Endpoint, endpoints
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.measures import DIVERGED
from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.diagnostics.groups import MissingnessGroups
from pybridge.engines.protocol import Engine, Fit
from pybridge.missingness.response_models import time_points
from pybridge.regression.forward_selection import forward_selection
from pybridge.table.design import design
from pybridge.trial.trial import Trial

_PER_TERM = 5  # with fewer people or events per term, only the strongest terms are adjusted for
_MEASURES = {"hazard_ratio": "log hazard ratio", "odds_ratio": "log odds ratio"}


class Association(NamedTuple):
    """A coefficient with its Wald interval: a difference, or the logarithm of a ratio."""

    estimate: float = math.nan
    standard_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p: float = math.nan
    reason: str = ""  # why there is none

    @property
    def z(self) -> float:
        """The estimate in standard errors."""
        return self.estimate / self.standard_error


class Prognosis(NamedTuple):
    """How the outcome differs in the people with a gap."""

    outcome: str = ""
    measure: str = ""
    crude: Association = Association()
    adjusted: Association = Association()
    simplified: bool = False  # whether it is adjusted for only the strongest columns

    @classmethod
    def untested(cls, reason: str, outcome: str = "", measure: str = "") -> "Prognosis":
        """No association, for this reason."""
        return cls(outcome, measure, Association(reason=reason), Association(reason=reason))


class OutcomeModel:
    """Linear, logistic or Cox regressions of the outcome among one column's groups."""

    def __init__(self, groups: MissingnessGroups, endpoint: Endpoint, engine: Engine) -> None:
        self.groups, self.endpoint, self.engine = groups, endpoint, engine
        self.y = endpoint.columns(Trial.from_values(groups.schema, groups.values))
        self.known = ~np.isnan(self.y).any(axis=0)
        self.ratio = endpoint.measure in _MEASURES

    def prognosis(self) -> Prognosis:
        """The gap's crude and adjusted coefficients."""
        names = self.endpoint.name, _MEASURES.get(self.endpoint.measure, "mean difference")
        gap = self.groups.gap
        for kind, who in ((gap, "with"), (~gap, "without")):
            if (self.known & kind).sum() < MIN_SUMMARY_SIZE:
                reason = f"under {MIN_SUMMARY_SIZE} of the people {who} the gap have the outcome"
                return Prognosis.untested(reason, *names)
        crude = self._last(np.ones((self.known.sum(), 1)), gap[self.known], self.known)
        return Prognosis(*names, crude, *self.adjusted(gap, self.known))

    def adjusted(self, column: np.ndarray, rows: np.ndarray) -> tuple[Association, bool]:
        """A column's coefficient given the earlier ones, and whether some had to be given up."""
        groups, rows = self.groups, rows & self.known
        x, column = design(groups.terms(groups.before, rows), groups.values[rows]), column[rows]
        room = int(self.endpoint.information(self.y[:, rows]) / _PER_TERM)
        if thin := x.shape[1] > max(room, 1):
            # What predicts either side is kept (Belloni, Chernozhukov and Hansen 2014).
            sides = [column, *self.y[:, rows]]
            picks = [forward_selection(x, side, [0], room // len(sides)) for side in sides]
            x = x[:, sorted(set().union(*picks))]
        return self._last(x, column, rows), thin

    def _fit(self, x: np.ndarray, y: np.ndarray) -> Fit:
        if len(y) == 2:
            return self.engine.cox(x[:, 1:] if x.shape[1] > 1 else x, y[0], y[1])
        return self.engine.glm(x, y[0], "binomial" if self.ratio else "gaussian")

    def _last(self, x: np.ndarray, column: np.ndarray, rows: np.ndarray) -> Association:
        """The column goes last, so that it is what is dropped if the others determine it."""
        x, y = np.column_stack([x, column]), self.y[:, rows]
        if self.endpoint.information(y) < MIN_SUMMARY_SIZE or np.ptp(y, axis=1).max() == 0:
            return Association(reason="too few people differ in the outcome")
        fit = self._fit(x, y)
        estimate, variance = float(fit.coefficients[-1]), float(fit.covariance[-1, -1])
        if math.isnan(estimate):
            return Association(reason="the other columns determine the gap")
        if self.ratio and variance * x[:, -1].var() > DIVERGED**2:
            # Wald's test fails here, where the likelihood ratio can be the clearest evidence.
            p = float(chdtrc(1, max(self._fit(x[:, :-1], y).deviance - fit.deviance, 0)))
            return Association(p=p, reason="its coefficient is infinite: it separates the outcome")
        if not fit.converged:
            return Association(reason="the model does not converge")
        if not variance > 0 or (not self.ratio and fit.deviance < 1e-20 * len(x) * y.var()):
            return Association(reason="the other columns determine the outcome")
        wald = EffectEstimate(
            "", estimate, variance**0.5, math.inf if self.ratio else fit.residual_df
        )
        return Association(estimate, wald.standard_error, *wald.limits(), wald.p)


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
