"""A predictor matrix as the user states it, or as mice's `quickpred` chooses it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.base.matrices import correlations
from pybridge.table.table import Table, named_columns

Predictors: TypeAlias = str | pd.DataFrame | np.ndarray | Mapping[Any, Sequence[Any]] | None

CLUSTER = -2  # mice's code for the column that names a multilevel method's clusters


def predictor_matrix(table: Table, order: Sequence[int], given: Predictors) -> np.ndarray | None:
    """mice's codes, with a row per target. A target that is not named keeps every predictor."""
    if given is None:
        return None
    if isinstance(given, str):
        if given != "quickpred":
            raise InputError(
                f"`predictors` must be 'quickpred', a matrix or a dict, not {given!r}."
            )
        return quick_predictors(table)
    matrix = np.ones((len(order), len(order)), dtype=int)
    if isinstance(given, np.ndarray):
        if given.shape != matrix.shape:
            raise InputError(f"`predictors` has the shape {given.shape}, not {matrix.shape}.")
        matrix[np.ix_(order, order)] = _codes(given)
    elif isinstance(given, pd.DataFrame):
        targets, sources = (_expanded(table, names) for names in given.axes)
        matrix[targets[0]] = 0
        matrix[np.ix_(targets[0], sources[0])] = _codes(given)[np.ix_(targets[1], sources[1])]
    else:
        for target, names in given.items():
            if isinstance(names, str) or not isinstance(names, Collection):
                raise InputError(f"The predictors of {target!r} must be a list of columns.")
            chosen = np.isin(np.arange(len(order)), named_columns(table, names, "predictors"))
            matrix[named_columns(table, [target], "predictors")] = chosen
    np.fill_diagonal(matrix, 0)
    return matrix


def _expanded(table: Table, names: pd.Index) -> tuple[list[int], list[int]]:
    """The columns that these names stand for, and the position of each one's name."""
    found = [named_columns(table, [name], "predictors") for name in names]
    return [j for js in found for j in js], [k for k, js in enumerate(found) for _ in js]


def _codes(given: pd.DataFrame | np.ndarray) -> np.ndarray:
    cells = np.asarray(given)
    if pd.isna(cells).any() or not np.isin(cells, range(-3, 5)).all():
        raise InputError(
            "A predictor matrix holds 0 and 1, or mice's codes for multilevel methods."
        )
    return cells.astype(int)


def quick_predictors(
    table: Table,
    min_correlation: float = 0.1,
    min_usable: float = 0.0,
    include: Collection[int] = (),
    exclude: Collection[int] = (),
) -> np.ndarray:
    """The selection of van Buuren, Boshuizen and Knook (1999), as mice's `quickpred` makes it.

    A column predicts a target if it correlates with the target's values or with their being
    missing, and is observed in a large enough share of the rows in which the target is missing.
    """
    values, missing = table.values.T, table.missing.T.astype(float)
    strength = np.fmax(np.abs(correlations(values, values)), np.abs(correlations(missing, values)))
    counts = missing.sum(axis=1, keepdims=True)
    usable = missing @ ~np.isnan(table.values) / np.maximum(counts, 1)
    matrix = (strength > min_correlation) & (usable >= min_usable)
    matrix[:, list(exclude)], matrix[:, list(include)] = False, True
    np.fill_diagonal(matrix, False)
    return (matrix & (counts > 0)).astype(int)
