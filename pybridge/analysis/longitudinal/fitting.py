"""Fisher scoring and Newton's method, for one fit of an MMRM or for a batch of refits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from pybridge.analysis.longitudinal.covariance import Structure
from pybridge.analysis.longitudinal.likelihood import MmrmLikelihood, ProfiledFit
from pybridge.analysis.longitudinal.patterns import Resamples
from pybridge.base.errors import MethodError

# Convergence is judged by Newton's decrement g'H⁻¹g. Its root is about θ's distance from the
# optimum in standard errors, whatever the units.
_EXACT, _JACKKNIFE, _BOOTSTRAP = 1e-11, 1e-12, 1e-5
_NEAR = 1.0  # the decrement under which Newton's steps replace Fisher's
_MOST_STEPS, _MOST_BATCH_STEPS = 100, 25  # halvings included
_FLAT = 1e-10  # the least eigenvalue of a positive definite Hessian with a unit diagonal
_WELL_CONDITIONED = 0.05  # the same of a covariance to start from
_UNINFORMED = 1e8  # the variance inflation of a coefficient that only the ridge holds

# The matrices to step by, from an evaluation, its cross-products and its last decrements.
Curvature = Callable[[ProfiledFit, np.ndarray, np.ndarray], np.ndarray]


class ConvergenceError(MethodError):
    """A covariance structure cannot be fitted. The message is the reason, as a clause."""


@dataclass(frozen=True)
class MixedFit:
    """An MMRM at its optimum."""

    likelihood: MmrmLikelihood
    structure: Structure
    at: ProfiledFit  # a batch of one
    products: np.ndarray
    hessian: np.ndarray  # of the deviance, by θ
    p_matrices: np.ndarray  # P_h = ΣX'A·V_h·AX: (parameters, coefficients, coefficients)

    @property
    def beta(self) -> np.ndarray:
        """The coefficients."""
        return self.at.beta[0]

    @property
    def phi(self) -> np.ndarray:
        """Their model-based covariance."""
        return self.at.phi[0]

    @property
    def deviance(self) -> float:
        """−2 log likelihood."""
        return float(self.at.deviance[0])

    @cached_property
    def covariances(self) -> np.ndarray:
        """Of the outcomes: (groups, visits, visits)."""
        return self.structure.matrix(self.at.theta[0])


def fit_mmrm(
    likelihood: MmrmLikelihood,
    structure: Structure,
    products: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> MixedFit:
    """Fit from the least-squares residuals, or refit a resample's `products` from a `start`.

    The gradient must vanish, and both the covariance and the Hessian be positive definite.
    """
    products = likelihood.products.total if products is None else products
    ridge = start is not None
    last: list[Any] = []  # the latest evaluation with its Hessian, if that step was Newton's
    if start is None:
        start = np.array([_start(structure, v) for v in likelihood.residual_covariances(products)])

    def curvature(at: ProfiledFit, sums: np.ndarray, decrement: np.ndarray) -> np.ndarray:
        last.clear()
        if decrement[0] < _NEAR * len(at.gradient[0]):
            hessian, p = likelihood.hessian(structure, at, sums)
            if _positive_definite(hessian):
                last.extend((at, hessian, p))
                return hessian[None]
        return likelihood.information(structure, at, sums)

    theta, _, converged = _descend(
        likelihood, structure, start[None], products, curvature, _EXACT, _MOST_STEPS, ridge
    )
    if not converged[0]:
        raise ConvergenceError("it does not converge to a positive definite covariance")
    if not last:
        curvature(likelihood.evaluate(structure, theta, products, ridge), products, np.zeros(1))
    if not last:
        raise ConvergenceError("its Hessian is not positive definite")
    return MixedFit(likelihood, structure, last[0], products, last[1], last[2])


def refit(
    fit: MixedFit, resamples: Resamples, essential: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each resample's coefficients and covariances, and whether its fit succeeded.

    It fails if nobody informs a covariance parameter, or one of the `essential` coefficients.
    The jackknife steps by the full fit's Hessian, and the bootstrap by Fisher's information.
    """
    likelihood, structure = fit.likelihood, fit.structure
    products = likelihood.products.of(resamples)
    jackknife, start = resamples.without is not None, fit.at.theta[0]

    def curvature(at: ProfiledFit, sums: np.ndarray, decrement: np.ndarray) -> np.ndarray:
        return fit.hessian[None] if jackknife else likelihood.information(structure, at, sums)

    worked = ~uninformed(structure, likelihood.pair_counts(products)).any(axis=(1, 2))
    products[~worked] = fit.products
    theta, (beta, variances), converged = _descend(
        likelihood,
        structure,
        np.repeat(start[None], len(products), axis=0),
        products,
        curvature,
        _JACKKNIFE if jackknife else _BOOTSTRAP,
        _MOST_BATCH_STEPS,
        ridge=True,
    )
    for k in np.flatnonzero(worked & ~converged):
        try:
            alone = fit_mmrm(likelihood, structure, products[k : k + 1], start)
            theta[k], beta[k], variances[k] = alone.at.theta[0], alone.beta, alone.phi.diagonal()
        except ConvergenceError:
            theta[k], beta[k], worked[k] = start, fit.beta, False
    inflation = variances[:, essential] / fit.phi.diagonal()[essential]
    worked &= (inflation < _UNINFORMED / len(likelihood.y)).all(axis=1)
    return beta, structure.matrix(theta), worked


def uninformed(structure: Structure, pair_counts: np.ndarray) -> np.ndarray:
    """Which parameters (..., groups, parameters) move only entries that nobody is seen at."""
    return np.einsum("...jk,hjk->...h", pair_counts, structure.support) < 1e-9


def _start(structure: Structure, covariance: np.ndarray) -> np.ndarray:
    """From the residuals' pairwise covariances or, if those are near singular, their variances."""
    theta, variances = structure.start(covariance), covariance.diagonal()
    if _positive_definite(structure.matrix(theta), _WELL_CONDITIONED):
        return theta
    return structure.start(np.diag(np.maximum(variances, 1e-6 * variances.max())))


def _descend(
    likelihood: MmrmLikelihood,
    structure: Structure,
    theta: np.ndarray,
    products: np.ndarray,
    curvature: Curvature,
    tolerance: float,
    most_steps: int,
    ridge: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Newton-type descent with step halving: θ, β with its variances, and which converged."""
    size = len(theta)
    theta, step = theta.copy(), np.zeros_like(theta)
    deviance, decrement = np.full((2, size), np.inf)
    coefficients, active = np.zeros((2, size, len(likelihood.origin))), np.arange(size)
    try:
        for _ in range(most_steps):
            sums = products if len(active) == size else products[active]
            at = likelihood.evaluate(structure, theta[active] - step[active], sums, ridge)
            better = at.deviance <= deviance[active] + 1e-9 * np.abs(deviance[active])
            moved = active[better]
            if not better.all():
                step[active[~better]] /= 2
                at, sums = ProfiledFit(*(part[better] for part in at)), sums[better]
            if len(moved):
                theta[moved], deviance[moved] = at.theta, at.deviance
                coefficients[:, moved] = at.beta, at.phi.diagonal(axis1=1, axis2=2)
                matrices = curvature(at, sums, decrement[moved])
                if len(matrices) == 1:
                    direction = np.linalg.solve(matrices[0], at.gradient.T).T
                else:
                    direction = np.linalg.solve(matrices, at.gradient[:, :, None])[:, :, 0]
                step[moved] = direction.reshape(at.theta.shape)
                decrement[moved] = np.abs((direction * at.gradient).sum(axis=1))
            if not len(active := active[~(decrement[active] < tolerance)]):
                break
    except np.linalg.LinAlgError:
        pass  # those still active have not converged
    return theta, coefficients, decrement < tolerance


def _positive_definite(matrix: np.ndarray, least: float = _FLAT) -> bool:
    """Whether every eigenvalue is above `least`, once the diagonal is scaled to 1."""
    root, failed = dpotrf(matrix - least * np.diag(matrix.diagonal()))
    return not failed and bool(np.isfinite(root[-1, -1]))
