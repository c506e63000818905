"""A table as the engines take it, and the coding of its columns, which both set-ups share."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pybridge.base.notes import Note
from pybridge.engines.protocol import Chains, Imputer, OutsideModel
from pybridge.imputation.imputers import fit_checked
from pybridge.imputation.predictor_selection import Dropped
from pybridge.table.column import Column
from pybridge.table.labels import by_code
from pybridge.table.table import Table

MAX_LEVELS = 50  # the most that mice's models for categories take
_FAR = 1000  # a column this many standard deviations from 0 is centred


@dataclass(frozen=True)
class ColumnCoding:
    """How a column's values are written for the engines."""

    source: int  # the table's column
    codes: np.ndarray | None = None  # of categories: the table's code for each of the engines'
    offset: float = 0.0
    scale: float = 1.0  # a power of two, which changes no digit of any result

    def encode(self, values: np.ndarray) -> np.ndarray:
        """From the table's values to the engines'."""
        if self.codes is None:
            return (values - self.offset) / self.scale
        order = np.argsort(self.codes)
        return np.where(np.isnan(values), np.nan, np.interp(values, self.codes[order], order))

    def decode(self, cells: np.ndarray) -> np.ndarray:
        """From the engines' values to the table's."""
        if self.codes is None:
            return cells * self.scale + self.offset
        return by_code(self.codes, cells)


@dataclass(frozen=True)
class PreparedTable:
    """A table as the engines take it, and what it takes to read their answer.

    Each incomplete column of the table is in one of `imputers`, `constants` and `computed`.
    """

    chains: Chains | None  # None if nothing is left to model
    sources: list[int]  # for each prepared column, the table's column that it is made from
    codings: dict[int, ColumnCoding]  # by prepared column, of those that are imputed
    imputers: dict[int, Imputer]
    constants: dict[int, float]  # the columns that have one value only, with that value
    computed: list[int]  # passive imputation: the columns that follow from others
    notes: list[Note]
    where: np.ndarray | None = None  # the table's cells that get a value; by default the missing
    every_coding: list[ColumnCoding] = field(default_factory=list)  # of the columns that are read
    dropped: Dropped = Dropped.NONE

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Rows of the table as rows of the prepared one, under mice's set-up."""
        return np.array([c.encode(values[:, c.source]) for c in self.every_coding]).T


def computable(table: Table, j: int) -> bool:
    """Whether a column follows from others that exist wherever it is missing."""
    relation = table.columns[j].derived
    if relation is None:
        return False
    parents = [table.index(name) for name in relation.parents]
    return not table.absent[np.ix_(table.missing[:, j], parents)].any()


def adds_a_term(table: Table, j: int) -> bool:
    """Whether a derived column is a complete, nonlinear function of complete numbers.

    A stratum cut from a number is one. It predicts what its parents alone cannot.
    """
    relation = table.columns[j].derived
    assert relation is not None
    parents = [table.index(name) for name in relation.parents]
    return (
        relation.expression.linear is None
        and not all(table.columns[k].discrete for k in parents)
        and not np.isnan(table.values[:, [j, *parents]]).any()
    )


def rescaling(j: int, seen: np.ndarray) -> ColumnCoding:
    """The coding that gives these numbers an SD between 2 and 4, and centres them if need be."""
    size = np.abs(seen).max()
    spread, centre = (seen / size).std() * size, np.sort(seen)[len(seen) // 2]
    offset = centre if abs(centre) > _FAR * spread else 0.0
    return ColumnCoding(j, None, offset, 2.0 ** (np.floor(np.log2(spread)) - 1))


def in_own_units(imputer: Imputer, column: Column, coding: ColumnCoding) -> Imputer:
    """An outside imputer for the engines' values, which itself sees and returns the table's."""
    return replace(imputer, draw=partial(_fit_decoded, imputer, column, coding))


def _fit_decoded(
    imputer: Imputer,
    column: Column,
    coding: ColumnCoding,
    y: np.ndarray,
    x: np.ndarray,
    rng: np.random.Generator,
) -> OutsideModel:
    return partial(_draw_encoded, coding, fit_checked(imputer, column, coding.decode(y), x, rng))


def _draw_encoded(
    coding: ColumnCoding, model: OutsideModel, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    return coding.encode(np.asarray(model(new, rng)))
