"""Disclosure through outliers: one real person's rare label or extreme value that recurs."""

from collections.abc import Collection, Iterator

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.null_distribution import ALPHA
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.score import GradedScore, grade
from pybridge.table.labels import means_yes
from pybridge.table.precision import digit_units, significant_digits
from pybridge.table.spec import Label

_COMMON = 10  # people; a column with a rarer label than that has a tail of rare ones
_FAR, _APART = 4.0, 1.5  # in SDs of the others: from their mean, and from the nearest of them
_SAME = 0.01  # of that distance, if it is twice as long: a value so near is the same value
_TAIL = 10  # values, to which an exponential tail is fitted


def rare_labels(real: Profile, other: Profile, public: Collection[str]) -> list[GradedScore]:
    """Per category, how many labels of one real person alone recur.

    Where a column has other rare labels, real or new, a second sample would repeat some as well,
    and `unique_values` judges how many. The `public` columns have their labels in the spec.
    """
    scores = []
    for j, variable in enumerate(real.schema.variables):
        a, b = real[level_counts][j], other[level_counts][j]
        if not variable.discrete or variable.column in public:
            continue
        scale = variable.numbered or any(map(means_yes, variable.levels))
        if scale and variable.kind != "categorical":  # all know its steps, or its yes and no
            continue
        unique = [variable.levels[k] for k in np.flatnonzero((a == 1) & (b > 0))]
        if found := sum(_people_with(real, variable.column, label) == 1 for label in unique):
            flag = grade(not could_be_chance(a, b), False)
            fields = ("observed", "rare_label", variable.name, float(found), "")
            scores.append(GradedScore(*fields, flag=flag, involves=(j,)))
    return scores


def could_be_chance(real: np.ndarray, other: np.ndarray) -> bool:
    """From both tables' people per label: whether it has a tail of rare labels, or new ones."""
    return bool(((real > 1) & (real < _COMMON)).any() or other[real == 0].any())


def _people_with(real: Profile, column: str, label: Label) -> int:
    """At any visit."""
    having = np.zeros(len(real), dtype=bool)
    for j in real.schema.of_column(column):
        if label in (levels := real.schema.variables[j].levels):
            having |= real.columns[j] == levels.index(label)
    return int(having.sum())


def extreme_values(real: Profile, other: Profile) -> list[GradedScore]:
    """Per number, how many values that lie far from all other real ones recur."""
    scores = []
    for j in np.flatnonzero(~real.discrete).tolist():
        variable, ours, theirs = real.schema.variables[j], real.ordered[j], other.ordered[j]
        unit, digits = 10.0**-variable.decimals, significant_digits(ours, variable.decimals)
        if found := recurring_extremes((ours, ours), (theirs, theirs), unit, digits):
            fields = ("observed", "extreme_value", variable.name, float(found), "", 0.0, 0.0)
            scores.append(GradedScore(*fields, "minor", (j,)))
    return scores


def recurring_extremes(
    ours: tuple[np.ndarray, np.ndarray],
    theirs: tuple[np.ndarray, np.ndarray],
    unit: float,
    digits: int = 0,
) -> int:
    """How many recur. Each table gives its people's least and greatest values, sorted.

    The real values are rounded to `unit`, and to any number of significant `digits`.
    """
    if len(ours[0]) < _TAIL + MIN_CELL_SIZE or not len(theirs[0]):
        return 0
    lowest = _recurring(-ours[0][::-1], -theirs[0], unit, digits)
    return int(sum(lowest) + sum(_recurring(ours[1], theirs[1], unit, digits)))


def _recurring(ours: np.ndarray, theirs: np.ndarray, unit: float, digits: int) -> Iterator[bool]:
    """For each of the largest real values that stands apart, whether it recurs beyond chance."""
    for count in range(1, MIN_CELL_SIZE):
        rest, value = ours[:-count], ours[-count]
        separation, spread = value - rest[-1], max(rest.std(), unit)
        if separation < _APART * spread or value - rest.mean() < _FAR * spread:
            continue
        scale = max(rest[-_TAIL:].mean() - rest[-_TAIL - 1], unit)
        for value in ours[-count:]:
            off, beyond = np.abs(theirs - value).min(), value - rest[-_TAIL - 1]
            # An exponential tail whose scale is estimated predicts by Lomax's distribution.
            density = _TAIL / scale * (1 + beyond / scale / _TAIL) ** -(_TAIL + 1)
            step = float(digit_units(value, unit, digits))
            step = (
                max(step, 1.0) if value == round(value) else step
            )  # people round to whole numbers
            probability = density * max(2 * off, step) * len(theirs) / len(ours)
            near = off <= _SAME * separation and separation >= 2 * _APART * spread
            yield probability < 5 * ALPHA if off <= unit / 2 else near and probability < ALPHA
        return
