"""The record of an estimated effect, which every estimator returns, and its effect measure."""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

Z = 1.959963984540054  # the normal quantile of a 95% interval
# The standard error of a log ratio that shows separation. With one event in each arm it is 1.4.
DIVERGED = 20
_LARGEST_LOG = 700  # whose exponential is still finite


class Measure(StrEnum):
    """An effect measure. Its value is its name among the scores."""

    MEAN_DIFFERENCE = "mean_difference"
    MEAN_LEVEL_DIFFERENCE = "difference_in_mean_level"  # of an ordinal outcome, levels one apart
    RISK_DIFFERENCE = "risk_difference"
    RISK_RATIO = "risk_ratio"
    ODDS_RATIO = "odds_ratio"
    HAZARD_RATIO = "hazard_ratio"
    RATE_RATIO = "rate_ratio"
    WIN_ODDS = "win_odds"
    COEFFICIENT = "coefficient"  # of a linear model formula
    EFFECT = "effect"  # of an outside estimator that names no measure

    @property
    def ratio(self) -> bool:
        """Whether it is estimated as a logarithm, and reported as a ratio with no effect at 1."""
        return self in _RATIOS

    @property
    def label(self) -> str:
        """In words, such as "odds ratio"."""
        return self.replace("_", " ")

    @property
    def scale(self) -> str:
        """In words, the scale on which it is estimated, such as "log odds ratio"."""
        return f"log {self.label}" if self.ratio else self.label


_RATIOS = {measure for measure in Measure if measure.endswith(("ratio", "odds"))}


class EffectEstimate(NamedTuple):
    """An estimate with its standard error, Wald or t confidence interval, and p-value.

    All is on the model's scale, so a ratio is held as its logarithm. `reported` undoes that.
    """

    arm: str = ""  # the label of the arm that is compared with control, or a model's term
    estimate: float = math.nan
    standard_error: float = math.nan
    df: float = math.nan  # of the interval and the test; infinite for the normal distribution
    measure: Measure = Measure.EFFECT
    visit: str = ""  # of an estimator that gives a row per visit
    people: int = 0  # analysed
    residual_df: float = math.inf  # of the fit: the complete-data df of Rubin's rules
    missing_information: float = math.nan  # its fraction, under multiple imputation
    mc_error: float = math.nan  # the Monte Carlo error, under multiple imputation
    likelihood_ratio_p: float = math.nan  # stands in for Wald's where the estimate is infinite
    reason: str = ""  # why there is no estimate
    within_variance: float = math.nan  # under multiple imputation: the mean of the tables' own
    between_variance: float = math.nan  # and that of their estimates
    margin: float = 0.0  # of non-inferiority: the effect that is too bad. Its side is the worse

    @classmethod
    def of(
        cls, arm: str, estimate: float, variance: float, residual_df: float, student: bool = False
    ) -> "EffectEstimate":
        """From one fit. The interval is t on the residual df if `student`, and otherwise normal."""
        error, df = math.sqrt(max(variance, 0)), float(residual_df) if student else math.inf
        return cls(arm, float(estimate), error, df, residual_df=float(residual_df))

    def limits(self, alpha: float = 0.05) -> tuple[float, float]:
        """The confidence limits of level 1 - alpha, on the model's scale."""
        half_width = float(stdtrit(self.df, 1 - alpha / 2)) * self.standard_error
        return self.estimate - half_width, self.estimate + half_width

    def reported(self, alpha: float = 0.05) -> tuple[float, float, float]:
        """The estimate and its confidence limits as they are reported: a ratio as a ratio."""
        values = np.array([self.estimate, *self.limits(alpha)])
        if self.measure.ratio:
            values = np.exp(values.clip(-_LARGEST_LOG, _LARGEST_LOG))
        estimate, lower, upper = values.tolist()
        return estimate, lower, upper

    @property
    def z(self) -> float:
        """The Wald statistic: the estimate over its standard error."""
        return self.estimate / self.standard_error if self.standard_error else math.nan

    @property
    def p(self) -> float:
        """The two-sided p-value for no effect."""
        if math.isnan(self.estimate):
            return self.likelihood_ratio_p
        return 2 * float(stdtr(self.df, -abs(self.z)))

    @property
    def test_p(self) -> float:
        """The planned test's p-value: `p` or, under a margin, one-sided against inferiority."""
        if not self.margin:
            return self.p
        towards_better = math.copysign(1, self.margin) * (self.margin - self.estimate)
        return float(stdtr(self.df, -towards_better / (self.standard_error or math.nan)))

    def conclusion(self, alpha: float = 0.05) -> int:
        """The side of no effect on which the interval lies, or 0; or the margin's better side."""
        if self.margin:
            return -int(math.copysign(1, self.margin)) if self.test_p < alpha / 2 else 0
        return 0 if not self.p < alpha else -1 if self.estimate < 0 else 1
