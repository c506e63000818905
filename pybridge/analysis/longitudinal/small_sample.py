"""Standard errors and degrees of freedom of an MMRM's contrasts.

Kenward and Roger (1997), Satterthwaite (1946), the sandwich of Liang and Zeger (1986), and its
bias-reduced form, CR2 (Bell and McCaffrey 2002).
"""

import numpy as np

from pybridge.analysis.context import VarianceMethod
from pybridge.analysis.longitudinal.fitting import MixedFit
from pybridge.base.matrices import not_aliased

VARIANCE_LABELS = {
    "kr": "Kenward-Roger",
    "kr_linear": "Kenward-Roger, linear",
    "satterthwaite": "Satterthwaite",
    "cr2": "bias-reduced sandwich",
    "sandwich": "sandwich",
}
_ALONE = 1e-6  # one less the leverage of a person who alone decides a term


class ContrastTests:
    """Inference on a fit's coefficients by one variance method."""

    def __init__(self, fit: MixedFit, method: VarianceMethod) -> None:
        self.fit, self.method = fit, method
        self.w = 2 * np.linalg.inv(fit.hessian)  # the covariance of θ
        if method == "sandwich":
            self.covariance = _sandwich(fit, fit.at.inverses[0, fit.likelihood.pattern])
        elif method == "cr2":
            self.roots, self.adjusted = _leverage_adjusted(fit)
            self.covariance = _sandwich(fit, self.roots @ self.adjusted)
        elif method == "satterthwaite":
            self.covariance = fit.phi
        else:
            self.covariance = _kenward_roger(fit, self.w, linear=method == "kr_linear")

    def each(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The estimate, standard error and df of each contrast, which is the last axis."""
        fit, rows = self.fit, contrasts.reshape(-1, contrasts.shape[-1])
        errors, df = np.sqrt(_forms(rows, self.covariance)), np.full(len(rows), np.inf)
        if self.method == "cr2":
            df = np.array([self._bell_mccaffrey_df(row) for row in rows])
        elif self.method != "sandwich":
            slopes = _forms(rows @ fit.phi, fit.p_matrices).T
            df = 2 * _forms(rows, fit.phi) ** 2 / _forms(slopes, self.w)
        shape = contrasts.shape[:-1]
        return contrasts @ fit.beta, errors.reshape(shape), df.reshape(shape)

    def jointly(self, contrasts: np.ndarray) -> tuple[float, float]:
        """The F statistic that all of these contrasts are 0, and its denominator's df."""
        fit, c = self.fit, len(contrasts)
        values, covariance = contrasts @ fit.beta, contrasts @ self.covariance @ contrasts.T
        if not not_aliased(covariance, 1e-10 * covariance.diagonal()).all():
            return np.nan, np.nan  # a sandwich from fewer people than there are contrasts
        wald = float(values @ np.linalg.solve(covariance, values)) / c
        if c == 1 or self.method == "sandwich":
            return wald, float(self.each(contrasts[:1])[2][0])
        if self.method == "cr2":  # Hotelling's T², on the contrasts' mean df
            each = float(self.each(contrasts)[2].mean())
            left = max(each - c + 1, _ALONE)
            return wald * left / each, left
        spread = contrasts @ fit.phi
        if self.method == "satterthwaite":  # Fai and Cornelius (1996)
            df = self.each(np.linalg.eigh(spread @ contrasts.T)[1].T @ contrasts)[2]
            mean = (df / (df - 2)).sum()
            return wald, float(2 * mean / (mean - c)) if (df > 2).all() else 2.0
        mp = np.linalg.solve(spread @ contrasts.T, spread) @ fit.p_matrices @ spread.T
        traces = np.einsum("hjj->h", mp)
        a, b = traces @ self.w @ traces, (self.w * np.einsum("hab,jba->hj", mp, mp)).sum()
        g = ((c + 1) * a - (c + 4) * b) / ((c + 2) * b)
        k = (a + 6 * b) / (2 * c) / (3 * c + 2 - 2 * g)
        mean = 1 / (1 - b / c)
        variance = 2 / c * (1 + g * k) / ((1 - (c - g) * k) ** 2 * (1 - (c + 2 - g) * k))
        denominator = 4 + (c + 2) / (c * variance / (2 * mean**2) - 1)
        return float(wald * denominator / (mean * (denominator - 2))), float(denominator)

    def _bell_mccaffrey_df(self, contrast: np.ndarray) -> float:
        """tr(V)² / tr(V²), where V is the model's covariance of the people's influence."""
        phi, mean = self.fit.phi, self.fit.likelihood.mean
        whitened = _times(self.adjusted, mean.features @ mean.slopes(phi @ contrast))
        scores = _scores(self.fit, _times(self.roots, whitened))
        own, shared, cross = (whitened**2).sum(axis=1), _forms(scores, phi), scores.T @ scores @ phi
        return float(
            (own - shared).sum() ** 2 / (own @ (own - 2 * shared) + (cross * cross.T).sum())
        )


def _forms(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """The quadratic form of each row in a matrix, or in each of several."""
    return (rows @ matrices * rows).sum(axis=-1)


def _kenward_roger(fit: MixedFit, w: np.ndarray, linear: bool) -> np.ndarray:
    """Φ + 2Φ[ΣW_hj(Q_hj − P_hΦP_j − R_hj/4)]Φ. The `linear` form has no R."""
    likelihood, structure, phi, p = fit.likelihood, fit.structure, fit.phi, fit.p_matrices
    inverses, k, q = fit.at.inverses[0], fit.at.theta.shape[-1], likelihood.q
    middle = np.empty_like(inverses)
    for g, (span, theta) in enumerate(zip(likelihood.spans, fit.at.theta[0], strict=True)):
        own, jacobian = w[g * k : (g + 1) * k, g * k : (g + 1) * k], structure.jacobian(theta)
        flat = jacobian.reshape(k, -1)
        of_entries = (flat.T @ own @ flat).reshape(2 * jacobian.shape[1:])
        middle[span] = np.einsum("abcd,gbc->gad", of_entries, inverses[span])
        if not linear and (second := structure.curvature(theta)) is not None:
            middle[span] -= np.tensordot(own, second, 2) / 4
    bias = likelihood.mean.gram(inverses @ middle @ inverses, fit.products[0, :, :q, :q])
    bias -= (p @ phi @ (w @ p.reshape(len(p), -1)).reshape(p.shape)).sum(axis=0)
    return phi + 2 * phi @ bias @ phi


def _leverage_adjusted(fit: MixedFit) -> tuple[np.ndarray, np.ndarray]:
    """Per person, a root L of their inverse covariance, and (I − H)^(−1/2)·L'."""
    mean, visits, q = fit.likelihood.mean, fit.likelihood.visits, fit.likelihood.q
    values, vectors = np.linalg.eigh(fit.at.inverses[0])
    roots = (vectors * np.sqrt(values.clip(min=0))[:, None])[fit.likelihood.pattern]
    spread = (mean.selector @ fit.phi @ mean.selector.T).reshape(visits, q, visits, q)
    fitted = np.einsum("ia,jakb,ib->ijk", mean.features, spread, mean.features, optimize=True)
    leverages, vectors = np.linalg.eigh(roots.swapaxes(1, 2) @ fitted @ roots)
    factors = (leverages < 1 - _ALONE) / np.sqrt(np.maximum(1 - leverages, _ALONE))
    return roots, (vectors * factors[:, None]) @ (roots @ vectors).swapaxes(1, 2)


def _sandwich(fit: MixedFit, weights: np.ndarray) -> np.ndarray:
    """From each person's matrix of weights on their residuals."""
    mean = fit.likelihood.mean
    residuals = np.nan_to_num(fit.likelihood.y - mean.features @ mean.slopes(fit.beta))
    influence = _scores(fit, _times(weights, residuals)) @ fit.phi
    return influence.T @ influence


def _scores(fit: MixedFit, weighted: np.ndarray) -> np.ndarray:
    """Each person's X'w, from their w: (people, visits)."""
    mean = fit.likelihood.mean
    products = weighted[:, :, None] * mean.features[:, None]
    return products.reshape(len(weighted), -1) @ mean.selector


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ijk,ik->ij", matrices, vectors)
