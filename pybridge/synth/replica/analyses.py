"""A regression of the real trial, as a model stores it, and each person's influence on it.

People whose influence functions at the real estimate sum to zero have that estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document, VariableIndex
from pybridge.base.matrices import solve_scaled, undetermined
from pybridge.imputation.screening import without_leverage
from pybridge.regression.aliasing import near_copies
from pybridge.regression.likelihoods import Binomial, Cox, Gaussian, Likelihood, Poisson, maximize
from pybridge.table.design import coarse
from pybridge.table.formula import DesignColumn, Factor, formula_design
from pybridge.trial.schema import Schema

Family = Literal["linear", "logistic", "poisson", "cox"]
_LIKELIHOODS: dict[str, Callable[..., Likelihood]] = {
    "linear": Gaussian,
    "logistic": Binomial,
    "poisson": Poisson,
}
_BY_PRIOR = 0.05  # the prior's share of the information on a coefficient
_VAGUE = 1 / 64  # of the usual weak prior's precision; it only keeps separation finite


class MatchedRegression(Document):
    """A regression on the people who have all its variables."""

    name: str
    family: Family
    response: Factor
    columns: tuple[DesignColumn, ...]
    scores: tuple[float, ...] = ()  # what each level of the response counts as, if not its number
    subgroup: tuple[VariableIndex, float, float] | None = None  # above one value, up to another
    complete: bool = False  # of the table without gaps

    def rows(self, schema: Schema, values: np.ndarray) -> "Rows":
        """What it takes of a table."""
        x, y = formula_design(schema, self.columns, values), self.response.cells(schema, values)
        if self.scores:
            codes = np.nan_to_num(values[:, self.response.variable], nan=-1).astype(int)
            y = np.array([*self.scores, np.nan])[codes]
        time, y = (y, schema.happened(values)) if self.family == "cox" else (np.zeros(len(y)), y)
        used = ~np.isnan(x.sum(axis=1) + y + time)
        if self.subgroup is not None:
            j, low, high = self.subgroup
            used &= (low < values[:, j]) & (values[:, j] <= high)
        return Rows(self.family, used, x[used], y[used], time[used])


@dataclass
class Rows:
    """An analysis's design and response."""

    family: Family
    used: np.ndarray  # per person of the table
    x: np.ndarray
    y: np.ndarray
    time: np.ndarray

    def likelihood(self, mass: np.ndarray) -> Likelihood:
        """Of these rows, weighted by the table's `mass`."""
        if self.family == "cox":
            return Cox(self.y, mass[self.used], self.time)
        return _LIKELIHOODS[self.family](self.y, mass[self.used])

    def dispersion(self, beta: np.ndarray) -> np.ndarray:
        """What decides the standard errors: squared (Pearson) residuals, or else events."""
        if self.family == "linear":
            return (self.y - self.x @ beta) ** 2
        if self.family == "poisson":
            mean = np.exp(np.clip(self.x @ beta, -20, 200))
            return (self.y - mean) ** 2 / mean
        return self.y


class Estimated(Document):
    """An analysis with its result. Each array starts with the intercept."""

    analysis: MatchedRegression
    coefficients: np.ndarray
    errors: np.ndarray
    precision: np.ndarray  # of the prior, per person of the table
    dispersion: float
    people: float  # in the table

    def __post_init__(self) -> None:
        shapes = {x.shape for x in (self.coefficients, self.errors, self.precision)}
        if shapes != {(len(self.analysis.columns) + 1,)}:
            raise ValueError("Expected one coefficient per column")

    @property
    def separated(self) -> bool:
        """Whether only the prior keeps a ratio finite, as when an arm has no event."""
        pull = (self.precision * self.errors**2)[1:].max() * self.people
        return self.analysis.family != "linear" and bool(pull > _BY_PRIOR)

    @property
    def released(self) -> "Estimated":
        """With a rough intercept. An exact one is a mean, of people who may differ by only one."""
        spread = np.sqrt(self.dispersion) if self.analysis.family == "linear" else 1
        rough = coarse(self.coefficients[0], 2 * spread)
        return replace(self, coefficients=np.r_[rough, self.coefficients[1:]])


def estimate(
    analysis: MatchedRegression, schema: Schema, values: np.ndarray, mass: np.ndarray
) -> Estimated | None:
    """Fit the real rows, without any column that others determine or few people have."""
    rows = analysis.rows(schema, values)
    people, likelihood = mass[rows.used], rows.likelihood(mass)
    if people.sum() < 2 * MIN_CELL_SIZE or np.ptp(rows.y + rows.time) == 0 or not rows.y.any():
        return None
    x = rows.x[:, 1:] - np.average(rows.x[:, 1:], axis=0, weights=people)
    apart = np.minimum(*(people @ (rows.x[:, 1:] != end) for end in (0, 1))) >= MIN_CELL_SIZE - 1e-9
    gram = (x.T * people) @ x * np.outer(apart, apart)
    kept = np.flatnonzero(undetermined(gram, 1e-9 * gram.diagonal()))
    kept = kept[~near_copies(x[:, kept], people)]
    # Nor may the reference level, or any cell of an interaction, be one or two people.
    steps = kept[np.isin(rows.x[:, kept + 1], (0, 1)).all(axis=0)]
    arms = np.array([analysis.columns[k].variables == {schema.arm} for k in steps], dtype=bool)
    if (mass == 1).all():
        kept = np.setdiff1d(kept, steps[~without_leverage(x[:, steps], arms, x[:, steps[arms]])])
    if not len(kept) or people.sum() < len(kept) + 1 + MIN_CELL_SIZE:
        return None
    analysis = replace(analysis, columns=tuple(analysis.columns[k] for k in kept))
    rows.x = rows.x[:, np.r_[0, kept + 1]]
    precision = likelihood.prior(rows.x) * _VAGUE
    beta = maximize(likelihood, rows.x, precision)
    eta, dispersion = rows.x @ beta, float(np.average(rows.dispersion(beta), weights=people))
    information = likelihood.information(rows.x, eta, likelihood.at(eta).weights)
    variances = solve_scaled(information + np.diag(precision), np.eye(len(beta))).diagonal()
    if analysis.family in ("linear", "poisson"):
        variances = variances * people.sum() / (people.sum() - len(beta))
        variances *= dispersion if analysis.family == "poisson" else 1
    errors = np.sqrt(np.abs(variances)) + 1e-300
    return Estimated(analysis, beta, errors, precision / mass.sum(), dispersion, float(mass.sum()))


@dataclass
class Influence:
    """Each person's pull on an estimate, away from the real one, in a table with these weights."""

    real: Estimated
    rows: Rows
    mass: np.ndarray  # per person; 0 for someone who is only a candidate

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The real slopes, with the intercept that suits these people."""
        beta, x = self.real.coefficients, self.rows.x
        if self.rows.family == "cox" or not len(x):
            return beta
        offset, likelihood = x[:, 1:] @ beta[1:], self.rows.likelihood(self.mass)
        return np.r_[maximize(likelihood, x[:, :1], None, beta[:1], offset), beta[1:]]

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each person's score, and the inverse of the information per person."""
        real, x = self.real, self.rows.x
        likelihood, eta = self.rows.likelihood(self.mass), x @ self.coefficients
        if likelihood.linear:
            scores, information = x * (self.rows.y - eta)[:, None], (x.T * likelihood.mass) @ x
        else:
            scores = likelihood.score_residuals(x, eta)
            information = likelihood.information(x, eta, likelihood.at(eta).weights)
        information = information / self.mass.sum() + np.diag(real.precision)
        return scores, solve_scaled(information, np.eye(len(information)))

    def of(self, columns: list[int]) -> np.ndarray:
        """(columns, people). Its weighted mean is about the table's estimate less the real one."""
        (scores, inverse), real = self._parts, self.real
        pulls = np.zeros((len(columns), len(self.mass)))
        pulls[:, self.rows.used] = inverse[columns] @ scores.T
        return pulls - (inverse[columns] @ (real.precision * self.coefficients))[:, None]

    def of_dispersion(self) -> np.ndarray:
        """The same for the dispersion."""
        pulls = np.zeros(len(self.mass))
        pulls[self.rows.used] = self.rows.dispersion(self.coefficients) - self.real.dispersion
        return pulls
