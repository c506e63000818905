"""Performance measures of an estimator against a known truth (Morris, White and Crowther 2019)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import EffectEstimate
from pybridge.metrics.score import Score

# These need no sampling distribution, so they also suit a study that deletes from one fixed table.
ERROR_MEASURES = ("estimate", "bias", "mean_squared_error")
MEASURES = (*ERROR_MEASURES, "standard_error", "coverage", "rejection")


def performance(
    effect: EffectEstimate,
    truth: float,
    alpha: float = 0.05,
    measures: Sequence[str] = MEASURES,
    comparison: str = "",
) -> list[Score]:
    """One replicate's scores, each named for the measure that its mean over replicates estimates.

    `measures` may also name "relative_bias", which is in percent of the truth.
    """
    if np.isnan(effect.estimate):
        reason = "this arm has no estimate"
        return [Score(comparison, name, effect.arm, np.nan, reason) for name in measures]
    lower, upper = effect.limits(alpha)
    error = effect.estimate - truth
    values = {
        "estimate": effect.estimate,
        "bias": error,
        "relative_bias": 100 * (effect.estimate / truth - 1) if truth else np.nan,
        "mean_squared_error": error**2,
        "standard_error": effect.standard_error,
        "coverage": np.nan if np.isnan(truth) else float(lower <= truth <= upper),
        "rejection": float(effect.p < alpha),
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


def true_effect(summary: pd.DataFrame) -> float:
    """The truth behind one estimand's rows of a summary: the mean estimate less its bias."""
    means = summary.groupby("metric")["mean"].first()
    return float(means["estimate"] - means["bias"])
