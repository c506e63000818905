"""The covariance structures of an MMRM, in the parameters that SAS's PROC MIXED uses.

The Kenward-Roger correction depends on the parameters, so they are part of the method.
"""

from typing import Literal, get_args

import numpy as np

StructureName = Literal["us", "toeph", "ar1h", "csh", "toep", "ar1", "cs"]
FALLBACK_ORDER: tuple[StructureName, ...] = get_args(StructureName)
LABELS = {
    "us": "unstructured",
    "toeph": "heterogeneous Toeplitz",
    "ar1h": "heterogeneous AR(1)",
    "csh": "heterogeneous compound symmetry",
    "toep": "Toeplitz",
    "ar1": "AR(1)",
    "cs": "compound symmetry",
}
_START_CORRELATION = 0.3  # not 0, where AR(1) is flat at every lag but the first


class Structure:
    """A covariance V(θ) that is linear in θ: unstructured, Toeplitz or compound symmetry.

    θ is the last axis of an array, and leading axes are kept.
    """

    def __init__(self, name: StructureName, basis: np.ndarray) -> None:
        self.name, self.basis = name, basis.astype(float)  # (parameters, visits, visits)
        self.support = self.basis != 0  # the entries that each parameter moves

    def start(self, covariance: np.ndarray) -> np.ndarray:
        """Parameters whose V is near this matrix."""
        flat = self.basis.reshape(len(self.basis), -1)
        return np.linalg.solve(flat @ flat.T, flat @ covariance.ravel())

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        """V: (..., visits, visits)."""
        flat = theta @ self.basis.reshape(len(self.basis), -1)
        return flat.reshape(*theta.shape[:-1], *self.basis.shape[1:])

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        """Its first derivatives, which broadcast to (..., parameters, visits, visits)."""
        return self.basis

    def curvature(self, theta: np.ndarray) -> np.ndarray | None:
        """Its second derivatives at one θ, with two axes of parameters. None says all are 0."""
        return None


class ScaledCorrelation(Structure):
    """V[j,k] = σ_j·σ_k·R[j,k], with the variances first in θ and then the correlations.

    R is 1 on its diagonal, and elsewhere one of the correlations to a power.
    """

    def __init__(
        self, name: StructureName, variances: np.ndarray, pairs: np.ndarray, powers: np.ndarray
    ) -> None:
        """`variances` marks the visits of each variance, and `pairs` those of each correlation."""
        self.visits, self.count = variances.astype(float), len(variances)
        self.exponents = (self.visits[:, :, None] + self.visits[:, None, :]) / 2
        self.pairs, self.powers = pairs.astype(float), powers
        super().__init__(name, np.concatenate([self.exponents, self.pairs]))

    def start(self, covariance: np.ndarray) -> np.ndarray:
        means = self.visits @ covariance.diagonal() / self.visits.sum(axis=1)
        return np.append(means, np.full(len(self.pairs), _START_CORRELATION))

    def matrix(self, theta: np.ndarray) -> np.ndarray:
        return self._scale(theta) * self._correlation(theta, 0)

    def jacobian(self, theta: np.ndarray) -> np.ndarray:
        slope = self._scale(theta) * self._correlation(theta, 1)
        by_variance = self.matrix(theta)[..., None, :, :] * self._log_slopes(theta)
        return np.concatenate([by_variance, slope[..., None, :, :] * self.pairs], axis=-3)

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        first, k = self.jacobian(theta), self.count
        second = np.zeros((len(theta), *first.shape))
        second[:k] = self._log_slopes(theta)[:, None] * first
        second[k:, :k] = second[:k, k:].swapaxes(0, 1)
        own = self._scale(theta) * self._correlation(theta, 2) * self.pairs
        diagonal = np.arange(len(theta))
        second[diagonal, diagonal] += np.concatenate([-first[:k] / theta[:k, None, None], own])
        return second

    def _scale(self, theta: np.ndarray) -> np.ndarray:
        sd = np.sqrt(theta[..., : self.count] @ self.visits)
        return sd[..., :, None] * sd[..., None, :]

    def _log_slopes(self, theta: np.ndarray) -> np.ndarray:
        return self.exponents / theta[..., : self.count, None, None]

    def _correlation(self, theta: np.ndarray, order: int) -> np.ndarray:
        """R, or a derivative of each entry by its own correlation."""
        rho = np.tensordot(theta[..., self.count :], self.pairs, 1)
        factor = (1, self.powers, self.powers * (self.powers - 1))[order]
        return factor * rho ** np.maximum(self.powers - order, 0)


def covariance_structure(name: StructureName, positions: np.ndarray) -> Structure:
    """A structure over visits at these places in the schedule, by which lags are counted."""
    lags, visits = np.abs(positions[:, None] - positions), len(positions)
    by_lag, eye = lags == np.unique(lags)[:, None, None], np.eye(visits)
    if name == "us" or visits == 1:
        rows, columns = np.triu_indices(visits)
        entries = eye[rows, :, None] * eye[columns, None, :]
        return Structure(name, entries + entries.swapaxes(1, 2) > 0)
    if name == "toep":
        return Structure(name, by_lag)
    if name == "cs":
        return Structure(name, np.array([np.ones_like(eye), eye]))
    variances = np.ones((1, visits)) if name == "ar1" else eye
    pairs = by_lag[1:] if name == "toeph" else (lags > 0)[None]
    return ScaledCorrelation(name, variances, pairs, lags if "ar1" in name else np.sign(lags))
