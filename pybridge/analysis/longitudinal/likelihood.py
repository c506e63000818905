"""The (restricted) likelihood of a multivariate normal linear model, with its derivatives.

People enter only through one cross-product matrix per missingness pattern. Everything is computed
for a batch of parameter values at once, each with its own cross-products.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pybridge.analysis.longitudinal.covariance import Structure
from pybridge.analysis.longitudinal.patterns import CrossProducts, batches, distinct_rows, sweep

# In a resample, a coefficient that nobody informs stays at its least-squares value.
_RIDGE = 1e-10
_LOG_2PI = np.log(2 * np.pi)


@dataclass(frozen=True)
class MeanModel:
    """A design in which each coefficient multiplies, at each visit, one of a person's features."""

    features: np.ndarray  # (people, features); the first is 1
    index: np.ndarray  # (visits, coefficients): the feature, or -1 for none

    @cached_property
    def selector(self) -> np.ndarray:
        """From coefficients to the slope of each visit on each feature: (visits·features, p)."""
        chosen = self.index[:, None, :] == np.arange(self.features.shape[1])[:, None]
        return chosen.reshape(-1, self.index.shape[1]).astype(float)

    def slopes(self, beta: np.ndarray) -> np.ndarray:
        """(..., features, visits), whose product with people's features is their means."""
        flat = beta @ self.selector.T
        return flat.reshape(*beta.shape[:-1], len(self.index), -1).swapaxes(-1, -2)

    def rows(self, features: np.ndarray) -> np.ndarray:
        """The design rows of somebody with these features: (..., visits, coefficients)."""
        return np.where(self.index >= 0, features[..., self.index], 0)

    def gram(self, weights: np.ndarray, products: np.ndarray) -> np.ndarray:
        """ΣX'MX, from each pattern's M (..., patterns, visits, visits) and features' products."""
        visits, q = len(self.index), self.features.shape[1]
        joint = _flat(weights).swapaxes(-1, -2) @ _flat(products)
        joint = joint.reshape(-1, visits, visits, q, q).swapaxes(2, 3)
        joint = joint.reshape(-1, visits * q, visits * q)
        gram = self.selector.T @ joint @ self.selector
        return gram.reshape(*weights.shape[:-3], *gram.shape[1:])

    def ordinary_gram(self, seen: np.ndarray) -> np.ndarray:
        """X'X over the visits that are `seen`: (people, visits)."""
        eye = np.eye(len(self.index))
        return self.gram(eye[:, :, None] * eye, (seen.T[:, None] * self.features.T) @ self.features)

    def score(self, weights: np.ndarray, products: np.ndarray) -> np.ndarray:
        """ΣX'My, from each pattern's symmetric M and its products (..., patterns, visits, q)."""
        stacked = weights.reshape(*weights.shape[:-3], -1, len(self.index)).swapaxes(-1, -2)
        summed = stacked @ products.reshape(*products.shape[:-3], -1, products.shape[-1])
        return _flat(summed) @ self.selector


class ProfiledFit(NamedTuple):
    """The likelihood at a batch of θ, with β profiled out. The first axis is the batch."""

    theta: np.ndarray  # (groups, parameters)
    deviance: np.ndarray  # −2 log likelihood; NaN where a covariance is not positive definite
    gradient: np.ndarray  # of the deviance, by all groups' parameters in turn
    beta: np.ndarray
    phi: np.ndarray  # the model-based covariance of β
    inverses: np.ndarray  # A: (patterns, visits, visits), 0 at the visits that a pattern lacks
    excess: np.ndarray  # per pattern, the sum of A − A(rr' + XΦX')A over its people
    residual_products: np.ndarray  # per pattern, residuals by features


class MmrmLikelihood:
    """Of outcomes `y` (people, visits; NaN where missing), with a covariance for each `group`."""

    def __init__(self, mean: MeanModel, y: np.ndarray, group: np.ndarray, reml: bool = True):
        self.mean, self.reml, self.y, self.group = mean, reml, y, group
        self.groups, (people, self.visits) = int(group.max()) + 1, y.shape
        self.q, seen = mean.features.shape[1], ~np.isnan(y)
        # Each group has the complete pattern, if only to hold all its covariance positive definite.
        whole = np.column_stack([np.arange(self.groups), np.ones((self.groups, self.visits), int)])
        keys = np.concatenate([np.column_stack([group, seen]), whole])
        first, pattern = distinct_rows(keys)
        self.pattern, self.pattern_group = pattern[:people], keys[first, 0]
        self.observed = keys[first, 1:].astype(bool)
        self.together = 1.0 * (self.observed[:, :, None] & self.observed[:, None, :])
        self.values_in = self.observed.sum(axis=1)
        self.starts = np.searchsorted(self.pattern_group, np.arange(self.groups))
        self.spans = list(map(slice, self.starts, [*self.starts[1:], None]))

        # The cross-products are of least-squares residuals, so that no digits cancel in them.
        x, gram = mean.features, mean.ordinary_gram(seen)
        score = (np.where(seen, y, 0).T @ x).ravel() @ mean.selector
        self.origin = np.linalg.solve(gram, score)
        self.residuals = np.where(seen, y - x @ mean.slopes(self.origin), 0)
        both = np.column_stack([x, self.residuals])
        self.products = CrossProducts(both, both, self.pattern, len(first))
        self.ridge = _RIDGE * gram.diagonal() * seen.sum() / max((self.residuals**2).sum(), 1e-280)

    def pair_counts(self, products: np.ndarray) -> np.ndarray:
        """The people seen at each pair of visits: (batch, groups, visits, visits)."""
        return self._by_group(products[:, :, :1, :1] * self.together)

    def residual_covariances(self, products: np.ndarray) -> np.ndarray:
        """Of least squares, by the pairs of visits that are seen: (groups, visits, visits)."""
        squares = self._by_group(products[:, :, self.q :, self.q :])
        return (squares / np.maximum(self.pair_counts(products), 1e-9))[0]

    def evaluate(
        self, structure: Structure, theta: np.ndarray, products: np.ndarray, ridge: bool = False
    ) -> ProfiledFit:
        """The deviance and its gradient. `ridge` lets a resample lack a covariate's level."""
        mean, q, visits, size = self.mean, self.q, self.visits, len(theta)
        counts, xx, yx = products[:, :, 0, 0], products[:, :, :q, :q], products[:, :, q:, :q]
        xx, yx = np.ascontiguousarray(xx), np.ascontiguousarray(yx)
        with np.errstate(invalid="ignore", divide="ignore"):
            covariances, jacobians = structure.matrix(theta), structure.jacobian(theta)
        swept, log_determinants = sweep(covariances[:, self.pattern_group], self.observed)
        inverses, deviance = -swept * self.together, (counts * log_determinants).sum(axis=1)
        if (invalid := np.isnan(deviance)).any():
            inverses[invalid] = self.together * np.eye(visits)

        gram, p = mean.gram(inverses, xx), len(self.origin)
        if ridge:
            gram += np.diag(self.ridge)
        phi = np.linalg.inv(gram)
        beta = (phi @ mean.score(inverses, yx)[:, :, None])[:, :, 0]

        slopes = np.ascontiguousarray(mean.slopes(beta))
        fitted = (xx.reshape(size, -1, q) @ slopes).reshape(size, -1, q, visits)
        rx = yx - fitted.swapaxes(2, 3)
        cross = ((yx + rx).reshape(size, -1, q) @ slopes).reshape(inverses.shape)
        squares = products[:, :, q:, q:] - (cross + cross.swapaxes(2, 3)) / 2
        deviance += (inverses * squares).sum(axis=(1, 2, 3))
        deviance += _LOG_2PI * (counts @ self.values_in - p * self.reml)
        if self.reml:
            deviance += np.linalg.slogdet(gram)[1]
            spread = (mean.selector @ phi @ mean.selector.T).reshape(size, visits, q, visits, q)
            spread = spread.transpose(0, 2, 4, 1, 3).reshape(size, q * q, -1)
            squares += (_flat(xx) @ spread).reshape(squares.shape)
        excess = counts[:, :, None, None] * inverses - inverses @ squares @ inverses
        gradient = _flat(jacobians) @ _flat(self._by_group(excess))[..., None]
        return ProfiledFit(
            theta,
            deviance,
            gradient.reshape(size, -1),
            beta + self.origin,
            phi,
            inverses,
            excess,
            rx,
        )

    def information(
        self, structure: Structure, at: ProfiledFit, products: np.ndarray, observed: bool = False
    ) -> np.ndarray:
        """Fisher's information Σtr(A·V_h·A·V_j), or the like term of the `observed` Hessian."""
        other = products[:, :, :1, :1] * at.inverses - (2 * at.excess if observed else 0)
        size, visits, k = len(other), self.visits, at.theta.shape[-1]
        blocks = np.zeros((size, *[self.groups * k] * 2))
        for g, span in enumerate(self.spans):
            kronecker = _flat(at.inverses[:, span]).swapaxes(1, 2) @ _flat(other[:, span])
            kronecker = kronecker.reshape(size, *[visits] * 4).swapaxes(2, 3)
            jacobian, own = _flat(structure.jacobian(at.theta[:, g])), slice(g * k, (g + 1) * k)
            blocks[:, own, own] = (
                jacobian @ kronecker.reshape(size, visits**2, -1) @ jacobian.swapaxes(-1, -2)
            )
        return blocks

    def hessian(
        self, structure: Structure, at: ProfiledFit, products: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The deviance's Hessian at a batch of one, and each P_h = ΣX'A·V_h·AX."""
        hessian = self.information(structure, at, products, observed=True)[0]
        theta, phi, k = at.theta[0], at.phi[0], at.theta.shape[-1]
        p_parts, u_parts = [], []
        for g, span in enumerate(self.spans):
            inverses, jacobian = at.inverses[0, span], structure.jacobian(theta[g])
            for some in batches(k, inverses.size):
                weights = inverses @ jacobian[some, None] @ inverses
                p_parts.append(self.mean.gram(weights, products[0, span, : self.q, : self.q]))
                u_parts.append(self.mean.score(weights, at.residual_products[0, span]))
            if (second := structure.curvature(theta[g])) is not None:
                own = slice(g * k, (g + 1) * k)
                hessian[own, own] += _flat(second) @ at.excess[0, span].sum(axis=0).ravel()
        p, u = np.concatenate(p_parts), np.concatenate(u_parts)
        hessian -= 2 * u @ phi @ u.T
        if self.reml:
            scaled = phi @ p
            hessian -= _flat(scaled) @ _flat(scaled.swapaxes(1, 2)).T
        return hessian, p

    def _by_group(self, by_pattern: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_pattern, self.starts, axis=1)


def _flat(matrices: np.ndarray) -> np.ndarray:
    """With the last two axes as one."""
    return matrices.reshape(*matrices.shape[:-2], -1)
