"""The regressions that a replica matches, and their influence functions.

A sample whose influence functions at the real estimate sum to zero has that estimate. These fits
are apart from `pybridge.analysis` because they are weighted, penalized and saved in the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document, VariableIndex
from pybridge.base.matrices import not_aliased, solve_scaled, weighted_gram
from pybridge.imputation.screening import without_leverage
from pybridge.regression.aliasing import nearly_collinear
from pybridge.regression.likelihoods import Binomial, Cox, Gaussian, Likelihood, Poisson, maximize
from pybridge.table.design import round_centres
from pybridge.table.formula import DesignColumn, Factor, formula_design
from pybridge.trial.schema import Schema

Family = Literal["linear", "logistic", "poisson", "cox"]
_LIKELIHOODS: dict[str, Callable[..., Likelihood]] = {
    "linear": Gaussian,
    "logistic": Binomial,
    "poisson": Poisson,
}
_MAX_PRIOR_SHARE = 0.05  # the prior's share of the information on a coefficient
_PRIOR_SCALE = 1 / 64  # of the usual weak prior's precision; it only keeps separation finite


class MatchedRegression(Document):
    """The specification of a complete-case regression."""

    name: str
    family: Family
    response: Factor
    columns: tuple[DesignColumn, ...]
    scores: tuple[float, ...] = ()  # what each level of the response counts as, if not its number
    subgroup: tuple[VariableIndex, float, float] | None = None  # above one value, up to another
    complete: bool = False  # fitted to the table without missing values

    def rows(self, schema: Schema, values: np.ndarray) -> "RegressionData":
        """The design matrix and response of a table's complete cases."""
        x = formula_design(schema.variables, self.columns, values)
        y = self.response.cells(schema.variables, values)
        if self.scores:
            codes = np.nan_to_num(values[:, self.response.variable], nan=-1).astype(int)
            y = np.array([*self.scores, np.nan])[codes]
        time = np.zeros(len(y))
        if self.family == "cox":
            time, y = y, schema.happened(values, self.response.variable)
        used = ~np.isnan(x.sum(axis=1) + y + time)
        if self.subgroup is not None:
            j, low, high = self.subgroup
            used &= (low < values[:, j]) & (values[:, j] <= high)
        return RegressionData(self.family, used, x[used], y[used], time[used])


@dataclass
class RegressionData:
    """A regression's design matrix and response. `time` is for a Cox model."""

    family: Family
    used: np.ndarray  # per person of the table
    x: np.ndarray
    y: np.ndarray
    time: np.ndarray

    def likelihood(self, weights: np.ndarray) -> Likelihood:
        """The likelihood of these rows, given a weight for each person of the table."""
        if self.family == "cox":
            return Cox(self.y, weights[self.used], self.time)
        return _LIKELIHOODS[self.family](self.y, weights[self.used])

    def dispersion(self, beta: np.ndarray) -> np.ndarray:
        """Each row's part in the dispersion: its squared (Pearson) residual, or else its event."""
        if self.family == "linear":
            return (self.y - self.x @ beta) ** 2
        if self.family == "poisson":
            mean = np.exp(np.clip(self.x @ beta, -20, 200))
            return (self.y - mean) ** 2 / mean
        return self.y


class RegressionTarget(Document):
    """A regression with its estimates in the real trial. Each array starts with the intercept."""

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
        """Whether there is separation, so that only the prior keeps a ratio finite."""
        prior_share = (self.precision * self.errors**2)[1:].max() * self.people
        return self.analysis.family != "linear" and bool(prior_share > _MAX_PRIOR_SHARE)

    def with_rounded_intercept(self) -> "RegressionTarget":
        """A copy that may be saved. Two exact intercepts could be differenced to one person."""
        spread = np.sqrt(self.dispersion) if self.analysis.family == "linear" else 1
        rounded = round_centres(self.coefficients[0], 2 * spread)
        return replace(self, coefficients=np.r_[rounded, self.coefficients[1:]])


def fit_target(
    analysis: MatchedRegression, schema: Schema, values: np.ndarray, weights: np.ndarray
) -> RegressionTarget | None:
    """Fit a regression to the real rows by weighted maximum likelihood, under a vague prior.

    Aliased columns, and those below the minimum cell size, are dropped. None if too little is left.
    """
    rows = analysis.rows(schema, values)
    people, likelihood = weights[rows.used], rows.likelihood(weights)
    if people.sum() < 2 * MIN_CELL_SIZE or np.ptp(rows.y + rows.time) == 0 or not rows.y.any():
        return None
    x = rows.x[:, 1:] - np.average(rows.x[:, 1:], axis=0, weights=people)
    common = (
        np.minimum(*(people @ (rows.x[:, 1:] != end) for end in (0, 1))) >= MIN_CELL_SIZE - 1e-9
    )
    gram = weighted_gram(x, people) * np.outer(common, common)
    kept = np.flatnonzero(not_aliased(gram, 1e-9 * gram.diagonal()))
    kept = kept[~nearly_collinear(x[:, kept], people)]
    # Nor may the reference level, or any cell of an interaction, be one or two people.
    indicators = kept[np.isin(rows.x[:, kept + 1], (0, 1)).all(axis=0)]
    arms = np.array([analysis.columns[k].variables == {schema.arm} for k in indicators], dtype=bool)
    if (weights == 1).all():
        kept = np.setdiff1d(
            kept, indicators[~without_leverage(x[:, indicators], arms, x[:, indicators[arms]])]
        )
    if not len(kept) or people.sum() < len(kept) + 1 + MIN_CELL_SIZE:
        return None
    analysis = replace(analysis, columns=tuple(analysis.columns[k] for k in kept))
    rows.x = rows.x[:, np.r_[0, kept + 1]]
    precision = likelihood.prior(rows.x) * _PRIOR_SCALE
    beta = maximize(likelihood, rows.x, precision)
    eta, dispersion = rows.x @ beta, float(np.average(rows.dispersion(beta), weights=people))
    information = likelihood.information(rows.x, eta, likelihood.at(eta).weights)
    variances = solve_scaled(information + np.diag(precision), np.eye(len(beta))).diagonal()
    if analysis.family in ("linear", "poisson"):
        variances = variances * people.sum() / (people.sum() - len(beta))
        variances *= dispersion if analysis.family == "poisson" else 1
    errors = np.sqrt(np.abs(variances)) + 1e-300
    return RegressionTarget(
        analysis, beta, errors, precision / weights.sum(), dispersion, float(weights.sum())
    )


@dataclass
class InfluenceFunction:
    """The empirical influence function (Hampel 1974) at the real estimate, in a weighted table."""

    real: RegressionTarget
    rows: RegressionData
    weights: np.ndarray  # per person; 0 for someone who is only a candidate

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The real slopes, with the intercept refitted to this table."""
        beta, x = self.real.coefficients, self.rows.x
        if self.rows.family == "cox" or not len(x):
            return beta
        offset, likelihood = x[:, 1:] @ beta[1:], self.rows.likelihood(self.weights)
        return np.r_[maximize(likelihood, x[:, :1], None, beta[:1], offset), beta[1:]]

    @cached_property
    def _scores_and_inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """Each person's score, and the inverse of the information per person."""
        real, x = self.real, self.rows.x
        likelihood, eta = self.rows.likelihood(self.weights), x @ self.coefficients
        if likelihood.linear:
            scores, information = (
                x * (self.rows.y - eta)[:, None],
                weighted_gram(x, likelihood.weights),
            )
        else:
            scores = likelihood.score_residuals(x, eta)
            information = likelihood.information(x, eta, likelihood.at(eta).weights)
        information = information / self.weights.sum() + np.diag(real.precision)
        return scores, solve_scaled(information, np.eye(len(information)))

    def of_coefficients(self, columns: list[int]) -> np.ndarray:
        """(columns, people). Its weighted mean is about the table's estimate less the real one."""
        (scores, inverse), real = self._scores_and_inverse, self.real
        influence = np.zeros((len(columns), len(self.weights)))
        influence[:, self.rows.used] = inverse[columns] @ scores.T
        return influence - (inverse[columns] @ (real.precision * self.coefficients))[:, None]

    def of_dispersion(self) -> np.ndarray:
        """Each person's influence on the dispersion."""
        influence, beta = np.zeros(len(self.weights)), self.coefficients
        if self.rows.family == "linear":  # at this table's own fit, which leaves less
            scores, inverse = self._scores_and_inverse
            beta = beta + inverse @ (self.weights[self.rows.used] @ scores) / self.weights.sum()
        influence[self.rows.used] = self.rows.dispersion(beta) - self.real.dispersion
        return influence
