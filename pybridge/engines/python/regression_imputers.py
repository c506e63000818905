"""Imputation by Bayesian linear and logistic regression (Rubin 1987): mice's norm and logreg."""

import numpy as np
from scipy.special import expit

from pybridge.base.compiled import compiled
from pybridge.engines.protocol import NOT_CONVERGED
from pybridge.engines.python.algebra import back_solve, cholesky, predict, solve
from pybridge.engines.python.categories import augmented
from pybridge.engines.python.glm import logistic
from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target


def norm(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """A draw from the posterior predictive distribution of a linear regression."""
    _, drawn, sigma = posterior_draw(target, rows, stream)
    means = predict(target.x, rows, drawn)[target.recipients] + target.shift
    return means + sigma * stream.normal(len(target.recipients))


def logreg(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Logistic regression, with coefficients drawn from the normal approximation.

    The fit starts afresh each time: the draw depends on the weights of R's last iteration, which
    are not quite those of the maximum.
    """
    coefficients, root, _, _, converged, *_ = logistic(*augmented(target, rows))
    if not converged:
        target.warnings.add(NOT_CONVERGED)
    (kept,) = root.diagonal().nonzero()
    root = _reversed_root(root.T @ root, kept)
    drawn = _perturbed(coefficients[kept], root, 1.0, stream.normal(len(kept)))
    logits = predict(target.x, rows[kept], drawn)[target.recipients] + target.shift
    return stream.uniform(len(logits)) <= expit(logits)


def sample(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Simple random imputation from the observed values, for a column that nothing predicts."""
    return target.values[stream.sample(len(target.values), len(target.recipients))]


def posterior_draw(
    target: Target, rows: np.ndarray, stream: Stream
) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares coefficients, then coefficients and a sigma drawn from the posterior."""
    chi_square = stream.chi_square(max(len(target.donors) - len(rows), 1))
    return _posterior(target.gram, rows, target.response, chi_square, stream.normal(len(rows)))


@compiled
def _posterior(
    gram: np.ndarray, rows: np.ndarray, response: int, chi_square: float, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    root, moments = _reversed_root(gram, rows), np.empty(len(rows))
    for k in range(len(rows)):
        moments[k] = gram[response, rows[-1 - k]]
    fitted, squares = solve(root, moments)[::-1].copy(), gram[response, response]
    for k in range(len(rows)):
        squares -= fitted[k] * moments[-1 - k]
    sigma = np.sqrt(max(squares, 0.0) / chi_square)
    return fitted, _perturbed(fitted, root, sigma, normals), sigma


@compiled
def _reversed_root(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor with the rows taken last to first.

    Inverted and put back in order, it is the inverse's lower Cholesky factor, by which mice draws.
    """
    root = cholesky(gram, rows[::-1].copy(), 0.0)
    if not len(root):  # by rounding alone, after a fit that separates; the least ridge mends it
        gram = gram.copy()
        for row in rows:
            gram[row, row] *= 1 + 1e-12
        root = cholesky(gram, rows[::-1].copy(), 0.0)
    return root


@compiled
def _perturbed(
    centre: np.ndarray, reversed_root: np.ndarray, scale: float, normals: np.ndarray
) -> np.ndarray:
    """A normal draw whose covariance is `scale` squared times the factored matrix's inverse."""
    noise, drawn = back_solve(reversed_root, normals[::-1].copy()), centre.copy()
    for k in range(len(drawn)):
        drawn[k] += scale * noise[-1 - k]
    return drawn
