"""mice's imputers, by its names. Each draws the values of one column's gaps, once."""

from collections.abc import Callable

import numpy as np

from pybridge.engines.python.algebra import back_solve, cholesky, predict, solve
from pybridge.engines.python.categories import augmented, polr, polyreg
from pybridge.engines.python.glm import logistic
from pybridge.engines.python.matching import match
from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target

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
    return predict(target.x, rows, drawn)[target.gaps] + sigma * stream.normal(len(target.gaps))


def logreg(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Logistic regression, with coefficients drawn from the normal approximation.

    The fit starts afresh each time: the draw depends on the weights of R's last iteration, which
    are not quite those of the maximum.
    """
    coefficients, kept, root = logistic(*augmented(target, rows)).solution
    noise = _noise(_reversed_root(root.T @ root, np.arange(len(kept))), stream)
    logits = predict(target.x, rows[kept], coefficients[kept] + noise)[target.gaps]
    return stream.uniform(len(logits)) <= 1 / (1 + np.exp(np.minimum(-logits, 700)))


def sample(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
    """Observed values at random, for a column that nothing predicts."""
    return target.values[stream.sample(len(target.values), len(target.gaps))]


IMPUTERS: dict[str, Imputer] = {f.__name__: f for f in (pmm, norm, logreg, polyreg, polr, sample)}


def _linear_draw(
    target: Target, rows: np.ndarray, stream: Stream
) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares coefficients, then coefficients and a sigma drawn from the posterior."""
    root = _reversed_root(target.gram, rows)
    moments = target.gram[target.response][rows[::-1]]
    fitted = solve(root, moments)
    squares = max(target.gram[target.response, target.response] - fitted @ moments, 0.0)
    sigma = (squares / stream.chi_square(max(len(target.donors) - len(rows), 1))) ** 0.5
    fitted = fitted[::-1].copy()
    return fitted, fitted + sigma * _noise(root, stream), sigma


def _reversed_root(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor with the rows taken last to first.

    Its inverse, turned back, is the lower Cholesky factor of the inverse, by which mice draws.
    """
    rows = rows[::-1].copy()
    root = cholesky(gram, rows, 0.0)
    # Only rounding can make it fail, after a fit that separates; the least ridge mends that.
    return root if len(root) else cholesky(gram + np.diag(1e-12 * gram.diagonal()), rows, 0.0)


def _noise(reversed_root: np.ndarray, stream: Stream) -> np.ndarray:
    """A normal draw whose covariance is the inverse of the factored matrix."""
    return back_solve(reversed_root, stream.normal(len(reversed_root))[::-1].copy())[::-1]
