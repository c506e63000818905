"""mice's controls: from what a user writes, by column name, to checked arrays by position."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pybridge.base.errors import InputError, choose, listing, refuse, suggest
from pybridge.imputation.imputers import IMPUTERS, Imputers, passed_through
from pybridge.imputation.predictor_matrix import Predictors, predictor_matrix
from pybridge.table.expressions import Expression, parse
from pybridge.table.table import Table, named_columns

Rows = str | ArrayLike  # a condition, or True or False for each row
Where: TypeAlias = pd.DataFrame | np.ndarray | Mapping[Any, Rows]
Bounds = Mapping[Any, Sequence[float | None]]


@dataclass(frozen=True)
class Controls:
    """How to impute a table of n rows and p columns. None stands for mice's default."""

    predictors: np.ndarray | None = None  # (p, p), with mice's codes; a row per target
    visit: tuple[int, ...] | None = None
    where: np.ndarray | None = None  # (n, p) bool
    ignore: np.ndarray | None = None  # (n,) bool
    passive: dict[int, Expression] = field(default_factory=dict)
    left: frozenset[int] = frozenset()  # the columns that are not imputed
    bounds: dict[int, tuple[float, float]] = field(default_factory=dict)
    by: int | None = None
    donors: int = 5
    matchtype: int = 1
    plain: bool = False  # follow mice even where it fails
    keep_rules: bool = False  # those found in a table with no spec, even where mice succeeds
    r_methods: bool = False  # some imputer is passed through to R

    @property
    def design_the_models(self) -> bool:
        """Whether they say what is modelled, and from what, in place of a trial's own set-up."""
        given = (self.predictors, self.visit, self.where, self.ignore)
        chosen = self.passive or self.left or self.plain or self.r_methods
        return any(control is not None for control in given) or bool(chosen)

    def of_rows(self, rows: np.ndarray) -> "Controls":
        """The same controls for a part of the table."""
        where, ignore = (None if x is None else x[rows] for x in (self.where, self.ignore))
        return replace(self, where=where, ignore=ignore)


def read_controls(
    table: Table,
    order: Sequence[int],
    index: Callable[[], pd.Index | None],
    has_r_method: Callable[[str], bool] | None,
    *,
    iterations: int,
    imputers: Imputers,
    predictors: Predictors,
    visit: str | Sequence[Any] | None,
    where: Where | None,
    ignore: Any,
    bounds: Bounds | None,
    by: Any,
    donors: int,
    matchtype: int,
    plain: bool,
    keep_rules: bool,
) -> tuple[Imputers, Controls]:
    """The imputers that draw, and all else as `Controls`. The options are `pybridge.impute`'s.

    `order` gives the columns from left to right, and `index()` the labels of the rows.
    """
    refuse(
        [f"donors must be 1 or more, not {donors}."] * (donors < 1)
        + ["`plain` follows mice, which keeps no rule. Choose one."] * bool(plain and keep_rules)
        + [f"matchtype must be 0, 1 or 2, not {matchtype}."] * (matchtype not in (0, 1, 2))
    )
    rows = partial(_rows, table, index)
    cells = None if where is None else _where(table, order, rows, where)
    matrix = predictor_matrix(table, order, predictors)
    sequence = _visit(table, order, visit, table.missing if cells is None else cells)
    if sequence and isinstance(visit, str) and visit == "monotone" and iterations == 1:
        place = np.argsort(sequence)  # as in mice, only earlier columns then predict
        matrix = (1 if matrix is None else matrix) * (place[:, None] > place)
    imputers, passive, left, r_methods = _methods(table, imputers, has_r_method)
    return imputers, Controls(
        predictors=matrix,
        visit=sequence,
        where=cells,
        ignore=None if ignore is None else rows(ignore, "ignore"),
        passive=passive,
        left=frozenset(left),
        bounds=_bounds(table, bounds or {}),
        by=None if by is None else _by(table, by),
        donors=min(int(donors), len(table)),
        matchtype=int(matchtype),
        plain=bool(plain),
        keep_rules=bool(keep_rules),
        r_methods=r_methods,
    )


def _methods(
    table: Table, imputers: Imputers, has_r_method: Callable[[str], bool] | None
) -> tuple[Imputers, dict[int, Expression], list[int], bool]:
    """The imputers without the formulas and the blanks; those; and whether R has to run any."""
    through = []

    def resolved(imputer: Any) -> Any:
        if not isinstance(imputer, str) or imputer in IMPUTERS:
            return imputer
        if has_r_method is None or not has_r_method(imputer):
            more = "R has none either." if has_r_method else "The R engine has mice's others."
            raise InputError(
                f"There is no imputer {imputer!r}. {suggest(imputer, IMPUTERS)} {more}"
            )
        through.append(imputer)
        return passed_through(imputer)

    if not isinstance(imputers, Mapping):
        return resolved(imputers), {}, [], bool(through)
    drawing, passive, left = {}, {}, []
    for name, imputer in imputers.items():
        if imputer is None or (isinstance(imputer, str) and not imputer.strip()):
            left += named_columns(table, [name], "imputers")
        elif isinstance(imputer, str) and imputer.lstrip().startswith("~"):
            j, formula = table.index(str(name)), parse(imputer.lstrip()[1:].strip())
            formula.check(table.columns)
            formula.cells(table.columns[j], table.columns, table.values[:0])
            if str(name) in formula.names:
                raise InputError(f"The formula for {name!r} must not read that column itself.")
            passive[j] = formula
        else:
            drawing[str(name)] = resolved(imputer)
    return drawing, passive, left, bool(through)


def _rows(table: Table, index: Callable[[], pd.Index | None], given: Rows, option: str) -> Any:
    """A mask of rows. A Series is aligned by its index."""
    if isinstance(given, str):
        condition = parse(given)
        condition.check(table.columns, condition=True)
        return condition.evaluate(table.columns, table.values) == 1
    labels = index() if isinstance(given, pd.Series) else None
    if isinstance(given, pd.Series) and labels is not None and not given.index.equals(labels):
        if not given.index.is_unique or not labels.isin(given.index).all():
            raise InputError(f"`{option}` has another index than the table. Give it the table's.")
        given = given.reindex(labels)
    mask = np.asarray(given)
    if (
        mask.shape not in ((len(table),), ())
        or pd.isna(mask).any()
        or not np.isin(mask, (0, 1)).all()
    ):
        raise InputError(
            f"`{option}` must be a condition, or True or False for each of the {len(table):,} rows."
        )
    return np.broadcast_to(mask.astype(bool), len(table))


def _where(
    table: Table, order: Sequence[int], rows: Callable[[Rows, str], np.ndarray], where: Where
) -> np.ndarray:
    """The cells to impute. A column that is not named keeps its missing cells."""
    if isinstance(where, np.ndarray):
        if where.shape != table.values.shape:
            raise InputError(f"`where` has the shape {where.shape}, not {table.values.shape}.")
        where = dict(zip((table.names[j] for j in order), where.T, strict=True))
    cells = table.missing.copy()
    for name, given in where.items():
        cells[:, named_columns(table, [name], "where")] = rows(given, "where")[:, None]
    return cells & ~table.absent


def _visit(
    table: Table, order: Sequence[int], visit: str | Sequence[Any] | None, where: np.ndarray
) -> tuple[int, ...] | None:
    if visit is None:
        return None
    if not isinstance(visit, str):
        return tuple(named_columns(table, visit, "visit"))
    counts = where.sum(axis=0)
    monotone = sorted(order, key=lambda j: counts[j])
    orders = {"roman": order, "arabic": order[::-1], "monotone": monotone}
    return tuple(choose("visit sequence", visit, orders | {"revmonotone": monotone[::-1]}))


def _bounds(table: Table, bounds: Bounds) -> dict[int, tuple[float, float]]:
    found = {}
    for name, ends in bounds.items():
        pair = list(ends) if isinstance(ends, Sequence | np.ndarray) else []
        if len(pair) != 2 or not all(x is None or isinstance(x, numbers.Real) for x in pair):
            raise InputError(f"The bounds of {name!r} must be two numbers, with None for no bound.")
        low, high = -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
        if not (low <= high and low < np.inf and high > -np.inf):
            raise InputError(f"The bounds of {name!r} hold no value: {low} to {high}.")
        for j in named_columns(table, [name], "bounds"):
            if table.columns[j].discrete:
                raise InputError(f"{name!r} has levels, and bounds are for numbers.")
            found[j] = float(low), float(high)
    return found


def _by(table: Table, name: Any) -> int:
    j = table.index(str(name))
    if empty := np.flatnonzero(np.isnan(table.values[:, j])).tolist():
        raise InputError(
            f"`by` needs a complete column, and {name!r} is empty in rows "
            f"{listing((row + 1 for row in empty), 4)}. Leave them out, or make them a group."
        )
    return j
