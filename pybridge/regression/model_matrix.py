"""A formula's design matrix, with the contrasts, order and names of R's `model.matrix`."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from pybridge.base.errors import InputError
from pybridge.engines.predictors import contrasts
from pybridge.regression.model_frame import level_name
from pybridge.table.expression_values import Labels, Value
from pybridge.table.formula_syntax import MAX_COLUMNS, contrasted

INTERCEPT = "(Intercept)"


def model_matrix(
    terms: Sequence[Sequence[str]], intercept: bool, values: Mapping[str, Value], rows: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The columns' names and their values in these rows, from the value of each variable.

    Levels that the rows lack are dropped. Without an intercept, the first factor keeps all levels.
    """
    names, columns = [INTERCEPT] * intercept, [np.ones(len(rows))] * intercept
    for k, term in enumerate(terms):
        parts = []
        for variable in term:
            value = values[variable]
            if isinstance(value, Labels):
                reduced, intercept = intercept and contrasted(term, variable, terms[:k]), True
                parts.append(_coded(variable, value, rows, reduced))
            elif value.ndim == 1 or value.shape[1] == 1:
                parts.append([(variable, value[rows].ravel())])
            else:
                parts.append([(f"{variable}{j}", x) for j, x in enumerate(value[rows].T, 1)])
        _check_size(len(names) + math.prod(map(len, parts)))
        for chosen in itertools.product(*parts[::-1]):  # the first variable changes fastest
            names.append(":".join(name for name, _ in chosen[::-1]))
            columns.append(np.prod([cells for _, cells in chosen], axis=0))
    return names, np.reshape(columns, (len(names), len(rows))).T


def _coded(
    variable: str, factor: Labels, rows: np.ndarray, reduced: bool
) -> list[tuple[str, np.ndarray]]:
    """A factor's treatment contrasts, or polynomial ones if it is ordered, or all indicators."""
    present, codes = np.unique(factor.codes[rows].astype(int), return_inverse=True)
    if len(present) < 2:
        raise InputError(f"{variable} has only one level in the rows analysed. Leave it out.")
    _check_size(len(present) - 1)
    suffixes = [level_name(factor.levels[code]) for code in present]
    if factor.ordered and reduced:
        suffixes = ["", ".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(present)))]
    coding = contrasts(len(present), factor.ordered) if reduced else np.eye(len(present))
    named = zip(suffixes[reduced:], coding.T, strict=False)
    return [(variable + suffix, column[codes]) for suffix, column in named]


def _check_size(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"there are over {MAX_COLUMNS:,} coefficients. Leave out an interaction, or a factor "
            "with many levels, such as an id."
        )
