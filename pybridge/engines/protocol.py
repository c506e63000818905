"""What an engine does: fit weighted regressions and run chained equations, on plain arrays.

Engines never see a user's names or labels. Columns are known by position, categories by code.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

Family = Literal["gaussian", "binomial", "poisson"]
# A user's imputer: `fit(observed, predictors, rng)` returns `model(new_predictors, rng)`.
OutsideModel = Callable[[np.ndarray, np.random.Generator], ArrayLike]
OutsideFit = Callable[[np.ndarray, np.ndarray, np.random.Generator], OutsideModel]

# A fit's warnings, worded alike on both engines. Any other warning of R's is passed on as it is.
NOT_CONVERGED = "the fit did not converge"
SEPARATED = "some fitted probabilities are numerically 0 or 1"
INFINITE = "a coefficient may be infinite"
# An imputation's event, which ends by naming the predictors.
LEFT_OUT = "left out of its model, in whole or in part, as constant or collinear there:"
RIDGE = "its predictors are nearly singular, so its coefficients are drawn with a ridge, as in mice"
SPLIT_TIES = (
    "has donors with equal predictors, whom OpenBLAS rounds unequally, so the numbers will differ "
    'from R\'s if it uses that library without options(matprod = "internal")'
)
BY_ROUNDING = "has an exact fit or a tie, which rounding settles: the numbers may differ from R's"
NOT_ORDINAL = "the proportional-odds fit failed at times, and a multinomial one stood in"


@dataclass(frozen=True)
class Fit:
    """A fitted regression with p design columns."""

    coefficients: np.ndarray  # (p,); NaN for a column that earlier ones determine
    covariance: np.ndarray  # (p, p), as R's vcov; NaN in the rows and columns of those
    deviance: float  # residual sum of squares for "gaussian"; -2 log partial likelihood for Cox
    residual_df: int  # rows of nonzero weight (for Cox, events) minus the rank
    iterations: int
    converged: bool
    warnings: tuple[str, ...] = ()
    nuisance: tuple[float, ...] = ()  # a negative binomial's theta, or an ordinal model's cuts


@dataclass(frozen=True)
class Imputer:
    """A univariate imputation method. The registry of them is `pybridge.imputation.imputers`."""

    name: str  # a bundled one has mice's name, by which the R engine calls it
    # The Python engine's "module:function", "" if only R has it, or a user's
    draw: str | OutsideFit
    kinds: tuple[str, ...]  # the kinds of column that it suits
    default_for: tuple[str, ...] = ()  # those of them for which mice chooses it
    named_only: tuple[str, ...] = ()  # those of them that it takes only in a column named for it
    exact: bool = False  # the engines agree in every cell, and not only in distribution
    new_values: bool = False  # it can give a number that no row has
    shifts: bool = False  # it applies a δ adjustment
    r_package: str | None = None  # what mice needs for it

    @property
    def outside(self) -> bool:
        """Whether it is a user's function."""
        return callable(self.draw)

    @property
    def only_in_r(self) -> bool:
        """Whether it is one of R's other methods, which the R engine passes through."""
        return not self.draw and self.name != "passive"


@dataclass(frozen=True)
class Passive:
    """Passive imputation: a column is computed from the current values of others."""

    parents: tuple[int, ...]
    compute: Callable[[np.ndarray], np.ndarray]  # from (rows, parents) to (rows,)


@dataclass(frozen=True)
class Chains:
    """A table of n rows and p columns, prepared for chained equations."""

    values: np.ndarray  # (n, p); NaN where missing; categories coded 0, 1, ...
    absent: np.ndarray  # (n, p) bool; a placeholder, left out of its own column's model
    levels: tuple[int, ...]  # per column, the number of categories; 0 for a number
    ordered: tuple[bool, ...]  # per column, whether the categories have an order
    imputers: tuple[Imputer | None, ...]  # per column; None for a complete one
    predictors: np.ndarray  # (p, p); column k predicts column j if [j, k] is not 0
    # Column -> (n,), added to each draw of "norm" or to the logit of "logreg", as by mice's mnar.*
    shifts: dict[int, np.ndarray] = field(default_factory=dict)
    # mice's controls. None stands for the missing cells, no row, and left to right.
    where: np.ndarray | None = None  # (n, p) bool
    ignore: np.ndarray | None = None  # (n,) bool
    visit: tuple[int, ...] | None = None  # every column that has an imputer, once or more
    bounds: dict[int, tuple[float, float]] = field(default_factory=dict)  # applied to each draw
    passive: dict[int, Passive] = field(default_factory=dict)
    donors: int = 5
    matchtype: int = 1
    as_mice: bool = False  # predictors are dropped by mice's rule, and not by `independent`
    # Column -> each level's place in its own model, where that is not the order of the codes.
    sorted_as: dict[int, np.ndarray] = field(default_factory=dict)
    stream: np.ndarray | None = None  # an earlier run's, to go on from in place of the seed
    start: dict[int, np.ndarray] | None = None  # an earlier run's cells, likewise

    @cached_property
    def imputed(self) -> np.ndarray:
        """The cells to impute, (n, p)."""
        return np.isnan(self.values) if self.where is None else self.where

    @cached_property
    def sequence(self) -> tuple[int, ...]:
        """The columns that each iteration visits, in order."""
        return self.visit or tuple(j for j, imputer in enumerate(self.imputers) if imputer)


@dataclass(frozen=True)
class Event:
    """Something that an engine did on its own while imputing: a row of mice's `loggedEvents`."""

    column: int | None
    message: str
    others: tuple[int, ...] = ()  # the columns that the message ends by naming


@dataclass(frozen=True)
class Draws:
    """The imputed values of m tables."""

    cells: dict[int, np.ndarray]  # column -> (m, its imputed cells in row order)
    events: tuple[Event, ...] = ()
    # Column -> (2, iterations, m): the mean and the variance of each chain's imputed values.
    moments: dict[int, np.ndarray] = field(default_factory=dict)
    stream: np.ndarray | None = None  # where the random stream stopped: R's `.Random.seed[-1]`


class Engine(Protocol):
    """The R engine and the Python engine. Given the same arguments they give the same numbers."""

    name: str

    def glm(
        self,
        x: np.ndarray,
        y: np.ndarray,
        family: Family,
        weights: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> Fit:
        """R's `lm` or `glm` on the design `x`, which holds its own intercept.

        A binomial `y` is 0 or 1. A weighted binomial fit is quasibinomial.
        """

    def cox(
        self,
        x: np.ndarray,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray | None = None,
        robust: bool = False,
        strata: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> Fit:
        """R's `coxph` with Efron's ties, on a design without an intercept.

        Rows with the same number in `strata` share a baseline hazard.
        """

    def negative_binomial(
        self, x: np.ndarray, y: np.ndarray, offset: np.ndarray, weights: np.ndarray | None = None
    ) -> Fit:
        """`MASS::glm.nb`, or the Poisson fit and an infinite theta without overdispersion."""

    def proportional_odds(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> Fit:
        """`MASS::polr`, on a design without an intercept and codes 0, 1, ... that all occur."""

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        """mice's chained equations."""
