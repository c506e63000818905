"""Weighted least squares, and logistic and Poisson regression by iterative reweighting (IRLS).

They are written out for parity with R. Where a fit separates, its answer is wherever the iterations
stop, so the start, the stopping rule, the clamps and the aliasing are all those of `lm` and `glm`.
Compiled code is imported where it is needed, as it takes longer to load than most fits take.
"""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.special import xlogy

from pybridge.base.matrices import weighted_gram
from pybridge.engines.protocol import NOT_CONVERGED, SEPARATED, Family, Fit
from pybridge.engines.python.glm_control import (
    CONVERGED,
    EPSILON,
    GLM_ALIASED,
    LM_ALIASED,
    MAX_ITERATIONS,
)

_WELL_CONDITIONED = 1e-6  # the share of each column's squares that is new


def glm(
    x: np.ndarray,
    y: np.ndarray,
    family: Family,
    weights: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> Fit:
    """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
    y = np.array(y, dtype=float)
    prior = np.ones(len(y)) if weights is None else np.array(weights, dtype=float)
    shift = np.zeros(len(y)) if offset is None else np.array(offset, dtype=float)
    if not prior.all():
        x, y, shift, prior = (a[prior > 0] for a in (x, y, shift, prior))
    x = np.require(np.transpose(x), float, ["C", "W"])
    if family == "gaussian":
        return _linear(x, y - shift, prior)
    if family == "poisson":
        return _poisson(x, y, prior, shift)

    from pybridge.engines.python.logistic import logistic

    fit = logistic(x, y, prior, None if offset is None else shift)
    df, dispersion = len(y) - int(np.count_nonzero(fit.root.diagonal())), 1.0
    warnings = [] if fit.converged else [NOT_CONVERGED]
    if weights is not None:  # quasibinomial
        dispersion = float(fit.weights @ fit.residuals**2) / df if df else np.nan
    elif fit.means.min() < 10 * EPSILON or fit.means.max() > 1 - 10 * EPSILON:
        warnings.append(SEPARATED)
    estimates = _estimates(fit.coefficients, fit.root, dispersion)
    return Fit(*estimates, fit.deviance, df, fit.iterations, fit.converged, tuple(warnings))


def _least_squares(
    x: np.ndarray, weights: np.ndarray, residuals: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """`algebra.least_squares`, which LAPACK stands for where no column is nearly aliased."""
    root, failed = lapack.dpotrf(gram := weighted_gram(x.T, weights))
    if not failed and (root.diagonal() ** 2 > _WELL_CONDITIONED * gram.diagonal()).all():
        return start + lapack.dpotrs(root, x @ (weights * residuals))[0], root
    from pybridge.engines.python.algebra import least_squares

    return least_squares(x, weights, residuals, start, tolerance)


def _linear(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Fit:
    coefficients, root = _least_squares(x, weights, y, np.zeros(len(x)), LM_ALIASED)
    kept = root.diagonal() > 0
    if kept.all():  # one round of refinement restores the digits that cross-products lose
        coefficients += lapack.dpotrs(root, x @ (weights * (y - coefficients @ x)))[0]
    deviance, df = float(weights @ (y - coefficients @ x) ** 2), len(y) - int(kept.sum())
    estimates = _estimates(coefficients, root, deviance / df if df else np.nan)
    return Fit(*estimates, deviance, df, 1, True)


def _poisson(x: np.ndarray, y: np.ndarray, prior: np.ndarray, offset: np.ndarray) -> Fit:
    def deviance_at(means: np.ndarray) -> float:
        return 2 * float(prior @ (xlogy(y, y / means) - (y - means)))

    means = y + 0.1  # R's start
    residuals = np.log(means) - offset + (y - means) / means
    coefficients, deviance = np.zeros(len(x)), deviance_at(means)
    iterations, converged = 0, False
    while not converged and iterations < MAX_ITERATIONS and math.isfinite(deviance):
        coefficients, root = _least_squares(x, prior * means, residuals, coefficients, GLM_ALIASED)
        with np.errstate(all="ignore"):
            means = np.maximum(np.exp(coefficients @ x + offset), EPSILON)
            residuals, before, deviance = (y - means) / means, deviance, deviance_at(means)
        converged = abs(deviance - before) / (abs(deviance) + 0.1) < CONVERGED
        iterations += 1
    df = len(y) - int(np.count_nonzero(root.diagonal()))
    warnings = () if converged else (NOT_CONVERGED,)
    return Fit(*_estimates(coefficients, root, 1.0), deviance, df, iterations, converged, warnings)


def _estimates(
    coefficients: np.ndarray, root: np.ndarray, dispersion: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their covariance, with NaN for the columns that were left out."""
    aliased = root.diagonal() == 0
    inverse = lapack.dtrtri(np.where(aliased, np.eye(len(root)), root))[0]
    covariance = dispersion * (inverse @ inverse.T)
    coefficients[aliased] = covariance[aliased] = covariance[:, aliased] = np.nan
    return coefficients, covariance
