"""Newton's method with step halving, for a concave log likelihood."""

from collections.abc import Callable

import numpy as np

from pybridge.base.matrices import not_aliased, solve_scaled, weighted_gram
from pybridge.engines.protocol import NOT_CONVERGED, Fit

_MAX_ITERATIONS, _MOST_HALVINGS = 100, 40
_CONVERGED = 1e-12  # the gain in log likelihood that the next step promises
_ALIASED = 1e-12  # the share of a column's sum of squares that must be new

# From the parameters: the log likelihood, its gradient, and the information.
Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def maximize(likelihood: Likelihood, start: np.ndarray) -> tuple[np.ndarray, int, bool]:
    """The parameters at the maximum, the iterations, and whether they converged."""
    at, (value, gradient, information) = start, likelihood(start)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        step = solve_scaled(information, gradient)
        if gradient @ step < _CONVERGED * (1 + abs(value)):
            return at + step, iteration, True
        for _ in range(_MOST_HALVINGS):
            with np.errstate(all="ignore"):
                new = likelihood(at + step)
            if np.isfinite(new[0]) and new[0] >= value:
                break
            step = step / 2
        else:
            break
        at, (value, gradient, information) = at + step, new
    return at, iteration, False


def estimable(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Which columns of a design the earlier ones do not determine."""
    gram = weighted_gram(x, weights)
    return not_aliased(gram, _ALIASED * gram.diagonal())


def as_fit(
    kept: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    deviance: float,
    residual_df: int,
    stopped: tuple[int, bool],
    nuisance: np.ndarray,
) -> Fit:
    """The fit of the columns that were `kept`, with NaN for the others."""
    every, matrix = np.full(len(kept), np.nan), np.full((len(kept), len(kept)), np.nan)
    every[kept], matrix[np.ix_(kept, kept)] = coefficients, covariance
    warnings = () if stopped[1] else (NOT_CONVERGED,)
    return Fit(every, matrix, deviance, residual_df, *stopped, warnings, tuple(nuisance.tolist()))
