"""The registry of imputers, mice's univariate imputation methods, and the choice for each column.

An imputer from outside is a function `f(observed, predictors, new_predictors, rng)`:

- `observed` (n,) holds the column's observed values in its own units, or its levels' codes.
- `predictors` (n, p) and `new_predictors` (k, p) are the design, without an intercept, of the rows
  with a value and of those without. Numbers are rescaled, and categories are contrasts. p may be 0.
- `rng` is a NumPy generator that follows from the seed.

It returns the k imputed values. An attribute `f.kinds` may list the kinds of column that it suits.
Without one, it imputes the numbers and dates, and any other column for which it is named.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, MethodError, listing, refuse, suggest
from pybridge.base.registry import Registry
from pybridge.engines.protocol import Imputer, ImputerFunction
from pybridge.table.column import Column

ImputerLike = str | ImputerFunction | Imputer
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
POLYREG = Imputer("polyreg", _IN + "categories:polyreg", _CATEGORIES, default_for=("categorical",))
POLR = Imputer("polr", _IN + "categories:polr", ("binary", "ordinal"), default_for=("ordinal",))
CART = Imputer("cart", _IN + "tree_imputers:cart", _ANY, r_package="rpart")
RF = Imputer("rf", _IN + "tree_imputers:rf", _ANY, r_package="ranger")
BUNDLED_IMPUTERS = (PMM, NORM, LOGREG, POLYREG, POLR, CART, RF)
# Not offered by name: it stands in for the others where a column has no predictor.
SAMPLE = Imputer("sample", _IN + "regression_imputers:sample", _ANY)


def _from_function(name: str, function: Any) -> Imputer:
    if isinstance(function, Imputer):
        return function
    if not callable(function):
        raise InputError(
            "An imputer is a name, or a function f(observed, predictors, new_predictors, rng), "
            f"not a {type(function).__name__}."
        )
    kinds = getattr(function, "kinds", _ANY)
    kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    if unknown := [kind for kind in kinds if kind not in _ANY]:
        raise InputError(
            f"The imputer {name!r} lists {listing(unknown)} among its `kinds`. "
            f"Choose from {listing(_ANY)}."
        )
    named_only = () if hasattr(function, "kinds") else _CATEGORIES
    return Imputer(name, function, kinds, named_only=named_only, new_values=True)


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


def call_checked(
    imputer: Imputer,
    column: Column,
    observed: np.ndarray,
    predictors: np.ndarray,
    new_predictors: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Call an outside imputer, and refuse anything but a valid value for each missing cell."""
    assert callable(imputer.draw)
    who, count = f"The imputer {imputer.name!r}", len(new_predictors)
    try:
        returned = imputer.draw(observed.copy(), predictors, new_predictors, rng)
        values = np.asarray(returned)
    except Exception as error:
        raise MethodError(
            f"{who} failed on {column.name!r}: {type(error).__name__}: {error}. It is called as "
            "f(observed, predictors, new_predictors, rng)."
        ) from error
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
