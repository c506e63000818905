"""A repeated measure's margin, as a map from a normal score to a value that may be released."""

import numpy as np
from scipy.special import ndtri

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.privacy.microaggregation import MarginCells, microaggregate
from pybridge.privacy.winsorizing import winsorize_by_person
from pybridge.synth.margins import QuantileCurve
from pybridge.synth.stages.transformation.quantile_map import quantile_map
from pybridge.table.grid import on_grid
from pybridge.table.precision import precision
from pybridge.trial.linked.derive.cells import people_in

_NORMAL = ndtri((np.arange(2000) + 0.5) / 2000)
_FEW_VALUES = 12  # a score with no more than these is drawn from its common values alone
_FAR = 4.0  # a normal score that bounds the others


class Scale(Document):
    """A quantile function of normal scores, and the grid of its values."""

    curve: QuantileCurve
    decimals: int = 0
    step: int = 1

    @property
    def unit(self) -> float:
        """The least difference between two values."""
        return self.step * 10.0**-self.decimals

    @property
    def constant(self) -> bool:
        """Whether it has one value."""
        return bool(self.curve.y[0] == self.curve.y[-1])

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The values at these normal scores."""
        units = np.round(np.interp(scores, self.curve.x, self.curve.y) / self.unit)
        return np.round(units * self.unit, self.decimals) + 0.0

    def through(self, values: np.ndarray) -> np.ndarray:
        """The greatest score whose value is at most this one."""
        return np.interp(values + self.unit / 2, self.curve.y, self.curve.x, -np.inf, np.inf)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """A typical score of each value."""
        ends = np.clip([self.through(values - self.unit), self.through(values)], -_FAR, _FAR)
        return np.clip(ends.mean(axis=0), *self.curve.x[[0, -1]])


def fit_scale(
    values: np.ndarray, person: np.ndarray, bounds: tuple[float | None, float | None] = (None, None)
) -> tuple[Scale, np.ndarray] | None:
    """The scale and the values after disclosure control, or None if too few people have any.

    Every minimum counts people, however many rows each has.
    """
    distinct, which = np.unique(values, return_inverse=True)
    own = people_in(which, person)
    common = distinct[own >= MIN_CELL_SIZE]
    if 0 < len(common) <= _FEW_VALUES and np.isin(values, common).mean() >= 0.9:
        rest = people_in(np.isin(values, common) * 1, person, 2)[0]
        if rest < 2 * MIN_CELL_SIZE:
            return _discrete(common[np.abs(values[:, None] - common).argmin(axis=1)])
    if len(np.unique(person)) < 2 * MIN_CELL_SIZE:
        return None
    values, grid = winsorize_by_person(values, person)
    values = on_grid(np.clip(values, *bounds), grid)
    ends = float(values.min()), float(values.max())
    curve = quantile_map(_NORMAL, np.ones(len(_NORMAL)), _cells(values, person), ends, ends)
    return Scale(curve, grid.decimals, grid.step), values


def _discrete(values: np.ndarray) -> tuple[Scale, np.ndarray]:
    levels, counts = np.unique(values, return_counts=True)
    cuts = np.r_[-_FAR, ndtri(np.cumsum(counts)[:-1] / len(values)).clip(-_FAR, _FAR), _FAR]
    curve = QuantileCurve(np.repeat(cuts, 2)[1:-1], np.repeat(levels, 2))
    return Scale(curve, precision(levels)), values


def fit_levels(codes: np.ndarray) -> Scale:
    """The scale of the codes of common labels."""
    return _discrete(codes)[0]


def _cells(values: np.ndarray, person: np.ndarray) -> MarginCells:
    """Microaggregation, in which a person's rows between two heaps count as one person together."""
    distinct, which = np.unique(values, return_inverse=True)
    own = people_in(which, person) * 1.0
    heap = microaggregate(distinct, own, own, own)
    kept = np.isin(distinct, heap.means[heap.point])
    run = np.cumsum(kept | np.r_[True, kept[:-1]])[which]
    pair = np.unique(run * (person.max() + 1) + person, return_inverse=True)[1]
    people = np.bincount(which, 1 / np.bincount(pair)[pair])
    return microaggregate(distinct, np.bincount(which) * 1.0, people, own)
