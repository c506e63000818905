"""The choice of a model's terms, by one criterion: the extended BIC (Chen and Chen 2008).

Every main effect is kept while there are five people for each. With fewer, main effects enter by
forward selection, and the others are shrunk by a ridge whose strength maximizes the marginal
likelihood. Curves and interactions always enter by forward selection. The criterion charges a term
for the number of candidates that it was chosen from, so noise seldom gets one in.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pybridge.base.matrices import solve_scaled, strongest_first, weighted_gram
from pybridge.regression.likelihoods import Gaussian, Likelihood, maximize
from pybridge.table.design import Term, coarse, design

PEOPLE_PER_TERM = 5
FOR_WEIGHTS = 16  # four events per term: a model that is fitted more closely gives extreme weights
_MOST_CURVES = 12  # curves and interactions in one model
_SEARCHED = 20  # main effects whose curves and products are candidates
_SHORTLIST = 6  # of the products, and of the hinges, that are tried exactly at each step
_KNOTS = 5
_MOST_SHRUNKEN = 100  # the latest main effects that a ridge takes


class Stepwise:
    """A model that grows by forward selection. Its columns are centred and scaled."""

    def __init__(
        self, likelihood: Likelihood, people: np.ndarray, x: np.ndarray, min_cell_size: float = 1
    ) -> None:
        """Fit an intercept and x. No later column rests on under `min_cell_size` people."""
        self.likelihood, self.people, self.min_cell_size = likelihood, people, min_cell_size
        self.price = np.log(max(likelihood.size(people), 2))  # the BIC's, for one term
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
        shares = self.people / self.people.sum()
        x = x - (centres := shares @ x)
        scales = np.sqrt(shares @ (x * x))
        scales[scales <= 1e-12 * np.abs(centres)] = np.inf
        x *= 1 / scales
        return x, centres, scales

    def add_best(self, candidates: np.ndarray, among: int) -> int | None:
        """Add the candidate with the best score test, if it improves the extended BIC.

        `among` is the number of terms that the candidates were picked from.
        """
        columns, centres, scales = self.standardized(candidates)
        novel, weights = self._residualized(columns), self.working.weights
        information = weights @ (novel * novel)
        information[information < 1e-8 * weights.sum()] = np.inf
        gains = (self.working.scores @ novel) ** 2 / information
        penalty = self.price + 2 * np.log(max(among, 1))
        for k in strongest_first(gains)[:3]:
            if gains[k] < 0.7 * penalty:
                break
            if not self._broadly_supported(novel[:, k], penalty):
                continue
            x = np.column_stack([self.x, columns[:, k]])
            precision = np.r_[self.precision, self.likelihood.prior(x[:, -1:])]
            beta = maximize(self.likelihood, x, precision, np.r_[self.beta, 0])
            working = self.likelihood.at(x @ beta)
            spare = max(1 - x.shape[1] / self.people.sum(), 0)  # Bartlett's correction
            if 2 * (working.log_likelihood - self.working.log_likelihood) * spare > penalty:
                self.x, self.precision, self.beta, self.working = x, precision, beta, working
                self.centres = np.r_[self.centres, centres[k]]
                self.scales = np.r_[self.scales, scales[k]]
                return int(k)
        return None

    def forward(self, candidates: np.ndarray, most: int) -> list[int]:
        """Add up to `most` of the candidates, one at a time. Returns them in that order."""
        chosen: list[int] = []
        while len(chosen) < most:
            if (k := self.add_best(candidates, candidates.shape[1])) is None:
                break
            chosen.append(k)
        return chosen

    def add_shrunken(self, candidates: np.ndarray, room: float) -> bool:
        """Add all the candidates, if it helps, under a ridge of `room` df at most."""
        columns, centres, scales = self.standardized(candidates)
        novel = self._residualized(columns)
        values, vectors = np.linalg.eigh(weighted_gram(novel, self.working.weights))
        if values[-1] <= 1e-8 * self.working.weights.sum():
            return False
        variances = np.geomspace(1e-2, 1e3, 26) / values[-1]
        inflation = 1 + np.outer(variances, np.maximum(values, 0))
        scores = (self.working.scores @ novel @ vectors) ** 2
        evidence = (np.outer(variances, scores) / inflation - np.log(inflation)).sum(axis=1)
        evidence[(1 - 1 / inflation).sum(axis=1) > room] = 0
        if evidence.max() <= 2:  # Akaike's price for the one further parameter
            return False
        ridge = np.full(len(scales), 1 / variances[evidence.argmax()])
        self.x, self.precision = np.column_stack([self.x, columns]), np.r_[self.precision, ridge]
        self.centres, self.scales = np.r_[self.centres, centres], np.r_[self.scales, scales]
        self.beta = maximize(self.likelihood, self.x, self.precision, np.r_[self.beta, 0 * ridge])
        self.working = self.likelihood.at(self.x @ self.beta)
        return True

    def _residualized(self, columns: np.ndarray) -> np.ndarray:
        weights = self.working.weights
        gram = weighted_gram(self.x, weights)
        return columns - self.x @ solve_scaled(gram, self.x.T @ (columns * weights[:, None]))

    def _broadly_supported(self, novel: np.ndarray, penalty: float) -> bool:
        """Whether a column rests on enough people and, if it is linear, passes the HC3 test.

        Otherwise an outlier or an unequal variance would pass for a curve.
        """
        people, (_, scores, weights) = self.people, self.working
        if (people @ novel**2) ** 2 < self.min_cell_size * (people @ novel**4):
            return False
        if not self.likelihood.linear:
            return True
        information, score = weights @ novel**2, scores @ novel
        left = (scores - weights * novel * score / information) * novel
        leverage = np.minimum(weights * novel**2 / information, 0.99)
        return bool(score**2 > penalty * np.sum((left / (1 - leverage)) ** 2 / people))


def forward_selection(x: np.ndarray, y: np.ndarray, kept: Sequence[int], most: int) -> list[int]:
    """The columns `kept`, and up to `most` others that predict y in a linear model."""
    others = [k for k in range(x.shape[1]) if k not in kept]
    model = Stepwise(Gaussian(y, people := np.ones(len(y))), people, x[:, list(kept)])
    return sorted([*kept, *(others[k] for k in model.forward(x[:, others], most))])


@dataclass(frozen=True)
class Selected:
    """A model's terms and their fit. The free terms come first, and are not shrunk."""

    terms: tuple[Term, ...]
    coefficients: np.ndarray  # the intercept, then one per term
    precision: np.ndarray  # of their priors, in the terms' own units
    ridge: np.ndarray  # the same, as a penalty on a linear model's sum of squares
    free: int  # how many of the terms are plain effects, fitted in full
    curves: tuple[Term, ...]  # the curves and interactions that were found
    bic: float  # lower is better; it compares fits of one response
    gain: float  # by how much the curves lowered it
    thin: bool  # whether there were too few people for every main effect


def select_terms(
    likelihood: Likelihood,
    values: np.ndarray,
    people: np.ndarray,
    effects: Sequence[Term],
    kept: Collection[Term],
    min_cell_size: float = 1,
    curves: bool = True,
    people_per_term: float = PEOPLE_PER_TERM,
) -> Selected:
    """Fit a model from the main `effects`, among which those `kept` are never left out."""
    x = design(effects, values)[:, 1:]
    most = likelihood.size(people) / people_per_term - 1
    thin = len(effects) > most
    chosen = [k for k, term in enumerate(effects) if not thin or term in kept]
    others = [k for k, term in enumerate(effects) if thin and term not in kept]
    model = Stepwise(likelihood, people, x[:, chosen] if thin else x, min_cell_size)
    if others:
        chosen += [others[k] for k in model.forward(x[:, others], max(int(most) - len(chosen), 2))]
        others = sorted(set(others) - set(chosen))[-_MOST_SHRUNKEN:]
    found, before = list[Term](), model.working.log_likelihood
    if curves and effects:
        strongest = np.array(chosen, dtype=int)[np.argsort(-np.abs(model.beta[1:]), kind="stable")]
        searched = [k for k in [*strongest, *others[::-1]] if effects[k].within is None][:_SEARCHED]
        found = _curves(model, values, [effects[k] for k in searched], x[:, searched])
    gain = 2 * (model.working.log_likelihood - before) - len(found) * model.price
    room = max(most - len(chosen) - len(found), 1)
    shrunken = others if others and model.add_shrunken(x[:, others], room) else []
    terms = (*(effects[k] for k in chosen), *found, *(effects[k] for k in shrunken))
    precision = model.precision * np.r_[1, np.nan_to_num(model.scales, posinf=1) ** 2]
    ridge = precision * likelihood.mass.sum() / model.working.weights.sum()
    bic = (len(chosen) + len(found)) * model.price - 2 * model.working.log_likelihood
    return Selected(
        terms,
        model.coefficients,
        precision,
        ridge,
        len(chosen),
        tuple(found),
        bic,
        gain,
        bool(thin),
    )


def _curves(model: Stepwise, values: np.ndarray, effects: list[Term], x: np.ndarray) -> list[Term]:
    """Add squares, products and linear splines of the effects, whose columns are x."""
    z, centres, _ = model.standardized(x)
    centres = coarse(centres, x.std(axis=0))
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
    knots = coarse(knots, x.std(axis=0)[owners] / 2)
    hinges = model.standardized(np.maximum(x[:, owners] - knots, 0))[0]
    hinges -= z[:, owners] * (np.einsum("ij,ij->j", hinges, z[:, owners]) / len(z))

    found: list[Term] = []
    weights = model.working.weights
    floor = 1e-8 * weights.sum()
    spreads = weighted_gram(z * z, weights)[first, second] + floor
    lengths = weights @ (hinges * hinges) + floor
    while len(first) and len(found) < _MOST_CURVES:
        scores = model.working.scores
        # Rough score tests, without building every product, pick the few that are tried exactly.
        products = ((z.T * scores) @ z)[first, second] ** 2 / spreads
        bends = (scores @ hinges) ** 2 / lengths
        pairs, bent = (strongest_first(gains)[:_SHORTLIST] for gains in (products, bends))
        shortlist = [replace(centred[first[k]], times=centred[second[k]]) for k in pairs]
        shortlist += [replace(effects[owners[k]], shift=float(knots[k]), hinge=True) for k in bent]
        best = model.add_best(design(shortlist, values)[:, 1:], len(first) + len(knots))
        if best is None:
            break
        found.append(shortlist[best])
    return found
