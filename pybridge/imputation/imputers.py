"""The registry of imputers, mice's univariate imputation methods, and the choice for each column.

An imputer from outside is a function `f(observed, predictors, new_predictors, rng)`:

- `observed` (n,) holds the column's observed values in its own units, or its levels' codes.
- `predictors` (n, p) and `new_predictors` (k, p) are the design, without an intercept, of the rows
  with a value and of those without. Numbers may be rescaled; categories are contrasts. p may be 0.
- `rng` is a NumPy generator that follows from the seed.

It returns the k imputed values. An attribute `f.kinds` may list the kinds of column that it suits.
Without one, it imputes the numbers and dates, and any other column for which it is named.
A scikit-learn estimator is an imputer too; see `pybridge.imputation.estimator_imputers`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from pybridge.base.errors import InputError, MethodError, listing, refuse, suggest
from pybridge.base.registry import Registry
from pybridge.engines.protocol import Imputer, OutsideModel
from pybridge.table.column import Column


@runtime_checkable
class ScikitEstimator(Protocol):
    """A scikit-learn regressor or classifier."""

    fit: Callable[..., Any]
    predict: Callable[..., Any]


ImputerFunction = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], ArrayLike]
ImputerLike = str | ImputerFunction | ScikitEstimator | Imputer
# None for the defaults, an imputer for every column that it suits, or one for each of some columns.
Imputers = ImputerLike | Mapping[str, ImputerLike] | None

_NUMBERS = ("continuous", "count", "date")
_CATEGORIES = ("binary", "categorical", "ordinal")
_ANY = _NUMBERS + _CATEGORIES
_IN = "pybridge.engines.python."

PMM = Imputer("pmm", _IN + "predictive_mean_matching:pmm", _ANY, default_for=_NUMBERS, exact=True)
NORM = Imputer(
    "norm", _IN + "regression_imputers:norm", _NUMBERS, exact=True, shifts=True, new_values=True
)
LOGREG = Imputer(
    "logreg",
    _IN + "regression_imputers:logreg",
    ("binary",),
    default_for=("binary",),
    exact=True,
    shifts=True,
)
POLYREG = Imputer(
    "polyreg", _IN + "categories:polyreg", _CATEGORIES, default_for=("categorical",), exact=True
)
POLR = Imputer(
    "polr", _IN + "categories:polr", ("binary", "ordinal"), default_for=("ordinal",), exact=True
)
CART = Imputer("cart", _IN + "tree_imputers:cart", _ANY, r_package="rpart")
RF = Imputer("rf", _IN + "tree_imputers:rf", _ANY, r_package="ranger")
SAMPLE = Imputer("sample", _IN + "regression_imputers:random_sample", _ANY, exact=True)
LOGREG_BOOT = Imputer(
    "logreg.boot", _IN + "regression_imputers:logreg_boot", ("binary",), exact=True
)
_LINEAR = tuple(
    Imputer(
        name,
        _IN + f"regression_imputers:{name.replace('.', '_')}",
        _NUMBERS,
        exact=True,
        new_values=True,
    )
    for name in ("norm.nob", "norm.boot", "norm.predict", "mean")
)
BUNDLED_IMPUTERS = (PMM, NORM, LOGREG, POLYREG, POLR, CART, RF, SAMPLE, LOGREG_BOOT, *_LINEAR)
# Not one of mice's: an analysis's default for a number after baseline.
LRD = Imputer("lrd", _IN + "local_residuals:lrd", _NUMBERS, exact=True, new_values=True)
PASSIVE = Imputer("passive", "", _ANY, exact=True)  # chosen by a formula, and not by name


def _from_function(name: str, function: Any) -> Imputer:
    if isinstance(function, Imputer):
        return function
    if isinstance(function, ScikitEstimator):
        from pybridge.imputation.estimator_imputers import classifies, fit_estimator

        suits = _CATEGORIES if classifies(function) else _NUMBERS
        return Imputer(name, partial(fit_estimator, function), suits)
    if not callable(function):
        raise InputError(
            "An imputer is a name, a scikit-learn estimator or a function "
            f"f(observed, predictors, new_predictors, rng), not a {type(function).__name__}."
        )
    kinds = getattr(function, "kinds", _ANY)
    kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    if unknown := [kind for kind in kinds if kind not in _ANY]:
        raise InputError(
            f"The imputer {name!r} lists {listing(unknown)} among its `kinds`. "
            f"Choose from {listing(_ANY)}."
        )
    named_only = () if hasattr(function, "kinds") else _CATEGORIES
    fit = partial(_deferred, function)
    return Imputer(name, fit, kinds, named_only=named_only, new_values=True)


def _deferred(
    function: ImputerFunction, observed: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> OutsideModel:
    return partial(_call, function, observed, x)


def _call(
    function: ImputerFunction, y: np.ndarray, x: np.ndarray, new: np.ndarray, rng: Any
) -> ArrayLike:
    return function(y.copy(), x.copy(), new, rng)


def passed_through(method: str) -> Imputer:
    """One of R's other methods, such as "2l.pan", which only the R engine runs."""
    return Imputer(method, "", _ANY, new_values=True)


IMPUTERS = Registry[Imputer]("imputer", {one.name: one for one in BUNDLED_IMPUTERS}, _from_function)
_DEFAULTS = {kind: imputer for imputer in BUNDLED_IMPUTERS for kind in imputer.default_for}


def choose_imputers(columns: Sequence[Column], wanted: Imputers) -> list[Imputer]:
    """Each column's imputer: the one wanted for it or for its `group`, or else mice's default."""
    kinds = ["binary" if len(column.levels) == 2 else column.kind for column in columns]
    chosen = [_DEFAULTS[kind] for kind in kinds]
    if wanted is None:
        return chosen
    if not isinstance(wanted, Mapping):
        one = IMPUTERS.resolve(wanted)
        suits = set(one.kinds) - set(one.named_only)
        return [one if k in suits else default for k, default in zip(kinds, chosen, strict=True)]

    known = dict.fromkeys(name for column in columns for name in (column.group, column.name))
    problems = [
        f"There is no column {name!r} to impute. {suggest(name, known)}"
        for name in wanted
        if name not in known
    ]
    for j, column in enumerate(columns):
        chosen[j] = IMPUTERS.resolve(wanted.get(column.name, wanted.get(column.group, chosen[j])))
        if kinds[j] not in chosen[j].kinds:
            able = [imputer.name for imputer in BUNDLED_IMPUTERS if kinds[j] in imputer.kinds]
            problems.append(
                f"{chosen[j].name} cannot impute the {kinds[j]} column {column.group!r}. "
                f"Use {' or '.join(able)}."
            )
    refuse(list(dict.fromkeys(problems)))
    return chosen


def imputer_names(wanted: Imputers) -> str | dict[str, str] | None:
    """The choice with each function as its name, which is how a saved model records it."""
    if isinstance(wanted, Mapping):
        return {column: IMPUTERS.resolve(imputer).name for column, imputer in wanted.items()}
    return None if wanted is None else IMPUTERS.resolve(wanted).name


def fit_checked(
    imputer: Imputer, column: Column, observed: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> OutsideModel:
    """Fit an outside imputer. Its model refuses anything but a valid value for each cell."""
    assert callable(imputer.draw)
    with _blaming(imputer, column):
        return partial(_draw_checked, imputer, column, observed, imputer.draw(observed, x, rng))


@contextmanager
def _blaming(imputer: Imputer, column: Column) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        how = " A function is called as f(observed, predictors, new_predictors, rng)."
        raise MethodError(
            f"The imputer {imputer.name!r} failed on {column.name!r}: {type(error).__name__}: "
            f"{error}.{how * imputer.new_values}"
        ) from error


def _draw_checked(
    imputer: Imputer,
    column: Column,
    observed: np.ndarray,
    model: OutsideModel,
    new_predictors: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    who, count = f"The imputer {imputer.name!r}", len(new_predictors)
    with _blaming(imputer, column):
        values = np.asarray(returned := model(new_predictors, rng))
    if values.shape != (count,) or values.dtype.kind not in "biuf":
        raise MethodError(
            f"{who} must return one number for each of the {count} missing values of "
            f"{column.name!r}, and returned a {type(returned).__name__} of shape {values.shape} "
            f"and type {values.dtype}."
        )
    valid = np.isin(values, observed) if column.discrete else np.isfinite(values)
    if not valid.all():
        need = "the code of an observed level" if column.discrete else "a finite number"
        raise MethodError(
            f"{who} returned {values[~valid][0]:g} for {column.name!r}, which is not {need}."
        )
    return values.astype(float)
