"""How an estimator performs against a known truth (Morris, White and Crowther 2019)."""

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import EffectEstimate
from pybridge.metrics.score import Score


def performance(contrast: EffectEstimate, truth: float, alpha: float = 0.05) -> list[Score]:
    """One replicate's scores, each named for what its mean over the replicates is."""
    lower, upper = contrast.limits(alpha)
    error = contrast.estimate - truth
    values = {
        "estimate": contrast.estimate,
        "bias": error,
        "mean_squared_error": error**2,
        "standard_error": contrast.standard_error,
        "coverage": float(lower <= truth <= upper),
        "rejection": float(contrast.p < alpha),
    }
    if np.isnan(contrast.estimate):
        return [
            Score("", name, contrast.arm, np.nan, "this arm has no estimate") for name in values
        ]
    return [Score("", name, contrast.arm, value) for name, value in values.items()]


def with_spread(summary: pd.DataFrame) -> pd.DataFrame:
    """A summary with rows for `variance` and `rmse`, which are not means of any score.

    Their Monte Carlo errors are those of normal estimates, and of the delta method.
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
