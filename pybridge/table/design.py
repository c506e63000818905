"""Design matrices: an intercept, main effects, linear splines and interactions."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.base.documents import Document, VariableIndex
from pybridge.table.column import Column

SPIKE = 0.15  # a point mass: a normal model would flatten a value that this share of rows have
MOST_LEVELS = 30  # that get an effect, unless `saturated`; rarer ones are pooled with the reference


class Term(Document):
    """One column of a design."""

    variable: VariableIndex
    level: int | None = None  # the indicator of this level, instead of the value
    seen: bool = False  # the indicator that the variable is not empty, instead of the value
    fill: float = 0.0  # stands in for the value where the variable is empty
    within: tuple[VariableIndex, int] | None = None  # 0 unless this variable has this level
    shift: float = 0.0  # is subtracted, which centres a product's factor or places a knot
    hinge: bool = False  # what is then below 0 counts as 0: a piece of a linear spline
    spike: bool = False  # the indicator of what is then 0: of a point mass at `shift`
    times: "Term | None" = None  # an interaction or a square: the product with that term

    @property
    def plain(self) -> bool:
        """Whether it is a main effect."""
        return self.within is None and self.times is None and not (self.hinge or self.spike)

    def column(self, values: np.ndarray) -> np.ndarray:
        """The term's value for each row of a table. It may be a view of the table."""
        cells = values[:, self.variable]
        if self.seen:
            cells = ~np.isnan(cells)
        elif self.level is not None:
            cells = cells == self.level
        elif np.count_nonzero(empty := np.isnan(cells)):  # in a third of the time of `any`
            cells = np.where(empty, self.fill, cells)
        if self.shift:
            cells = cells - self.shift
        if self.hinge:
            cells = np.maximum(cells, 0)
        elif self.spike:
            cells = cells == 0
        if self.times is not None:
            cells = cells * self.times.column(values)
        if self.within is not None:
            cells = cells * (values[:, self.within[0]] == self.within[1])
        return cells

    def name(self, columns: Sequence[Column]) -> str:
        """As tables of coefficients show it: `age`, `arms=1`, `seen(cd420)` or `arms=1:age`."""
        column = columns[self.variable]
        name = f"seen({column.name})" if self.seen else column.name
        if self.level is not None:
            name += f"={column.levels[self.level]}"
        if self.spike:
            name += f"={self.shift:.4g}"
        elif self.shift:
            name = f"({name} {'-+'[self.shift < 0]} {abs(self.shift):.4g})" + "+" * self.hinge
        if self.times is not None:
            name += f":{self.times.name(columns)}"
        return name if self.within is None else f"{Term(*self.within).name(columns)}:{name}"


def main_effects(
    columns: Sequence[Column],
    values: np.ndarray,
    predictors: Sequence[int],
    min_cell_size: float = 1,
    frequencies: np.ndarray | None = None,
    trends: bool = False,
) -> tuple[Term, ...]:
    """Dummy-coded main effects of `predictors`, each resting on `min_cell_size` people or more.

    A category's reference is its first level with enough people. An incomplete column is handled by
    the missing-indicator method. `frequencies` are the rows' frequency weights. With `trends`, an
    ordinal column has one term, which is linear in its codes.
    """
    frequencies = np.ones(len(values)) if frequencies is None else frequencies
    min_cell_size, everyone = min_cell_size - 1e-9, frequencies.sum()
    terms = []
    for j in predictors:
        cells, counted, total = values[:, j], frequencies, everyone
        if (empty := np.isnan(cells)).any():
            cells, counted = cells[~empty], frequencies[~empty]
            total = counted.sum()
        if total < min_cell_size:
            continue
        if everyone - total >= min_cell_size:
            terms.append(Term(j, seen=True))
        column = columns[j]
        as_trend = trends and column.kind == "ordinal" and not column.saturated
        if column.discrete and not as_trend:
            most = None if column.saturated else MOST_LEVELS
            levels = common_levels(cells, counted, min_cell_size, most)
            terms += [Term(j, level) for level in levels[1:]]
            continue
        mean = float(cells.mean())
        above = counted @ (cells > mean)
        varies = min_cell_size <= above <= total - min_cell_size  # which spares a median
        if varies or counted[cells != np.median(cells)].sum() >= min_cell_size:
            terms.append(Term(j, fill=float(round_centres(mean, cells.std()))))
    return tuple(terms)


def round_centres(centres: np.ndarray | float, spreads: np.ndarray | float) -> np.ndarray:
    """Centres rounded to about a sixth of their SDs, as a model may store them.

    Two exact means, of people who differ by one dropout, would give that person's value away.
    """
    grid = 2.0 ** np.floor(np.log2(np.clip(spreads, 1e-200, 1e200) / 4))
    return np.round(centres / grid) * grid + 0.0


def interactions(
    terms: Sequence[Term], treatment: int | None, modifiers: Sequence[int]
) -> list[Term]:
    """The products of the treatment's indicators with the modifiers' terms."""
    arms = [(term.variable, term.level) for term in terms if term.variable == treatment]
    modifying = [term for term in terms if term.variable in modifiers and not term.seen]
    return [replace(term, within=arm) for term in modifying for arm in arms]


def common_levels(
    codes: np.ndarray, frequencies: np.ndarray, min_cell_size: float, most: int | None = MOST_LEVELS
) -> list[int]:
    """The `most` commonest levels of `min_cell_size` people or more, in the order of codes."""
    counts = np.bincount(codes.astype(int), frequencies)
    if most is not None and len(counts) > most:
        counts[np.argsort(-counts, kind="stable")[most:]] = -1
    return np.flatnonzero(counts >= min_cell_size).tolist()


def design(terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
    """The design matrix: an intercept and the terms, in column-major order."""
    x = np.empty((len(values), len(terms) + 1), order="F")
    x[:, 0] = 1
    for k, term in enumerate(terms, start=1):
        x[:, k] = term.column(values)
    return x
