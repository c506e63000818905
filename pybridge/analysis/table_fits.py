"""One model's coefficients in one completed table: from a formula, or from a user's function."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import DIVERGED, EffectEstimate, Measure
from pybridge.analysis.model_data import GAUSSIAN, ModelData
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.engines.protocol import INFINITE, Engine
from pybridge.regression.model_matrix import INTERCEPT


@dataclass(frozen=True)
class TableFit:
    """The estimates of one table's analysis, with their covariance."""

    names: list[str]
    estimates: np.ndarray
    covariance: np.ndarray  # NaN off the diagonal, where only variances were given
    residual_df: float = math.inf
    measure: Measure = Measure.EFFECT
    rows: int = 0
    deviance: float = math.nan  # −2 log likelihood, up to a term that depends on the response alone
    r_squared: tuple[float, float] = (math.nan, math.nan)  # plain, and adjusted
    warnings: tuple[str, ...] = ()

    def effects(self, complete_df: float) -> list[EffectEstimate]:
        """An estimate per term."""
        student = self.measure in (Measure.COEFFICIENT, Measure.EFFECT)
        terms = zip(self.names, self.estimates, self.covariance.diagonal(), strict=True)
        return [
            EffectEstimate.of(*term, complete_df, student)._replace(
                measure=self.measure, people=self.rows
            )
            for term in terms
        ]


def fit_table(data: ModelData, engine: Engine) -> TableFit:
    """Fit a formula's regression."""
    fit, rows = data.fit(engine), len(data.y)
    if fit.residual_df < 1:
        raise MethodError(
            f"{len(data.names):,} coefficients are too many for the "
            f"{'rows' if data.time is None else 'events'}. Leave out some terms."
        )
    deviance, r_squared, warnings = fit.deviance, (math.nan, math.nan), fit.warnings
    if data.family is GAUSSIAN:
        intercept = data.names[0] == INTERCEPT
        y = data.y if data.offset is None else data.y - data.offset
        with np.errstate(all="ignore"):
            unexplained = fit.deviance / np.square(y - y.mean() * intercept).sum()
            deviance = rows * float(np.log(fit.deviance / rows))
        r_squared = (1 - unexplained, 1 - unexplained * (rows - intercept) / fit.residual_df)
    elif (np.sqrt(fit.covariance.diagonal()) * np.ptp(data.x, axis=0) > 10 * DIVERGED).any():
        warnings = tuple(dict.fromkeys([*warnings, INFINITE]))
    return TableFit(
        data.names,
        fit.coefficients,
        fit.covariance,
        fit.residual_df,
        data.family.measure,
        rows,
        deviance,
        r_squared,
        warnings,
    )


def outside_fit(result: Any) -> TableFit:
    """Read `(estimates, variances[, df])`, or a fitted model of statsmodels or lifelines."""
    if isinstance(result, tuple) and len(result) in (2, 3):
        return from_arrays(*result)
    if hasattr(result, "params_") and hasattr(result, "variance_matrix_"):
        return from_arrays(result.params_, np.asarray(result.variance_matrix_))
    if not hasattr(result, "params") or not (
        hasattr(result, "cov_params") or hasattr(result, "bse")
    ):
        raise InputError(
            "The function must return (estimates, variances), or a fitted model with `params` and "
            f"`cov_params()`, as those of statsmodels have. It returned a {type(result).__name__}."
        )
    variances = result.cov_params() if hasattr(result, "cov_params") else np.square(result.bse)
    fit = from_arrays(result.params, variances, getattr(result, "df_resid", None))
    plain, adjusted = (float(getattr(result, k, math.nan)) for k in ("rsquared", "rsquared_adj"))
    return replace(fit, rows=int(getattr(result, "nobs", 0)), r_squared=(plain, adjusted))


def from_arrays(estimates: Any, variances: Any, df: Any = None) -> TableFit:
    """From one estimate or several, and their variances or covariance matrix.

    Where both have labels, they are matched by them.
    """
    estimates, variances = (
        pd.Series(x) if isinstance(x, Mapping) else x for x in (estimates, variances)
    )
    labels = estimates.index if isinstance(estimates, pd.Series) else None
    if labels is not None and isinstance(variances, pd.Series | pd.DataFrame):
        variances = _aligned(variances, labels)
    try:
        values, spread = np.atleast_1d(np.asarray(estimates, float)), np.asarray(variances, float)
        df = math.inf if df is None else float(df)
    except (TypeError, ValueError):
        raise InputError("The estimates, their variances and the df must be numbers.") from None
    size, spread = len(values), np.atleast_1d(spread)
    if values.ndim > 1 or not size or spread.shape not in ((size,), (size, size)):
        raise InputError(
            f"Estimates of shape {values.shape} do not go with variances of shape {spread.shape}. "
            "Give a variance for each estimate, or their covariance matrix."
        )
    if spread.ndim == 1:
        spread = np.where(np.eye(size, dtype=bool), spread, np.nan)
    if (spread.diagonal() < 0).any() or not df > 0:
        raise InputError("A variance cannot be negative, and the df must be above 0.")
    names = [str(label) for label in (range(size) if labels is None else labels)]
    return TableFit(names, values, spread, df)


def _aligned(variances: pd.Series | pd.DataFrame, labels: pd.Index) -> pd.Series | pd.DataFrame:
    for axis in range(variances.ndim):
        own = variances.axes[axis]
        if not own.equals(labels) and not isinstance(own, pd.RangeIndex):
            if own.has_duplicates or set(own) != set(labels):
                raise InputError(
                    f"The estimates are of {listing(labels)}, but the variances of {listing(own)}."
                )
            variances = variances.reindex(labels, axis=axis)
    return variances


def same_terms(fits: Sequence[TableFit]) -> list[TableFit]:
    """The fits with their terms in the first one's order. They must all have the same terms."""
    names, result = fits[0].names, []
    for number, fit in enumerate(fits, 1):
        if fit.names != names:
            if sorted(fit.names) != sorted(names):
                raise MethodError(
                    f"Tables 1 and {number} give different terms, so they cannot be pooled: only "
                    f"one of them has {listing(sorted(set(names) ^ set(fit.names)))}. Merge rare "
                    "levels, and state the breaks of cut()."
                )
            order = [fit.names.index(name) for name in names]
            covariance = fit.covariance[np.ix_(order, order)]
            fit = replace(fit, names=names, estimates=fit.estimates[order], covariance=covariance)
        result.append(fit)
    return result
