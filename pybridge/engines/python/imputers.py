"""mice's imputers, by its names. Each draws the values of one column's gaps, once."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from pybridge.base.compiled import compiled
from pybridge.engines.protocol import NOT_CONVERGED
from pybridge.engines.python.algebra import back_solve, cholesky, predict, solve
from pybridge.engines.python.categories import augmented, polr, polyreg
from pybridge.engines.python.glm import logistic
from pybridge.engines.python.predictive_mean_matching import match
from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target
from pybridge.engines.python.tree_imputers import cart, rf

# The target, the rows of its design that are in use, and the stream to draw from.
Imputer = Callable[[Target, np.ndarray, Stream], np.ndarray]


def pmm(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Predictive mean matching: donors are scored by the fit, and recipients by a draw from it."""
    fitted, drawn, _ = _linear_draw(target, rows, stream)
    donors = predict(target.x, rows, fitted)[target.donors]
    recipients = predict(target.x, rows, drawn)[target.gaps]
    return target.values[match(donors, recipients, stream)]


def norm(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Bayesian linear regression."""
    _, drawn, sigma = _linear_draw(target, rows, stream)
    means = predict(target.x, rows, drawn)[target.gaps] + target.shift
    return means + sigma * stream.normal(len(target.gaps))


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
    logits = predict(target.x, rows[kept], drawn)[target.gaps] + target.shift
    return stream.uniform(len(logits)) <= expit(logits)


def sample(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Observed values at random, for a column that nothing predicts."""
    return target.values[stream.sample(len(target.values), len(target.gaps))]


IMPUTERS: dict[str, Imputer] = {
    f.__name__: f for f in (pmm, norm, logreg, polyreg, polr, sample, cart, rf)
}


def _linear_draw(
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

    Its inverse, turned back, is the lower Cholesky factor of the inverse, by which mice draws.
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
