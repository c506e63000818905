"""One replicate's scores of an estimate against a known truth, and the means made from them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import EffectEstimate
from pybridge.metrics.score import Score

MEASURES = (
    *("estimate", "standard_error", "df", "lower", "upper"),
    *("bias", "mean_squared_error", "coverage", "rejection"),
)
# The measures of the weights' distribution, whose mean is 1.
WEIGHT_QUANTILES = {
    "min_weight": 0,
    "q1_weight": 0.25,
    "median_weight": 0.5,
    "q3_weight": 0.75,
    "p99_weight": 0.99,
    "max_weight": 1,
}


class StatedEstimate(NamedTuple):
    """An estimate whose interval or test is the method's own, such as a bootstrap's."""

    arm: str
    estimate: float
    standard_error: float
    df: float
    lower: float
    upper: float
    p: float

    def limits(self, alpha: float) -> tuple[float, float]:
        """The limits as they were stated."""
        return self.lower, self.upper

    def conclusion(self, alpha: float) -> bool:
        """Whether its test rejects 0: by its p-value, or else by its interval."""
        return self.lower > 0 or self.upper < 0 if np.isnan(self.p) else self.p < alpha


AnyEstimate = EffectEstimate | StatedEstimate


def performance(
    effect: AnyEstimate,
    truth: float,
    alpha: float = 0.05,
    measures: tuple[str, ...] = MEASURES,
    comparison: str = "",
) -> list[Score]:
    """One replicate's estimate and interval, and the scores whose means are performance measures.

    `measures` may also name "relative_bias", which is in percent of the truth, and "percent_bias",
    which is that of a ratio whose logarithm is estimated.
    """
    if np.isnan(effect.estimate):
        reason = "this arm has no estimate"
        return [Score(comparison, name, effect.arm, np.nan, reason) for name in measures]
    lower, upper = effect.limits(alpha)
    error, bounded = effect.estimate - truth, lower <= upper
    tested = bounded or not np.isnan(effect.p)
    values = {
        "estimate": effect.estimate,
        "standard_error": effect.standard_error,
        "df": effect.df,
        "lower": lower,
        "upper": upper,
        "bias": error,
        "relative_bias": 100 * (effect.estimate / truth - 1) if truth else np.nan,
        "percent_bias": 100 * np.expm1(min(error, 50)),
        "mean_squared_error": error * error,
        "coverage": float(lower <= truth <= upper) if bounded and not np.isnan(truth) else np.nan,
        "rejection": float(effect.conclusion(alpha) != 0) if tested else np.nan,
    }
    return [Score(comparison, name, effect.arm, values[name]) for name in measures]


def with_variance_and_rmse(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary with rows for the empirical `variance` and `rmse`, which are no score's mean.

    Their Monte Carlo errors assume normal estimates, and use the delta method, respectively.
    """
    errors, squares = (summary[summary.metric == name] for name in ("bias", "mean_squared_error"))
    if squares.empty:
        return summary
    variance, rmse = errors.sd**2, squares["mean"] ** 0.5
    derived = [
        errors.assign(
            metric="variance", mean=variance, mc_error=variance * (2 / (errors.n - 1)) ** 0.5
        ),
        squares.assign(metric="rmse", mean=rmse, mc_error=squares.mc_error / (2 * rmse)),
    ]
    kept = pd.concat(derived).loc[:, :"mc_error"]
    return pd.concat([summary, kept], ignore_index=True)


def mean_over_scenarios(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The mean of a summary's rows within groups, and an upper bound of its Monte Carlo error.

    Scenarios share their replicates' seeds, so the bound is that of perfectly correlated errors.
    """
    return summary.groupby(keys, sort=False, as_index=False)[["mean", "mc_error"]].mean()
