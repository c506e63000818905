"""Forward stepwise selection among columns, by score tests and the extended BIC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from pybridge.base.matrices import descending_order, solve_scaled, weighted_gram
from pybridge.regression.likelihoods import Gaussian, Likelihood, Survival, Working, maximize


class Standardized(NamedTuple):
    """Columns with mean 0 and variance 1, their means and their SDs."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray


class _Extended(NamedTuple):
    """A fit with further columns."""

    x: np.ndarray
    precision: np.ndarray
    beta: np.ndarray
    working: Working
    gram: np.ndarray  # under the working weights of the fit before


class Stepwise:
    """A model on standardized columns, which takes in others. A shallow copy goes its own way.

    Written by hand, as scikit-learn's selectors refit for every candidate and have no Cox model.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        frequencies: np.ndarray,
        x: np.ndarray,
        min_cell_size: float = 1,
    ) -> None:
        """Fit an intercept and x. No later column rests on under `min_cell_size` people."""
        self.likelihood, self.frequencies = likelihood, frequencies
        self.min_cell_size = min_cell_size
        self.term_penalty = np.log(max(likelihood.effective_size(frequencies), 2))  # the BIC's
        self.x = np.empty((len(x), x.shape[1] + 1), order="F")
        self.x[:, 0] = 1
        _, self.centres, self.scales = self.standardized(x, out=self.x[:, 1:])
        self.precision = likelihood.prior(self.x)
        self._known_gram: np.ndarray | None = None
        if likelihood.linear:  # its working weights are the case weights, over the variance
            gram = weighted_gram(self.x, likelihood.weights)
            self.beta = np.r_[likelihood.intercept(), np.zeros(x.shape[1])]
            residuals = likelihood.weights * (likelihood.y - self.beta[0])
            self.beta += solve_scaled(gram, residuals @ self.x)
            self.working = likelihood.at(self.x @ self.beta)
            self._known_gram = gram * (self.working.weights.sum() / gram[0, 0])
        else:
            self.beta = maximize(likelihood, self.x, self.precision)
            self.working = likelihood.at(self.x @ self.beta)

    @property
    def coefficients(self) -> np.ndarray:
        """The intercept and the slopes, in the columns' own units."""
        slopes = self.beta[1:] / self.scales
        return np.r_[self.beta[0] - slopes @ self.centres, slopes]

    def standardized(self, x: np.ndarray, out: np.ndarray | None = None) -> Standardized:
        """These columns, standardized under the frequency weights."""
        shares = self.frequencies / self.frequencies.sum()
        x = np.subtract(x, centres := shares @ x, out=out)
        scales = np.sqrt(shares @ (x * x))
        scales[scales <= 1e-12 * np.abs(centres)] = np.inf
        x *= 1 / scales
        return Standardized(x, centres, scales)

    def add_best(self, candidates: Standardized, n_candidates: int) -> int | None:
        """Add the candidate with the best score test, if it improves the extended BIC.

        `n_candidates` is the number of terms that the candidates were picked from.
        """
        (columns, centres, scales), (before, scores, weights) = candidates, self.working
        gram, crossed = self._gram(), self._crossed(columns)
        slopes = solve_scaled(gram, crossed)  # of each candidate on the model's columns
        explained = np.einsum("ij,ij->j", slopes, 2 * crossed - gram @ slopes)
        information = weights @ (columns * columns) - explained
        information[information < 1e-8 * weights.sum()] = np.inf
        gains = (scores @ columns - scores @ self.x @ slopes) ** 2 / information
        penalty = self.term_penalty + 2 * np.log(max(n_candidates, 1))
        promising = np.flatnonzero(gains >= 0.7 * penalty)
        for k in promising[descending_order(gains[promising], 3)]:
            if not self._robust(columns[:, k] - self.x @ slopes[:, k], penalty):
                continue
            column = columns[:, k : k + 1]
            fit = self._fit_with(column, self.likelihood.prior(column))
            bartlett = max(1 - len(fit.beta) / self.frequencies.sum(), 0)  # for a small sample
            if 2 * (fit.working.log_likelihood - before) * bartlett > penalty:
                self._take(fit, centres[k : k + 1], scales[k : k + 1])
                return int(k)
        return None

    def forward(self, candidates: np.ndarray, max_terms: int, screened_out: int = 0) -> list[int]:
        """Add up to `max_terms` of the candidates, one at a time. Returns them in that order.

        `screened_out` counts the further candidates that a look at the response has ruled out.
        """
        chosen, standardized = list[int](), self.standardized(candidates)
        while len(chosen) < max_terms:
            if (k := self.add_best(standardized, candidates.shape[1] + screened_out)) is None:
                break
            chosen.append(k)
        return chosen

    def add_ridge(self, candidates: np.ndarray, max_df: float) -> bool:
        """Add all the candidates under a ridge penalty, if that improves the marginal likelihood.

        The penalty is chosen by empirical Bayes, with at most `max_df` effective degrees of
        freedom.
        """
        columns, centres, scales = self.standardized(candidates)
        residuals = columns - self.x @ solve_scaled(self._gram(), self._crossed(columns))
        gram = weighted_gram(residuals, self.working.weights)
        diagonal, beside, length = _tridiagonal(gram, self.working.scores @ residuals)
        values = eigvalsh_tridiagonal(diagonal, beside, check_finite=False, lapack_driver="sterf")
        if values[-1] <= 1e-8 * self.working.weights.sum():
            return False
        variances = np.geomspace(1e-2, 1e3, 26) / values[-1]
        inflation = 1 + np.outer(variances, np.maximum(values, 0))
        # Twice the log marginal likelihood, over that of the model without the candidates.
        explained = length**2 * _first_of_inverses(diagonal, beside, 1 / variances)
        log_bayes_factor = explained - np.log(inflation).sum(axis=1)
        log_bayes_factor[(1 - 1 / inflation).sum(axis=1) > max_df] = 0
        if log_bayes_factor.max() <= 2:  # AIC's penalty for the one further parameter
            return False
        ridge = np.full(len(scales), 1 / variances[log_bayes_factor.argmax()])
        self._take(self._fit_with(columns, ridge), centres, scales)
        return True

    def _gram(self) -> np.ndarray:
        """The cross-products of the model's columns, under its working weights."""
        if self._known_gram is None:
            self._known_gram = weighted_gram(self.x, self.working.weights)
        return self._known_gram

    def _crossed(self, columns: np.ndarray) -> np.ndarray:
        """The same, of the model's columns with these."""
        weights = self.working.weights[:, None]
        if columns.shape[1] < self.x.shape[1]:
            return self.x.T @ (columns * weights)
        return (self.x * weights).T @ columns

    def _fit_with(self, columns: np.ndarray, precision: np.ndarray) -> _Extended:
        size, crossed = len(self.beta), self._crossed(columns)
        x = np.concatenate([self.x.T, columns.T]).T
        gram = np.empty((x.shape[1], x.shape[1]))
        gram[:size, :size], gram[:size, size:], gram[size:, :size] = (
            self._gram(),
            crossed,
            crossed.T,
        )
        gram[size:, size:] = weighted_gram(columns, self.working.weights)
        start = np.concatenate([self.beta, np.zeros(len(precision))])
        precision = np.concatenate([self.precision, precision])
        information = None if isinstance(self.likelihood, Survival) else gram
        beta = maximize(self.likelihood, x, precision, start, information=information)
        return _Extended(x, precision, beta, self.likelihood.at(x @ beta), gram)

    def _take(self, fit: _Extended, centres: np.ndarray, scales: np.ndarray) -> None:
        self.x, self.precision, self.beta, self.working, gram = fit
        self.centres, self.scales = np.append(self.centres, centres), np.append(self.scales, scales)
        scale = self.working.weights.sum() / gram[0, 0]
        self._known_gram = gram * scale if self.likelihood.linear else None

    def _robust(self, residuals: np.ndarray, penalty: float) -> bool:
        """Whether a column's effective sample size is enough, and it passes an HC3 score test.

        The test (MacKinnon and White 1985) is for linear models, where an outlier or unequal
        variances would otherwise pass for a curve.
        """
        frequencies, (_, scores, weights) = self.frequencies, self.working
        if (frequencies @ residuals**2) ** 2 < self.min_cell_size * (frequencies @ residuals**4):
            return False
        if not self.likelihood.linear:
            return True
        information, score = weights @ residuals**2, scores @ residuals
        remaining = (scores - weights * residuals * score / information) * residuals
        leverage = np.minimum(weights * residuals**2 / information, 0.99)
        return bool(score**2 > penalty * np.sum((remaining / (1 - leverage)) ** 2 / frequencies))


def _tridiagonal(gram: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Householder's tridiagonal form of `gram`, in a basis that starts along `scores`.

    It returns the two diagonals and the scores' signed length, far sooner than eigenvectors would.
    """
    bordered = np.zeros((len(gram) + 1, len(gram) + 1), order="F")
    bordered[1:, 0], bordered[1:, 1:] = scores, gram
    _, diagonal, beside, *_ = lapack.dsytrd(bordered, lower=True, overwrite_a=True)
    return diagonal[1:], beside[1:], beside[0]


def _first_of_inverses(diagonal: np.ndarray, beside: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The first element of a tridiagonal matrix's inverse, with each ridge on its diagonal."""
    first = np.zeros((len(ridges), len(diagonal)))  # all are solved at once, as blocks of one
    first[:, 0] = 1
    diagonals, besides = diagonal + ridges[:, None], np.tile(np.append(beside, 0), len(ridges))
    return lapack.dptsv(diagonals.ravel(), besides[:-1], first.ravel())[2][:: len(diagonal)]


def forward_selection(
    x: np.ndarray, y: np.ndarray, kept: Sequence[int], max_terms: int
) -> list[int]:
    """The columns `kept`, and up to `max_terms` others that predict y in a linear model."""
    others = [k for k in range(x.shape[1]) if k not in kept]
    model = Stepwise(Gaussian(y, frequencies := np.ones(len(y))), frequencies, x[:, list(kept)])
    return sorted([*kept, *(others[k] for k in model.forward(x[:, others], max_terms))])
