"""Forward selection of a model's terms by the extended BIC (Chen and Chen 2008).

Every main effect is kept while there are five people for each, and fifteen for each beyond forty: a
long chain of overfitted models drifts. With fewer, main effects enter by forward selection, and the
others are shrunk by a ridge whose strength maximizes the marginal likelihood. Curves, point masses
and interactions always enter by forward selection. The criterion charges a term for the number of
candidates that it was chosen from, so noise seldom gets one in.
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pybridge.base.matrices import descending_order, weighted_gram
from pybridge.regression.likelihoods import Likelihood
from pybridge.regression.stepwise import Stepwise
from pybridge.table.design import SPIKE, Term, design, round_centres
from pybridge.table.distinct import SCALE_POINTS

PEOPLE_PER_TERM = 5
# In a model for weights, four events per term: a closer fit would give extreme weights.
PEOPLE_PER_WEIGHT_TERM = 16
_MANY_TERMS, _DEARER = 40, 3  # each main effect beyond so many needs so many times the people
_MAX_CURVES = 12  # curves and interactions in one model
_SEARCHED = 20  # main effects whose curves and products are candidates
_MOST_BENT = 3  # and further ones, for which a screen shows a bend
_SHORTLIST = 6  # of the products, and of the hinges, that are tried exactly at each step
_KNOTS = 5
UNSCREENED_TERMS = 200  # of up to so many main effects, a ridge takes all that were not chosen
MAX_RIDGE_TERMS = 100  # and of more, the latest so many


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


class TermSearch:
    """Selects main effects once, for a model of those alone and for one with curves."""

    def __init__(
        self,
        likelihood: Likelihood,
        values: np.ndarray,
        frequencies: np.ndarray,
        effects: Sequence[Term],
        kept: Collection[Term],
        min_cell_size: float = 1,
        people_per_term: float = PEOPLE_PER_TERM,
        screened_out: int = 0,
    ) -> None:
        """Those of the main `effects` that are `kept` are never left out.

        `screened_out` counts the further effects that a look at the response has ruled out.
        """
        self._values, self._effects = values, effects
        self._x = x = design(effects, values)[:, 1:]
        self._max_terms = likelihood.effective_size(frequencies) / people_per_term - 1
        count = len(effects) + screened_out
        needed = count + (_DEARER - 1) * max(count - _MANY_TERMS, 0)
        self._reduced = reduced = bool(needed > self._max_terms)
        chosen = [k for k, term in enumerate(effects) if not reduced or term in kept]
        others = sorted(set(range(len(effects))) - set(chosen))
        model = Stepwise(likelihood, frequencies, x[:, chosen] if reduced else x, min_cell_size)
        if others:
            most = max(int(self._max_terms) - len(chosen), 2)
            chosen += [others[k] for k in model.forward(x[:, others], most, screened_out)]
            others = sorted(set(others) - set(chosen))
            others = others[-MAX_RIDGE_TERMS:] if count > UNSCREENED_TERMS else others
        self._model, self._chosen, self._others = model, chosen, others

    @cached_property
    def linear(self) -> Selection:
        """The model of main effects."""
        return self._selection(copy(self._model), [])

    @cached_property
    def curved(self) -> Selection:
        """The model with any curves and interactions."""
        model, effects = copy(self._model), self._effects
        by_size = [self._chosen[k] for k in np.argsort(-np.abs(model.beta[1:]), kind="stable")]
        searched = [k for k in by_size + self._others[::-1] if effects[k].within is None]
        searched = searched[:_SEARCHED] + _bent(model, self._x, searched[_SEARCHED:])
        if not searched:
            return self.linear
        terms = [effects[k] for k in searched]
        found = _nonlinear_terms(model, self._values, terms, self._x[:, searched])
        return self._selection(model, found) if found else self.linear

    def _selection(self, model: Stepwise, found: list[Term]) -> Selection:
        """The model that has these curves, with a ridge on the effects that were not chosen."""
        effects, chosen, others = self._effects, self._chosen, self._others
        improvement = model.working.log_likelihood - self._model.working.log_likelihood
        gain = 2 * improvement - len(found) * model.term_penalty
        max_df = max(self._max_terms - len(chosen) - len(found), 1)
        shrunken = others if others and model.add_ridge(self._x[:, others], max_df) else []
        terms = (*(effects[k] for k in chosen), *found, *(effects[k] for k in shrunken))
        precision = model.precision * np.append(
            1, np.where(model.scales < np.inf, model.scales, 1) ** 2
        )
        ridge = precision * model.likelihood.weights.sum() / model.working.weights.sum()
        bic = (len(chosen) + len(found)) * model.term_penalty - 2 * model.working.log_likelihood
        free, curves = len(chosen), tuple(found)
        return Selection(
            terms, model.coefficients, precision, ridge, free, curves, bic, gain, self._reduced
        )


def _bent(model: Stepwise, x: np.ndarray, columns: list[int]) -> list[int]:
    """Those of these columns with a U shape, which has no slope to show it, by a score test."""
    if not columns:
        return []
    z, (_, scores, weights) = model.standardized(x[:, columns]).columns, model.working
    shares, away = weights / weights.sum(), np.minimum(np.abs(z), 2)
    away -= shares @ away
    away -= z * (shares @ (away * z) / (shares @ (z * z) + 1e-12))
    gains = (scores @ away) ** 2 / (weights @ (away * away) + 1e-3 * weights.sum())
    penalty = model.term_penalty + 2 * np.log(len(columns))
    return [columns[k] for k in descending_order(gains, _MOST_BENT) if gains[k] > penalty]


def _point_masses(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and the value of each point mass in sorted columns.

    A short scale's points are none. Splines fit those, and more candidates make every curve dearer.
    """
    span = int(SPIKE * len(ordered))
    begins = ordered[: len(ordered) - span] == ordered[span:]
    begins[1:] &= ordered[1 : len(begins)] != ordered[: len(begins) - 1]
    short = np.flatnonzero(ordered[-1] - ordered[0] < SCALE_POINTS)
    begins[:, short[(ordered[:, short] % 1 == 0).all(axis=0)]] = False
    rows, columns = np.nonzero(begins)
    return columns, ordered[rows, columns]


def _nonlinear_terms(
    model: Stepwise, values: np.ndarray, effects: list[Term], x: np.ndarray
) -> list[Term]:
    """Add squares, products, linear splines and point masses of the effects, with columns x."""
    z, centres, _ = model.standardized(x)
    centres = round_centres(centres, deviations := x.std(axis=0))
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
    knots = round_centres(knots, deviations[owners] / 2)
    columns, masses = _point_masses(ordered)
    owners, spikes = np.r_[owners, np.flatnonzero(number)[columns]], len(knots)
    knots = np.r_[knots, masses]
    pieces = x[:, owners] - knots
    pieces[:, spikes:] = pieces[:, spikes:] == 0
    hinges = model.standardized(np.maximum(pieces, 0))[0]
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
        pairs, hinged = (descending_order(gains, _SHORTLIST) for gains in (products, hinge_gains))
        shortlist = [replace(centred[first[k]], times=centred[second[k]]) for k in pairs]
        shortlist += [
            replace(effects[owners[k]], shift=float(knots[k]), hinge=k < spikes, spike=k >= spikes)
            for k in map(int, hinged)
        ]
        candidates = model.standardized(design(shortlist, values)[:, 1:])
        if (best := model.add_best(candidates, len(first) + len(knots))) is None:
            break
        found.append(shortlist[best])
    return found
