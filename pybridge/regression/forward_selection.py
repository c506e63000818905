"""Forward selection of a model's terms by the extended BIC (Chen and Chen 2008).

Every main effect is kept while there are five people for each. With fewer, main effects enter by
forward selection, and the others are shrunk by a ridge whose strength maximizes the marginal
likelihood. Curves and interactions always enter by forward selection. The criterion charges a term
for the number of candidates that it was chosen from, so noise seldom gets one in.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pybridge.base.matrices import descending_order, solve_scaled, weighted_gram
from pybridge.regression.likelihoods import Gaussian, Likelihood, maximize
from pybridge.table.design import Term, design, round_centres

PEOPLE_PER_TERM = 5
# In a model for weights, four events per term: a closer fit would give extreme weights.
PEOPLE_PER_WEIGHT_TERM = 16
_MAX_CURVES = 12  # curves and interactions in one model
_SEARCHED = 20  # main effects whose curves and products are candidates
_SHORTLIST = 6  # of the products, and of the hinges, that are tried exactly at each step
_KNOTS = 5
_MAX_RIDGE_TERMS = 100  # the latest main effects that a ridge takes


class Stepwise:
    """Forward stepwise selection by score tests and the extended BIC, on standardized columns.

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
        self.likelihood, self.frequencies, self.min_cell_size = (
            likelihood,
            frequencies,
            min_cell_size,
        )
        self.term_penalty = np.log(
            max(likelihood.effective_size(frequencies), 2)
        )  # the BIC's penalty per term
        columns, self.centres, self.scales = self.standardized(x)
        self.x = np.ones((len(x), x.shape[1] + 1), order="F")
        self.x[:, 1:] = columns
        self.precision = likelihood.prior(self.x)
        self.beta = maximize(likelihood, self.x, self.precision)
        self.working = likelihood.at(self.x @ self.beta)

    @property
    def coefficients(self) -> np.ndarray:
        """The intercept and the slopes, in the columns' own units."""
        slopes = self.beta[1:] / self.scales
        return np.r_[self.beta[0] - slopes @ self.centres, slopes]

    def standardized(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Columns with mean 0 and variance 1, their means and their SDs."""
        shares = self.frequencies / self.frequencies.sum()
        x = x - (centres := shares @ x)
        scales = np.sqrt(shares @ (x * x))
        scales[scales <= 1e-12 * np.abs(centres)] = np.inf
        x *= 1 / scales
        return x, centres, scales

    def add_best(self, candidates: np.ndarray, n_candidates: int) -> int | None:
        """Add the candidate with the best score test, if it improves the extended BIC.

        `n_candidates` is the number of terms that the candidates were picked from.
        """
        columns, centres, scales = self.standardized(candidates)
        residuals, weights = self._residualized(columns), self.working.weights
        information = weights @ (residuals * residuals)
        information[information < 1e-8 * weights.sum()] = np.inf
        gains = (self.working.scores @ residuals) ** 2 / information
        penalty = self.term_penalty + 2 * np.log(max(n_candidates, 1))
        for k in descending_order(gains)[:3]:
            if gains[k] < 0.7 * penalty:
                break
            if not self._robust(residuals[:, k], penalty):
                continue
            x = np.column_stack([self.x, columns[:, k]])
            precision = np.r_[self.precision, self.likelihood.prior(x[:, -1:])]
            beta = maximize(self.likelihood, x, precision, np.r_[self.beta, 0])
            working = self.likelihood.at(x @ beta)
            bartlett = max(1 - x.shape[1] / self.frequencies.sum(), 0)  # a small-sample correction
            if 2 * (working.log_likelihood - self.working.log_likelihood) * bartlett > penalty:
                self.x, self.precision, self.beta, self.working = x, precision, beta, working
                self.centres = np.r_[self.centres, centres[k]]
                self.scales = np.r_[self.scales, scales[k]]
                return int(k)
        return None

    def forward(self, candidates: np.ndarray, max_terms: int) -> list[int]:
        """Add up to `max_terms` of the candidates, one at a time. Returns them in that order."""
        chosen: list[int] = []
        while len(chosen) < max_terms:
            if (k := self.add_best(candidates, candidates.shape[1])) is None:
                break
            chosen.append(k)
        return chosen

    def add_ridge(self, candidates: np.ndarray, max_df: float) -> bool:
        """Add all the candidates under a ridge penalty, if that improves the marginal likelihood.

        The penalty is chosen by empirical Bayes, with at most `max_df` effective degrees of
        freedom.
        """
        columns, centres, scales = self.standardized(candidates)
        residuals = self._residualized(columns)
        values, vectors = np.linalg.eigh(weighted_gram(residuals, self.working.weights))
        if values[-1] <= 1e-8 * self.working.weights.sum():
            return False
        variances = np.geomspace(1e-2, 1e3, 26) / values[-1]
        inflation = 1 + np.outer(variances, np.maximum(values, 0))
        scores = (self.working.scores @ residuals @ vectors) ** 2
        # Twice the log marginal likelihood, over that of the model without the candidates.
        log_bayes_factor = (np.outer(variances, scores) / inflation - np.log(inflation)).sum(axis=1)
        log_bayes_factor[(1 - 1 / inflation).sum(axis=1) > max_df] = 0
        if log_bayes_factor.max() <= 2:  # AIC's penalty for the one further parameter
            return False
        ridge = np.full(len(scales), 1 / variances[log_bayes_factor.argmax()])
        self.x, self.precision = np.column_stack([self.x, columns]), np.r_[self.precision, ridge]
        self.centres, self.scales = np.r_[self.centres, centres], np.r_[self.scales, scales]
        self.beta = maximize(self.likelihood, self.x, self.precision, np.r_[self.beta, 0 * ridge])
        self.working = self.likelihood.at(self.x @ self.beta)
        return True

    def _residualized(self, columns: np.ndarray) -> np.ndarray:
        weights = self.working.weights
        gram = weighted_gram(self.x, weights)
        return columns - self.x @ solve_scaled(gram, self.x.T @ (columns * weights[:, None]))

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


def forward_selection(
    x: np.ndarray, y: np.ndarray, kept: Sequence[int], max_terms: int
) -> list[int]:
    """The columns `kept`, and up to `max_terms` others that predict y in a linear model."""
    others = [k for k in range(x.shape[1]) if k not in kept]
    model = Stepwise(Gaussian(y, frequencies := np.ones(len(y))), frequencies, x[:, list(kept)])
    return sorted([*kept, *(others[k] for k in model.forward(x[:, others], max_terms))])


@dataclass(frozen=True)
class Selection:
    """The selected terms and their fit. The `free` terms come first, and are not shrunk."""

    terms: tuple[Term, ...]
    coefficients: np.ndarray  # the intercept, then one per term
    precision: np.ndarray  # of their normal priors, in the terms' own units
    ridge: np.ndarray  # the same, as a penalty on a linear model's sum of squares
    free: int  # how many of the terms are plain effects, fitted in full
    curves: tuple[Term, ...]  # the curves and interactions that were found
    bic: float  # lower is better; it compares fits of one response
    gain: float  # by how much the curves lowered it
    reduced: bool  # whether there were too few people to keep every main effect


def select_terms(
    likelihood: Likelihood,
    values: np.ndarray,
    frequencies: np.ndarray,
    effects: Sequence[Term],
    kept: Collection[Term],
    min_cell_size: float = 1,
    curves: bool = True,
    people_per_term: float = PEOPLE_PER_TERM,
) -> Selection:
    """Fit a model from the main `effects`, among which those `kept` are never left out."""
    x = design(effects, values)[:, 1:]
    max_terms = likelihood.effective_size(frequencies) / people_per_term - 1
    reduced = len(effects) > max_terms
    chosen = [k for k, term in enumerate(effects) if not reduced or term in kept]
    others = [k for k, term in enumerate(effects) if reduced and term not in kept]
    model = Stepwise(likelihood, frequencies, x[:, chosen] if reduced else x, min_cell_size)
    if others:
        chosen += [
            others[k] for k in model.forward(x[:, others], max(int(max_terms) - len(chosen), 2))
        ]
        others = sorted(set(others) - set(chosen))[-_MAX_RIDGE_TERMS:]
    found, before = list[Term](), model.working.log_likelihood
    if curves and effects:
        by_effect_size = np.array(chosen, dtype=int)[
            np.argsort(-np.abs(model.beta[1:]), kind="stable")
        ]
        searched = [k for k in [*by_effect_size, *others[::-1]] if effects[k].within is None][
            :_SEARCHED
        ]
        found = _nonlinear_terms(model, values, [effects[k] for k in searched], x[:, searched])
    gain = 2 * (model.working.log_likelihood - before) - len(found) * model.term_penalty
    max_df = max(max_terms - len(chosen) - len(found), 1)
    shrunken = others if others and model.add_ridge(x[:, others], max_df) else []
    terms = (*(effects[k] for k in chosen), *found, *(effects[k] for k in shrunken))
    precision = model.precision * np.r_[1, np.nan_to_num(model.scales, posinf=1) ** 2]
    ridge = precision * likelihood.weights.sum() / model.working.weights.sum()
    bic = (len(chosen) + len(found)) * model.term_penalty - 2 * model.working.log_likelihood
    return Selection(
        terms,
        model.coefficients,
        precision,
        ridge,
        len(chosen),
        tuple(found),
        bic,
        gain,
        bool(reduced),
    )


def _nonlinear_terms(
    model: Stepwise, values: np.ndarray, effects: list[Term], x: np.ndarray
) -> list[Term]:
    """Add squares, products and linear splines of the effects, whose columns are x."""
    z, centres, _ = model.standardized(x)
    centres = round_centres(centres, x.std(axis=0))
    centred = [replace(t, shift=float(c)) for t, c in zip(effects, centres, strict=True)]
    number = np.array([term.level is None and not term.seen for term in effects])
    number &= ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
    variable = np.array([term.variable for term in effects])
    first, second = np.nonzero(np.triu(variable[:, None] != variable) | np.diag(number))

    # A knot is the mean of a fifth of the people, and so nobody's own value.
    ordered, groups = np.sort(x[:, number], axis=0), int(np.clip(len(x) // 4, 1, _KNOTS))
    starts = np.arange(groups + 1) * len(x) // groups
    knots = (np.add.reduceat(ordered, starts[:-1]).T / np.diff(starts)).ravel()
    owners = np.repeat(np.flatnonzero(number), groups)
    knots = round_centres(knots, x.std(axis=0)[owners] / 2)
    hinges = model.standardized(np.maximum(x[:, owners] - knots, 0))[0]
    hinges -= z[:, owners] * (np.einsum("ij,ij->j", hinges, z[:, owners]) / len(z))

    found: list[Term] = []
    weights = model.working.weights
    floor = 1e-8 * weights.sum()
    spreads = weighted_gram(z * z, weights)[first, second] + floor
    lengths = weights @ (hinges * hinges) + floor
    while len(first) and len(found) < _MAX_CURVES:
        scores = model.working.scores
        # Rough score tests, without building every product, pick the few that are tried exactly.
        products = ((z.T * scores) @ z)[first, second] ** 2 / spreads
        hinge_gains = (scores @ hinges) ** 2 / lengths
        pairs, hinged = (descending_order(gains)[:_SHORTLIST] for gains in (products, hinge_gains))
        shortlist = [replace(centred[first[k]], times=centred[second[k]]) for k in pairs]
        shortlist += [
            replace(effects[owners[k]], shift=float(knots[k]), hinge=True) for k in hinged
        ]
        best = model.add_best(design(shortlist, values)[:, 1:], len(first) + len(knots))
        if best is None:
            break
        found.append(shortlist[best])
    return found
