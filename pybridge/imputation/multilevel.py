"""Imputation within clusters, by a Bayesian regression with a random intercept.

Ignoring the clusters makes imputed values too unlike their neighbours, and the intervals too
narrow; a fixed effect per cluster makes them too wide (Andridge 2011).
"""

import numpy as np

from pybridge.imputation.imputers import LRD, NORM, Imputer, ImputerFunction

# The prior of the intraclass correlation is uniform in its square root, over this grid.
_ICC = ((np.arange(40) + 0.5) / 40) ** 2
_RATIOS = _ICC / (1 - _ICC)  # of the variance between clusters to that within
_DONORS = 6  # three on each side
_COLLINEAR = 1e-9


def two_level(observed_in: np.ndarray, missing_in: np.ndarray, like: Imputer) -> ImputerFunction:
    """The imputer of a column whose observed and missing cells are in these clusters.

    Its draws are `like` those of "norm" or "lrd", and otherwise by predictive mean matching.
    """
    from pybridge.engines.python.local_residuals import moved

    present, codes = np.unique(np.append(observed_in, missing_in), return_inverse=True)
    donors, recipients = codes[: len(observed_in)], codes[len(observed_in) :]

    def random_intercept(
        y: np.ndarray, x: np.ndarray, new: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        x, new = _orthonormal(x, new)
        centre = y.mean()
        fitted, beta, effects, sigma = _posterior(y - centre, x, donors, len(present), rng)
        means = new @ beta + effects[recipients]
        if like == NORM:
            return centre + means + sigma * rng.normal(size=len(new))
        scores = x @ fitted + effects[donors]
        matched = _match(scores, means, rng)
        return moved(y, matched, means - scores[matched]) if like == LRD else y[matched]

    return random_intercept


def _orthonormal(x: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both designs with an intercept, in coordinates where the first's columns are orthonormal."""
    centre = x.mean(axis=0)
    x, new = (np.column_stack([np.ones(len(part)), part - centre]) for part in (x, new))
    values, vectors = np.linalg.eigh(x.T @ x)
    kept = values > _COLLINEAR * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    return x @ basis, new @ basis


def _posterior(
    y: np.ndarray, x: np.ndarray, clusters: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The GLS coefficients, and an exact draw of the coefficients, cluster effects and residual SD.

    The variance ratio is drawn first, from its restricted likelihood. Given it, all is conjugate.
    """
    both, df = np.column_stack([x, y]), max(len(y) - x.shape[1], 1)
    sizes = np.bincount(clusters, minlength=count)
    sums = np.array([np.bincount(clusters, column, count) for column in both.T])
    shrinkage = _RATIOS[:, None] / (1 + np.outer(_RATIOS, sizes))
    grams = both.T @ both - (sums * shrinkage[:, None]) @ sums.T
    grams[:, -1, -1] *= 1 + _COLLINEAR  # so that an exact fit has a factor too
    roots = np.linalg.cholesky(grams)
    pivots = np.log(roots.diagonal(axis1=1, axis2=2))
    likelihood = -np.log1p(np.outer(_RATIOS, sizes)).sum(axis=1) / 2 - pivots[:, :-1].sum(axis=1)
    k = (likelihood - df * pivots[:, -1] + rng.gumbel(size=len(_RATIOS))).argmax()

    root, sigma = roots[k], float(roots[k, -1, -1] / np.sqrt(rng.chisquare(df)))
    moved = root[-1, :-1] + sigma * rng.normal(size=x.shape[1])
    fitted, beta = np.linalg.solve(root[:-1, :-1].T, np.column_stack([root[-1, :-1], moved])).T
    effects = shrinkage[k] * (sums[-1] - beta @ sums[:-1])
    return fitted, beta, effects + sigma * np.sqrt(shrinkage[k]) * rng.normal(size=count), sigma


def _match(donors: np.ndarray, recipients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each recipient's score, one of the donors that rank next to it; ties go at random."""
    shuffled = rng.permutation(len(donors))
    order = shuffled[donors[shuffled].argsort(kind="stable")]
    width = min(_DONORS, len(donors))
    first = (donors[order].searchsorted(recipients) - width // 2).clip(0, len(donors) - width)
    return order[first + rng.integers(width, size=len(recipients))]
