"""Imputation by linear and logistic regression (Rubin 1987): mice's norm and logreg families."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pybridge.base.compiled import compiled
from pybridge.engines.protocol import NOT_CONVERGED, RIDGE
from pybridge.engines.python.algebra import back_solve, cholesky, least_squares, predict_at, solve
from pybridge.engines.python.augmentation import augmented_table
from pybridge.engines.python.exact_fits import householder_fit
from pybridge.engines.python.glm_control import LM_ALIASED
from pybridge.engines.python.logistic import logistic, repeated_logistic
from pybridge.engines.python.target import Target
from pybridge.engines.python.variates import chi_square, normals, sample, uniforms

_RIDGE = 1e-5  # of the diagonal, which mice adds where it cannot invert the cross-products
EXACT_FIT = 1e-10  # of the sum of squares; below it, the residuals may be rounding error
_DOUBTFUL = 1e11  # from this bound on their condition number, it is worth finding out


class LinearDraw(NamedTuple):
    """Normal errors around a linear predictor; none if `sigma` is None."""

    rows: np.ndarray
    coefficients: np.ndarray
    sigma: float | None
    shift: np.ndarray | float = 0.0

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        means = predict_at(x, self.rows, self.coefficients, people) + self.shift
        return means if self.sigma is None else means + self.sigma * normals(stream, len(people))

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        return predict_at(x, self.rows, self.coefficients, people) + (self.sigma or 0) * ndtri(u)


class LogisticDraw(NamedTuple):
    """The second of two `classes` with the logistic probability, and else the first."""

    rows: np.ndarray
    coefficients: np.ndarray
    classes: np.ndarray
    shift: np.ndarray | float = 0.0

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        return self.pick(x, people, uniforms(stream, len(people)))

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        logits = predict_at(x, self.rows, self.coefficients, people) + self.shift
        return _bernoulli(logits, self.classes[0], self.classes[-1], u)


class RandomDraw(NamedTuple):
    """One of the values, each as likely."""

    values: np.ndarray

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        """See `ColumnModel`. As in mice, a single value is drawn as one of two."""
        picks = sample(stream, max(len(self.values), 2), len(people), True)
        return self.values.take(picks, mode="clip")

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        """See `ColumnModel`."""
        return self.values[(u * len(self.values)).astype(int)]


def norm(target: Target, rows: np.ndarray, stream: np.ndarray) -> LinearDraw:
    """Bayesian linear regression: a draw from the posterior predictive distribution."""
    _, drawn, sigma = posterior_draw(target, rows, stream)
    return LinearDraw(rows, drawn, sigma, target.shift)


def norm_nob(target: Target, rows: np.ndarray, stream: np.ndarray) -> LinearDraw:
    """Stochastic regression imputation, which takes the estimates for the truth."""
    return _least_squares(target, rows, np.arange(len(target.donors)))


def norm_boot(target: Target, rows: np.ndarray, stream: np.ndarray) -> LinearDraw:
    """Stochastic regression imputation, fitted to a bootstrap sample."""
    return _least_squares(target, rows, _bootstrap(target, stream))


def norm_predict(target: Target, rows: np.ndarray, stream: np.ndarray) -> LinearDraw:
    """Regression imputation: the predicted value, with no noise."""
    return norm_nob(target, rows, stream)._replace(sigma=None)


def mean(target: Target, rows: np.ndarray, stream: np.ndarray) -> LinearDraw:
    """Unconditional mean imputation."""
    return LinearDraw(rows[:1], np.array([target.values.mean(dtype=np.longdouble)], float), None)


def random_sample(target: Target, rows: np.ndarray, stream: np.ndarray) -> RandomDraw:
    """Simple random imputation from the observed values."""
    return RandomDraw(target.values)


def logreg(target: Target, rows: np.ndarray, stream: np.ndarray) -> LogisticDraw:
    """Logistic regression, with coefficients drawn from the normal approximation.

    The fit starts afresh each time: the draw depends on the weights of R's last iteration, which
    are not quite those of the maximum.
    """
    table, classes = augmented_table(target, rows)
    coefficients, root, converged = repeated_logistic(table)
    if not converged:
        target.warnings.add(NOT_CONVERGED)
    (kept,) = root.diagonal().nonzero()
    drawn = _perturbed(coefficients[kept], _reversed_root(root.T @ root, kept), 1.0, stream)
    return LogisticDraw(rows[kept], drawn, classes, target.shift)


def normal_draw(centre: np.ndarray, information: np.ndarray, stream: np.ndarray) -> np.ndarray:
    """Coefficients from the normal approximation to their posterior."""
    return _perturbed(centre, _reversed_root(information, np.arange(len(centre))), 1.0, stream)


def logreg_boot(target: Target, rows: np.ndarray, stream: np.ndarray) -> LogisticDraw:
    """Logistic regression, fitted to a bootstrap sample."""
    picks, classes = _bootstrap(target, stream), np.sort(target.classes)
    x, y = target.x[rows].take(target.donors[picks], axis=1), target.values[picks] > classes[0]
    coefficients, _, _, _, converged, *_ = logistic(x, y.astype(float), np.ones(len(y)))
    if not converged:
        target.warnings.add(NOT_CONVERGED)
    return LogisticDraw(rows, coefficients, classes)


def _bootstrap(target: Target, stream: np.ndarray) -> np.ndarray:
    return sample(stream, len(target.donors), len(target.donors), True)


def _least_squares(target: Target, rows: np.ndarray, picks: np.ndarray) -> LinearDraw:
    """The fit to these donors. mice takes one more from the degrees of freedom than `lm` does."""
    x, y = target.x[rows].take(target.donors[picks], axis=1), target.values[picks]
    coefficients, _ = least_squares(x, np.ones(len(y)), y, np.zeros(len(x)), LM_ALIASED)
    errors = y - coefficients @ x
    return LinearDraw(rows, coefficients, np.sqrt(errors @ errors / max(len(y) - len(x) - 1, 1)))


def posterior_draw(
    target: Target, rows: np.ndarray, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares coefficients, then coefficients and a sigma drawn from the posterior."""
    df = max(len(target.donors) - len(rows), 1)
    root = _reversed_root(target.gram, rows)
    fitted, squares = _fitted(target.gram, rows, target.response, root, target.chains.as_mice)
    if not len(fitted):
        return _ill_conditioned(target, rows, df, stream)
    sigma = math.sqrt(max(squares, 0.0) / chi_square(stream, df))
    return fitted, _perturbed(fitted, root, sigma, stream), sigma


@compiled
def _fitted(
    gram: np.ndarray, rows: np.ndarray, response: int, root: np.ndarray, as_mice: bool
) -> tuple[np.ndarray, float]:
    """Coefficients and the residual sum of squares; none where cross-products lose too much."""
    moments, fitted = np.empty(len(rows)), np.empty(len(rows))
    largest, least = 0.0, np.inf
    for k in range(len(root)):
        moments[k] = gram[response, rows[-1 - k]]
        largest, least = max(largest, gram[rows[k], rows[k]]), min(least, root[k, k] ** 2)
    if not len(root) or (as_mice and largest > _DOUBTFUL * least):
        return fitted[:0], 0.0
    backward, squares = solve(root, moments), gram[response, response]
    for k in range(len(rows)):
        fitted[k] = backward[-1 - k]
        squares -= fitted[k] * moments[-1 - k]
    exact = as_mice and squares < EXACT_FIT * gram[response, response]
    return fitted[: 0 if exact else len(rows)], squares


def _ill_conditioned(
    target: Target, rows: np.ndarray, df: int, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """As mice where the fit may be exact or singular. Its ridge alters the covariance only."""
    x, y = target.x[rows].take(target.donors, axis=1), target.x[target.response, target.donors]
    fitted, root = least_squares(x, np.ones(len(y)), y, np.zeros(len(x)), LM_ALIASED)
    order = np.argsort(root.diagonal() == 0, kind="stable")  # R's QR puts aliased terms last
    gram, errors = x[order] @ x[order].T, y - fitted @ x
    if root.diagonal().all():
        fitted, errors = householder_fit(x, y)
    if not root.diagonal().all() or np.linalg.cond(gram, 1) * np.finfo(float).eps > 1:
        gram += _RIDGE * np.diag(gram.diagonal())
        target.warnings.add(RIDGE)
    sigma = np.sqrt(errors @ errors / chi_square(stream, df))
    return fitted, _perturbed(fitted, _reversed_root(gram, np.arange(len(x))), sigma, stream), sigma


def _reversed_root(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor with the rows taken last to first.

    Inverted and put back in order, it is the inverse's lower Cholesky factor, by which mice draws.
    """
    root = cholesky(gram, rows[::-1].copy(), 0.0)
    if not len(root):  # by rounding alone, after a fit that separates; the least ridge mends it
        gram = gram.copy()
        gram[rows, rows] *= 1 + 1e-12
        root = cholesky(gram, rows[::-1].copy(), 0.0)
    return root


@compiled
def _perturbed(
    centre: np.ndarray, reversed_root: np.ndarray, scale: float, stream: np.ndarray
) -> np.ndarray:
    """A normal draw whose covariance is `scale` squared times the factored matrix's inverse."""
    noise, drawn = normals(stream, len(centre)), np.empty(len(centre))
    for k in range(len(drawn)):
        drawn[k] = noise[-1 - k]
    noise = back_solve(reversed_root, drawn)
    for k in range(len(drawn)):
        drawn[k] = centre[k] + scale * noise[-1 - k]
    return drawn


@compiled
def _bernoulli(logits: np.ndarray, no: float, yes: float, u: np.ndarray) -> np.ndarray:
    drawn = np.empty(len(u))
    for k in range(len(drawn)):
        drawn[k] = yes if u[k] <= 1 / (1 + np.exp(-logits[k])) else no
    return drawn
