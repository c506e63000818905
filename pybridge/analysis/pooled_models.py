"""What is pooled of a model besides its coefficients: tests against a null model, and R²."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.model_data import ModelData
from pybridge.analysis.pooling import pool_estimates
from pybridge.analysis.table_fits import TableFit, fit_table
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.engines.protocol import Engine
from pybridge.imputation.nested_tests import PooledTest, likelihood_ratio_test, wald_test
from pybridge.regression.model_matrix import INTERCEPT

_INTERCEPTS = (INTERCEPT, "Intercept", "const")  # the last two are statsmodels'


def further_terms(names: Sequence[str], null: Sequence[str] | None) -> list[str]:
    """The terms that a null model lacks. By default it has only the intercept."""
    if null is None:
        return [name for name in names if name not in _INTERCEPTS]
    own, kept = ({_unordered(name): name for name in terms} for terms in (names, null))
    if extra := [name for key, name in kept.items() if key not in own]:
        raise InputError(
            f"The null model must lie within the model, but only it has {listing(extra)}."
        )
    return [name for key, name in own.items() if key not in kept]


def d1(fits: Sequence[TableFit], terms: Sequence[str], complete_df: float) -> PooledTest:
    """The pooled Wald test that these coefficients are all 0."""
    _require_terms(len(terms))
    at = [fits[0].names.index(name) for name in terms]
    estimates = np.array([fit.estimates[at] for fit in fits])
    covariances = np.array([fit.covariance[np.ix_(at, at)] for fit in fits])
    _require_estimates(terms, estimates)
    if not np.isfinite(covariances).all():
        raise InputError("D1 needs the estimates' covariance matrix, and not only their variances.")
    try:
        return wald_test(estimates, covariances, complete_df)
    except np.linalg.LinAlgError:
        raise MethodError("The covariance matrix of the tested terms is singular.") from None


def d3(
    fits: Sequence[TableFit],
    null_fits: Sequence[TableFit],
    tables: Iterable[tuple[ModelData, ModelData]],
    engine: Engine,
) -> PooledTest:
    """The pooled likelihood-ratio test. `tables` gives each table's arrays under both models.

    As in mice, the likelihood at the pooled coefficients is maximized over the intercept and a
    linear model's variance.
    """
    k, pooled = len(fits[0].names) - len(null_fits[0].names), []
    _require_terms(k)
    for model in (fits, null_fits):
        estimates = np.array([fit.estimates for fit in model])
        _require_estimates(model[0].names, estimates)
        pooled.append(estimates.mean(axis=0))
    own = [null.deviance - fit.deviance for fit, null in zip(fits, null_fits, strict=True)]
    at_pooled = []
    for data, null in tables:
        basis = np.linalg.qr(data.x)[0]
        if (np.abs(null.x - basis @ (basis.T @ null.x)) > 1e-6 * np.abs(null.x).max(axis=0)).any():
            raise InputError("The null model must lie within the model. Give the larger one first.")
        at_pooled.append(_deviance(null, pooled[1], engine) - _deviance(data, pooled[0], engine))
    return likelihood_ratio_test(np.array(own), np.array(at_pooled), k)


def check_same_response(data: ModelData, null: ModelData) -> None:
    """Refuse two models that differ in more than their terms."""
    parts = [(getattr(data, key), getattr(null, key)) for key in ("y", "time", "offset", "strata")]
    if data.family is not null.family or not all(np.array_equal(*pair) for pair in parts):
        raise InputError(
            "The two models must have the same family, response, rows, offset and strata. If a "
            "column still has empty cells, give both the `subset` of rows that have it."
        )


def r_squared(fits: Sequence[TableFit], adjusted: bool) -> list[float]:
    """R² pooled on Fisher's z scale (Harel 2009), its 95% limits, and the missing information."""
    squares = np.array([fit.r_squared[adjusted] for fit in fits])
    if np.isnan(squares).any() or min(fit.rows for fit in fits) <= 3:
        raise InputError("R² is pooled for linear models only, of four rows or more.")
    z = np.arctanh(np.sqrt(squares.clip(0, 1 - 1e-15)))
    rows = zip(z, fits, strict=True)
    (pooled,) = pool_estimates(
        [[EffectEstimate.of("", x, 1 / (f.rows - 3), np.inf)] for x, f in rows]
    )
    reach = 1.96 * pooled.standard_error  # as mice rounds the quantile
    r = np.tanh(pooled.estimate + reach * np.array([0, -1, 1])).clip(0)
    return [*r**2, pooled.missing_information]


def _deviance(data: ModelData, coefficients: np.ndarray, engine: Engine) -> float:
    offset = data.x @ coefficients + (0 if data.offset is None else data.offset)
    fixed = replace(data, names=[INTERCEPT], x=np.ones((len(offset), 1)), offset=offset)
    return fit_table(fixed, engine).deviance


def _unordered(name: str) -> tuple[str, ...]:
    """`a:b` and `b:a` are one term."""
    return tuple(sorted(name.split(":")))


def _require_terms(count: int) -> None:
    if count < 1:
        raise InputError("There is nothing to test: the null model must have fewer terms.")


def _require_estimates(names: Sequence[str], estimates: np.ndarray) -> None:
    if lacking := [names[k] for k in np.flatnonzero(np.isnan(estimates).any(axis=0)).tolist()]:
        raise MethodError(f"{listing(lacking)} has no estimate in some table. Leave it out.")
